"""Uniform over a box whose coordinates have no names."""

import numpy as np
from scipy.special import ndtr

from falsify.core.arrays import Array
from falsify.core.prior import Prior
from falsify.core.space import Space


class Uniform(Prior):
    """The normal distribution function maps the latent point into the box, so chains meet no walls."""

    def __init__(self, space: Space) -> None:
        self.low, self.span, self.dim = space.low, space.high - space.low, space.low.size

    def decode(self, latent: Array) -> Array:
        return self.low + self.span * ndtr(latent).reshape(-1, *self.low.shape)

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        return (gradient * self.span).reshape(latent.shape) * np.exp(-0.5 * latent**2) / np.sqrt(2 * np.pi)
