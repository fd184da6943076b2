"""Importance sampling densities for a standard normal prior, which constraints may confine.

Confining a density divides it by the mass that is left. That mass needs no simulation, so it is estimated
from many free draws, and its error goes into the interval.
"""

from typing import NamedTuple

import numpy as np

from falsify.analysis.probability.mixture import Mixture
from falsify.core.arrays import Array
from falsify.core.prior import Prior

DEFENSIVE = 0.1
"""The prior's share of every proposal. It bounds the weights by 1 / DEFENSIVE (Hesterberg, 1995)."""
ROUGH, FINE = 0.05, 0.003
"""Relative errors of a mass: enough to learn with, and small beside an estimate's own."""
FIRST_BATCH, LARGEST_BATCH = 2048, 16_384
MOST_NUMBERS = 5_000_000  # Drawn to measure one mass.
WIDENINGS = (1.4, 1.8, 2.3, 3.0)
"""Scales of the prior that find failures to which the cost does not lead, unless those span many dimensions."""


class Mass(NamedTuple):
    share: float
    error: float
    """Relative standard error; infinite if no draw fell in the support."""


def mass_inside(prior: Prior, mixture: Mixture, rng: np.random.Generator, tolerance: float) -> Mass:
    """The mixture's mass in the prior's support, from as many draws as the tolerance calls for."""
    inside, draws, error = 0, 0, np.inf
    while error > tolerance and draws * prior.dim < MOST_NUMBERS:
        count = min(max(draws, FIRST_BATCH), LARGEST_BATCH)
        inside += int(prior.contains(mixture.sample(rng, count)).sum())
        draws += count
        error = np.sqrt(1 / inside - 1 / draws) if inside else np.inf
    return Mass(inside / draws, float(error))


def is_standard(prior: Prior, draws: Array) -> bool:
    """Whether the prior's density, at these draws from it, is that of N(0, I) up to a constant."""
    return bool(np.ptp(prior.energy(draws)[0] - 0.5 * np.sum(draws**2, axis=1)) < 1e-6)


class Defensive:
    """q = DEFENSIVE * prior + (1 - DEFENSIVE) * the mixture, the latter confined to the prior's support."""

    def __init__(
        self, prior: Prior, support: Mass, mixture: Mixture, rng: np.random.Generator, tolerance: float
    ) -> None:
        """`support` is the mass of N(0, I) that the prior keeps."""
        self._prior, self._mixture, self._support = prior, mixture, support
        self._inside = mass_inside(prior, mixture, rng, tolerance)
        self.error = float(np.hypot(support.error, self._inside.error))
        """The relative error that the two masses leave in the weights."""

    @property
    def usable(self) -> bool:
        """Not so if hardly a draw lands in the support."""
        return self.error <= 2 * ROUGH

    def sample(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Independent draws, and which of them are the prior's."""
        latent, plain = np.empty((count, self._prior.dim)), rng.random(count) < DEFENSIVE
        if plain.any():
            latent[plain] = self._prior.sample(rng, int(plain.sum()))
        empty = np.flatnonzero(~plain)
        while len(empty):
            x = self._mixture.sample(rng, min(int(len(empty) / self._inside.share) + 1, LARGEST_BATCH))
            x = x[self._prior.contains(x)][: len(empty)]
            latent[empty[: len(x)]], empty = x, empty[len(x) :]
        return latent, plain

    def log_weights(self, x: Array) -> Array:
        """log(prior / q) at points of the support."""
        ratio = self._mixture.log_density(x) - Mixture.centred(self._prior.dim).log_density(x)
        ratio += np.log((1 - DEFENSIVE) * self._support.share / self._inside.share)
        return -np.logaddexp(np.log(DEFENSIVE), ratio)
