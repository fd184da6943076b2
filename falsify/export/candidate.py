"""One failure, tried on the target: whether it still fails, how often, and what passes nearby."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from falsify.analysis.trials import Likelihood
from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome
from falsify.core.problem import noise_seeds
from falsify.core.settings import Analysis
from falsify.export.exporter import exporter_of
from falsify.export.scenario import Expected, Layout, Trajectory
from falsify.export.scoring import poses_of
from falsify.export.system import TargetSystem

SCREEN, CONTROL_SCREEN = 16, 11
"""A failure and a control get this many noisy trials, in small batches, for as long as they hold up."""
CONTROL_FAILS = 0.1
"""The greatest share of a control's noisy trials that may fail."""
CONTROL_ROOM = (2, 1, 0)
"""What a control should have to spare, in the system's margins. The F1Tenth gym reports a crash up to 6 cm early."""
MOST_CONTROLS_TRIED, OTHER_SEEDS = 4, 8
SEEDS_TRIED = (4, 28)
"""Undisturbed runs of a stochastic system for one that ends as wanted: a few, and then more."""
_HOPELESS = "no driver could pass it on the target"
_PASSES = "it no longer fails on the target"


class Rejected(Exception):
    """Why a failure cannot be exported."""


class Prediction(NamedTuple):
    layout: Layout
    trajectory: Trajectory
    expected: Expected
    change: str | None = None


class Trials(NamedTuple):
    outcome: Array
    cost: Array
    """Infinite for a car that stopped short or has no verdict, so one within the threshold got through."""


class Candidate:
    """Each test draws seeds of its own, so a likelihood owes nothing to the trials that chose the scenario."""

    def __init__(
        self, system: TargetSystem, ev: Array, noise: Analysis, seed: list[int], stall: bool, errors: list
    ) -> None:
        """Stopping short counts as the recurrence of a `stall`, but not of a crash. Errors are added to `errors`."""
        self.system, self.ev, self._noise, self._stall, self._errors = system, ev, noise, stall, errors
        self._rng = np.random.default_rng(seed)
        self._screened: list[float] = []
        """The costs of the trials so far, with minus infinity for each that did not fail."""

    def recurs(self, surely: bool, misses: int) -> bool:
        """Whether it fails, if `surely` by the margin, in all but so many trials."""
        limit, costs = self.system.threshold + (self.system.margin if surely else 0), self._screened
        while sum(cost <= limit for cost in costs) <= misses:
            if len(costs) >= SCREEN:
                return True
            tried = self._try(self.ev, 2 if len(costs) < 4 else 4)
            costs += np.where(tried.outcome == Outcome.FAILED, tried.cost, -np.inf).tolist()
        return False

    def avoidable(self) -> bool | None:
        """Whether the controller with other seeds, or a witness, gets through. None if there is no witness."""
        if self.system.stochastic:
            others = self._try(self.ev, OTHER_SEEDS, noise_seeds(self._rng, OTHER_SEEDS))
            if others.cost.min() <= self.system.threshold:
                return True
        seeds = noise_seeds(self._rng, 2 if self.system.stochastic else 1)
        results = self.system.witness(np.repeat(self.ev[None], len(seeds), axis=0), seeds)
        if results is None:
            return None
        return bool(np.any(results.outcome(self.system.threshold) == Outcome.PASSED))

    def failure(self, trials: int, least: float, avoidable: bool) -> Prediction:
        seed = self._typical(self.ev, Outcome.FAILED)
        likelihood = Likelihood.of(self._try(self.ev, trials).outcome)
        if likelihood.failures < max(least * trials, 1):
            raise Rejected("it seldom recurs under noise")
        return self._predict(self.ev, seed, "failed", likelihood, avoidable)

    def control(self, failure: Prediction, trials: int, fits: Callable[..., object]) -> Prediction | None:
        """The least change that passes with the most room to spare. `fits` raises for one that will not do."""
        trouble = poses_of(failure.trajectory, np.array([failure.expected.time]))[0, :2]
        for ev, change in islice(self._screened_controls(trouble), MOST_CONTROLS_TRIED):
            tried = self._try(ev, trials)
            if np.mean(tried.cost > self.system.threshold) <= CONTROL_FAILS:
                with suppress(Rejected):
                    seed = self._typical(ev, Outcome.PASSED)
                    fits(control := self._predict(ev, seed, "passed", Likelihood.of(tried.outcome), True))
                    return control._replace(change=change)
        return None

    def _screened_controls(self, trouble: Array) -> Iterator[tuple[Array, str]]:
        screened: dict[str, list[float]] = {}
        for room in CONTROL_ROOM:
            limit = self.system.threshold - room * self.system.margin
            for evs, changes in self.system.alternatives(self.ev, trouble):
                if room > 1 and np.isnan(evs).any():  # Taking an obstacle away is no small change.
                    break
                if changes[0] not in screened:  # Most end at their first trial, so those are run together.
                    first = self._try(evs, len(evs)).cost.tolist()
                    screened |= {change: [cost] for change, cost in zip(changes, first, strict=True)}
                for ev, change in zip(evs, changes, strict=True):
                    costs = screened[change]
                    while max(costs) <= limit and len(costs) < CONTROL_SCREEN:
                        costs += self._try(ev, min(len(costs), CONTROL_SCREEN - len(costs))).cost.tolist()
                    if max(costs) <= limit:
                        costs.append(np.inf)  # It is offered only once.
                        yield ev, change

    def _try(self, ev: Array, count: int, seeds: Array | None = None) -> Trials:
        """Of one EV or of `count` of them. Under noise, unless seeds are given."""
        anchors, evs = (np.broadcast_to(one, (count, *self.ev.shape)) for one in (self.ev, ev))
        noisy, noise = seeds is None, 0.0
        if seeds is None:
            evs = self.system.perturb(evs, self._noise.placement_noise, self._rng)
            seeds, noise = noise_seeds(self._rng, count), self._noise.dynamics_noise
        results = self.system.simulate_from(anchors, evs, seeds, noise)
        outcome = results.outcome(self.system.threshold)
        if noisy and np.any(hopeless := outcome == Outcome.UNAVOIDABLE):
            if ev is self.ev and self._hopeless:
                raise Rejected(_HOPELESS)
            # Where only the noise has closed the last way out, the lab still sees the crash recur.
            outcome[hopeless & (results.cost > self.system.threshold)] = Outcome.FAILED
        self._errors += map(results.message, np.flatnonzero(outcome == Outcome.ERRORED).tolist())
        stalled = results.stalled & (outcome == Outcome.PASSED)
        if self._stall:  # It fails by any margin.
            outcome[stalled] = Outcome.FAILED
        return Trials(outcome, np.where(stalled | (outcome > Outcome.FAILED), np.inf, results.cost))

    @cached_property
    def _hopeless(self) -> bool:
        return bool(self._try(self.ev, 1, np.zeros(1)).outcome[0] == Outcome.UNAVOIDABLE)

    def _typical(self, ev: Array, wanted: Outcome) -> Array:
        """Of some undisturbed runs that end as wanted, the seed of the one with the median cost."""
        for count in SEEDS_TRIED if self.system.stochastic else (1,):
            tried = self._try(ev, count, seeds := noise_seeds(self._rng, count))
            if len(good := np.flatnonzero(tried.outcome == wanted)):
                return seeds[good[np.argsort(tried.cost[good])[len(good) // 2]]]
        reasons = {Outcome.UNAVOIDABLE: _HOPELESS, Outcome.ERRORED: "its simulation erred"}
        raise Rejected(reasons.get(tried.outcome[0], _PASSES))

    def _predict(
        self, ev: Array, seed: Array, outcome: str, likelihood: Likelihood, avoidable: bool
    ) -> Prediction:
        """Judged again from the numbers that the files will hold."""
        layout, trajectory = self.system.predict(self.ev[None], ev[None], seed[None])
        layout = layout.model_copy(update={"crawl": self.system.crawl if self._stall else 0.0})
        judged = exporter_of(layout.system).score(layout, self.system.track, trajectory)
        if judged.outcome != outcome:
            raise Rejected(_PASSES)
        if outcome == "failed":
            if judged.time < layout.run_up:
                raise Rejected("it fails at the start or in the run-up")
            last = np.searchsorted(trajectory["time"], judged.until)
            trajectory = {name: column[: max(last + 1, 2)] for name, column in trajectory.items()}
        known = {"likelihood": likelihood.figures(), "avoidable": "yes" if avoidable else "not shown"}
        expected = Expected.model_validate(judged._asdict() | known | {"noise_seed": int(seed)})
        return Prediction(layout, trajectory, expected)
