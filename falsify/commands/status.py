"""Exit statuses, and how errors become them."""

import sys
import traceback
from collections.abc import Callable, Iterable
from enum import IntEnum

from falsify.core.errors import InputError


class Status(IntEnum):
    """From best to worst."""

    DONE = 0
    GATE = 1
    SIMULATOR_ERRED = 3
    BAD_INPUT = 2
    OUR_FAULT = 70
    INTERRUPTED = 130


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=list(Status).index)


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
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return Status.OUR_FAULT
    except faults:
        traceback.print_exc()
        print("This is a fault in falsify, not in your input.", file=sys.stderr)
        return Status.OUR_FAULT
