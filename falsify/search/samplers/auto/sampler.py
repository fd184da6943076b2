"""`sampler=auto`: break each requirement in few simulations, and then cover every region in which it fails.

Each requirement is an objective of its own, and all learn from every simulation. This module shares the budget
among them.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from falsify.core.abilities import Monitored
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import COST, History, Problem, Proposal, noise_seeds
from falsify.search.samplers.auto.context import MOST_PLACED, Context
from falsify.search.samplers.auto.objective import Objective
from falsify.search.samplers.auto.pending import Pending, keys
from falsify.search.samplers.auto.stress import SHARE, Stress
from falsify.search.samplers.auto.warm_start import HEAD_START, WarmStart
from falsify.search.settings import AutoConfig
from falsify.search.warping import LARGEST

FIRST_BATCH = 32  # Where simulations are too quick for a hunt. Half are corners, if the prior has any.
COVERING = 0.15  # The weight of all broken requirements together. One that is about to break has 1.
TURNS = 16  # The most objectives that share one batch.
ASKS_AHEAD = 8  # Those that fill the look-ahead. More would think longer than many workers simulate.
SPARES = 16  # Draws for each scenario of a batch, to replace repeats where all inputs are discrete.


class Auto:
    uses_gradient = False
    order_free = True

    def __init__(self, config: AutoConfig, problem: Problem, rng: np.random.Generator) -> None:
        system = problem.system
        self._chains, self._asked, self._told = max(config.chains, system.least_batch), 0, 0
        context = self._context = Context(problem, rng, config.seconds or system.seconds)
        judge = system.judge if isinstance(system, Monitored) and system.itemised else None
        self.uses_traces = bool(judge) and context.effort.hunts
        self._predicates = predicates = judge.predicates if judge and self.uses_traces else {}
        self._margins_threshold = (judge or system).threshold
        self._objectives = [
            Objective(context, name, self._margins_threshold, predicates.get(name))
            for name in (judge.requirements if judge else [None])
        ]
        self._credit = np.zeros(len(self._objectives))
        self._threads = ThreadpoolController()
        self._drawn: Pending[bool] = Pending()
        self._arrived: list[Evaluations] = []
        self._opening = self._open()
        self._stress = Stress(context) if system.seed_is_scenario and system.stochastic else None
        self._warm: dict[str, WarmStart] = {}
        self._seeds: Pending[int] = Pending()
        """Those with which earlier scenarios failed."""
        # Where all inputs are discrete, different latent points repeat a scenario, which teaches nothing.
        some = context.draws[:8]
        discrete = np.array_equal(context.unit(some), context.unit(some + 1e-6 * context.kernel.spread))
        self._seen: set[bytes] | None = set() if discrete and not system.stochastic else None

    def warm_start(self, history: History) -> None:
        """By each requirement's own margins if the history has them, and otherwise by its cost."""
        system = self._context.problem.system
        names = [f"robustness.{name}" for name in system.requirements]
        itemised = len(self._objectives) > 1 and all(name in history.costs for name in names)
        for name in names if itemised else [COST]:
            cost = self._excess(name, history.costs[name])
            if (known := np.isfinite(cost)).any():
                self._warm[name] = WarmStart(self._context, history.latent[known], cost[known])
        seeded = history.rows(
            np.flatnonzero((history.costs[COST] > system.threshold) & (history.noise_seed >= 0))
        )
        self._seeds.add(seeded.latent, seeded.noise_seed.tolist())

    @property
    def _least_batch(self) -> int:
        return max(self._chains, (self._asked - self._told) // ASKS_AHEAD)

    def ask(self) -> Proposal:
        # Small matrices are quicker on one thread, and their sums then round alike on any number of cores.
        with self._threads.limit(limits=1, user_api="blas"):
            if self._arrived:
                self._learn(Evaluations.concatenate(self._arrived))
                self._arrived = []
            hints = self._hints()
            if not hints and not self._opening and (stressed := self._stressed()):
                return stressed
            count, planned = hints or (self._opening.pop(0) if self._opening else self._plan())
        rng = self._context.rng
        spare = count - len(planned) if self._seen is None else count + SPARES * min(count, MOST_PLACED)
        latent = np.vstack([planned, self._context.draw(spare)])
        rows = rng.permutation(self._new_first(latent)[:count])  # The budget may cut it anywhere.
        drawn = latent[rows[rows >= len(planned)]]
        self._drawn.add(drawn, [True] * len(drawn))
        self._asked += count
        seeds = noise_seeds(rng, count)
        for row, seed in (self._seeds.take(latent[rows]) if self._warm else {}).items():
            seeds[row] = seed
        return Proposal(latent[rows], seeds)

    def tell(self, evaluations: Evaluations) -> None:
        """Any results. They wait for the next `ask`, so that their order and grouping make no difference."""
        if count := len(evaluations):
            self._told += count
            blank = {f"predicates.{name}": each.blank(count) for name, each in self._predicates.items()}
            self._arrived.append(replace(evaluations, details=blank | dict(evaluations.details)))

    def _learn(self, results: Evaluations) -> None:
        if self._stress and not len(results := results[self._stress.tell(results)]):
            return
        # An order that follows from the results alone. Bytes begin with the last digits, so it favours none.
        content = keys(np.column_stack([results.latent, results.cost, results.outcome]))
        results = results[np.array(sorted(range(len(results)), key=lambda row: content[row]))]
        from_prior = np.isin(np.arange(len(results)), list(self._drawn.take(results.latent)))
        for objective in self._objectives:
            objective.tell(results, from_prior)
        for name, warm in self._warm.items():
            cost = results.cost if name == COST else -results.details[name]
            warm.tell(results.latent, np.where(results.judged, self._excess(name, cost), np.nan))
        if self._seen is not None:
            self._seen.update(keys(self._context.unit(results.latent)))

    def _excess(self, name: str, cost: Array) -> Array:
        """How far a history's column is beyond failure. A built-in system's threshold is part of its margins."""
        threshold = self._context.problem.system.threshold if name == COST else self._margins_threshold
        return cost.clip(-LARGEST, LARGEST) - np.clip(threshold, -LARGEST, LARGEST)

    def _hints(self) -> tuple[int, Array] | None:
        """After a head start, the history and the rest of the search take turns."""
        active = [warm for warm in self._warm.values() if warm.active]
        hinted = sum(warm.asked for warm in self._warm.values())
        if not active or hinted >= HEAD_START * len(active) + self._asked - hinted:
            return None
        least = max(self._least_batch, min(self._context.effort.least_hunted, FIRST_BATCH))
        planned = min(active, key=lambda warm: warm.asked).ask(min(least, MOST_PLACED))
        return max(len(planned), self._least_batch), planned

    def _stressed(self) -> Proposal | None:
        if not (stress := self._stress) or not stress.active or stress.asked > SHARE * self._asked:
            return None
        proposal = stress.ask(max(self._least_batch, self._context.effort.least_hunted))
        self._asked += len(proposal.latent)
        return proposal if len(proposal.latent) else None

    def _open(self) -> list[tuple[int, Array]]:
        """The first batches: their sizes, and the points that are not draws from the prior."""
        mutations = self._context.mutations
        if not self._context.effort.hunts:
            return [(max(FIRST_BATCH, self._least_batch), mutations.corners(FIRST_BATCH // 2))]
        points, size = mutations.opening(), max(self._least_batch, self._context.effort.least_hunted)
        return [(size, points[first : first + size]) for first in range(0, max(len(points), 1), size)]

    def _plan(self) -> tuple[int, Array]:
        """The objectives take turns by their weights, as in deficit round robin (Shreedhar and Varghese, 1995)."""
        # With nothing to go on yet, it explores as a hunt and a coverage begin.
        if self._asked and not self._told:
            count = max(self._least_batch, 2)
            return count, self._context.mutations.fresh(count // 2 if self._context.effort.hunts else 0)
        broken = np.array([objective.broken for objective in self._objectives])
        weights = np.array([COVERING / broken.sum() if o.broken else o.promise for o in self._objectives])
        shares, counts = weights / weights.sum(), Counter[int]()
        while counts.total() < self._least_batch:
            turn = int(np.argmax(self._credit + shares))
            size = max(0 if turn in counts else self._objectives[turn].batch, -(-self._least_batch // TURNS))
            counts[turn] += size
            self._credit += size * (shares - (np.arange(len(shares)) == turn))
        return counts.total(), np.vstack([self._objectives[turn].ask(size) for turn, size in counts.items()])

    def _new_first(self, latent: Array) -> Array:
        """The rows in order, but with repeated scenarios last."""
        if self._seen is None:
            return np.arange(len(latent))
        units = self._context.unit(latent)
        new = np.zeros(len(latent), dtype=bool)
        new[np.unique(units, axis=0, return_index=True)[1]] = True
        new &= [key not in self._seen for key in keys(units)]
        return np.argsort(~new, kind="stable")
