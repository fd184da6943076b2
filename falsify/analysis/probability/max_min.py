"""A model of a cost as the greatest of several least affine functions, softened (after Sill, 1998).

That is the shape of "these conditions hold together, or those do". With a penalty that drops most inputs from each
function, it finds such regions in some hundreds of draws, which a Gaussian process or a plain network blurs.
"""

import numpy as np

from falsify.core.arrays import Array
from falsify.search.surrogates import Adam

GROUPS, MEMBERS = 6, 6
MINIBATCH, RATE, DECAYS = 128, 0.05, (0.9, 0.99)
FEW_FEATURES, RATE_POWER = 50, 0.7  # The steps of more weights than this would add up, so they shorten.
FEWEST_STEPS, MOST_STEPS, ROWS_PER_STEP = 500, 2000, 2
FIRST_WEIGHT = 0.3
FIRST_SHARPNESS, SHARPNESS = 2.0, 6.0  # Soft at first, so that every function gets a gradient.
PENALTY, SMALL_WEIGHT = 0.056, 0.3  # On the logarithm of a weight's size, so that it spares the large ones.
WARM_UP = (
    0.3  # The penalty comes in over this share of the steps, or it would hold the first weights at zero.
)
HUBER = 1.0  # Errors beyond this count by their size, not their square.
FOCUS, FOCUS_RANGE = 0.6, 3.0  # A row's weight falls off at this rate, for this far below the level.
LEAST_EXPONENT = -20  # Keeps clear of single precision's slow subnormals.


class MaxMin:
    def __init__(self, x: Array, y: Array, level: float, rng: np.random.Generator) -> None:
        """Fit features `x` to `y`, both of about unit variance, and best where `y` is near `level` or above."""
        y, (count, features) = y.astype(np.float32), x.shape
        self._weights = rng.standard_normal((GROUPS * MEMBERS, features), np.float32)
        self._weights *= FIRST_WEIGHT / features**0.5
        self._biases = np.zeros((GROUPS * MEMBERS, 1), np.float32)
        for_weights = Adam(RATE * min(1, FEW_FEATURES / features) ** RATE_POWER, DECAYS)
        for_biases = Adam(RATE, DECAYS)
        steps = min(max(count // ROWS_PER_STEP, FEWEST_STEPS), MOST_STEPS)
        for step, rows in enumerate(rng.integers(count, size=(steps, MINIBATCH))):
            batch, wanted, progress = x[rows], y[rows], step / steps
            sharpness = FIRST_SHARPNESS * (SHARPNESS / FIRST_SHARPNESS) ** progress
            value, shares = self._forward(batch, sharpness)
            nearness = (np.maximum(value, wanted) - float(level)).clip(-FOCUS_RANGE, 0) + FOCUS_RANGE / 2
            back = shares * ((value - wanted).clip(-HUBER, HUBER) * np.exp(FOCUS * nearness) / MINIBATCH)
            # A function that few rows use is penalised less, or it could never take on a small region.
            penalty = np.sqrt(shares.mean(axis=1, keepdims=True) / count**0.5)
            penalty *= PENALTY * min(1, progress / WARM_UP)
            shrinking = penalty * np.sign(self._weights) / (1 + np.abs(self._weights) / SMALL_WEIGHT)
            slowing = min(1, 2 * (1 - progress))
            self._weights -= slowing * for_weights.step(back @ batch + shrinking)
            self._biases -= slowing * for_biases.step(back.sum(axis=1, keepdims=True))

    def predict(self, x: Array) -> Array:
        return self._forward(x, SHARPNESS)[0]

    def _forward(self, x: Array, sharpness: float) -> tuple[Array, Array]:
        """The value at each row, and its derivative by each function: (functions, rows)."""
        affine = (self._weights @ x.T + self._biases).reshape(GROUPS, MEMBERS, len(x))
        least, within = _soft_maximum(-affine, sharpness)
        value, between = _soft_maximum(-least, sharpness)
        return value, (within * between[:, None]).reshape(GROUPS * MEMBERS, len(x))


def _soft_maximum(values: Array, sharpness: float) -> tuple[Array, Array]:
    """Over the last axis but one, with its gradient. SciPy's takes longer to check arrays this small."""
    top = values.max(axis=-2)
    terms = np.exp(np.maximum((values - top[..., None, :]) * sharpness, LEAST_EXPONENT))
    total = terms.sum(axis=-2)
    return top + np.log(total / values.shape[-2]) / sharpness, terms / total[..., None, :]
