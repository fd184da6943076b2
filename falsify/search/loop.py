"""The one loop that drives a sampler on a problem and counts the budget."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import Problem, Sampler
from falsify.search.schedule import Schedule, usual_lookahead

FIRST_ERRORS = 8
"""When this many simulations err before any succeeds, the simulator is broken, and going on is no use."""

CHECKPOINT_SECONDS = 2.0
SAVING_SHARE = 0.1
"""A huge table is saved less often, so that saving takes no more of the time than this."""


class Stop(StrEnum):
    RUNNING = "running"
    BUDGET = "budget"
    STOP_AFTER = "stop_after"
    TIME_LIMIT = "time_limit"
    ERRORS = "errors"
    TOLD = "told"
    """A study has no open trial."""
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Limits:
    budget: int
    stop_after: int | None = None
    time_limit: float | None = None
    lookahead: int | None = None
    """How many scenarios may be proposed while a batch's results are due. None keeps the system's workers busy."""


def search(
    problem: Problem,
    sampler: Sampler,
    limits: Limits,
    progress: Callable[[int, int], None] = lambda simulations, failures: None,
    checkpoint: Callable[[Evaluations], None] = lambda evaluations: None,
    earlier: Evaluations | None = None,
    earlier_rows: np.ndarray | None = None,
    journal: Callable[[int, Evaluations], None] = lambda row, evaluations: None,
    meanwhile: Callable[[Evaluations], None] = lambda evaluations: None,
) -> tuple[Evaluations | None, Stop]:
    """Simulate what the sampler proposes until a limit is met. None if interrupted before any new result.

    `earlier` resumes a search: see `Schedule`, which also calls `journal`. `meanwhile` is given the results so far,
    once, when the workers have taken the last scenarios and some will soon be idle.
    """
    lookahead = usual_lookahead(problem.system) if limits.lookahead is None else limits.lookahead
    schedule = Schedule(
        problem, sampler, limits.budget, lookahead, limits.time_limit, earlier, earlier_rows, journal
    )
    parts: list[Evaluations] = []
    done = failures = errors = 0
    stop, last_stretch = Stop.TIME_LIMIT, limits.budget - lookahead
    next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
    try:
        with schedule.pipeline:
            for part in schedule:
                # Cut at the very row that meets a limit, so that results do not depend on the size of slices.
                if (
                    errors == done
                    and done + part[: FIRST_ERRORS - done].count(Outcome.ERRORED) == FIRST_ERRORS
                ):
                    part, stop = part[: FIRST_ERRORS - done], Stop.ERRORS
                elif limits.stop_after and failures + part.count(Outcome.FAILED) >= limits.stop_after:
                    last = np.flatnonzero(part.failed)[limits.stop_after - failures - 1]
                    part, stop = part[: last + 1], Stop.STOP_AFTER
                elif done + len(part) == limits.budget:
                    stop = Stop.BUDGET
                parts.append(part)
                done += len(part)
                failures += part.count(Outcome.FAILED)
                errors += part.count(Outcome.ERRORED)
                progress(done, failures)
                if 0 < lookahead <= last_stretch and done - len(part) < last_stretch <= done:
                    schedule.ask_ahead()
                    meanwhile(Evaluations.concatenate(parts)[:last_stretch])
                if stop != Stop.TIME_LIMIT:
                    break
                if done > schedule.unbroken and (now := time.monotonic()) >= next_checkpoint:
                    parts = [Evaluations.concatenate(parts)]
                    checkpoint(parts[0])
                    saved = time.monotonic()
                    next_checkpoint = saved + max(CHECKPOINT_SECONDS, (saved - now) / SAVING_SHARE)
    except KeyboardInterrupt:
        stop = Stop.INTERRUPTED
        if done <= schedule.unbroken:
            return None, stop
    except BaseException:
        if done > schedule.unbroken:
            checkpoint(Evaluations.concatenate(parts))
        raise
    return (Evaluations.concatenate(parts) if parts else None), stop
