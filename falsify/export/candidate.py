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

TRIALS = 40
"""Behind a likelihood, by default."""
CONTROL_FAILS = 0.1
"""The greatest share of a control's noisy trials that may fail."""
CONTROL_ROOM = (2, 1, 0)
"""What a control should have to spare, in the system's margins. The F1Tenth gym reports a crash up to 6 cm early."""
MOST_CONTROLS_TRIED = 4
_HOPELESS = "no driver could pass it on the target"
_EARLY = "it fails at the start or in the run-up"
_PASSES = "it no longer fails on the target"


class Effort(NamedTuple):
    screen: tuple[int, ...]
    """The batches of noisy trials that a failure gets, for as long as it holds up."""
    control_screen: int
    plain: int
    """By default, a likelihood rests on only so many trials if they all agree."""
    other_seeds: int
    """With which the controller may show that a failure can be avoided."""
    seeds: tuple[int, int]
    """Undisturbed runs of a stochastic system for one that ends as wanted: a few, and then more."""


USUAL, SPARING = Effort((2, 2, 4, 4, 4), 11, TRIALS, 8, (4, 28)), Effort((1, 1, 2), 3, 6, 0, (1, 4))
"""The second is for a controller in Python."""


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
    early: bool
    """Whether all are known to have failed in the run-up."""


class Candidate:
    """Each test draws seeds of its own, so a likelihood owes nothing to the trials that chose the scenario."""

    def __init__(
        self, system: TargetSystem, ev: Array, noise: Analysis, seed: list[int], stall: bool, errors: list
    ) -> None:
        """Stopping short counts as the recurrence of a `stall`, but not of a crash. Errors are added to `errors`."""
        self.system, self.ev, self._noise, self._stall, self._errors = system, ev, noise, stall, errors
        self._rng = np.random.default_rng(seed)
        self._effort = SPARING if system.slow else USUAL
        self._batches = iter(self._effort.screen)
        self._screened: list[float] = []
        """The costs of the trials so far, with minus infinity for each that did not fail."""

    def recurs(self, surely: bool, misses: float) -> bool:
        """Whether it fails, if `surely` by the margin, in all but this share of the trials."""
        limit, costs = self.system.threshold + (self.system.margin if surely else 0), self._screened
        while sum(cost <= limit for cost in costs) <= misses * sum(self._effort.screen):
            if not (count := next(self._batches, 0)):
                return True
            tried = self._try(self.ev, count)
            if not costs and tried.early:
                raise Rejected(_EARLY)
            costs += np.where(tried.outcome == Outcome.FAILED, tried.cost, -np.inf).tolist()
        return False

    def avoidable(self) -> bool | None:
        """Whether the controller with other seeds, or a witness, gets through. None if there is no witness."""
        if self.system.stochastic and (count := self._effort.other_seeds):
            others = self._try(self.ev, count, noise_seeds(self._rng, count))
            if others.cost.min() <= self.system.threshold:
                return True
        for seed in noise_seeds(self._rng, 2 if self.system.stochastic else 1):
            if (results := self.system.witness(self.ev[None], seed[None])) is None:
                return None
            if results.outcome(self.system.threshold)[0] == Outcome.PASSED:
                return True
        return False

    def failure(self, trials: int | None, least: float, avoidable: bool) -> Prediction:
        seed = self._typical(self.ev, Outcome.FAILED)
        prediction = self._predict(self.ev, seed, "failed", avoidable)
        outcome = self._try(self.ev, trials or self._effort.plain).outcome
        if not trials and len(outcome) < TRIALS and len(set(outcome)) > 1:
            outcome = np.append(outcome, self._try(self.ev, TRIALS // 2 - len(outcome)).outcome)
        likelihood = Likelihood.of(outcome)
        if likelihood.failures < max(least * len(outcome), 1):
            raise Rejected("it seldom recurs under noise")
        return prediction(likelihood)

    def control(
        self, failure: Prediction, trials: int | None, fits: Callable[..., object]
    ) -> Prediction | None:
        """The least change that passes with the most room to spare. `fits` raises for one that will not do."""
        trouble = poses_of(failure.trajectory, np.array([failure.expected.time]))[0, :2]
        for ev, change in islice(self._screened_controls(trouble), MOST_CONTROLS_TRIED):
            tried = self._try(ev, trials or self._effort.plain)
            if np.mean(tried.cost > self.system.threshold) <= CONTROL_FAILS:
                with suppress(Rejected):
                    seed = self._typical(ev, Outcome.PASSED)
                    fits(control := self._predict(ev, seed, "passed", True)(Likelihood.of(tried.outcome)))
                    return control._replace(change=change)
        return None

    def _screened_controls(self, trouble: Array) -> Iterator[tuple[Array, str]]:
        screened: dict[str, list[float]] = {}
        most = self._effort.control_screen
        for room in CONTROL_ROOM:
            limit = self.system.threshold - room * self.system.margin
            for evs, changes in self.system.controls(self.ev, trouble):
                if room > 1 and np.isnan(evs).any():  # Taking an obstacle away is no small change.
                    break
                if changes[0] not in screened:  # Most end at their first trial, so those are run together.
                    first = self._try(evs, len(evs)).cost.tolist()
                    screened |= {change: [cost] for change, cost in zip(changes, first, strict=True)}
                for ev, change in zip(evs, changes, strict=True):
                    costs = screened[change]
                    while max(costs) <= limit and len(costs) < most:
                        costs += self._try(ev, min(len(costs), most - len(costs))).cost.tolist()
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
        cost = np.where(stalled | (outcome > Outcome.FAILED), np.inf, results.cost)
        return Trials(outcome, cost, bool(np.all(results.details.get("early", False))))

    @cached_property
    def _hopeless(self) -> bool:
        return bool(self._try(self.ev, 1, np.zeros(1)).outcome[0] == Outcome.UNAVOIDABLE)

    def _typical(self, ev: Array, wanted: Outcome) -> Array:
        """Of some undisturbed runs that end as wanted, the seed of the one with the median cost."""
        for count in self._effort.seeds if self.system.stochastic else (1,):
            tried = self._try(ev, count, seeds := noise_seeds(self._rng, count))
            if len(good := np.flatnonzero(tried.outcome == wanted)):
                return seeds[good[np.argsort(tried.cost[good])[len(good) // 2]]]
        reasons = {Outcome.UNAVOIDABLE: _HOPELESS, Outcome.ERRORED: "its simulation erred"}
        raise Rejected(reasons.get(tried.outcome[0], _PASSES))

    def _predict(
        self, ev: Array, seed: Array, outcome: str, avoidable: bool
    ) -> Callable[[Likelihood], Prediction]:
        """Judged again from the numbers that the files will hold, before trials are spent on its likelihood."""
        layout, trajectory = self.system.predict(self.ev[None], ev[None], seed[None])
        layout = layout.model_copy(update={"crawl": self.system.crawl if self._stall else 0.0})
        judged = exporter_of(layout.system).score(layout, self.system.track, trajectory)
        if judged.outcome != outcome:
            raise Rejected(_PASSES)
        if outcome == "failed":
            if judged.time < layout.run_up:
                raise Rejected(_EARLY)
            layout = self.system.past(layout, trajectory, judged.time)
            last = np.searchsorted(trajectory["time"], judged.until)
            trajectory = {name: column[: max(last + 1, 2)] for name, column in trajectory.items()}
        known = judged._asdict() | {"avoidable": "yes" if avoidable else "not shown", "noise_seed": int(seed)}
        return lambda likelihood: Prediction(
            layout, trajectory, Expected.model_validate(known | {"likelihood": likelihood.figures()})
        )
