"""Counterexample-guided tuning: CMA-ES (Hansen, 2016) against the failures found so far.

The settings of one generation meet the same scenarios, so that they are ranked fairly, and each generation
meets new ones, so that no setting is fitted to a few.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from cmaes import CMA
from pydantic import ValidationError

from falsify.analysis.repair.bench import Bench, Scenarios, Tried
from falsify.analysis.repair.parameters import Values
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Outcome

MOST_KEPT = 1000
"""Of each search's distinct failures."""
PROBES = 20
"""If so many random settings within the bounds all err, the bounds are wrong."""
AIM = 0.8
"""The share of each allowance that tuning aims to use. The rest is room for sampling error."""
REGRESSION = 3.0
"""The weight of nominal scenarios that now fail, against the failures: they are the likelier ones."""
PULL = 0.01
"""The loss for moving every parameter across its whole range: of equal settings, the nearest wins."""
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


class Tuner:
    def __init__(self, bench: Bench, source: Scenarios, effort: int, rng: np.random.Generator) -> None:
        self.bench, self.effort, self.rng = bench, effort, rng
        self.best, self.finalists = bench.original, [bench.original]
        self.trials: list[tuple[int, Values, Score]] = []
        """Each setting that was tried, with its round."""
        self._round = 0
        self._exam_size = _exam_size(effort)

        stored = self._some(bench.distinct(source), min(MOST_KEPT, 4 * self._exam_size))
        draws = bench.draw(rng, max(32, effort // 10))
        both = Scenarios.join([stored, draws])
        today, drawn = bench.attempt(bench.original, both), np.arange(both.size) >= stored.size
        if (today.outcome == Outcome.ERRORED).all():
            raise InputError(f"Every simulation erred before anything was tuned:\n{bench.last_error}")
        if not today.failed.any():
            raise InputError(
                f"None of the {stored.size} stored failures that were tried fails today, so there is nothing "
                "to repair. Search again with `falsify run`."
            )
        self._pools = [both.take(rows) for part in (~drawn, drawn) if (rows := part & today.failed).any()]
        self._nominal, self._before = both.take(drawn & today.passed), today.take(drawn & today.passed)
        if bench.allowances and not self._nominal.size:
            raise InputError(
                f"None of {draws.size} draws from the prior passes, so there is no nominal performance to keep. "
                f"Drop it: {' '.join(f'keep.{name}=null' for name in bench.allowances)}."
            )
        for name, column in zip(bench.allowances, self._before.measures.T, strict=True):
            if not np.isfinite(column).all():
                raise InputError(f"keep.{name}: it is not a finite number in all scenarios that pass.")
        threshold = bench.problem.system.threshold
        self._scale = float(np.median(today.cost[today.failed] - threshold))
        probes = (self._values(rng.random(len(bench.parameters))) for _ in range(PROBES))
        if all(np.isinf(self._score(values, self._batch(2, 0.5)).loss) for values in probes):
            raise InputError(
                "Every setting that was tried is refused, or errs. Check the bounds, and give those of whole "
                f"numbers as {{low:1,high:9,integer:true}}. The last:\n{bench.last_error}"
            )

    @staticmethod
    def plan(effort: int, rounds: int, parameters: int) -> int:
        """Roughly the most simulations that it takes, searches apart."""
        exams = 4 + 8 * rounds + 2 * (rounds + 1 + parameters)
        return round((0.1 + 0.8 * rounds) * effort) + exams * _exam_size(effort)

    def tune(self) -> Score:
        """One round. `best` changes only for a setting that does better and keeps nominal performance."""
        self._round += 1
        start, (end, *winners) = self._unit(self.best), self._evolve()
        # If the end goes too far for the larger sample of nominal scenarios, a step part of the way may not.
        points = [*winners, *(start + share * (end - start) for share in (1, 0.85, 0.6, 0.3))]
        self.best, score = self._choose(
            [self.best, *map(self._values, points)], self._batch(self._exam_size, 0.5)
        )
        if self.best not in self.finalists:
            self.finalists.append(self.best)
        return score

    def learn(self, found: Evaluations) -> bool:
        """Whether `best` still fails. A search finds its rare failures, and draws from the prior the likely ones."""
        known = len(self._pools)
        draws = self.bench.draw(self.rng, self.effort // 10)
        for failures in (
            self.bench.distinct_failures(found),
            draws.take(self.bench.attempt(self.best, draws).failed),
        ):
            if failures.size:
                self._pools.append(self._some(failures, MOST_KEPT))
        return len(self._pools) > known

    def settle(self) -> None:
        """Choose among the rounds' settings, and take back each change that the rest can do without."""
        batch = self._batch(2 * self._exam_size, 0.5)
        self.best, score = self._choose(self.finalists, batch)
        moved = np.abs(self._unit(self.best) - self._unit(self.bench.original))
        for parameter in (self.bench.parameters[i] for i in np.argsort(moved, kind="stable")):
            simpler = self.best | {parameter.path: parameter.original}
            if simpler != self.best and parameter.low <= parameter.original <= parameter.high:
                without = self._score(simpler, batch, errors=1)
                if (
                    without.used <= 1
                    and without.loss <= score.loss + SLACK
                    and without.failing <= score.failing
                ):
                    self.best = simpler

    def _evolve(self) -> list[Array]:
        """Where the strategy ended, and the winners of its last generations."""
        count, winners = len(self.bench.parameters), []
        population = max(6, 4 + int(3 * np.log(count)))
        generations = int(np.clip(0.7 * self.effort / (48 * population), 5, 20 + 2 * count))
        size = int(np.clip(0.7 * self.effort / (generations * population), 4, 2000))
        strategy = CMA(
            self._unit(self.best),
            # A round that found nothing better is followed by as wide a look.
            sigma=0.3 * 0.7 ** (len(self.finalists) - 1),
            seed=int(self.rng.integers(2**32)),
            population_size=population,
        )
        for _ in range(generations):
            batch, points = self._batch(size, 2 / 3), [strategy.ask() for _ in range(population)]
            scores = [self._score(self._values(point), batch) for point in points]
            # Points beyond a bound count as on it, so that a bound can be reached, and are drawn back.
            fitness = [
                min(score.loss, 1e3)
                + np.log1p(np.clip(score.used - AIM, 0, 1e6))
                + 0.1 * np.sum(_beyond(x) ** 2)
                for x, score in zip(points, scores, strict=True)
            ]
            strategy.tell(list(zip(points, fitness, strict=True)))
            winners.append(points[np.argmin(fitness)])
        return [np.clip(strategy.mean, 0, 1), *winners[-3:]]

    def _choose(self, candidates: Sequence[Values], batch: Batch) -> tuple[Values, Score]:
        """The first, unless another does better within the allowances."""
        others = [values for i, values in enumerate(candidates) if values not in candidates[:i]]
        scores = [self._score(values, batch, errors=1) for values in others]
        fit = [i for i, score in enumerate(scores) if score.used <= 1 or not i]
        best = min(fit, key=lambda i: scores[i].loss + SLACK * bool(i))
        return others[best], scores[best]

    def _score(self, values: Values, batch: Batch, errors: float = 0.0) -> Score:
        scenarios = Scenarios.join([batch.failures, self._nominal.take(batch.nominal)])
        try:
            tried = self.bench.attempt(values, scenarios)
        except ValidationError as error:
            self.bench.last_error = error.errors()[0]["msg"].removeprefix("Value error, ")
            return Score(np.inf, 1.0, np.inf)
        hard, easy = tried.take(slice(batch.failures.size)), tried.take(slice(batch.failures.size, None))
        loss = self._losses(hard).mean() + REGRESSION * np.sum(_unsafe(easy)) / max(len(easy.cost), 1)
        loss += PULL * np.abs(self._unit(values) - self._unit(self.bench.original)).mean()
        before, after = self._before.measures[batch.nominal][easy.passed], easy.measures[easy.passed]
        shares = [
            a.used(before[:, i], after[:, i], errors) for i, a in enumerate(self.bench.allowances.values())
        ]
        broken = (tried.outcome == Outcome.ERRORED).all()
        score = Score(
            np.inf if broken else float(loss), float(_unsafe(hard).mean()), max(shares, default=0.0)
        )
        self.trials.append((self._round, values, score))
        return score

    def _losses(self, tried: Tried) -> Array:
        """A failure costs 0.6 to 1 by its depth, a stall 0.6, and a narrow pass up to 0.2. An error costs most."""
        depth = np.nan_to_num((tried.cost - self.bench.problem.system.threshold) / self._scale)
        near, deep = 0.2 * np.clip(1 + depth, 0, 1) ** 2, 1 - 0.4 / (1 + np.abs(depth))
        cases = [tried.stalled, tried.passed, tried.failed, tried.outcome == Outcome.UNAVOIDABLE]
        return np.select(cases, [0.6, near, deep, 0.0], 1.5)

    def _batch(self, size: int, share: float) -> Batch:
        """Every search has an equal part in the failures: the later ones find fewer, and those matter most."""
        weights = np.concatenate([np.full(pool.size, 1 / pool.size) for pool in self._pools])
        count = min(round(share * size), len(weights))
        rows = self.rng.choice(len(weights), count, replace=False, p=weights / weights.sum())
        nominal = self.rng.permutation(self._nominal.size)[: size - round(share * size)]
        return Batch(Scenarios.join(self._pools).take(rows), nominal)

    def _some(self, scenarios: Scenarios, most: int) -> Scenarios:
        return scenarios.take(self.rng.permutation(scenarios.size)[:most])

    def _unit(self, values: Values) -> Array:
        return np.array([parameter.unit(values[parameter.path]) for parameter in self.bench.parameters])

    def _values(self, point: Array) -> Values:
        pairs = zip(self.bench.parameters, np.clip(point, 0, 1), strict=True)
        return {parameter.path: parameter.value(unit) for parameter, unit in pairs}


def _exam_size(effort: int) -> int:
    """The scenarios on which the few best settings are compared."""
    return int(np.clip(effort // 25, 8, 2000))


def _unsafe(tried: Tried) -> Array:
    """A failure is not mended by making its simulation err, or its optimiser give up."""
    return ~tried.passed & (tried.outcome != Outcome.UNAVOIDABLE)


def _beyond(point: Array) -> Array:
    return point - np.clip(point, 0, 1)
