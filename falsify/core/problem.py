"""A system with a prior over its scenarios, and the interface of whatever searches them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.prior import Prior
from falsify.core.system import System


class Proposal(NamedTuple):
    latent: Array
    noise_seed: Array


class Sampler(Protocol):
    """Proposes scenarios and learns from their results; the search loop does the simulating.

    Its proposals follow from its seed and from what it was told, never from the clock. The last batch may
    be cut short by the budget, and is then not told.
    """

    uses_gradient: bool

    def ask(self) -> Proposal:
        """At least one point, all inside the prior's support."""

    def tell(self, evaluations: Evaluations) -> None:
        """The results of the whole of the last proposal, in order."""


def noise_seeds(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(2**31, size=count, dtype=np.uint32)


@dataclass(frozen=True)
class Problem:
    system: System
    prior: Prior

    def evaluate(self, latent: Array, noise_seed: Array, gradient: bool = False) -> Evaluations:
        ev = self.prior.decode(latent)
        results = self.system.simulate(ev, noise_seed, gradient)
        slope = latent[:, :0] if results.gradient is None else self.prior.pull_back(latent, results.gradient)
        return Evaluations(
            latent=latent,
            ev=ev,
            noise_seed=noise_seed,
            cost=results.cost,
            outcome=results.outcome(self.system.threshold),
            guide=results.cost if results.guide is None else results.guide,
            gradient=slope,
            details=results.details,
        )
