"""What kind of failure one scenario is: how likely, whether avoidable, and which obstacles matter."""

from contextlib import suppress
from typing import Any

import numpy as np

from falsify.analysis.trials import Ledger, Likelihood, OutOfBudget
from falsify.core.abilities import Variation, Varied, Witnessed
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import noise_seeds
from falsify.core.settings import Analysis
from falsify.core.system import System
from falsify.ev.static import Obstacles

WITNESS_TRIES = 3
SUSPECTS = 3
"""Of more obstacles than this, a few trials each pick the ones that are then tried alone in full."""
SCREENING_TRIALS = 10


class Classifier:
    """Seeds are fresh in every stage: the search chose the failure's own seed because it fails."""

    def __init__(self, system: System, config: Analysis, ledger: Ledger, rng: np.random.Generator) -> None:
        self.system, self.config, self.ledger, self.rng = system, config, ledger, rng
        self.trials = config.trials if system.stochastic else 1
        self.exact = not system.stochastic
        space = system.space
        self.radius = space.radius if isinstance(space, Obstacles) else 0.0

    def classify(self, evaluations: Evaluations, failure: int) -> dict[str, Any]:
        """As many of the findings as the budget allows; the others are absent."""
        self._id, self._ev, self._seed = failure, evaluations.ev[failure], evaluations.noise_seed[failure]
        found: dict[str, Any] = {}
        with suppress(OutOfBudget):
            likelihood, passed = self._try("likelihood", self.trials)
            found["likelihood"] = likelihood.figures(self.exact)
            found["avoidable"] = "yes" if passed or self._witnessed() else "not shown"
            if self.radius:
                found["obstacles"] = needed = self._reduce()
                found |= self._type(likelihood, needed)
            if (isinstance(self.system, Varied) and self.system.noisy) or self.radius:
                found["likelihood_with_noise"] = self._try("noise", self.config.trials, noisy=True)[
                    0
                ].figures()
        return found

    def _try(
        self,
        purpose: str,
        count: int,
        only: list[int] | None = None,
        noisy: bool = False,
        own_seed: bool = False,
    ) -> tuple[Likelihood, bool]:
        """Also whether any trial got through: stopping short is a pass, but shows no way past."""
        ev = np.repeat(self._ev[None], count, axis=0)
        seeds = np.full(count, self._seed) if own_seed else noise_seeds(self.rng, count)
        system, variation = self.system, Variation()
        if noisy:
            if self.radius:
                ev = ev + self.config.placement_noise * self.radius * self.rng.standard_normal(ev.shape)
            variation = Variation(noise=self.config.dynamics_noise)
        if only is not None:
            purpose, variation = (
                f"{purpose} {only}",
                Variation(np.tile(np.isin(range(len(self._ev)), only), (count, 1))),
            )
        spent = self.ledger.spend(
            self._id,
            purpose,
            ev,
            seeds,
            lambda: (
                system.vary(ev, seeds, variation)
                if isinstance(system, Varied)
                else system.simulate(ev, seeds)
            ),
        )
        assert spent is not None
        outcome, results = spent
        stalled: Array | bool = results.details["cause"] == "stall" if "cause" in results.details else False
        return Likelihood.of(outcome), bool(np.any((outcome == Outcome.PASSED) & ~np.asarray(stalled)))

    def _witnessed(self) -> bool:
        if not isinstance(system := self.system, Witnessed):
            return False
        count = WITNESS_TRIES if self.system.stochastic else 1
        ev, seeds = np.repeat(self._ev[None], count, axis=0), noise_seeds(self.rng, count)
        spent = self.ledger.spend(self._id, "witness", ev, seeds, lambda: system.witness(ev, seeds))
        return spent is not None and bool(np.any(spent[0] == Outcome.PASSED))

    def _reduce(self) -> list[int]:
        """Obstacles that still fail with the failure's own seed, and no longer do if any one is taken away."""
        needed, before = list(range(len(self._ev))), None
        while needed != before:
            before = needed
            for obstacle in before:
                rest = [other for other in needed if other != obstacle]
                if self._try("reduce", 1, rest, own_seed=True)[0].failures:
                    needed = rest
        return needed

    def _type(self, together: Likelihood, needed: list[int]) -> dict[str, Any]:
        """Eqs. 14 and 15 of Parashar et al. (2024), for any number of obstacles."""
        if not needed:
            return {"type": "no obstacle"}
        suspects = list(range(len(self._ev)))
        if len(suspects) == 1:
            return {"type": "Type-1"}
        if len(suspects) > SUSPECTS and not self.exact:
            hits = [
                self._try("screen", SCREENING_TRIALS, [one])[0].failures + (one in needed) / 2
                for one in suspects
            ]
            suspects = sorted(np.argsort(hits, kind="stable")[-SUSPECTS:].tolist())
        alone = {one: self._try("alone", self.trials, [one])[0] for one in suspects}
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
