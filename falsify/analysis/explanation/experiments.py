"""Experiments that run side by side, within one budget.

An experiment is a generator. It yields the trials that it needs next, and reads their results when it is resumed. So
each is written as if it ran alone, and the simulator still gets the trials of all of them in one batch.
"""

import hashlib
from collections.abc import Generator, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from falsify.analysis.explanation.design import Design
from falsify.analysis.trials import OutOfBudget, TrialBudget
from falsify.core.abilities import Monitored
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import COST
from falsify.core.scenarios import Scenarios
from falsify.core.system import System

T = TypeVar("T")


class Trial(NamedTuple):
    point: Array
    seed: int

    @property
    def key(self) -> tuple[bytes, int]:
        return hashlib.blake2b(
            (self.point + 0.0).tobytes(), digest_size=16
        ).digest(), self.seed  # Without -0.0.


Experiment = Generator[list[Trial], None, T]


class Readings(NamedTuple):
    """Of one requirement in some scenarios. One that is neither broken nor kept has no verdict."""

    broken: Array
    kept: Array
    margin: Array
    """Negative where it is broken, and NaN without a verdict."""


def readings(system: System, found: Evaluations) -> dict[str, Readings]:
    """By requirement. Without any, the kinds of crash stand in for them, or else the cost does."""
    judged, margin = found.judged, np.where(found.judged, system.threshold - found.cost, np.nan)
    if results := found.requirement_results():
        allowed = system.judge.threshold if isinstance(system, Monitored) else 0.0
        return {
            name: Readings(
                found.failed & (result == "failed"),
                judged & np.isin(result, ("passed", "vacuous")),
                np.where(judged, found.robustness[name] + allowed, np.nan),
            )
            for name, result in results.items()
        }
    kinds = found.details.get("cause", np.full(len(found), ""))
    broken = {str(kind) or COST: found.failed & (kinds == kind) for kind in np.unique(kinds[found.failed])}
    return {name: Readings(rows, judged & ~rows, margin) for name, rows in broken.items()}


def together(experiments: Iterable[Experiment[T]]) -> Experiment[list[T]]:
    running, results = dict(enumerate(experiments)), dict[int, T]()
    while running:
        trials = []
        for place, experiment in list(running.items()):
            try:
                trials += next(experiment)
            except StopIteration as end:
                results[place] = end.value
                del running[place]
        if trials:
            yield trials
    return [results[place] for place in sorted(results)]


class Simulations:
    """Each trial is simulated once at most, and never if it breaks a constraint."""

    def __init__(self, design: Design, budget: TrialBudget) -> None:
        self.design, self.budget = design, budget
        self._done: dict[tuple[bytes, int], tuple[Evaluations, dict[str, Readings], int] | None] = {}

    @property
    def left(self) -> int:
        return self.budget.budget - self.budget.spent

    def __contains__(self, trial: Trial) -> bool:
        return trial.key in self._done

    def run(self, experiment: Experiment[None]) -> None:
        for trials in experiment:
            self._simulate(list({trial.key: trial for trial in trials}.values()))

    def evaluation(self, trial: Trial) -> Evaluations:
        done = self._done[trial.key]
        assert done is not None
        return done[0][done[2] : done[2] + 1]

    def reading(self, trial: Trial, requirement: str) -> tuple[bool, bool, float]:
        if trial not in self:
            raise OutOfBudget
        if (done := self._done[trial.key]) is None:
            return False, False, np.nan
        found, by_name, row = done
        if own := by_name.get(requirement):
            return own.broken[row], own.kept[row], own.margin[row]
        judged = found.judged[row]  # Nothing in its batch failed in this way.
        return False, judged, self.budget.threshold - found.cost[row] if judged else np.nan

    def _simulate(self, trials: Sequence[Trial]) -> None:
        """As many as the budget allows, from the first."""
        design, points = self.design, np.array([trial.point for trial in trials])
        allowed = design.allows(points)
        self._done |= {trials[row].key: None for row in np.flatnonzero(~allowed).tolist()}
        if not len(rows := np.flatnonzero(allowed)[: self.left].tolist()):
            return
        seeds = np.array([trials[row].seed for row in rows], dtype=np.uint32)
        scenarios = Scenarios(design.decode(points[rows]), seeds)
        results = self.budget.spend(-1, "cause", partial(design.simulate, points[rows]), scenarios.ev, seeds)
        found = scenarios.with_results(results, self.budget.threshold)
        by_name = readings(design.problem.system, found)
        self._done |= {trials[row].key: (found, by_name, place) for place, row in enumerate(rows)}


class Probe:
    """Reads one requirement for one failure, and takes no more trials than its allowance."""

    def __init__(self, simulations: Simulations, requirement: str, allowance: int) -> None:
        self.simulations, self.requirement, self.allowance = simulations, requirement, allowance
        self.spent = 0

    def read(self, points: Iterable[Array], seeds: int | Iterable[int]) -> Experiment[Readings]:
        """Each point with each seed, point by point. Raises `OutOfBudget` unless all were simulated."""
        listed = [seeds] if isinstance(seeds, int) else list(map(int, seeds))
        trials = [Trial(point, seed) for point in points for seed in listed]
        if new := [trial for trial in trials if trial not in self.simulations]:
            if self.spent + len(new) > self.allowance:
                raise OutOfBudget
            self.spent += len(new)
            yield new
            self.spent -= sum(trial not in self.simulations for trial in new)  # The budget ended.
        rows = np.array([self.simulations.reading(trial, self.requirement) for trial in trials]).reshape(
            -1, 3
        )
        return Readings(rows[:, 0] > 0, rows[:, 1] > 0, rows[:, 2])
