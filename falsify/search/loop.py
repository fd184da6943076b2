"""The one loop that drives a sampler on a problem and counts the budget."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import Problem, Sampler

FIRST_ERRORS = 8
"""When this many simulations err before any succeeds, the simulator is broken, and going on is no use."""

SLICE_SECONDS = 0.5
CHECKPOINT_SECONDS = 2.0


class Stop(StrEnum):
    RUNNING = "running"
    BUDGET = "budget"
    STOP_AFTER = "stop_after"
    TIME_LIMIT = "time_limit"
    ERRORS = "errors"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Limits:
    budget: int
    stop_after: int | None = None
    time_limit: float | None = None


def search(
    problem: Problem,
    sampler: Sampler,
    limits: Limits,
    progress: Callable[[int, int], None] = lambda simulations, failures: None,
    checkpoint: Callable[[Evaluations], None] = lambda evaluations: None,
) -> tuple[Evaluations | None, Stop]:
    """Simulate what the sampler proposes until a limit is met. None if interrupted before any result."""
    parts: list[Evaluations] = []
    done = failures = errors = 0
    stop = Stop.BUDGET
    began = time.monotonic()
    next_checkpoint = began + CHECKPOINT_SECONDS
    try:
        for part in _simulate(problem, sampler, limits.budget):
            # Cut at the very row that meets a limit, so that results do not depend on the size of slices.
            if errors == done and (part.outcome[: FIRST_ERRORS - done] == Outcome.ERRORED).sum() == (
                FIRST_ERRORS - done
            ):
                part, stop = part[: FIRST_ERRORS - done], Stop.ERRORS
            elif limits.stop_after and failures + part.count(Outcome.FAILED) >= limits.stop_after:
                last = np.flatnonzero(part.failed)[limits.stop_after - failures - 1]
                part, stop = part[: last + 1], Stop.STOP_AFTER
            parts.append(part)
            done += len(part)
            failures += part.count(Outcome.FAILED)
            errors += part.count(Outcome.ERRORED)
            progress(done, failures)
            now = time.monotonic()
            if stop != Stop.BUDGET or done == limits.budget:
                break
            if limits.time_limit and now - began >= limits.time_limit:
                stop = Stop.TIME_LIMIT
                break
            if now >= next_checkpoint:
                parts = [Evaluations.concatenate(parts)]
                checkpoint(parts[0])
                # A huge table is saved less often, so that saving stays a tenth of the time.
                next_checkpoint = time.monotonic() + max(CHECKPOINT_SECONDS, 10 * (time.monotonic() - now))
    except KeyboardInterrupt:
        stop = Stop.INTERRUPTED
    except BaseException:
        if parts:
            checkpoint(Evaluations.concatenate(parts))
        raise
    return (Evaluations.concatenate(parts) if parts else None), stop


def _simulate(problem: Problem, sampler: Sampler, budget: int) -> Iterator[Evaluations]:
    """Each proposal in slices of about a second, so that a slow simulator's results are saved as they come."""
    size = problem.system.width
    while budget:
        latent, noise_seed = sampler.ask()
        count = min(len(latent), budget)
        slices: list[Evaluations] = []
        first = 0
        while first < count:
            rows = slice(first, min(first + size, count))
            began = time.monotonic()
            slices.append(problem.evaluate(latent[rows], noise_seed[rows], sampler.uses_gradient))
            seconds = time.monotonic() - began
            if seconds < SLICE_SECONDS and len(slices[-1]) == size:
                size *= 2
            elif seconds > 4 * SLICE_SECONDS:
                size = max(size // 2, problem.system.width)
            first = rows.stop
            yield slices[-1]
        budget -= count
        if count == len(latent):
            sampler.tell(slices[0] if len(slices) == 1 else Evaluations.concatenate(slices))
