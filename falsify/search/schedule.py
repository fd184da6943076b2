"""When a sampler is asked and told: by counts of scenarios alone, so never by the clock or the order of finishing."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.problem import OrderFree, Problem, Proposal, Sampler, may_run_ahead, uses_traces
from falsify.core.system import System
from falsify.execution.pipeline import Pipeline

ROUNDS_AHEAD = 2
"""Scenarios for each worker. They last as long as a simulation that takes twice the mean time."""


def usual_lookahead(system: System, workers: int | None = None) -> int:
    """For so many workers, or else for those that it has now."""
    workers = workers or system.concurrency
    return ROUNDS_AHEAD * workers * system.least_batch if workers > 1 else 0


@dataclass(frozen=True)
class Storage:
    """What a search resumes from, and where it saves. By default, nothing and nowhere."""

    earlier: Evaluations | None = None
    rows: Array | None = None
    """The places of the `earlier` results, if there are gaps."""
    checkpoint: Callable[[Evaluations], None] = lambda evaluations: None
    """Gets all results so far, every few seconds."""
    journal: Callable[[int, Evaluations], None] = lambda row, evaluations: None
    """Gets each slow result and its first row as soon as it is known, from any thread."""


class Schedule:
    """The results of a search, in the order of their proposals.

    The sampler is told a batch only once `lookahead` scenarios have been proposed after it. Those keep the workers
    busy while the batch's slowest simulation ends.

    To resume, the fresh sampler is told the stored results in place of new ones. That brings it to the very state
    that it had, so no sampler needs to save anything. It must propose the same scenarios again. One that is
    `OrderFree` need not, since another version or processor may fit its models differently.
    """

    def __init__(
        self,
        problem: Problem,
        sampler: Sampler,
        budget: int,
        lookahead: int,
        time_limit: float | None,
        storage: Storage,
    ) -> None:
        self._problem, self._sampler, self._budget, self._lookahead = problem, sampler, budget, lookahead
        self._earlier = storage.earlier
        self._stored = np.arange(len(storage.earlier or ())) if storage.rows is None else storage.rows
        self.unbroken = int(np.sum(self._stored == np.arange(len(self._stored))))
        """The stored results before the first gap."""
        self._time_limit, self._deadline = time_limit or math.inf, math.nan
        self._batches: deque[int] = deque()
        """The sizes of those that have been proposed and not told."""
        self._asked = self._told = 0
        self._arrived: list[Evaluations] = []
        self.pipeline = Pipeline[Evaluations](
            problem.system, self._may_start, lambda rows, part: storage.journal(rows.stop - len(part), part)
        )

    def __iter__(self) -> Iterator[Evaluations]:
        """It ends before the budget only at the time limit."""
        done = 0
        while done < self._budget:
            self.ask_ahead()
            if (part := next(self.pipeline, None)) is None:
                return
            done += len(part)
            self._arrived.append(part)
            yield part

    def ask_ahead(self) -> None:
        """Tell the oldest batch if it is whole, and ask for as much as may be asked."""
        if self._asked == self._budget:
            return
        if self._batches and sum(map(len, self._arrived)) == self._batches[0]:
            arrived, self._arrived = self._arrived, []
            self._told += self._batches.popleft()
            self._sampler.tell(arrived[0] if len(arrived) == 1 else Evaluations.concatenate(arrived))
        while self._asked < self._budget and (not self._batches or self._has_room()):
            self._submit(self._sampler.ask())

    def _has_room(self) -> bool:
        return self._asked - self._told - self._batches[0] < self._lookahead and may_run_ahead(self._sampler)

    def _submit(self, proposal: Proposal) -> None:
        first, end = self._asked, min(self._asked + len(proposal.latent), self._budget)
        self._asked = end
        self._batches.append(end - first)
        places = np.arange(*np.searchsorted(self._stored, [first, end]))
        row = first
        for stretch in np.split(places, np.flatnonzero(np.diff(self._stored[places]) > 1) + 1):
            if len(stretch):
                self._simulate(proposal, first, row, start := int(self._stored[stretch[0]]))
                self.pipeline.put(self._recall(stretch, proposal, start - first))
                row = start + len(stretch)
        self._simulate(proposal, first, row, end)

    def _recall(self, places: Array, proposal: Proposal, offset: int) -> Evaluations:
        """They take the place of the rows proposed, so a later resumption tells the very same batches."""
        assert self._earlier
        stored, rows = self._earlier[places[0] : places[-1] + 1], slice(offset, offset + len(places))
        same = isinstance(self._sampler, OrderFree) or (
            np.array_equal(stored.noise_seed, proposal.noise_seed[rows])
            and np.allclose(stored.latent, proposal.latent[rows], 1e-6, 1e-6)
        )
        if not (from_prior(stored, self._problem) and same):
            raise InputError(
                f"Cannot resume: from simulation {self._stored[places[0]]} on, the sampler proposes other scenarios "
                "than the stored ones. Resume with the versions in summary.json, on the same kind of machine, or "
                "choose a new out=DIR."
            )
        return stored

    def _simulate(self, proposal: Proposal, origin: int, first: int, end: int) -> None:
        """The rows from `first` to `end`, of a proposal that begins at the row `origin`."""
        if first == end:
            return
        system = self._problem.system
        # A compiled gradient's last bit can depend on the scenario's place in its chunk, so keep that place.
        chunk = max(system.width // system.concurrency, 1)
        again = (first - origin) % chunk if self._sampler.uses_gradient else 0
        # The prior may be the user's code, so it is never called from another thread.
        ev = self._problem.prior.decode(proposal.latent[: end - origin])
        self.pipeline.add(partial(self._work, proposal, ev, origin, first), first - again, end)

    def _work(self, proposal: Proposal, ev: Array, origin: int, first: int, rows: slice) -> Evaluations:
        own, sampler = slice(rows.start - origin, rows.stop - origin), self._sampler
        ev, seeds = ev[own], proposal.noise_seed[own]
        results = self._problem.simulate(ev, seeds, sampler.uses_gradient, uses_traces(sampler))
        part = self._problem.table(proposal.latent[own], ev, seeds, results)
        return part[first - rows.start :] if rows.start < first else part

    def _may_start(self, row: int) -> bool:
        """The time counts from the first scenario after all the stored ones, so that none of those is left out."""
        if len(self._stored) and row < self._stored[-1]:
            return True
        if math.isnan(self._deadline):
            self._deadline = time.monotonic() + self._time_limit
            return True
        return time.monotonic() < self._deadline


def from_prior(stored: Evaluations, problem: Problem) -> bool:
    """Whether the latent points still stand for the scenarios that were simulated, to single precision."""
    prior, space = problem.prior, problem.system.space
    if stored.latent.shape[1] != prior.dim or stored.ev.shape[1:] != space.low.shape:
        return False
    same = np.isclose(stored.ev, prior.decode(stored.latent), 1e-6, 1e-4 * (space.high - space.low))
    return bool(same.all() and prior.contains(stored.latent).all())
