"""Gaussian mixtures that are cheap to evaluate in many dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from falsify.core.arrays import Array

LEAST_WEIGHT = 2e-4  # A lighter component would hardly ever be drawn from.
LEAST_LOG = -60  # Keeps ratios of densities clear of single precision's slow subnormals.


class Gaussian(NamedTuple):
    """x = mean + scale * y, where y is N(0, I) but for a standard deviation of `stretch` along `axes`."""

    mean: Array
    scale: Array
    axes: Array
    """Orthonormal columns, (dim, rank)."""
    stretch: Array

    @classmethod
    def round(cls, mean: Array, scale: float = 1.0) -> Self:
        return cls(mean, np.full(len(mean), scale), np.empty((len(mean), 0)), np.empty(0))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        y = rng.standard_normal((count, len(self.mean)))
        return self.mean + self.scale * (y + (y @ self.axes * (self.stretch - 1)) @ self.axes.T)


def log_densities(components: Sequence[Gaussian], x: Array) -> Array:
    """Of each component at each point: (components, points)."""
    mean, scale = np.array([c.mean for c in components]), np.array([c.scale for c in components])
    precision = scale**-2
    distance = precision @ (x**2).T - 2 * (precision * mean) @ x.T
    distance += np.sum(precision * mean**2 + np.log(2 * np.pi * scale**2), axis=1, keepdims=True)
    for row, c in zip(distance, components, strict=True):
        if len(c.stretch):
            axes = c.axes.T / c.scale
            along = axes @ x.T - (axes @ c.mean)[:, None]
            row += (c.stretch**-2 - 1) @ along**2 + 2 * np.log(c.stretch).sum()
    return -0.5 * distance


@dataclass(frozen=True)
class Mixture:
    components: Sequence[Gaussian]
    weights: Array

    @classmethod
    def of(cls, components: Sequence[Gaussian], weights: Array | None = None) -> Self:
        """With the weights normalised, and without components too light to be drawn from."""
        weights = np.ones(len(components)) if weights is None else weights
        kept = np.flatnonzero(weights > LEAST_WEIGHT * weights.sum())
        return cls([components[i] for i in kept.tolist()], weights[kept] / weights[kept].sum())

    @classmethod
    def centred(cls, dim: int, scales: Sequence[float] = (1.0,)) -> Self:
        """N(0, I), or copies of it at these scales."""
        return cls.of([Gaussian.round(np.zeros(dim), scale) for scale in scales])

    @classmethod
    def blend(cls, parts: Sequence[tuple[float, Self]]) -> Self:
        components = [component for _, part in parts for component in part.components]
        return cls.of(components, np.concatenate([share * part.weights for share, part in parts]))

    def thinned(self, rng: np.random.Generator, count: int) -> Self:
        """At most `count` components, by systematic resampling: any heavier than 1 / count stays."""
        edges = np.floor(np.cumsum(self.weights) * count + rng.random())
        return self.of(self.components, np.diff(edges, prepend=0))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Independent draws. They are shuffled, so that a batch that is cut short is still a fair sample."""
        counts = rng.multinomial(count, self.weights)
        draws = [c.sample(rng, n) for c, n in zip(self.components, counts, strict=True) if n]
        return rng.permutation(np.concatenate(draws))

    def log_density(self, x: Array) -> Array:
        logs = log_densities(self.components, x)
        peak = logs.max(axis=0)
        ratios = np.exp(np.maximum((logs - peak).astype(np.float32), LEAST_LOG))
        return peak + np.log(self.weights.astype(np.float32) @ ratios)
