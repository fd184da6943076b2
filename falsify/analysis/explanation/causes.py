"""The causes of a run's failures, one requirement at a time and all requirements side by side."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from falsify.analysis.explanation.addition import add_up, comparable
from falsify.analysis.explanation.design import OBSTACLE, Design, Need
from falsify.analysis.explanation.experiments import (
    Experiment,
    Probe,
    Readings,
    Simulations,
    Trial,
    readings,
    together,
)
from falsify.analysis.explanation.isolation import (
    TRIALS_IF_RARE,
    Cause,
    Isolation,
    Noise,
    blocks_of,
    parts_of,
)
from falsify.analysis.explanation.reduction import LOOKS, FreshSeeds, Oracle, Part, SameSeed, put_back, reduce
from falsify.analysis.trials import OutOfBudget, TrialBudget
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import noise_seeds
from falsify.core.sizes import affordable

NEARLY = 0.75
"""A failure that needs a cause's inputs, and has this share of its least disturbance, belongs to it. Many inputs add
a little to a margin, and each set of them would otherwise be a cause of its own."""
MOST_CAUSES = 10
"""Of one requirement. More would not be read."""
MOST_FAILURES = 5000
"""Of one requirement, evenly spread from the worst to the mildest. The others are not examined."""
USUAL_COST, COST_IF_NOISY = 60, 120
"""Simulations for one cause. No more failures are shrunk at once than the budget can finish at that rate."""
SCREEN_COST = 4
"""The same for trying a failure against a cause."""
FOR_COUNTING = 0.25
"""The last share of the budget goes to finding how many failures the known causes account for."""
LEAST_ALLOWANCE = 5
"""One failure may take this many times the usual cost, however many requirements wait."""
LEAST_WEIGHT = 0.05
"""Of a column that does not go with the margin at all. It may still be needed."""
FIRST_SCREEN, MOST_AT_ONCE = 8, 256
"""Failures of one requirement that are tried against known causes in one batch. The number doubles."""
PATIENCE = 80
"""Simulations that may go to failures which seldom recur, before no better ones are looked for."""
FOR_PLACES, MOST_PLACES = 1 / 8, 64
"""A cause is also tried where the mildest failures took place, with this share of the budget."""
CURES = 8
"""Passes that are tried as a baseline, where the nominal scenario does not pass."""


@dataclass(eq=False)
class Failure:
    """One of the run's, or what is left of it when a cause's inputs have been put back."""

    id: int
    trial: Trial
    tried: tuple[Cause, ...] = ()
    """The causes that are not to be tried on it again."""
    reach: dict[Cause, float] = field(default_factory=dict)
    seldom: float | None = None
    """The share of fresh seeds with which it failed, if that was low. It then costs most and tells least, and waits."""


class Inquiry:
    """Into one requirement."""

    def __init__(self, name: str, known: Evaluations, stored: Readings, search: "CauseSearch") -> None:
        self.name, self._known, self._stored, self._search = name, known, stored, search
        self.design, self.baseline = search.design, search.design.nominal
        self.causes: list[Cause] = []
        self.nominal_passes = True
        self.examined: set[int] = set()
        self.not_repeated: set[int] = set()
        ids = np.flatnonzero(stored.broken)
        ids = ids[np.argsort(stored.margin[ids], kind="stable")]
        ids = ids[:: -(-len(ids) // affordable(MOST_FAILURES, len(self.baseline)))]
        points, seeds = self.design.encode(known[ids]), known.noise_seed[ids].tolist()
        self._points = points
        depth = np.abs(self.design.distances(points, self.baseline)) @ self._weights**2
        order = np.lexsort((-depth, stored.margin[ids])).tolist()
        self.waiting = [Failure(int(ids[k]), Trial(points[k], seeds[k])) for k in order]
        """Worst first, since those need least besides what really causes them."""
        self._screened, self._shrunk, self._cost, self._begun = FIRST_SCREEN, 1, search.usual_cost, False
        self._patience = PATIENCE

    def advance(self, budget: int, counting: bool) -> Experiment[None]:
        """Shrinks failures that no known cause accounts for, or else tries more against those causes.

        Those least like a known cause come first. When only `counting` is left, those most like one do.
        """
        with suppress(OutOfBudget):
            if not self._begun:
                self._begun = True
                yield from self._choose_baseline()
            likeliest = {failure: self._likeliest(failure) for failure in self.waiting}
            novel = [failure for failure, cause in likeliest.items() if not cause]
            likely = [(failure, cause) for failure, cause in likeliest.items() if cause]
            seldom = {failure: failure.seldom for failure in novel if failure.seldom is not None}
            promising = [failure for failure in novel if failure not in seldom]
            if len(self.causes) >= MOST_CAUSES:
                self._take(novel)
                self.examined.update(failure.id for failure in novel)
            elif promising and (self._patience > 0 or not seldom) and not (counting and likely):
                yield from self._shrink(promising[: min(self._shrunk, max(budget // self._cost, 1))])
                return
            elif seldom and not likely:
                yield from self._shrink([max(seldom, key=seldom.__getitem__)])
                return
            likely.sort(key=lambda pair: pair[0].reach[pair[1]], reverse=counting)
            likely = likely[: min(self._screened, max(budget // (1 if counting else SCREEN_COST), 1))]
            self._screened = min(2 * self._screened, MOST_AT_ONCE)
            self._take(failure for failure, _ in likely)
            yield from together(self._screen(failure, cause, counting) for failure, cause in likely)

    def _probe(self) -> Probe:
        return Probe(self._search.simulations, self.name, self._search.allowance)

    def _take(self, failures: Iterable[Failure]) -> None:
        taken = set(failures)
        self.waiting = [failure for failure in self.waiting if failure not in taken]

    @cached_property
    def _weights(self) -> Array:
        """How much each column goes with the margin in the run. This orders the trials, and decides nothing."""
        rows = np.flatnonzero(np.isfinite(self._stored.margin))
        rows = rows[:: -(-len(rows) // affordable(MOST_FAILURES, len(self.baseline)))]
        moved = self.design.distances(self.design.encode(self._known[rows]), self.baseline)
        ranks = np.unique(self._stored.margin[rows], return_inverse=True)[1]
        return LEAST_WEIGHT + np.maximum(*(_correlation(x, ranks) for x in (moved, np.abs(moved))))

    def _choose_baseline(self) -> Experiment[None]:
        """If the nominal scenario does not pass, a pass of the run is shrunk towards it, and stands in for it."""
        design, noise, probe, first = self.design, self._search.noise, self._probe(), self.waiting[0].trial
        if design.has_place:
            return
        nominal = np.where(design.owner >= 0, design.nominal, first.point)
        seeds = noise.comparing[: LOOKS[0]] if noise else np.array([first.seed])
        kept = (yield from probe.read([nominal], seeds)).kept
        if kept.mean() > 0.5:
            return
        self.nominal_passes, seed = False, int(seeds[kept.argmin()])
        rows = np.flatnonzero(self._stored.kept)
        rows = rows[np.argsort(-self._stored.margin[rows], kind="stable")[:CURES]]
        if not len(rows):
            return
        passes = design.encode(self._known[rows])
        points = [np.where(design.owner >= 0, design.levelled(point), nominal) for point in passes]
        if not (kept := (yield from probe.read(points, seed)).kept).any():
            return
        point = points[kept.argmax()]
        oracles: list[Oracle] = [] if noise and not noise.repeats else [SameSeed(probe, seed, failing=False)]
        if noise:
            oracles.append(FreshSeeds(probe, noise.comparing, failing=False))
        for oracle in oracles:
            blocks = blocks_of(parts_of(design, point, nominal, self._weights))
            point = (yield from reduce(point, nominal, blocks, oracle)).point
        rounded = np.where(point == nominal, point, design.rounded(point))
        self.baseline = rounded if (yield from oracles[-1](point, rounded)).same else point

    def _columns(self, point: Array, needs: Iterable[Need]) -> list[Array]:
        """For each need, the columns of this point that meet it. There may be none."""
        sides, factors = self.design.sides(point, self.baseline), self.design.by_name
        named = sorted(need for need in needs if need[0] != OBSTACLE)
        return [(columns := factors[name].columns)[sides[columns] == side] for name, side in named]

    def _reach(self, point: Array, cause: Cause) -> float:
        """The least share of the cause's disturbances that this point has. It is 0 if one is on the other side."""

        def peaks(x: Array) -> Array:
            moved = np.abs(self.design.distances(x, self.baseline))
            return np.array([moved[columns].max(initial=0) for columns in self._columns(x, cause.needs)])

        return float(np.min(peaks(point) / np.maximum(peaks(cause.example.point), 1e-300), initial=np.inf))

    def _likeliest(self, failure: Failure) -> Cause | None:
        """Of the causes that may yet account for it. Obstacles are alike, so only shrinking tells."""
        causes = [] if self.design.only_obstacles else self.causes
        untried = [x for x in causes if x not in failure.tried and not _obstacles(x.needs)]
        for cause in untried:
            if cause not in failure.reach:
                failure.reach[cause] = max(self._reach(failure.trial.point, mix) for mix in cause.mixes)
        return max((x for x in untried if failure.reach[x] > 0), key=failure.reach.__getitem__, default=None)

    def _recurs(self, failure: Failure, probe: Probe) -> Experiment[bool]:
        if (noise := self._search.noise) and not noise.repeats:
            return True
        broken, kept, _ = yield from probe.read([failure.trial.point], failure.trial.seed)
        if kept[0]:
            self.not_repeated.add(failure.id)
        if not broken[0]:
            self.examined.add(failure.id)
        return bool(broken[0])

    def _screen(self, failure: Failure, cause: Cause, counting: bool) -> Experiment[None]:
        """A cause accounts for a failure if its inputs alone fail, or if they nearly do and each is needed.

        What still fails without those inputs has another cause, and is examined in its turn.
        """
        with suppress(OutOfBudget):
            probe, (point, seed) = self._probe(), failure.trial
            if not self._search.verified and not (yield from self._recurs(failure, probe)):
                return
            parts = [Part(columns) for columns in self._columns(point, cause.contributors) if len(columns)]
            baseline = np.where(self.design.owner >= 0, self.baseline, point)
            held = [Part(condition.factor.columns) for condition in cause.untested]
            alone, rest = put_back(baseline, point, parts + held), put_back(point, baseline, parts)
            broken = (
                yield from probe.read([alone, rest] if parts and not counting else [alone], seed)
            ).broken
            accounted, another = broken[0], broken[1:].any()
            if parts and not accounted and not another and failure.reach[cause] >= NEARLY:
                each = [put_back(point, baseline, [part]) for part in parts]
                accounted = (yield from probe.read(each, seed)).kept.all()
            if accounted:
                cause.ids.add(failure.id)
                self.examined.add(failure.id)
            if another or not accounted:
                self.waiting.append(
                    Failure(failure.id, Trial(rest if another else point, seed), (*failure.tried, cause))
                )

    def _shrink(self, failures: list[Failure]) -> Experiment[None]:
        """Only the first of those that need the same is taken further. While none is new, more are shrunk at once."""
        self._take(failures)
        before, found = list(self.causes), (yield from together(map(self._isolate, failures)))
        isolations = {failure: x for failure, x in zip(failures, found, strict=True) if x}
        for failure, isolation in isolations.items():
            with suppress(OutOfBudget):
                if not self._joins(isolation):
                    if (yield from self._postpones(failure, isolation)):
                        continue
                    yield from isolation.soften(self._mildest(isolation.needs))
                    yield from isolation.confirm()
                    mildest = self._mildest(isolation.needs)
                    if not self._joins(isolation) and (cause := (yield from isolation.conclude(mildest))):
                        self._add(cause)
                        yield from self._merge(cause)
                self.examined.add(isolation.found_in)
        self._shrunk, self._cost = 1, self._search.usual_cost
        if self.causes == before:
            self._shrunk = min(2 * len(failures), MOST_AT_ONCE)
            self._cost = 1 + max((isolation.probe.spent for isolation in isolations.values()), default=0)

    def _mildest(self, needs: frozenset[Need]) -> Array:
        """The points of the failures that are least disturbed, above all in these needs. Their places may be weak."""
        named = [self.design.by_name[name].columns for name, _ in needs if name != OBSTACLE]
        moved = np.abs(self.design.distances(self._points, self.baseline))
        amount = sum((moved[:, columns].max(axis=1) for columns in named), moved.sum(axis=1))
        count = min(int(FOR_PLACES * self._search.simulations.budget.budget), MOST_PLACES)
        return self._points[np.argsort(amount, kind="stable")[:count]]

    def _postpones(self, failure: Failure, isolation: Isolation) -> Experiment[bool]:
        """Once, if it fails with few fresh seeds. The first cause that names an input need only recur at all."""
        share = yield from isolation.recurs(self._weights)
        if failure.seldom is not None or share > (0 if isolation.needs and not self.causes else 0.5):
            return False
        failure.seldom = share
        self._patience -= isolation.probe.spent
        self.waiting.append(failure)
        return True

    def _isolate(self, failure: Failure) -> Experiment[Isolation | None]:
        with suppress(OutOfBudget):
            if (yield from self._recurs(failure, probe := self._probe())):
                isolation = Isolation(probe, failure.trial, self.baseline, self._search.noise, failure.id)
                yield from isolation.isolate(self._weights)
                return isolation
        return None

    def _covers(self, cause: Cause, needs: frozenset[Need], point: Array) -> bool:
        if cause.needs == needs or _obstacles(cause.needs) != _obstacles(needs) or not cause.needs:
            return cause.needs == needs
        return cause.needs < needs and self._reach(point, cause) >= NEARLY

    def _joins(self, isolation: Isolation) -> bool:
        needs, point = isolation.needs, isolation.state.point
        covering = (x for x in self.causes if any(self._covers(mix, needs, point) for mix in x.mixes))
        if known := next(covering, None):
            known.ids.add(isolation.found_in)
        return bool(known)

    def _add(self, cause: Cause) -> None:
        """It takes the place of those that needed the same and a little more, unless it fails much less often."""
        covered = [
            other
            for other in self.causes
            if self._covers(cause, other.needs, other.example.point) and cause.least >= other.least
        ]
        cause.ids = {cause.found_in}.union(*(other.ids for other in covered))
        cause.variants = tuple(variant for other in covered for variant in other.variants)
        self.causes = [other for other in self.causes if other not in covered] + [cause]

    def _merge(self, cause: Cause) -> Experiment[None]:
        """With the causes whose inputs add up with its own. The mix of fewest inputs stands for them all."""
        noise, probe, nearest = self._search.noise, self._probe(), dict[Cause, Cause]()
        for other in self.causes[:-1]:
            if mixes := [x for x in other.mixes if comparable(cause, x, self.design.categorical)]:
                nearest[other] = min(mixes, key=lambda mix: len(mix.needs ^ cause.needs))
        oracle = FreshSeeds(probe, noise.comparing) if noise else SameSeed(probe, cause.example.seed)
        adding = yield from together(add_up(cause, mix, probe, oracle) for mix in nearest.values())
        if any(adding):
            merged = [*compress(nearest, adding), cause]
            first, *rest = sorted((mix for x in merged for mix in x.mixes), key=lambda mix: len(mix.needs))
            # A new object, so that the failures which its parts did not account for are tried against it.
            whole = replace(first, ids=set().union(*(x.ids for x in merged)), variants=tuple(rest))
            self.causes = [other for other in self.causes if other not in merged] + [whole]


def _obstacles(needs: frozenset[Need]) -> int:
    return sum(name == OBSTACLE for name, _ in needs)


def _correlation(columns: Array, target: Array) -> Array:
    columns, target = columns - columns.mean(axis=0), target - target.mean()
    scale = np.linalg.norm(columns, axis=0) * np.linalg.norm(target)
    return np.abs(target @ columns) / np.where(scale > 0, scale, 1.0)


class CauseSearch:
    """What is known grows in place, so that an interrupt keeps it."""

    def __init__(
        self,
        design: Design,
        known: Evaluations,
        budget: TrialBudget,
        rng: np.random.Generator,
        repeats: bool = True,
        verified: bool = True,
    ) -> None:
        """`verified` says that today's system was seen to give the `known` results."""
        self.design, self.known, self.verified = design, known, verified
        self.simulations, system = Simulations(design, budget), design.problem.system
        self.noise = None
        if system.stochastic or not repeats:
            self.noise = Noise(noise_seeds(rng, LOOKS[-1]), noise_seeds(rng, TRIALS_IF_RARE), repeats)
        self.usual_cost = COST_IF_NOISY if self.noise else USUAL_COST
        self.allowance = budget.budget
        """For one failure, so that a stubborn one leaves some budget to the other requirements."""
        stored = readings(system, known).items()
        self.inquiries = [Inquiry(name, known, x, self) for name, x in stored if x.broken.any()]

    @property
    def causes(self) -> list[Cause]:
        """The one that accounts for most failures first."""
        return sorted((x for inquiry in self.inquiries for x in inquiry.causes), key=lambda x: -len(x.ids))

    def run(self) -> None:
        self.simulations.run(self._rounds())

    def _rounds(self) -> Experiment[None]:
        while (left := self.simulations.left) and (unfinished := [x for x in self.inquiries if x.waiting]):
            self.allowance = max(left // len(unfinished), LEAST_ALLOWANCE * self.usual_cost)
            unfinished.sort(key=lambda inquiry: (len(inquiry.causes), -len(inquiry.waiting)))
            reserve = int(FOR_COUNTING * self.simulations.budget.budget)
            counting = left <= reserve
            if not counting or not unfinished[0].causes:
                unfinished = unfinished[: max(left // self.usual_cost, 1)]
            share = (left if counting else left - reserve) // len(unfinished)
            yield from together(inquiry.advance(share, counting) for inquiry in unfinished)
