"""What kind of failure one scenario is: how likely, whether avoidable, and which obstacles matter.

Trials are group sequential (Jennison and Turnbull, 2000): they may end only at a few looks, which share the chance of
an error between them.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from operator import add
from typing import Any

import numpy as np

from falsify.analysis.trials import Likelihood, OutOfBudget, TrialBudget
from falsify.core.abilities import Obstructed, Variation, Varied, Witnessed
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome, Results
from falsify.core.problem import noise_seeds
from falsify.core.settings import Analysis
from falsify.core.system import System
from falsify.ev.composite import scene_of

WITNESS_TRIES = 3
SUSPECTS = 3
"""Of more obstacles than this, a few trials each pick the ones that are then tried alone in full."""
SCREENING_TRIALS = 10
LOOKS = {20: 0.001, 40: 0.001, 100: 0.008}
"""The numbers of trials at which they may end, with the level of a test at each. Most of it is kept for the last."""
WIDEST = 0.4
"""Trials go on while an interval is wider. That ends them at 20 if at most two disagree, and otherwise at 40."""


class Series:
    """Trials of one kind, each with a fresh seed."""

    def __init__(self, run: Callable[[int], Results], threshold: float) -> None:
        self.run, self.threshold = run, threshold
        self.count, self.likelihood, self.got_through = 0, Likelihood(0, 0), False

    def extend(self, count: int) -> None:
        """To so many in all."""
        if count > self.count:
            results = self.run(count - self.count)
            more = Likelihood.of(results.outcome(self.threshold))
            self.likelihood = Likelihood(*map(add, self.likelihood, more))
            self.got_through |= _got_through(results, self.threshold)
            self.count = count


def _got_through(results: Results, threshold: float) -> bool:
    """Stopping short may be a pass, but shows no way past."""
    return bool(np.any((results.outcome(threshold) == Outcome.PASSED) & ~results.stalled))


class Classifier:
    """Seeds are fresh in every stage: the search chose the failure's own seed because it fails."""

    def __init__(
        self, system: System, config: Analysis, trial_budget: TrialBudget, rng: np.random.Generator
    ) -> None:
        self.system, self.config, self.trial_budget, self.rng = system, config, trial_budget, rng
        self.looks = {config.trials: sum(LOOKS.values())} if config.trials else LOOKS
        self.exact = not system.stochastic
        scene = scene_of(system.space)
        self.radius = scene.radius if isinstance(scene, Obstructed) else 0.0
        self.obstacles = len(scene.low) if self.radius else 0

    def classify(self, evaluations: Evaluations, failure: int) -> dict[str, Any]:
        """As many of the findings as the budget allows; the others are absent."""
        self._id, self._ev, self._seed = failure, evaluations.ev[failure], evaluations.noise_seed[failure]
        found: dict[str, Any] = {}
        varied = isinstance(self.system, Varied)
        again = self._series(lambda count: self._try("likelihood", *self._fresh(count)))
        with suppress(OutOfBudget):
            self._measure(again, self.exact)
            # One pass shows that it is avoidable, and costs less than a witness.
            for look in () if self.exact else self.looks:
                if not again.got_through:
                    again.extend(look)
            found["avoidable"] = "yes" if again.got_through or self._witnessed() else "not shown"
            if varied and self.radius:
                found["obstacles"] = needed = self._reduce()
                found |= self._type(again, needed)
            if (varied and self.system.noisy) or self.radius:
                self._measure(noisy := self._series(self._with_noise))
                found["likelihood_with_noise"] = self._figures(noisy)
        return ({"likelihood": self._figures(again, self.exact)} if again.count else {}) | found

    def _series(self, run: Callable[[int], Results]) -> Series:
        return Series(run, self.system.threshold)

    def _measure(self, series: Series, exact: bool = False) -> None:
        for look in [1] if exact else self.looks:
            series.extend(look)
            if (figures := self._figures(series)) and figures["high"] - figures["low"] <= WIDEST:
                return

    def _figures(self, series: Series, exact: bool = False) -> dict[str, float] | None:
        return series.likelihood.figures(exact, len(self.looks))

    def _fresh(self, count: int) -> tuple[Array, Array]:
        """Copies of the failure's EV, and a new seed for each."""
        return np.repeat(self._ev[None], count, axis=0), noise_seeds(self.rng, count)

    def _try(self, purpose: str, ev: Array, seeds: Array, variation: Variation | None = None) -> Results:
        simulate: Callable[[Array, Array], Results] = self.system.simulate
        if variation and isinstance(self.system, Varied):
            simulate = partial(self.system.vary, variation=variation)
        return self.trial_budget.spend(self._id, purpose, simulate, ev, seeds)

    def _witnessed(self) -> bool:
        if not isinstance(self.system, Witnessed):
            return False
        ev, seeds = self._fresh(1 if self.exact else WITNESS_TRIES)
        results = self.trial_budget.spend(self._id, "witness", self.system.witness, ev, seeds)
        return results is not None and _got_through(results, self.system.threshold)

    def _with_noise(self, count: int) -> Results:
        ev, seeds = self._fresh(count)
        centres = ev.reshape(len(ev), -1)[:, : 2 * self.obstacles]
        centres += self.config.placement_noise * self.radius * self.rng.standard_normal(centres.shape)
        return self._try("noise", ev, seeds, Variation(noise=self.config.dynamics_noise))

    def _with_only(self, obstacles: list[int], purpose: str, ev: Array, seeds: Array) -> Results:
        present = np.tile(np.isin(range(self.obstacles), obstacles), (len(ev), 1))
        return self._try(f"{purpose} {obstacles}", ev, seeds, Variation(present))

    def _alone(self, obstacle: int, purpose: str) -> Series:
        return self._series(lambda count: self._with_only([obstacle], purpose, *self._fresh(count)))

    def _reduce(self) -> list[int]:
        """Obstacles that still fail with the failure's own seed, and no longer do if any one is taken away."""
        needed, before = list(range(self.obstacles)), None
        passed: list[list[int]] = []
        while needed != before:
            before = needed
            for obstacle in before:
                rest = [other for other in needed if other != obstacle]
                if rest in passed:
                    continue
                results = self._with_only(rest, "reduce", self._ev[None], self._seed[None])
                if results.outcome(self.system.threshold)[0] == Outcome.FAILED:
                    needed = rest
                else:
                    passed.append(rest)
        return needed

    def _type(self, together: Series, needed: list[int]) -> dict[str, Any]:
        """Eqs. 14 and 15 of Parashar et al. (2024), for any number of obstacles."""
        if not needed:
            return {"type": "no obstacle"}
        suspects = list(range(self.obstacles))
        if len(suspects) == 1:
            return {"type": "Type-1"}
        if len(suspects) > SUSPECTS and not self.exact:
            screens = [self._alone(one, "screen") for one in suspects]
            for screen in screens:
                screen.extend(SCREENING_TRIALS)
            hits = [screens[one].likelihood.failures + (one in needed) / 2 for one in suspects]
            suspects = sorted(np.argsort(hits, kind="stable")[-SUSPECTS:].tolist())
        alone = {one: self._alone(one, "alone") for one in suspects}
        for series in alone.values():
            self._measure(series, self.exact)
        if not all(series.likelihood.trials for series in (together, *alone.values())):
            kind = "unresolved"
        elif self.exact:
            kind = "Type-1" if any(series.likelihood.failures for series in alone.values()) else "Type-2"
        else:
            kind = self._compare(together, alone.values())
        return {"type": kind, "alone": {str(one): self._figures(x, self.exact) for one, x in alone.items()}}

    def _compare(self, together: Series, alone: Collection[Series]) -> str:
        """Type-2 as soon as it is shown, and Type-1 early only if one obstacle alone has failed no less often."""
        for look, level in self.looks.items():
            for series in (together, *alone):
                series.extend(look)
            both, parts = together.likelihood, [series.likelihood for series in alone]
            if all(both.p_value(part) < level for part in parts):
                return "Type-2"
            recurring = [part for part in parts if part.p_value(Likelihood(0, look)) < level]
            if any(part.failures * both.trials >= both.failures * part.trials for part in recurring):
                return "Type-1"
        # A failure that hardly ever recurs gives no evidence either way.
        return "Type-1" if recurring else "unresolved"
