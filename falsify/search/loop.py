"""The one loop that drives a sampler on a problem and counts the budget."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import Problem, Sampler
from falsify.search.schedule import Schedule, Storage, usual_lookahead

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
    storage: Storage | None = None,
    meanwhile: Callable[[Evaluations], None] = lambda evaluations: None,
) -> tuple[Evaluations | None, Stop]:
    """Simulate what the sampler proposes until a limit is met. None if interrupted before any new result.

    `meanwhile` is given the results so far, once, when the workers have taken the last scenarios and some will soon
    be idle.
    """
    lookahead = usual_lookahead(problem.system) if limits.lookahead is None else limits.lookahead
    storage = storage or Storage()
    schedule = Schedule(problem, sampler, limits.budget, lookahead, limits.time_limit, storage)
    parts: list[Evaluations] = []
    done = failures = errors = 0
    stop, last_stretch = Stop.RUNNING, limits.budget - lookahead
    next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
    try:
        with schedule.pipeline:
            for arrived in schedule:
                part, stop = _within(limits, arrived, done, failures, errors)
                parts.append(part)
                done += len(part)
                failures += part.count(Outcome.FAILED)
                errors += part.count(Outcome.ERRORED)
                progress(done, failures)
                if 0 < lookahead <= last_stretch and done - len(part) < last_stretch <= done:
                    schedule.ask_ahead()
                    meanwhile(Evaluations.concatenate(parts)[:last_stretch])
                if stop != Stop.RUNNING:
                    break
                if done > schedule.unbroken and (now := time.monotonic()) >= next_checkpoint:
                    parts = [Evaluations.concatenate(parts)]
                    storage.checkpoint(parts[0])
                    saved = time.monotonic()
                    next_checkpoint = saved + max(CHECKPOINT_SECONDS, (saved - now) / SAVING_SHARE)
            else:
                stop = Stop.TIME_LIMIT
    except KeyboardInterrupt:
        stop = Stop.INTERRUPTED
        if done <= schedule.unbroken:
            return None, stop
    except BaseException:
        if done > schedule.unbroken:
            storage.checkpoint(Evaluations.concatenate(parts))
        raise
    return (Evaluations.concatenate(parts) if parts else None), stop


def _within(
    limits: Limits, part: Evaluations, done: int, failures: int, errors: int
) -> tuple[Evaluations, Stop]:
    """Cut at the very row that meets a limit, so that results do not depend on the size of slices."""
    if errors == done and done + part[: FIRST_ERRORS - done].count(Outcome.ERRORED) == FIRST_ERRORS:
        return part[: FIRST_ERRORS - done], Stop.ERRORS
    if limits.stop_after and failures + part.count(Outcome.FAILED) >= limits.stop_after:
        last = np.flatnonzero(part.failed)[limits.stop_after - failures - 1]
        return part[: last + 1], Stop.STOP_AFTER
    return part, Stop.BUDGET if done + len(part) == limits.budget else Stop.RUNNING
