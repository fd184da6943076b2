"""The one loop that drives a sampler on a problem and counts the budget."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import OrderFree, Problem, Proposal, Sampler, uses_traces

FIRST_ERRORS = 8
"""When this many simulations err before any succeeds, the simulator is broken, and going on is no use."""

SLICE_SECONDS = 0.5
CHECKPOINT_SECONDS = 2.0
SAVING_SHARE = 0.1
"""A huge table is saved less often, so that saving takes no more of the time than this."""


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
    earlier: Evaluations | None = None,
) -> tuple[Evaluations | None, Stop]:
    """Simulate what the sampler proposes until a limit is met. None if interrupted before any new result.

    `earlier` resumes a search. The fresh sampler is told those results in place of new ones, which brings it to
    the very state that it had, so no sampler needs to save anything. It must propose the same scenarios again.
    One that is `OrderFree` need not, since another version or processor may fit its models differently.
    """
    known = len(earlier) if earlier else 0
    parts: list[Evaluations] = []
    done = failures = errors = 0
    stop = Stop.BUDGET
    began = time.monotonic()
    next_checkpoint = began + CHECKPOINT_SECONDS
    try:
        for part in _simulate(problem, sampler, limits.budget, earlier):
            # Cut at the very row that meets a limit, so that results do not depend on the size of slices.
            if errors == done and done + part[: FIRST_ERRORS - done].count(Outcome.ERRORED) == FIRST_ERRORS:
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
            if done <= known:
                began, next_checkpoint = now, now + CHECKPOINT_SECONDS
            elif limits.time_limit and now - began >= limits.time_limit:
                stop = Stop.TIME_LIMIT
                break
            elif now >= next_checkpoint:
                parts = [Evaluations.concatenate(parts)]
                checkpoint(parts[0])
                saved = time.monotonic()
                next_checkpoint = saved + max(CHECKPOINT_SECONDS, (saved - now) / SAVING_SHARE)
    except KeyboardInterrupt:
        stop = Stop.INTERRUPTED
        if done <= known:
            return None, stop
    except BaseException:
        if done > known:
            checkpoint(Evaluations.concatenate(parts))
        raise
    return (Evaluations.concatenate(parts) if parts else None), stop


class Slicer:
    """Cuts work into slices of about a second, so that a slow simulator's results are saved as they come."""

    def __init__(self, width: int) -> None:
        self._width = self._size = width

    def __call__(self, first: int, end: int) -> Iterator[slice]:
        while first < end:
            rows = slice(first, min(first + self._size, end))
            began = time.monotonic()
            yield rows
            seconds = time.monotonic() - began
            if seconds < SLICE_SECONDS and rows.stop - first == self._size:
                self._size *= 2
            elif seconds > 4 * SLICE_SECONDS:
                self._size = max(self._size // 2, self._width)
            first = rows.stop


def _simulate(
    problem: Problem, sampler: Sampler, budget: int, earlier: Evaluations | None
) -> Iterator[Evaluations]:
    slicer, done = Slicer(problem.system.width), 0
    while done < budget:
        latent, noise_seed = proposal = sampler.ask()
        count = min(len(latent), budget - done)
        slices: list[Evaluations] = []
        if earlier and done < len(earlier):
            stored = earlier[done : done + count]
            may_differ = isinstance(sampler, OrderFree)
            if not (_from_prior(stored, problem) and (may_differ or _proposed(stored, proposal))):
                raise InputError(
                    f"Cannot resume: from simulation {done} on, the sampler proposes other scenarios than the "
                    "stored ones. Resume with the versions in summary.json, on the same kind of machine, or "
                    "choose a new out=DIR."
                )
            # They take the place of the rows proposed, so a later resumption tells the very same batches.
            slices.append(stored)
            yield stored
        first = known = sum(map(len, slices))
        if sampler.uses_gradient and known < count:
            # A compiled gradient's last bit can depend on the scenario's place in its chunk, so keep that place.
            first -= known % problem.system.width
        for rows in slicer(first, count):
            part = problem.evaluate(
                latent[rows], noise_seed[rows], sampler.uses_gradient, uses_traces(sampler)
            )
            slices.append(part[known - first :] if rows.start < known else part)
            yield slices[-1]
        done += count
        if count == len(latent):
            sampler.tell(slices[0] if len(slices) == 1 else Evaluations.concatenate(slices))


def _proposed(stored: Evaluations, proposal: Proposal) -> bool:
    latent, noise_seed = (column[: len(stored)] for column in proposal)
    return np.array_equal(stored.noise_seed, noise_seed) and np.allclose(stored.latent, latent, 1e-6, 1e-6)


def _from_prior(stored: Evaluations, problem: Problem) -> bool:
    """Whether the latent points still stand for the scenarios that were simulated, to single precision."""
    prior, space = problem.prior, problem.system.space
    if stored.latent.shape[1] != prior.dim or stored.ev.shape[1:] != space.low.shape:
        return False
    same = np.isclose(stored.ev, prior.decode(stored.latent), 1e-6, 1e-4 * (space.high - space.low))
    return bool(same.all() and prior.contains(stored.latent).all())
