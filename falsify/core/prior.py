"""What samplers need of a prior."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from falsify.core.arrays import Array


class Prior(ABC):
    """A distribution over whitened latent points (n, dim), and the map from them to EVs.

    The latent distribution is N(0, I), unless a subclass confines or reshapes it.
    """

    dim: int
    quality: Mapping[str, float] = MappingProxyType({})
    """Held-out figures of a trained prior."""

    @abstractmethod
    def decode(self, latent: Array) -> Array:
        """The EVs (n, ...) in physical units."""

    @abstractmethod
    def pull_back(self, latent: Array, gradient: Array) -> Array:
        """A gradient with respect to the EVs, as one with respect to the latent points."""

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return rng.standard_normal((count, self.dim))

    def energy(self, latent: Array) -> tuple[Array, Array]:
        """Minus the log density inside the support, up to a constant, and its gradient."""
        return 0.5 * np.sum(latent**2, axis=1), latent

    def contains(self, latent: Array) -> Array:
        """Which points lie in the support. Only those may be simulated."""
        return np.ones(len(latent), dtype=bool)

    def reflect(self, latent: Array, momentum: Array) -> tuple[Array, Array]:
        """Bounce points that left the support back, if the prior knows how. Check them with `contains`."""
        return latent, momentum
