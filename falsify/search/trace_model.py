"""A model of whole traces, from a handful of simulations."""

import numpy as np

from falsify.core.arrays import Array
from falsify.search.surrogates import SHORT_MEMORY, Adam

FIRST_LOG_NOISE = -4.0
LOG_SCALES, LOG_NOISES = (-6, 3), (-9, 1)  # Limits that keep the covariance well conditioned.
SCALE_RATE, NOISE_RATE = 0.15, 0.3  # Adam's.
SCALE_PRIOR, NOISE_PRIOR = 0.5, 0.1  # The precisions of their logarithms about the first values.
LEARNED_STRETCHES = 4  # Those that one step of learning looks at.
RIDGE = 0.25  # Of the linear response, in traces.
SHRINKAGE = 2  # A stretch's variance leans on that of all stretches, as if those were so many more traces.


class TraceModel:
    """A Gaussian process for each stretch of time, about a linear response that is the same at all times.

    Inputs are (stretches, n, dim), of about unit variance, and outputs (stretches, n, outputs). All stretches share
    the kernel k = (1 + r) exp(-r) + 1 + e.e', with e the scaled inputs and r = |e - e'|. So even a few traces hold
    many examples of which inputs matter, and of the response.
    """

    def __init__(self, dim: int, linear: int, rng: np.random.Generator) -> None:
        """The last `linear` of the `dim` inputs do not count in r."""
        self._rng, self._near = rng, dim - linear
        self._usual_scale = np.full(dim, -0.5 * np.log(self._near))
        self._theta = np.r_[self._usual_scale, FIRST_LOG_NOISE]
        self._adam = Adam(np.r_[np.full(dim, SCALE_RATE), NOISE_RATE], SHORT_MEMORY)

    def fit(self, x: Array, y: Array, steps: int) -> Array:
        """Improve the kernel by so many steps, and condition on these points. Returns leave-one-out predictions."""
        count, centre = x.shape[1], x.mean(axis=1, keepdims=True, dtype=float)
        self._centre, self._mean = centre.astype(np.float32), y.mean(axis=1, keepdims=True)
        x, rest = x - centre, y - self._mean
        self._response = np.zeros((x.shape[2], y.shape[2]))
        if len(x) > 1:
            flat = x.reshape(-1, x.shape[2])
            gram = flat.T @ flat + RIDGE * len(x) * np.eye(x.shape[2])
            self._response = np.linalg.solve(gram, flat.T @ rest.reshape(len(flat), -1))
        size, rest = np.mean(rest**2, axis=1, keepdims=True), rest - x @ self._response
        for _ in range(steps):
            some = self._rng.permutation(len(x))[:LEARNED_STRETCHES]
            theta = self._theta + self._adam.step(self._gradient(x[some], rest[some]))
            self._theta = np.r_[theta[:-1].clip(*LOG_SCALES), theta[-1].clip(*LOG_NOISES)]
        embedded = x * np.exp(self._theta[:-1])
        whiten = np.linalg.inv(np.linalg.cholesky(self._covariance(embedded)[0]))
        weights = whiten.mT @ (whiten @ rest)
        variance = np.sum(rest * weights, axis=1, keepdims=True)
        usual = size * (variance.sum(axis=0) / count + size.sum(axis=0) / count) / (size.sum(axis=0) + 1e-12)
        self._variance = (variance + SHRINKAGE * usual) / (count + SHRINKAGE)
        self._embedded, self._weights, self._whiten = (
            a.astype(np.float32) for a in (embedded, weights, whiten.mT)
        )
        return y - weights / np.sum(whiten**2, axis=1)[..., None]

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean and the deviation."""
        x = x.astype(np.float32, copy=False) - self._centre
        embedded = x * np.exp(self._theta[:-1], dtype=np.float32)
        kernel, _ = _kernel(embedded, self._embedded, self._near)
        noise = np.exp(self._theta[-1])
        unknown = np.maximum(2 + _squares(embedded) - _squares(kernel @ self._whiten), 0) + noise
        mean = self._mean + x @ self._response.astype(np.float32) + kernel @ self._weights
        return mean, np.sqrt(unknown[..., None] * self._variance)

    def _covariance(self, embedded: Array) -> tuple[Array, Array]:
        kernel, decay = _kernel(embedded, embedded, self._near)
        return kernel + np.exp(self._theta[-1]) * np.eye(embedded.shape[1]), decay

    def _gradient(self, x: Array, y: Array) -> Array:
        """Of the log posterior density, with each output of each stretch at its best amplitude."""
        theta, count = self._theta, x.shape[1]
        embedded = x * np.exp(theta[:-1])
        covariance, decay = self._covariance(embedded)
        precision = np.linalg.inv(covariance)
        weights = precision @ y
        fits = np.sum(y * weights, axis=1, keepdims=True)
        varies = fits > 1e-9 * count
        by_covariance = (weights * varies * count / (fits + 1e-30)) @ weights.mT
        by_covariance = (by_covariance - precision * varies.sum(axis=2, keepdims=True)) / y.shape[2]
        local = by_covariance * decay
        by_embedding, near = by_covariance @ embedded, embedded[..., : self._near]
        by_embedding[..., : self._near] += local @ near - local.sum(axis=2, keepdims=True) * near
        by_scale = np.sum(by_embedding * embedded, axis=(0, 1))
        by_noise = 0.5 * np.exp(theta[-1]) * np.einsum("sii->", by_covariance)
        by_scale -= SCALE_PRIOR * (theta[:-1] - self._usual_scale)
        by_noise -= NOISE_PRIOR * (theta[-1] - FIRST_LOG_NOISE)
        return np.r_[by_scale, by_noise]


def _kernel(a: Array, b: Array, near: int) -> tuple[Array, Array]:
    """The kernel in each stretch, and exp(-r)."""
    kernel, a, b = a @ b.mT, a[..., :near], b[..., :near]
    r = _squares(a)[..., None] - 2 * a @ b.mT
    r += _squares(b)[:, None]
    np.sqrt(np.abs(r, out=r), out=r)
    decay = np.exp(-r)
    r += 1
    r *= decay
    kernel += r
    kernel += 1
    return kernel, decay


def _squares(rows: Array) -> Array:
    return np.einsum("sid,sid->si", rows, rows)
