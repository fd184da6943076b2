"""A Gaussian process that learns its own metric, small and quick enough to refit after every batch.

k(x, x') = (1 + r) exp(-r) + 1 + x.x'/d with r = |A x - A x'|: Matern 3/2 about a linear trend (Rasmussen and
Williams, 2006). A stacks a diagonal, which finds the inputs that matter, on a few dense rows, which find
oblique directions. scikit-learn's has no such metric, and cannot resume its optimiser between batches.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from falsify.core.arrays import Array

DIRECTIONS = 4
"""The dense rows of the metric."""
MINIBATCH = 200
_CACHED_ROWS = 256  # kernel rows that fit in a processor's cache


def squared_distances(a: Array, b: Array) -> Array:
    """Between all rows, as one matrix product in their own precision: many times as fast as `cdist`."""
    left = np.column_stack([a, np.sum(a * a, axis=1), np.ones(len(a), a.dtype)])
    right = np.column_stack([-2 * b, np.ones(len(b), b.dtype), np.sum(b * b, axis=1)])
    squares = left @ right.T
    return np.abs(squares, out=squares)


class Prediction(NamedTuple):
    mean: Array
    deviation: Array
    widened: Array
    """The deviation, scaled by how far off the surrogate was at the nearest known point."""


class Surrogate:
    """Takes inputs (n, dim) of about unit variance. Call `fit` before anything that predicts."""

    def __init__(self, dim: int, rng: np.random.Generator) -> None:
        self._dim, self._rng = dim, rng
        self._usual = -0.5 * np.log(dim) - 0.5  # the log scale at which typical points are about 1 apart
        dense = dim * min(DIRECTIONS, dim)
        # The log of the diagonal, the log of the noise's share of the variance, and the dense rows.
        self._theta = np.r_[np.full(dim, self._usual), -5.0, 0.03 * rng.standard_normal(dense) / dim**0.5]
        self._rates = 0.08 * np.r_[np.ones(dim), 3.0, np.full(dense, 0.3 / dim**0.5)]
        self._momentum, self._power = np.zeros((2, len(self._theta)))
        self._steps = 0

    def embed(self, x: Array) -> Array:
        """A x: coordinates in which distance is the learned metric."""
        scale, _, dense = self._unpack(self._theta)
        return np.hstack([x * scale, x @ dense])

    @property
    def relevance(self) -> Array:
        """How quickly the cost changes along each input, relative to their root mean square."""
        scale, _, dense = self._unpack(self._theta)
        squares = scale**2 + np.sum(dense**2, axis=1)
        return np.sqrt(squares / squares.mean())

    def learn(self, x: Array, y: Array, steps: int) -> None:
        """Carry on improving the metric and the noise, by Adam (Kingma and Ba, 2015) on minibatches."""
        for _ in range(steps):
            rows = self._minibatch(x)
            slope = self._slope(x[rows], y[rows] - y[rows].mean())
            # Weak priors. Without the first, a broad trend turns every narrow peak into noise for good.
            slope[: self._dim] -= 0.5 * (self._theta[: self._dim] - self._usual)
            slope[self._dim + 1 :] -= self._dim * len(rows) / len(x) * self._theta[self._dim + 1 :]
            self._steps += 1
            self._momentum += 0.3 * (slope - self._momentum)
            self._power += 0.05 * (slope**2 - self._power)
            size = np.sqrt(self._power / (1 - 0.95**self._steps)) + 1e-9
            self._theta += self._rates * self._momentum / size
            self._theta[: self._dim] = self._theta[: self._dim].clip(-7, 4)
            self._theta[self._dim] = self._theta[self._dim].clip(-11, 1)

    def fit(self, x: Array, y: Array) -> None:
        """Condition on these points. Sets their leave-one-out `residual`, and their `worth` to the model."""
        embedded = self.embed(x)
        self._noise = self._unpack(self._theta)[1]
        whiten, _ = self._factor(x, embedded)
        white = whiten @ (y - y.mean())
        weights = whiten.T @ white
        precision = np.sum(whiten**2, axis=0)
        self._variance = white @ white / len(y) + 1e-12
        self._constant, self._trend = y.mean() + weights.sum(), x.T @ weights / self._dim
        self._x, self._embedded, self._weights = (a.astype(np.float32) for a in (x, embedded, weights))
        self._whiten = np.asfortranarray(whiten, np.float32)
        self.residual = weights / precision
        self.worth = self.residual**2 + self._variance * np.maximum(1 / precision - self._noise, 0)
        self._roughness = np.sqrt((self.residual**2 * precision / self._variance + 0.5) / 1.5)

    def mean(self, x: Array) -> Array:
        embedded, local = self.embed(x), np.empty(len(x))
        for first in range(0, len(x), _CACHED_ROWS):
            rows = slice(first, first + _CACHED_ROWS)
            local[rows] = self._kernel(embedded[rows]) @ self._weights
        return local + self._constant + x @ self._trend

    def predict(self, x: Array) -> Prediction:
        kernel = self._kernel(self.embed(x))
        mean = kernel @ self._weights + self._constant + x @ self._trend
        roughness = self._roughness[kernel.argmax(axis=1)]
        kernel += 1 + (x / self._dim).astype(np.float32) @ self._x.T
        known = np.sum(blas.strmm(1, self._whiten, kernel.T, lower=1, overwrite_b=1) ** 2, axis=0)
        unknown = np.maximum(2 + np.mean(x**2, axis=1) - known, 0)
        deviation = np.sqrt(self._variance * (unknown + self._noise))
        return Prediction(mean, deviation, deviation * roughness)

    def _minibatch(self, x: Array) -> Array:
        """Rows about a random one. Scattered rows would be too far apart to tell fine detail from noise."""
        embedded = self.embed(x)
        squares = np.sum((embedded - self._rng.choice(embedded)) ** 2, axis=1)
        return np.argsort(squares * self._rng.lognormal(0, 0.3, len(x)))[:MINIBATCH]

    def _unpack(self, theta: Array) -> tuple[Array, float, Array]:
        dense = theta[self._dim + 1 :].reshape(self._dim, -1)
        return np.exp(theta[: self._dim]), float(np.exp(theta[self._dim])), dense

    def _kernel(self, embedded: Array) -> Array:
        """Most of the search's own time goes here, so it works in place and in single precision."""
        r = squared_distances(embedded.astype(np.float32), self._embedded)
        np.sqrt(r, out=r)
        decay = np.negative(r)
        np.exp(decay, out=decay)
        r += 1
        r *= decay
        return r

    def _factor(self, x: Array, embedded: Array) -> tuple[Array, Array]:
        """The inverse of the covariance's Cholesky factor, and exp(-r)."""
        r = np.sqrt(squared_distances(embedded, embedded))
        decay = np.exp(-r)
        covariance = (1 + r) * decay + 1 + x @ x.T / self._dim
        covariance[np.diag_indices(len(x))] += self._unpack(self._theta)[1]
        lower, _ = lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)
        return lapack.dtrtri(lower, lower=1, overwrite_c=1)[0], decay

    def _slope(self, x: Array, y: Array) -> Array:
        """The gradient of -n/2 log(y' K^-1 y) - 1/2 log |K|: the log likelihood at the best amplitude."""
        embedded = self.embed(x)
        whiten, decay = self._factor(x, embedded)
        precision = whiten.T @ whiten
        weights = precision @ y
        misfit = np.outer(weights, weights * len(y) / (y @ weights + 1e-12)) - precision
        noise = 0.5 * self._unpack(self._theta)[1] * np.trace(misfit)
        misfit *= decay
        pull = misfit @ embedded - misfit.sum(axis=1)[:, None] * embedded
        scale = np.sum((pull * embedded)[:, : self._dim], axis=0)
        return np.r_[scale, noise, (x.T @ pull[:, self._dim :]).ravel()]
