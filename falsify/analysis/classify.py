"""What kind of failure one scenario is: how likely, whether avoidable, and which obstacles matter."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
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


class Classifier:
    """Seeds are fresh in every stage: the search chose the failure's own seed because it fails."""

    def __init__(
        self, system: System, config: Analysis, trial_budget: TrialBudget, rng: np.random.Generator
    ) -> None:
        self.system, self.config, self.trial_budget, self.rng = system, config, trial_budget, rng
        self.trials = config.trials if system.stochastic else 1
        self.exact = not system.stochastic
        scene = scene_of(system.space)
        self.radius = scene.radius if isinstance(scene, Obstructed) else 0.0
        self.obstacles = len(scene.low) if self.radius else 0

    def classify(self, evaluations: Evaluations, failure: int) -> dict[str, Any]:
        """As many of the findings as the budget allows; the others are absent."""
        self._id, self._ev, self._seed = failure, evaluations.ev[failure], evaluations.noise_seed[failure]
        found: dict[str, Any] = {}
        varied = isinstance(self.system, Varied)
        with suppress(OutOfBudget):
            again = self._try("likelihood", *self._fresh(self.trials))
            likelihood = self._likelihood(again)
            found["likelihood"] = likelihood.figures(self.exact)
            found["avoidable"] = "yes" if self._got_through(again) or self._witnessed() else "not shown"
            if varied and self.radius:
                found["obstacles"] = needed = self._reduce()
                found |= self._type(likelihood, needed)
            if (varied and self.system.noisy) or self.radius:
                found["likelihood_with_noise"] = self._with_noise().figures()
        return found

    def _fresh(self, count: int) -> tuple[Array, Array]:
        """Copies of the failure's EV, and a new seed for each."""
        return np.repeat(self._ev[None], count, axis=0), noise_seeds(self.rng, count)

    def _try(self, purpose: str, ev: Array, seeds: Array, variation: Variation | None = None) -> Results:
        simulate: Callable[[Array, Array], Results] = self.system.simulate
        if variation and isinstance(self.system, Varied):
            simulate = partial(self.system.vary, variation=variation)
        return self.trial_budget.spend(self._id, purpose, simulate, ev, seeds)

    def _likelihood(self, results: Results) -> Likelihood:
        return Likelihood.of(results.outcome(self.system.threshold))

    def _got_through(self, results: Results) -> bool:
        """Stopping short may be a pass, but shows no way past."""
        return bool(np.any((results.outcome(self.system.threshold) == Outcome.PASSED) & ~results.stalled))

    def _witnessed(self) -> bool:
        if not isinstance(self.system, Witnessed):
            return False
        ev, seeds = self._fresh(1 if self.exact else WITNESS_TRIES)
        results = self.trial_budget.spend(self._id, "witness", self.system.witness, ev, seeds)
        return results is not None and self._got_through(results)

    def _with_noise(self) -> Likelihood:
        ev, seeds = self._fresh(self.config.trials)
        centres = ev.reshape(len(ev), -1)[:, : 2 * self.obstacles]
        centres += self.config.placement_noise * self.radius * self.rng.standard_normal(centres.shape)
        return self._likelihood(self._try("noise", ev, seeds, Variation(noise=self.config.dynamics_noise)))

    def _with_only(self, obstacles: list[int], purpose: str, ev: Array, seeds: Array) -> Likelihood:
        present = np.tile(np.isin(range(self.obstacles), obstacles), (len(ev), 1))
        return self._likelihood(self._try(f"{purpose} {obstacles}", ev, seeds, Variation(present)))

    def _reduce(self) -> list[int]:
        """Obstacles that still fail with the failure's own seed, and no longer do if any one is taken away."""
        needed, before = list(range(self.obstacles)), None
        while needed != before:
            before = needed
            for obstacle in before:
                rest = [other for other in needed if other != obstacle]
                if self._with_only(rest, "reduce", self._ev[None], self._seed[None]).failures:
                    needed = rest
        return needed

    def _type(self, together: Likelihood, needed: list[int]) -> dict[str, Any]:
        """Eqs. 14 and 15 of Parashar et al. (2024), for any number of obstacles."""
        if not needed:
            return {"type": "no obstacle"}
        suspects = list(range(self.obstacles))
        if len(suspects) == 1:
            return {"type": "Type-1"}
        if len(suspects) > SUSPECTS and not self.exact:
            hits = [
                self._with_only([one], "screen", *self._fresh(SCREENING_TRIALS)).failures
                + (one in needed) / 2
                for one in suspects
            ]
            suspects = sorted(np.argsort(hits, kind="stable")[-SUSPECTS:].tolist())
        alone = {one: self._with_only([one], "alone", *self._fresh(self.trials)) for one in suspects}
        if not all(part.trials for part in (together, *alone.values())):
            kind = "unresolved"
        elif self.exact:
            kind = "Type-1" if any(part.failures for part in alone.values()) else "Type-2"
        elif all(together.exceeds(part) for part in alone.values()):
            kind = "Type-2"
        else:  # A failure that hardly ever recurs gives no evidence either way.
            recurs = any(part.exceeds(Likelihood(0, self.trials)) for part in alone.values())
            kind = "Type-1" if recurs else "unresolved"
        return {"type": kind, "alone": {str(one): part.figures(self.exact) for one, part in alone.items()}}
