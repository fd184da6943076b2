"""`prior=npo` for a user's inputs, which are one flat vector of points in their own region."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.prior import Prior
from falsify.ev.inputs import Inputs
from falsify.ev.static import Obstacles


@dataclass(frozen=True)
class _Points(Obstacles):
    inputs: Inputs

    def admits(self, ev: Array) -> Array:
        admitted = np.all((self.low <= ev) & (ev <= self.high), axis=(1, 2))
        admitted[admitted] = self.inputs.allows(ev[admitted].reshape(-1, self.low.size))
        return admitted


class OnRegion(Prior):
    """A prior over points (n, k, 2), seen as one over vectors (n, 2k)."""

    def __init__(self, space: Inputs, build: Callable[[Obstacles], Prior]) -> None:
        if space.region is None:
            raise InputError("prior=npo needs system.region: a polygon [[x,y],...], or FILE.py:FUNCTION.")
        if space.uniform().inputs != space.inputs:
            raise InputError("prior=npo is uniform on the region. For distributions, use prior=declared.")
        self._points = build(
            _Points(space.low.reshape(-1, 2), space.high.reshape(-1, 2), space.region, 0, space)
        )
        self.dim, self.quality = self._points.dim, self._points.quality

    def decode(self, latent: Array) -> Array:
        return self._points.decode(latent).reshape(len(latent), self.dim)

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        return self._points.pull_back(latent, gradient)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return self._points.sample(rng, count)

    def energy(self, latent: Array) -> tuple[Array, Array]:
        return self._points.energy(latent)

    def contains(self, latent: Array) -> Array:
        return self._points.contains(latent)

    def reflect(self, latent: Array, momentum: Array) -> tuple[Array, Array]:
        return self._points.reflect(latent, momentum)
