"""Models of the cost. They only choose what to simulate: no verdict and no weight comes from them.

There are two, as neither can do the other's job. A search needs error bars, from a few hundred points and after
every batch, and the Gaussian process gives them. An estimate needs the edges and corners of a failure set, and
the network learns those from ten thousand points. A Gaussian process, whose cost is cubic, can take only some
hundreds, and gave five times the error on `scripts/benchmark estimate corner-20d`.
"""

import numpy as np
from scipy.linalg import blas, lapack

from falsify.core.arrays import Array
from falsify.search.distances import dual, lifted, squared_distances

MINIBATCH = 200
MINIBATCH_BLUR = 0.3  # Of the log of the squared distances that choose a Gaussian process's minibatch.

DIRECTIONS = 4  # The dense rows of the metric.
FIRST_DIRECTIONS = 0.03  # Their first length: small, but not zero, where their gradient vanishes.
FIRST_LOG_NOISE = -5.0  # Most simulators are deterministic.
LOG_SCALES, LOG_NOISES = (-7, 4), (-11, 1)  # Limits that keep the covariance well conditioned.
SCALE_RATE, NOISE_RATE, DIRECTION_RATE = 0.08, 0.24, 0.024  # Adam's, large as a batch gets few steps.
SHORT_MEMORY = (0.7, 0.95)  # Adam's decays, for data that change with every batch.
SCALE_PRIOR = 0.5  # A precision. Without it, a broad trend turns every narrow peak into noise for good.
CACHED = 1 << 16  # Entries of a kernel that fit in a processor's cache.

HIDDEN_UNITS = 64
WEIGHT_DECAY = 0.05  # Strong, so that the many inputs that do not matter get no weight.
SCHEDULE = ((0.01, 15), (0.001, 3))  # Learning rates, and the epochs at each.


class Adam:
    """Kingma and Ba (2015). optax's would pay for a call into JAX at each of these tiny steps."""

    def __init__(self, rate: Array | float, decays: tuple[float, float] = (0.9, 0.999)) -> None:
        self._rate, self._decays, self._steps = rate, decays, 0
        self._mean = self._square = np.zeros((), np.float32)

    def step(self, gradient: Array) -> Array:
        first, second = self._decays
        self._steps += 1
        self._mean = first * self._mean + (1 - first) * gradient
        self._square = second * self._square + (1 - second) * gradient**2
        size = np.sqrt(self._square / (1 - second**self._steps)) + 1e-8
        return self._rate * self._mean / size  # The mean's bias towards zero keeps the first steps short.


class GaussianProcess:
    """For inputs (n, dim) of about unit variance. Call `fit` before anything that predicts.

    k(x, x') = (1 + r) exp(-r) + 1 + x.x'/d with r = |A x - A x'|: Matern 3/2 about a linear trend (Rasmussen and
    Williams, 2006). A stacks a diagonal, which finds the inputs that matter, on a few dense rows, which find
    oblique directions. scikit-learn's has no such metric, and cannot resume its optimiser between batches.
    """

    def __init__(self, dim: int, rng: np.random.Generator) -> None:
        self._dim, self._rng = dim, rng
        self._usual_scale = -0.5 * np.log(dim) - 0.5  # The log scale that puts typical points 1 apart.
        dense = FIRST_DIRECTIONS * rng.standard_normal(dim * min(DIRECTIONS, dim)) / dim**0.5
        # The log of the diagonal, the log of the noise's share of the variance, and the dense rows.
        self._theta = np.r_[np.full(dim, self._usual_scale), FIRST_LOG_NOISE, dense]
        rates = np.repeat([SCALE_RATE, NOISE_RATE, DIRECTION_RATE / dim**0.5], [dim, 1, len(dense)])
        self._adam = Adam(rates, SHORT_MEMORY)

    def embed(self, x: Array) -> Array:
        """A x: coordinates in which distance is the learned metric."""
        scale, _, dense = self._parameters()
        return np.hstack([x * scale, x @ dense])

    @property
    def relevance(self) -> Array:
        """How quickly the cost changes along each input, relative to their root mean square."""
        scale, _, dense = self._parameters()
        squares = scale**2 + np.sum(dense**2, axis=1)
        return np.sqrt(squares / squares.mean())

    def learn(self, x: Array, y: Array, steps: int) -> None:
        """Carry on improving the metric and the noise, by their posterior density on minibatches."""
        dim, theta = self._dim, self._theta
        for _ in range(steps):
            rows = self._minibatch(x)
            gradient = self._gradient(x[rows], y[rows] - y[rows].mean())
            gradient[:dim] -= SCALE_PRIOR * (theta[:dim] - self._usual_scale)
            gradient[dim + 1 :] -= dim * len(rows) / len(x) * theta[dim + 1 :]
            theta += self._adam.step(gradient)
            theta[:dim], theta[dim] = theta[:dim].clip(*LOG_SCALES), theta[dim].clip(*LOG_NOISES)

    def fit(self, x: Array, y: Array) -> None:
        """Condition on these points. Sets their leave-one-out `residual`, and their `worth` to the model."""
        embedded = self.embed(x)
        self._noise = self._parameters()[1]
        whiten, _ = self._factor(x, embedded)
        white = whiten @ (y - y.mean())
        weights = whiten.T @ white
        precision = np.einsum("ij,ij->j", whiten, whiten)
        self._variance = white @ white / len(y) + 1e-12
        self._constant, self._trend = y.mean() + weights.sum(), x.T @ weights / self._dim
        self._x, self._dual, self._weights = (a.astype(np.float32) for a in (x, dual(embedded), weights))
        self._whiten = np.asfortranarray(whiten, np.float32)
        self.residual = weights / precision
        self.worth = self.residual**2 + self._variance * np.maximum(1 / precision - self._noise, 0)
        self._local_variance = (2 * self.residual**2 * precision + self._variance) / 3

    def mean(self, x: Array) -> Array:
        points, local, block = self._lifted(x), np.empty(len(x)), -(-CACHED // len(self._weights))
        for first in range(0, len(x), block):
            rows = slice(first, first + block)
            local[rows] = self._kernel(points[rows]) @ self._weights
        return local + self._constant + x @ self._trend

    def predict(self, x: Array, local_error: bool = False) -> tuple[Array, Array]:
        """The mean and the deviation. `local_error` scales that by the residual at the nearest known point."""
        kernel = self._kernel(self._lifted(x))
        mean = kernel @ self._weights + self._constant + x @ self._trend
        variance = self._local_variance[kernel.argmax(axis=1)] if local_error else self._variance
        kernel += 1 + (x / self._dim).astype(np.float32) @ self._x.T
        white = blas.strmm(1, self._whiten, kernel.T, lower=1, overwrite_b=1)
        unknown = np.maximum(2 + np.mean(x**2, axis=1) - np.einsum("ij,ij->j", white, white), 0)
        return mean, np.sqrt(variance * (unknown + self._noise))

    def _minibatch(self, x: Array) -> Array:
        """Rows about a random one. Scattered rows would be too far apart to tell fine detail from noise."""
        if len(x) <= MINIBATCH:
            return np.arange(len(x))
        embedded = self.embed(x)
        squares = np.sum((embedded - self._rng.choice(embedded)) ** 2, axis=1)
        return np.argsort(squares * self._rng.lognormal(0, MINIBATCH_BLUR, len(x)))[:MINIBATCH]

    def _parameters(self) -> tuple[Array, float, Array]:
        dim, theta = self._dim, self._theta
        return np.exp(theta[:dim]), float(np.exp(theta[dim])), theta[dim + 1 :].reshape(dim, -1)

    def _lifted(self, x: Array) -> Array:
        return lifted(self.embed(x).astype(np.float32))

    def _kernel(self, points: Array) -> Array:
        """Of `_lifted` points. Much of the search's own time goes here, so it works in place in single precision."""
        r = points @ self._dual
        np.sqrt(np.abs(r, out=r), out=r)
        decay = np.negative(r)
        np.exp(decay, out=decay)
        r += 1
        r *= decay
        return r

    def _factor(self, x: Array, embedded: Array) -> tuple[Array, Array]:
        """The inverse of the covariance's Cholesky factor, and exp(-r)."""
        covariance = squared_distances(embedded, embedded)
        decay = np.negative(np.sqrt(covariance, out=covariance))
        np.exp(decay, out=decay)
        covariance += 1
        covariance *= decay
        covariance += 1
        covariance = blas.dgemm(1 / self._dim, x, x, 1, covariance.T, trans_b=1, overwrite_c=1).T
        covariance.flat[:: len(x) + 1] += self._parameters()[1]
        lower, _ = lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)
        return lapack.dtrtri(lower, lower=1, overwrite_c=1)[0], decay

    def _gradient(self, x: Array, y: Array) -> Array:
        """Of -n/2 log(y' K^-1 y) - 1/2 log |K|: the log likelihood at the best amplitude."""
        embedded = self.embed(x)
        whiten, decay = self._factor(x, embedded)
        precision = whiten.T @ whiten
        weights = precision @ y
        by_covariance = np.outer(weights, weights * len(y) / (y @ weights + 1e-12))
        by_covariance -= precision
        by_noise = 0.5 * self._parameters()[1] * np.trace(by_covariance)
        by_covariance *= decay
        by_embedding = by_covariance @ embedded - by_covariance.sum(axis=1)[:, None] * embedded
        by_scale = np.sum((by_embedding * embedded)[:, : self._dim], axis=0)
        return np.concatenate([by_scale, [by_noise], (x.T @ by_embedding[:, self._dim :]).ravel()])


class Network:
    """One hidden layer of rectified units, fitted by least squares. scikit-learn's swallows Ctrl-C as it trains."""

    def __init__(self, dim: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._hidden = self._layer(dim, HIDDEN_UNITS)
        self._output = self._layer(HIDDEN_UNITS, 1)

    def learn(self, x: Array, y: Array) -> None:
        """Carry on from the last weights."""
        x, y = x.astype(np.float32), y.astype(np.float32)[:, None]
        for rate, epochs in SCHEDULE:
            hidden, output = Adam(rate), Adam(rate)
            for _ in range(epochs):
                for rows in np.array_split(self._rng.permutation(len(x)), -(-len(x) // MINIBATCH)):
                    active = np.maximum(_affine(x[rows], self._hidden), 0)
                    error = _affine(active, self._output) - y[rows]
                    back = error * self._output[:-1].T * (active > 0)
                    self._hidden -= hidden.step(_affine_gradient(x[rows], back, self._hidden))
                    self._output -= output.step(_affine_gradient(active, error, self._output))

    def mean(self, x: Array) -> Array:
        return _affine(np.maximum(_affine(x.astype(np.float32), self._hidden), 0), self._output)[:, 0]

    def _layer(self, inputs: int, outputs: int) -> Array:
        """Weights, with the biases as their last row, drawn as by Glorot and Bengio (2010)."""
        limit = np.sqrt(6 / (inputs + outputs))
        return self._rng.uniform(-limit, limit, (inputs + 1, outputs)).astype(np.float32)


def _affine(x: Array, layer: Array) -> Array:
    return x @ layer[:-1] + layer[-1]


def _affine_gradient(x: Array, error: Array, layer: Array) -> Array:
    return np.vstack([x.T @ error + WEIGHT_DECAY * layer[:-1], error.sum(axis=0)]) / len(x)
