"""One failure, tried on the target: whether it still fails, how often, and what passes nearby."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from falsify.analysis.trials import Likelihood
from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome
from falsify.core.problem import noise_seeds
from falsify.core.settings import Analysis
from falsify.export.scenario import Expected, Layout, Trajectory, at_times, positions
from falsify.export.scoring import score
from falsify.export.stage import Stage

SCREEN, CONTROL_SCREEN = (2, 4, 8, 12, 16), (1, 3, 7, 11)
"""A candidate gets this many noisy trials in all, for as long as it holds up."""
CONTROL_FAILS = 0.1
"""The greatest share of a control's noisy trials that may fail."""
CONTROL_ROOM = (2, 1, 0)
"""What a control should have to spare, in the stage's margins. The F1Tenth gym reports a crash up to 6 cm early."""
MOST_CONTROLS_TRIED = 4
_HOPELESS = "no driver could pass it on the target"


class Unfit(Exception):
    """Why a failure cannot be exported."""


class Take(NamedTuple):
    layout: Layout
    trajectory: Trajectory
    expected: Expected
    change: str | None = None


class Trials(NamedTuple):
    outcome: Array
    cost: Array
    through: Array
    """Passed, and not by stopping short."""


class Rehearsal:
    """Each stage draws seeds of its own, so a likelihood owes nothing to the trials that chose the scenario."""

    def __init__(
        self,
        stage: Stage,
        ev: Array,
        noise: Analysis,
        seed: list[int],
        erred: Callable[[str], None],
        stall: bool,
    ) -> None:
        """If the failure is a `stall`, stopping short counts as its recurrence. For a crash it does not."""
        self._stall = stall
        self.stage, self.ev, self._noise, self._erred = stage, ev, noise, erred
        self._rng = np.random.default_rng(seed)
        self._screened: dict[str, Trials] = {}

    def recurs(self, surely: bool, misses: int) -> bool:
        limit = self.stage.threshold + surely * self.stage.margin
        return self._holds("", self.ev, lambda t: (t.outcome == Outcome.FAILED) & (t.cost > limit), misses)

    def avoidable(self) -> bool | None:
        """Whether the controller with other seeds, or a witness, gets through. None if there is no witness."""
        for _ in range(2 * self.stage.stochastic):
            if self._try(self.ev, 4, noise_seeds(self._rng, 4)).through.any():
                return True
        seeds = noise_seeds(self._rng, 1 + self.stage.stochastic)
        results = self.stage.witness(np.repeat(self.ev[None], len(seeds), axis=0), seeds)
        return (
            None if results is None else bool(np.any(results.outcome(self.stage.threshold) == Outcome.PASSED))
        )

    def failure(self, trials: int, least: float, avoidable: bool) -> Take:
        seed = self._typical(self.ev, Outcome.FAILED)
        likelihood = Likelihood.of(self._try(self.ev, trials).outcome)
        if likelihood.failures < max(least * trials, 1):
            raise Unfit("it seldom recurs under noise")
        return self._take(self.ev, seed, "failed", likelihood, avoidable)

    def control(self, failure: Take, trials: int, fits: Callable[[Take], object]) -> Take | None:
        """The least change that passes with the most room to spare. `fits` raises for one that will not do."""
        timed = np.column_stack([failure.trajectory["time"], positions(failure.trajectory)])
        trouble, tried = at_times(timed, np.array([failure.expected.time]))[0], set[str]()
        for room in CONTROL_ROOM:

            def passes(t: Trials, limit: float = self.stage.threshold - room * self.stage.margin) -> Array:
                return t.through & (t.cost <= limit)

            for evs, changes in self.stage.alternatives(self.ev, trouble):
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

    def _confirmed(self, ev: Array, trials: int, fits: Callable[[Take], object]) -> Take | None:
        tried = self._try(ev, trials)
        if np.mean(~tried.through) > CONTROL_FAILS:
            return None
        try:
            seed = self._typical(ev, Outcome.PASSED)
            fits(control := self._take(ev, seed, "passed", Likelihood.of(tried.outcome), True))
        except Unfit:
            return None
        return control

    def _first_trials(self, evs: Array, names: list[str]) -> None:
        """Most candidates for a control end at their first, so those are simulated together."""
        if names[0] not in self._screened:
            tried = self._try(evs, len(evs))
            self._screened |= {name: Trials(*(c[[row]] for c in tried)) for row, name in enumerate(names)}

    def _holds(self, name: str, ev: Array, good: Callable[[Trials], Array], misses: int) -> bool:
        for total in CONTROL_SCREEN if name else SCREEN:
            known = self._screened.get(name)
            if known is None or len(known.cost) < total:
                new = self._try(ev, total - len(known.cost) if known else total)
                known = Trials(*map(np.append, known, new)) if known else new
                self._screened[name] = known
            if np.sum(~good(known)) > misses:
                return False
        return True

    def _try(self, ev: Array, count: int, seeds: Array | None = None) -> Trials:
        """Of one EV or of `count` of them. Under noise, unless seeds are given."""
        anchors, evs = (np.broadcast_to(one, (count, *self.ev.shape)) for one in (self.ev, ev))
        if seeds is None:
            evs = self.stage.misplace(evs, self._noise.placement_noise, self._rng)
            results = self.stage.rehearse(
                anchors, evs, noise_seeds(self._rng, count), self._noise.dynamics_noise
            )
        else:
            results = self.stage.rehearse(anchors, evs, seeds)
        outcome = results.outcome(self.stage.threshold)
        if seeds is None and np.any(hopeless := outcome == Outcome.UNAVOIDABLE):
            if ev is self.ev and self._hopeless:
                raise Unfit(_HOPELESS)
            # Where only the noise has closed the last way out, the lab still sees the crash recur.
            outcome[hopeless & (results.cost > self.stage.threshold)] = Outcome.FAILED
        for row in np.flatnonzero(outcome == Outcome.ERRORED).tolist():
            self._erred(results.message(row))
        stalled = np.asarray(results.details.get("cause", "")) == "stall"
        through = (outcome == Outcome.PASSED) & ~stalled
        recurred = (outcome == Outcome.PASSED) & stalled & self._stall  # It fails by any margin.
        return Trials(
            np.where(recurred, Outcome.FAILED, outcome), np.where(recurred, np.inf, results.cost), through
        )

    @cached_property
    def _hopeless(self) -> bool:
        return bool(self._try(self.ev, 1, np.zeros(1)).outcome[0] == Outcome.UNAVOIDABLE)

    def _typical(self, ev: Array, wanted: Outcome) -> Array:
        """Of some undisturbed runs that end as wanted, the seed of the one with the median cost."""
        for count in (4, 28) if self.stage.stochastic else (1,):
            tried = self._try(ev, count, seeds := noise_seeds(self._rng, count))
            if len(good := np.flatnonzero(tried.outcome == wanted)):
                return seeds[good[np.argsort(tried.cost[good])[len(good) // 2]]]
        reasons = {
            Outcome.UNAVOIDABLE: _HOPELESS,
            Outcome.ERRORED: "its simulation erred",
        }
        raise Unfit(reasons.get(tried.outcome[0], "it no longer fails on the target"))

    def _take(self, ev: Array, seed: Array, outcome: str, likelihood: Likelihood, avoidable: bool) -> Take:
        """Judged again from the numbers that the files will hold."""
        layout, trajectory = self.stage.play(self.ev[None], ev[None], seed[None])
        layout = layout.model_copy(update={"crawl": self.stage.crawl * self._stall})
        judged = score(layout, self.stage.track, trajectory)
        if judged.outcome != outcome:
            raise Unfit("it no longer fails on the target")
        if outcome == "failed":
            if judged.time < layout.run_up:
                raise Unfit("it fails at the start or in the run-up")
            last = np.searchsorted(trajectory["time"], judged.until)
            trajectory = {name: column[: max(last + 1, 2)] for name, column in trajectory.items()}
        known = {"likelihood": likelihood.figures(), "avoidable": "yes" if avoidable else "not shown"}
        return Take(
            layout, trajectory, Expected.model_validate(judged._asdict() | known | {"noise_seed": int(seed)})
        )
