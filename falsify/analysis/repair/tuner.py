"""Counterexample-guided tuning: CMA-ES (Hansen, 2016) against the failures found so far.

The settings of one generation meet the same scenarios, so that they are ranked fairly, and each generation
meets new ones, so that no setting is fitted to a few.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from cmaes import CMA

from falsify.analysis.paired import unsafe
from falsify.analysis.repair.nominal import measured
from falsify.analysis.repair.parameters import Values
from falsify.analysis.repair.problem import TunableProblem
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.scenarios import Scenarios

MOST_KEPT = 1000
"""Of each search's distinct failures."""
PROBES = 20
"""If so many random settings within the bounds all err, the bounds are wrong."""
EVOLUTION_SHARE, DRAWS_SHARE = 0.7, 0.1
"""Of a round's effort: for CMA-ES, and for draws from the prior. The rest chooses among the best settings."""
BATCH = 48
"""The scenarios that rank a generation, where the effort allows a choice between more of them and more generations."""
SIGMA, SIGMA_DECAY = 0.3, 0.7
"""CMA-ES's first step in the unit box, and its factor after each round that found a better setting."""
STEPS = (1, 0.85, 0.6, 0.3)
"""If the strategy's end goes too far for a larger sample of nominal scenarios, part of the way there may not."""
AIM = 0.8
"""The share of each allowance that tuning aims to use. The rest is room for sampling error."""
NARROW_PASS, GRAZE, NO_VERDICT = 0.2, 0.6, 1.5
"""Losses. A pass costs up to the first, and a failure from the second to 1 by its depth. A stall is as a graze."""
REGRESSION = 3.0
"""The weight of nominal scenarios that now fail, against the failures: they are the likelier ones."""
PULL = 0.01
"""The loss for moving every parameter across its whole range: of equal settings, the nearest wins."""
OUTSIDE = 0.1
"""Points beyond a bound count as on it, so that a bound can be reached. This weight draws them back."""
SLACK = 0.005
"""A change that gains less than this is not worth making."""


class Batch(NamedTuple):
    failures: Scenarios
    nominal: Array
    """Rows of the nominal scenarios."""


class Score(NamedTuple):
    loss: float
    failing: float
    """The share of the batch's failures that do not pass."""
    used: float
    """The largest share of any allowance."""


def planned_simulations(effort: int, rounds: int, parameters: int) -> int:
    """Roughly the most that tuning takes, searches apart."""
    selections = 4 + 8 * rounds + 2 * (rounds + 1 + parameters)
    share = DRAWS_SHARE + (EVOLUTION_SHARE + DRAWS_SHARE) * rounds
    return round(share * effort) + selections * _selection_size(effort)


class Tuner:
    def __init__(
        self, problem: TunableProblem, known: Scenarios, effort: int, rng: np.random.Generator
    ) -> None:
        self.problem, self.effort, self.rng = problem, effort, rng
        self.best, self._finalists, self._round = problem.original, [problem.original], 0
        self.trials: list[tuple[int, Values, Score]] = []
        """Each setting that was tried, with its round."""

        stored = self._some(problem.distinct(known), min(MOST_KEPT, 4 * _selection_size(effort)))
        draws = problem.draw(rng, max(32, int(DRAWS_SHARE * effort)))
        both = Scenarios.concatenate([stored, draws])
        today, drawn = problem.simulate(problem.original, both), np.arange(len(both)) >= len(stored)
        if (today.outcome == Outcome.ERRORED).all():
            raise InputError(f"Every simulation erred before anything was tuned:\n{problem.last_error}")
        if not today.failed.any():
            raise InputError(
                f"None of the {len(stored)} stored failures that were tried fails today, so there is nothing "
                "to repair. Search again with `falsify run`."
            )
        self._pools = [both[rows] for part in (~drawn, drawn) if (rows := part & today.failed).any()]
        self._scale = float(np.median(today.cost[today.failed] - problem.problem.system.threshold))
        nominal = drawn & (today.outcome == Outcome.PASSED)
        self._nominal = both[nominal]
        self._before = {name: measured(today, name)[nominal] for name in problem.allowances}
        if self._before and not nominal.any():
            raise InputError(
                f"None of {len(draws)} draws from the prior passes, so there is no nominal performance to keep. "
                f"Drop it: {' '.join(f'keep.{name}=null' for name in self._before)}."
            )
        for name, column in self._before.items():
            if not np.isfinite(column).all():
                raise InputError(f"keep.{name}: it is not a finite number in all scenarios that pass.")
        probes = (self._values(rng.random(len(problem.parameters))) for _ in range(PROBES))
        if all(np.isinf(self._scores([values], self._batch(2))[0].loss) for values in probes):
            raise InputError(
                "Every setting that was tried is refused, or errs. Check the bounds, and give those of whole "
                f"numbers as {{low:1,high:9,integer:true}}. The last:\n{problem.last_error}"
            )

    def tune(self) -> Score:
        """One round. `best` changes only for a setting that does better and keeps nominal performance."""
        self._round += 1
        start, (end, *winners) = self._unit(self.best), self._evolve()
        points = [*winners, *(start + share * (end - start) for share in STEPS)]
        batch = self._batch(_selection_size(self.effort))
        self.best, score = self._select([self.best, *map(self._values, points)], batch)
        if self.best not in self._finalists:
            self._finalists.append(self.best)
        return score

    def learn(self, found: Evaluations) -> bool:
        """Whether `best` still fails. A search finds its rare failures, and draws from the prior the likely ones."""
        draws = self.problem.draw(self.rng, int(DRAWS_SHARE * self.effort))
        likely = draws[self.problem.simulate(self.best, draws).failed]
        rare = self.problem.distinct_failures(found)
        new = [self._some(pool, MOST_KEPT) for pool in (rare, likely) if len(pool)]
        self._pools += new
        return bool(new)

    def settle(self) -> None:
        """Choose among the rounds' settings, and take back each change that the rest can do without."""
        batch = self._batch(2 * _selection_size(self.effort))
        self.best, score = self._select(self._finalists, batch)
        moved = np.abs(self._unit(self.best) - self._unit(self.problem.original))
        for parameter in (self.problem.parameters[i] for i in np.argsort(moved, kind="stable")):
            simpler = self.best | {parameter.path: parameter.original}
            if simpler != self.best and parameter.low <= parameter.original <= parameter.high:
                loss, failing, used = self._scores([simpler], batch, errors=1)[0]
                if used <= 1 and loss <= score.loss + SLACK and failing <= score.failing:
                    self.best = simpler

    def _evolve(self) -> list[Array]:
        """Where the strategy ended, and the winners of its last generations."""
        count, effort, winners = len(self.problem.parameters), EVOLUTION_SHARE * self.effort, []
        population = max(6, 4 + int(3 * np.log(count)))  # Hansen's default
        generations = int(np.clip(effort / (BATCH * population), 5, 20 + 2 * count))
        size = int(np.clip(effort / (generations * population), 4, 2000))
        sigma, seed = SIGMA * SIGMA_DECAY ** (len(self._finalists) - 1), int(self.rng.integers(2**32))
        strategy = CMA(self._unit(self.best), sigma=sigma, seed=seed, population_size=population)
        for _ in range(generations):
            batch, points = self._batch(size, failing=2 / 3), [strategy.ask() for _ in range(population)]
            fitness = list(map(_fitness, points, self._scores(list(map(self._values, points)), batch)))
            strategy.tell(list(zip(points, fitness, strict=True)))
            winners.append(points[np.argmin(fitness)])
        return [np.clip(strategy.mean, 0, 1), *winners[-3:]]

    def _select(self, candidates: Sequence[Values], batch: Batch) -> tuple[Values, Score]:
        """The first, unless another does better within the allowances."""
        unique = [values for i, values in enumerate(candidates) if values not in candidates[:i]]
        first, *others = zip(unique, self._scores(unique, batch, errors=1), strict=True)
        better = [(x, score) for x, score in others if score.used <= 1 and score.loss + SLACK < first[1].loss]
        return min(better, key=lambda pair: pair[1].loss, default=first)

    def _scores(self, candidates: Sequence[Values], batch: Batch, errors: float = 0.0) -> list[Score]:
        """Each measure's change counts with so many standard errors on top."""
        scenarios = Scenarios.concatenate([batch.failures, self._nominal[batch.nominal]])
        results = zip(candidates, self.problem.simulate_each(candidates, scenarios), strict=True)
        return [self._score(values, found, batch, errors) for values, found in results]

    def _score(self, values: Values, found: Evaluations | None, batch: Batch, errors: float) -> Score:
        if found is None:
            return Score(np.inf, 1.0, np.inf)
        split = len(batch.failures)
        remaining, regressed = np.split(unsafe(found.outcome), [split])
        loss = self._losses(found)[:split].mean() + REGRESSION * np.sum(regressed) / max(len(regressed), 1)
        loss += PULL * np.abs(self._unit(values) - self._unit(self.problem.original)).mean()
        if (found.outcome == Outcome.ERRORED).all():
            loss = np.inf
        passed = np.flatnonzero(found.outcome[split:] == Outcome.PASSED)
        before, after = batch.nominal[passed], split + passed
        used = [
            allowance.used(self._before[name][before], measured(found, name)[after], errors)
            for name, allowance in self.problem.allowances.items()
        ]
        score = Score(float(loss), float(remaining.mean()), max(used, default=0.0))
        self.trials.append((self._round, values, score))
        return score

    def _losses(self, found: Evaluations) -> Array:
        depth = np.nan_to_num((found.cost - self.problem.problem.system.threshold) / self._scale)
        near, deep = NARROW_PASS * np.clip(1 + depth, 0, 1) ** 2, 1 - (1 - GRAZE) / (1 + np.abs(depth))
        passed, unavoidable = found.outcome == Outcome.PASSED, found.outcome == Outcome.UNAVOIDABLE
        cases = [found.stalled & found.judged, passed, found.failed, unavoidable]
        return np.select(cases, [GRAZE, near, deep, 0.0], NO_VERDICT)

    def _batch(self, size: int, failing: float = 0.5) -> Batch:
        """Every search has an equal part in the failures: the later ones find fewer, and those matter most."""
        weights = np.concatenate([np.full(len(pool), 1 / len(pool)) for pool in self._pools])
        count, shares = round(failing * size), weights / weights.sum()
        rows = self.rng.choice(len(shares), min(count, len(shares)), replace=False, p=shares)
        nominal = self.rng.permutation(len(self._nominal))[: size - count]
        return Batch(Scenarios.concatenate(self._pools)[rows], nominal)

    def _some(self, scenarios: Scenarios, most: int) -> Scenarios:
        return scenarios[self.rng.permutation(len(scenarios))[:most]]

    def _unit(self, values: Values) -> Array:
        return np.array([parameter.unit(values[parameter.path]) for parameter in self.problem.parameters])

    def _values(self, point: Array) -> Values:
        pairs = zip(self.problem.parameters, np.clip(point, 0, 1), strict=True)
        return {parameter.path: parameter.value(unit) for parameter, unit in pairs}


def _fitness(point: Array, score: Score) -> float:
    """The loss with the constraints as penalties. It is capped, since CMA-ES takes only finite numbers."""
    beyond = point - np.clip(point, 0, 1)
    return min(score.loss, 1e3) + np.log1p(np.clip(score.used - AIM, 0, 1e6)) + OUTSIDE * np.sum(beyond**2)


def _selection_size(effort: int) -> int:
    """The scenarios on which the few best settings are compared."""
    return int(np.clip(effort // 25, 8, 2000))
