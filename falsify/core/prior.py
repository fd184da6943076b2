"""What samplers need of a prior."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError

DIFFERENCE = 1e-3
"""A step in latent units, large enough for a `decode` in float32."""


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

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        """A gradient with respect to the EVs, as one with respect to the latent points: here by differences."""
        steps = (DIFFERENCE * np.eye(1, self.dim, axis) for axis in range(self.dim))
        changes = ((self.decode(latent + step) - self.decode(latent - step)) * gradient for step in steps)
        return np.column_stack([change.reshape(len(latent), -1).sum(axis=1) for change in changes]) / (
            2 * DIFFERENCE
        )

    def start_from(self, failures: Array) -> None:
        """From now on, draw scenarios that extend these EVs of an earlier run."""
        raise InputError(
            "start_from adds obstacles to earlier failures, which needs obstacles and prior=npo."
        )

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return rng.standard_normal((count, self.dim))

    def energy(self, latent: Array) -> tuple[Array, Array]:
        """Minus the log density inside the support, up to a constant, and its gradient."""
        return 0.5 * np.sum(latent**2, axis=1), latent

    def contains(self, latent: Array) -> Array:
        """Which points lie in the support. Only those may be simulated."""
        return np.ones(len(latent), dtype=bool)

    def relocate(self, rng: np.random.Generator, latent: Array) -> Array | None:
        """The same scenarios at random other places, as along a lap, if it has places. Check them with `contains`."""
        return None

    def reflect(self, latent: Array, momentum: Array) -> tuple[Array, Array]:
        """Bounce points that left the support back, if the prior knows how. Check them with `contains`."""
        return latent, momentum
