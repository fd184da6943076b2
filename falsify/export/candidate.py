"""One failure, tried on the target: whether it still fails, how often, and what passes nearby."""

from collections.abc import Callable
from functools import cached_property, partial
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

SCREEN, CONTROL_SCREEN = (2, 4, 8, 12, 16), (1, 3, 7, 11)
"""A candidate gets this many noisy trials in all, for as long as it holds up."""
CONTROL_FAILS = 0.1
"""The greatest share of a control's noisy trials that may fail."""
CONTROL_ROOM = (2, 1, 0)
"""What a control should have to spare, in the system's margins. The F1Tenth gym reports a crash up to 6 cm early."""
MOST_CONTROLS_TRIED = 4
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
    through: Array
    """Passed, and not by stopping short."""

    def pass_within(self, limit: float) -> Array:
        return self.through & (self.cost <= limit)

    def fail_beyond(self, limit: float) -> Array:
        return (self.outcome == Outcome.FAILED) & (self.cost > limit)


class Candidate:
    """Each test draws seeds of its own, so a likelihood owes nothing to the trials that chose the scenario."""

    def __init__(
        self, system: TargetSystem, ev: Array, noise: Analysis, seed: list[int], stall: bool, errors: list
    ) -> None:
        """Stopping short counts as the recurrence of a `stall`, but not of a crash. Errors are added to `errors`."""
        self.system, self.ev, self._noise, self._stall, self._errors = system, ev, noise, stall, errors
        self._rng = np.random.default_rng(seed)
        self._screened: dict[str, Trials] = {}
        """The trials so far, by the change that was made. The failure itself has none."""

    def recurs(self, surely: bool, misses: int) -> bool:
        """Whether it fails, if `surely` by the margin, in all but so many trials."""
        limit = self.system.threshold + (self.system.margin if surely else 0)
        return self._holds("", self.ev, partial(Trials.fail_beyond, limit=limit), misses)

    def avoidable(self) -> bool | None:
        """Whether the controller with other seeds, or a witness, gets through. None if there is no witness."""
        for _ in range(2 if self.system.stochastic else 0):
            if self._try(self.ev, 4, noise_seeds(self._rng, 4)).through.any():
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

    def control(
        self, failure: Prediction, trials: int, fits: Callable[[Prediction], object]
    ) -> Prediction | None:
        """The least change that passes with the most room to spare. `fits` raises for one that will not do."""
        trouble, tried = poses_of(failure.trajectory, np.array([failure.expected.time]))[0, :2], set[str]()
        for room in CONTROL_ROOM:
            passes = partial(Trials.pass_within, limit=self.system.threshold - room * self.system.margin)
            for evs, changes in self.system.alternatives(self.ev, trouble):
                if room > 1 and np.isnan(evs).any():  # Taking an obstacle away is no small change.
                    break
                self._first_trials(evs, changes)
                for ev, change in zip(evs, changes, strict=True):
                    if change in tried or not self._holds(change, ev, passes, 0):
                        continue
                    if control := self._confirmed(ev, trials, fits):
                        return control._replace(change=change)
                    tried.add(change)
                    if len(tried) == MOST_CONTROLS_TRIED:
                        return None
        return None

    def _confirmed(self, ev: Array, trials: int, fits: Callable[[Prediction], object]) -> Prediction | None:
        tried = self._try(ev, trials)
        if np.mean(~tried.through) > CONTROL_FAILS:
            return None
        try:
            seed = self._typical(ev, Outcome.PASSED)
            fits(control := self._predict(ev, seed, "passed", Likelihood.of(tried.outcome), True))
        except Rejected:
            return None
        return control

    def _first_trials(self, evs: Array, names: list[str]) -> None:
        """Most candidates for a control end at their first, so those are simulated together."""
        if names[0] not in self._screened:
            tried = self._try(evs, len(evs))
            self._screened |= {name: Trials(*(c[[row]] for c in tried)) for row, name in enumerate(names)}

    def _holds(self, change: str, ev: Array, good: Callable[[Trials], Array], misses: int) -> bool:
        for total in CONTROL_SCREEN if change else SCREEN:
            known = self._screened.get(change)
            if known is None or len(known.cost) < total:
                new = self._try(ev, total - len(known.cost) if known else total)
                known = Trials(*map(np.append, known, new)) if known else new
                self._screened[change] = known
            if np.sum(~good(known)) > misses:
                return False
        return True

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
        passed, cost = outcome == Outcome.PASSED, results.cost.copy()
        if self._stall:  # It fails by any margin.
            outcome[passed & results.stalled], cost[passed & results.stalled] = Outcome.FAILED, np.inf
        return Trials(outcome, cost, passed & ~results.stalled)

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
