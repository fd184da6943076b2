"""Exit statuses, and how errors become them."""

import sys
import traceback
from collections.abc import Callable, Iterable
from enum import Enum

from falsify.core.errors import InputError
from falsify.core.streams import ignoring_broken_pipes


class Status(Enum):
    """From best to worst, each with its exit status and its meaning."""

    DONE = 0, "done"
    NO_VERDICT = 3, "no verdict"
    GATE = 1, "a failure"
    SIMULATOR_ERRED = 3, "an errored simulation"
    BAD_INPUT = 2, "bad input"
    OUR_FAULT = 70, "a fault"
    INTERRUPTED = 130, "an interrupt"

    def __init__(self, code: int, meaning: str) -> None:
        self.code, self.meaning = code, meaning


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=list(Status).index)


@ignoring_broken_pipes()
def guarded(
    action: Callable[[], Status], faults: tuple[type[BaseException], ...] = (Exception, SystemExit)
) -> Status:
    """Run a command. Python's own status for an exception is 1, which would read as a tripped gate."""
    try:
        return action()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return Status.BAD_INPUT
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return Status.INTERRUPTED
    except MemoryError:
        print("error: The memory ran out. Use a smaller budget, or fewer inputs or workers.", file=sys.stderr)
        return Status.OUR_FAULT
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return Status.OUR_FAULT
    except faults:
        traceback.print_exc()
        print("This is a fault in falsify or in a plugin, not in your settings.", file=sys.stderr)
        return Status.OUR_FAULT
