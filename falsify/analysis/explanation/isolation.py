"""From one failure to its cause: the inputs that it needs, confirmed on fresh seeds, and then the least of them."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from falsify.analysis.explanation.bisection import Bisection, Condition, conditions_of
from falsify.analysis.explanation.design import Design, Need
from falsify.analysis.explanation.experiments import Experiment, Probe, Trial
from falsify.analysis.explanation.reduction import LOOKS, FreshSeeds, Part, Reduced, SameSeed, reduce
from falsify.analysis.trials import Likelihood, OutOfBudget
from falsify.core.arrays import Array
from falsify.ev.factors import Factor

STRETCHES = 12
"""The most into which a signal is cut, to find when it is needed."""
FEW = 4
"""So many parts are tried one by one at once."""
TRIALS, TRIALS_IF_RARE = 20, 100
"""The fresh seeds behind a cause's likelihood."""


@dataclass(frozen=True)
class Noise:
    """How a system's seeds are treated."""

    comparing: Array
    measuring: Array
    """Apart from those for `comparing`, which choose the example."""
    repeats: bool


@dataclass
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
    simulations: int = 0
    ids: set[int] = field(default_factory=set)
    """The run's failures that it accounts for."""

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(condition.factor.name for condition in self.conditions))


def parts_of(design: Design, point: Array, baseline: Array, weights: Array) -> list[Part]:
    """The factors that are off the baseline, the likeliest to be needed first."""
    scores = np.abs(design.distances(point, baseline)) * weights
    parts = [Part(x.columns, float(scores[x.columns].max())) for x in design.factors]
    return sorted((part for part in parts if part.weight), key=lambda part: -part.weight)


def blocks_of(parts: list[Part]) -> list[list[Part]]:
    return [[part] for part in parts] if len(parts) <= FEW else [parts[:FEW], parts[FEW:]]


class Isolation:
    """Call `isolate`, and then `conclude` if what the failure needs is new."""

    def __init__(
        self, probe: Probe, failure: Trial, baseline: Array, noise: Noise | None, found_in: int
    ) -> None:
        self.probe, self.design, self.noise, self.found_in = probe, probe.simulations.design, noise, found_in
        self.seed, self.state = failure.seed, Reduced(failure.point, [], [])
        self.baseline = np.where(self.design.owner >= 0, baseline, failure.point)

    @property
    def needs(self) -> frozenset[Need]:
        design, parts = self.design, self._needed()
        if design.interchangeable:
            return frozenset(("", place) for place in range(len(parts)))
        sides = design.sides(self.state.point, self.baseline)
        return frozenset(
            (self._factor(part).name, int(side))
            for part in parts
            for side in np.unique(sides[part.columns])
            if np.isfinite(side)
        )

    def isolate(self, weights: Array) -> Experiment[None]:
        """With the failure's own seed, unless the system does not repeat itself."""
        oracle = self._fresh() if self.noise and not self.noise.repeats else SameSeed(self.probe, self.seed)
        point = self.state.point
        blocks = blocks_of(parts_of(self.design, point, self.baseline, weights))
        self.state = yield from reduce(point, self.baseline, blocks, oracle)
        for part in [part for part in self.state.needed if len(part.columns) > 1]:
            stretches = [Part(x) for x in np.array_split(part.columns, min(len(part.columns), STRETCHES))]
            halves = [stretches[: len(stretches) // 2], stretches[len(stretches) // 2 :]]
            point = (yield from reduce(self.state.point, self.baseline, halves, oracle)).point
            self.state = self.state._replace(point=point)
        yield from self._again(oracle)

    def confirm(self) -> Experiment[None]:
        """Drops the inputs that only drew other noise."""
        if self.noise:
            yield from self._deepen(self.noise)
            yield from self._again(self._fresh())

    def conclude(self) -> Experiment[Cause | None]:
        """None if no seed was found with which what is left fails. If the budget ends, values are not the least."""
        point, seed, likelihood = self.state.point, self.seed, None
        if self.noise:
            if (chosen := (yield from self._typical_seed(self.noise))) is None:
                return None
            seed, likelihood = chosen
        factors = sorted(map(self._factor, self._needed()), key=lambda factor: factor.columns[0])
        others = [self._factor(part) for part in self.state.untested if self.state.needed]
        conditions, untested = (
            [x for factor in some for x in conditions_of(factor, point, self.baseline)]
            for some in (factors, others)
        )
        example = Trial(point + 0.0, seed)
        cause = Cause(
            self.probe.requirement,
            example,
            self.baseline,
            self.needs,
            conditions,
            untested,
            self.found_in,
            likelihood,
        )
        # Less of a disturbance that seldom fails would hardly ever do so.
        common = not likelihood or 2 * likelihood.failures >= likelihood.trials
        with suppress(OutOfBudget):
            point, conditions = yield from Bisection(self.probe, self.baseline, seed, common).least(
                point, factors
            )
            if self.noise:
                seeds = self.noise.measuring[: TRIALS if common else TRIALS_IF_RARE]
                broken, kept, _ = yield from self.probe.read([point], seeds)
                likelihood = Likelihood(int(broken.sum()), int(np.sum(broken | kept)))
            cause = replace(
                cause, example=Trial(point + 0.0, seed), conditions=conditions, likelihood=likelihood
            )
        cause.simulations = self.probe.spent
        return cause

    def _needed(self) -> list[Part]:
        """If constraints keep each input from going back alone, they are needed together."""
        return self.state.needed or self.state.untested

    def _factor(self, part: Part) -> Factor:
        return self.design.factors[self.design.owner[part.columns[0]]]

    def _fresh(self) -> FreshSeeds:
        assert self.noise
        return FreshSeeds(self.probe, self.noise.comparing)

    def _again(self, oracle: SameSeed | FreshSeeds) -> Experiment[None]:
        point = self.state.point
        parts = [
            x for x in self.state.needed + self.state.untested if (point != self.baseline)[x.columns].any()
        ]
        self.state = yield from reduce(point, self.baseline, blocks_of(parts), oracle)

    def _deepen(self, noise: Noise) -> Experiment[None]:
        """A failure that seldom recurs takes many seeds to study, so its constants are tried at their extremes."""
        point, seeds = self.state.point, noise.comparing[: LOOKS[0]]
        extreme = point.copy()
        for factor in map(self._factor, self.state.needed):
            if not factor.spans and factor.variable.choices is None:
                (column,) = factor.columns
                extreme[column] = factor.variable.box()[int(point[column] > self.baseline[column])]
        usual = (yield from self.probe.read([point], seeds)).broken
        if not usual.all() and (yield from self.probe.read([extreme], seeds)).broken.sum() > usual.sum():
            self.state = self.state._replace(point=extreme)

    def _typical_seed(self, noise: Noise) -> Experiment[tuple[int, Likelihood] | None]:
        """The fresh seed that fails by least, so that what fails with it fails with most. Or else the failure's own."""
        point = self.state.point
        for count in LOOKS:
            broken, kept, margin = yield from self.probe.read([point], noise.comparing[:count])
            likelihood = Likelihood(int(broken.sum()), int(np.sum(broken | kept)))
            if broken.any():
                return int(noise.comparing[np.where(broken, margin, -np.inf).argmax()]), likelihood
            if (yield from self.probe.read([point], self.seed)).broken[0]:
                return self.seed, likelihood
        return None
