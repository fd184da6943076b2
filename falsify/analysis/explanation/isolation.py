"""From one failure to its cause: the inputs that it needs, confirmed on fresh seeds, and then the least of them."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from falsify.analysis.explanation.bisection import Bisection, Condition
from falsify.analysis.explanation.design import OBSTACLE, Design, Need
from falsify.analysis.explanation.experiments import Experiment, Probe, Trial
from falsify.analysis.explanation.reduction import LOOKS, FreshSeeds, Part, Reduced, SameSeed, reduce
from falsify.analysis.trials import Likelihood, OutOfBudget
from falsify.core.arrays import Array
from falsify.ev.factors import Factor

FEW = 4
"""So many parts are tried one by one from the start."""
LESS = 0.03
"""The share by which a cause's disturbances are reduced, to look for a weaker place."""
MILDER = 5
"""So many milder failures are tried on fresh seeds, to take the place of the one that is studied."""
TRIALS, TRIALS_IF_RARE = 20, 100
"""The fresh seeds behind a cause's likelihood. It is rare if too few of the first would be expected to fail."""
EXPECTED_FAILURES = 3
"""Fewer failing seeds than this, among ten, are also too few to shrink a cause by."""


@dataclass(frozen=True)
class Noise:
    """How a system's seeds are treated."""

    comparing: Array
    measuring: Array
    """Apart from those for `comparing`, which choose the example."""
    repeats: bool


@dataclass(eq=False)
class Cause:
    requirement: str
    example: Trial
    """It was seen to fail."""
    baseline: Array
    needs: frozenset[Need]
    conditions: list[Condition]
    untested: list[Condition]
    """What could not be put back to the baseline with a verdict."""
    found_in: int
    """The id of the failure that was shrunk."""
    likelihood: Likelihood | None = None
    """Of the example's point on fresh seeds, if the system is noisy."""
    least: bool = False
    """Whether the example's values were shrunk. They are not if it seldom fails, or if the budget ended."""
    simulations: int = 0
    ids: set[int] = field(default_factory=set)
    """The run's failures that it accounts for."""
    variants: tuple["Cause", ...] = ()
    """Other mixes of inputs whose effects add up with this one's."""

    @property
    def mixes(self) -> tuple["Cause", ...]:
        return (self, *self.variants)

    @property
    def contributors(self) -> frozenset[Need]:
        return self.needs.union(*(variant.needs for variant in self.variants))

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(condition.factor.name for condition in self.conditions))


def parts_of(design: Design, point: Array, baseline: Array, weights: Array) -> list[Part]:
    """What is off the baseline, the likeliest to be needed first. A signal has a part for each side that it is on."""
    scores, sides = np.abs(design.distances(point, baseline)) * weights, design.sides(point, baseline)
    parts = []
    for factor in design.factors:
        own = sides[factor.columns]
        for columns in (factor.columns[own == side] for side in np.unique(own[np.isfinite(own)])):
            parts.append(Part(columns, float(scores[columns].max())))
    return sorted(parts, key=lambda part: -part.weight)


def blocks_of(parts: list[Part]) -> list[list[Part]]:
    return [[part] for part in parts] if len(parts) <= FEW else [parts[:FEW], parts[FEW:]]


class Isolation:
    """Call `isolate`, then `recurs`, `soften`, `confirm` and `conclude` as long as what the failure needs is new."""

    def __init__(
        self, probe: Probe, failure: Trial, baseline: Array, noise: Noise | None, found_in: int
    ) -> None:
        self.probe, self.design, self.noise, self.found_in = probe, probe.simulations.design, noise, found_in
        self.seed, self.state = failure.seed, Reduced(failure.point, [], [])
        self._original, self._isolated = failure.point, self.state
        self._keeps_seed = bool(noise and noise.repeats) and self.design.problem.system.seed_is_scenario
        self.baseline = self._at_place(baseline, failure.point)

    @property
    def needs(self) -> frozenset[Need]:
        sides = self.design.sides(self.state.point, self.baseline)
        named = [part for part in self.state.needed if part.columns[0] >= self.design.obstacles]
        obstacles = ((OBSTACLE, number) for number in range(len(self.state.needed) - len(named)))
        return frozenset((self._factor(x).name, int(sides[x.columns[0]])) for x in named).union(obstacles)

    def isolate(self, weights: Array) -> Experiment[None]:
        """With the failure's own seed, unless the system does not repeat itself."""
        oracle = self._fresh() if self.noise and not self.noise.repeats else SameSeed(self.probe, self.seed)
        blocks = blocks_of(parts_of(self.design, self.state.point, self.baseline, weights))
        self.state = self._isolated = yield from reduce(self.state.point, self.baseline, blocks, oracle)

    def recurs(self, weights: Array) -> Experiment[float]:
        """The share of a few fresh seeds with which it fails, from the best point to study.

        An unlucky seed fails without inputs that most seeds need. So if what it left fails with none of them, the
        whole failure is tried as well.
        """
        if not self.noise:
            return 1.0
        point, share = yield from self._deepened(self.state.point, self.state.needed)
        self.state = self.state._replace(point=point)
        if not share:
            parts = parts_of(self.design, self._original, self.baseline, weights)
            point, share = yield from self._deepened(self._original, parts)
            if share:
                self.state = Reduced(point, parts, [])
        return share

    def soften(self, elsewhere: Array) -> Experiment[None]:
        """Moves to the first of these failures that has less of what is needed, and often recurs with it alone.

        Where chance has a large part, margins do not fall steadily, and bisection with one seed stops far too soon.
        """
        if not self.noise or not self._may_move(self._by_factor(self.state.needed)):
            return
        design, point = self.design, self.state.point
        needed = np.isin(np.arange(len(point)), np.concatenate([x.columns for x in self.state.needed]))
        points = np.where(needed, elsewhere, self._at_place(point, elsewhere))
        alike = design.sides(points, self.baseline) == design.sides(point, self.baseline)
        amounts = np.abs(design.distances(np.vstack([point, points]), self.baseline)).sum(axis=1)
        points = points[alike[:, needed].all(axis=1) & (amounts[1:] < amounts[0])]
        first, others = np.split(self.noise.comparing[: LOOKS[1]], [2])
        with suppress(OutOfBudget):
            for seed in first.tolist():
                points = points[(yield from self.probe.read(points, seed)).broken]
            for milder in points[:MILDER]:
                if (yield from self.probe.read([milder], others)).broken.sum() >= EXPECTED_FAILURES:
                    self.state = self.state._replace(point=milder)
                    self.baseline = self._at_place(self.baseline, milder)
                    return

    def confirm(self) -> Experiment[None]:
        """Drops the inputs that only drew other noise. A rare episode keeps those that it needs with its own seed."""
        if not self.noise:
            return
        if self._keeps_seed:
            fresh = yield from self.probe.read([self.state.point], self.noise.comparing[:TRIALS])
            if fresh.broken.sum() < EXPECTED_FAILURES:
                self.state = self._isolated
                return
        blocks = blocks_of(self.state.needed + self.state.untested)
        self.state = yield from reduce(self.state.point, self.baseline, blocks, self._fresh())

    def conclude(self, elsewhere: Array) -> Experiment[Cause | None]:
        """None if no seed was found with which what is left fails. `elsewhere` are other failures' points."""
        point, seed, likelihood = self.state.point, self.seed, None
        if self.noise:
            if (chosen := (yield from self._typical_seed(self.noise))) is None:
                return None
            seed, likelihood = chosen
        needed, untested = self._by_factor(self.state.needed), self._by_factor(self.state.untested)
        cause = Cause(
            requirement=self.probe.requirement,
            example=Trial(point, seed),
            baseline=self.baseline,
            needs=self.needs,
            conditions=[x for whole in needed for x in whole.split(point, self.baseline)],
            untested=[x for whole in untested for x in whole.split(point, self.baseline)],
            found_in=self.found_in,
            likelihood=likelihood,
        )
        common = not likelihood or (
            likelihood.failures >= EXPECTED_FAILURES and likelihood.trials <= LOOKS[1]
        )
        # Less of a disturbance that seldom fails would hardly ever do so. That is worth stating only with a seed.
        shrinks = common or self._keeps_seed
        with suppress(OutOfBudget):
            point, conditions = yield from self._bisection(point, seed, shrinks).least(point, needed)
            if common and self._may_move(conditions):
                point, conditions = yield from self._at_weakest_place(point, conditions, seed, elsewhere)
            if self.noise and likelihood:
                rare = TRIALS * likelihood.failures < EXPECTED_FAILURES * likelihood.trials
                seeds = self.noise.measuring[: TRIALS_IF_RARE if rare else TRIALS]
                broken, kept, _ = yield from self.probe.read([point], seeds)
                cause.likelihood = Likelihood(int(broken.sum()), int(np.sum(broken | kept)))
            cause.example, cause.conditions, cause.least = Trial(point, seed), conditions, shrinks
            cause.baseline = self._at_place(self.baseline, point)
        cause.simulations = self.probe.spent
        return cause

    def _bisection(self, point: Array, seed: int, shrinks: bool = True) -> Bisection:
        fresh = self.noise.comparing[: LOOKS[1]].tolist() if self.noise else []
        return Bisection(self.probe, self._at_place(self.baseline, point), seed, shrinks, fresh)

    def _may_move(self, conditions: list[Condition]) -> bool:
        """Whether there is a disturbance to shrink, and no obstacle that ties it to its place."""
        free = self.design.has_place and (OBSTACLE, 0) not in self.needs
        return free and any(condition.ordered for condition in conditions)

    def _at_place(self, point: Array, others: Array) -> Array:
        return np.where(self.design.owner >= 0, point, others)

    def _at_weakest_place(
        self, point: Array, conditions: list[Condition], seed: int, elsewhere: Array
    ) -> Experiment[tuple[Array, list[Condition]]]:
        """For as long as a little less fails where another failure took place, it moves there."""
        step = np.where(self.design.categorical, 0, LESS)
        with suppress(OutOfBudget):
            while len(elsewhere):
                tried = self._at_place(point + step * (self.baseline - point), elsewhere)
                tried = np.where(self.design.whole, tried.round(), tried)
                broken, _, margin = yield from self.probe.read(tried, seed)
                if not broken.any():
                    break
                weakest = tried[row := np.where(broken, margin, np.inf).argmin()]
                elsewhere = elsewhere[broken & (np.arange(len(broken)) != row)]
                if self.noise:  # Among many places, one will fail by the luck of this seed alone.
                    fresh = yield from self.probe.read([weakest], self.noise.comparing[: LOOKS[0]])
                    if fresh.broken.mean() < 0.5:
                        break
                there = self._bisection(weakest, seed)
                point, conditions = yield from there.least(weakest, self._by_factor(self.state.needed))
        return point, conditions

    def _factor(self, part: Part) -> Factor:
        return self.design.factors[self.design.owner[part.columns[0]]]

    def _by_factor(self, parts: list[Part]) -> list[Condition]:
        columns = np.sort(np.concatenate([np.zeros(0, dtype=int), *(part.columns for part in parts)]))
        owners = self.design.owner[columns]
        return [Condition(self.design.factors[k], columns[owners == k]) for k in np.unique(owners)]

    def _fresh(self) -> FreshSeeds:
        assert self.noise
        return FreshSeeds(self.probe, self.noise.comparing)

    def _deepened(self, point: Array, parts: list[Part]) -> Experiment[tuple[Array, float]]:
        """A failure that seldom recurs takes many seeds to study, so its constants are tried at their extremes.

        Returns the point that has the lower margins on a few fresh seeds, and the share of them that fail.
        """
        assert self.noise
        extreme, seeds = point.copy(), self.noise.comparing[: LOOKS[0]]
        for factor in map(self._factor, parts):
            if not factor.spans and factor.variable.choices is None:
                (column,) = factor.columns
                extreme[column] = factor.variable.box()[int(point[column] > self.baseline[column])]
        usual = yield from self.probe.read([point], seeds)
        if not usual.broken.all():
            further = yield from self.probe.read([extreme], seeds)
            if further.margin.sum() < usual.margin.sum():
                return extreme, further.broken.mean()
        return point, usual.broken.mean()

    def _typical_seed(self, noise: Noise) -> Experiment[tuple[int, Likelihood] | None]:
        """The fresh seed that fails by least, so that what fails with it fails with most. Or else the failure's own."""
        point = self.state.point
        for count in LOOKS:
            broken, kept, margin = yield from self.probe.read([point], noise.comparing[:count])
            likelihood = Likelihood(int(broken.sum()), int(np.sum(broken | kept)))
            if broken.sum() < EXPECTED_FAILURES and count == LOOKS[0]:
                continue
            if broken.any():
                return int(noise.comparing[np.where(broken, margin, -np.inf).argmax()]), likelihood
            if (yield from self.probe.read([point], self.seed)).broken[0]:
                return self.seed, likelihood
        return None
