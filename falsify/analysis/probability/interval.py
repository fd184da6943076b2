"""Confidence intervals for a probability, from plain and from weighted draws."""

import numpy as np
from scipy import special

from falsify.core.arrays import Array

TAIL = 0.025
LEAST_SKEW = 1e-3  # A gamma distribution with this skew is as good as normal.
WEIGHTED_TAIL = 0.005
"""A sample of weights understates their spread more often than not, so 95% is asked for as 99%."""


def effective_size(weights: Array) -> float:
    """The number of equal weights that would be as informative (Kish, 1965)."""
    if not weights.any():
        return 0.0
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / np.sum(weights**2))


def binomial(hits: float, draws: int, tail: float = TAIL) -> tuple[float, float]:
    """The exact interval of Clopper and Pearson (1934), with `tail` on either side. `hits` may be a mean."""
    low = special.betaincinv(hits, draws - hits + 1, tail) if hits >= 0.5 else 0.0
    high = special.betaincinv(hits + 1, draws - hits, 1 - tail) if hits < draws else 1.0
    return float(low), float(high)


def weighted(weights: Array, draws: int, error: float) -> tuple[float, float]:
    """For sum(weights) / draws, where only the draws that hit have a weight, and one at least did.

    The gamma interval of Fay and Feuer (1997) for a weighted sum of rare counts: it is skewed as the sum is,
    and its upper end allows for one more of the heaviest weight. `error` is a relative standard error common
    to all the weights.
    """
    heaviest = weights.max()
    total, squares = np.sum(weights / heaviest), np.sum((weights / heaviest) ** 2)
    variance = max(squares - total**2 / draws, 1.0) + (error * total) ** 2

    def quantile(mean: float, variance: float, tail: float) -> float:
        return float(special.gammaincinv(mean**2 / variance, tail) * variance / mean * heaviest / draws)

    return quantile(total, variance, WEIGHTED_TAIL), quantile(total + 1, variance + 1, 1 - WEIGHTED_TAIL)


def bounded_sum(
    terms: Array, least: float, most: float, offset: float = 0.0, variance: float = 0.0
) -> tuple[float, float]:
    """For the probability that offset + sum(terms) estimates, where no term can be outside `least` to `most`.

    This is Gaffke's (2005) bound: a quantile of the Bayesian bootstrap, with one more draw at the worst that is
    possible. So it allows for errors that no draw met, and for plain draws it is Clopper and Pearson's interval.
    The quantile is that of a gamma distribution with the same three moments. `variance` is the offset's.
    """

    def reach(values: Array) -> float:
        count, centred = len(values), values - values.mean()
        second = np.mean(centred**2) / (count + 1) + variance
        if not second:
            return float(values.mean())
        skew = 2 * np.mean(centred**3) / ((count + 1) * (count + 2)) / second**1.5
        shape = 4 / max(skew**2, LEAST_SKEW**2)
        side = 1 if skew > 0 else -1
        quantile = special.gammaincinv(shape, 0.5 + side * (0.5 - TAIL))
        return float(values.mean() + side * (quantile - shape) * np.sqrt(second / shape))

    low = offset - reach(-len(terms) * np.append(terms, least))
    high = offset + reach(len(terms) * np.append(terms, most))
    return float(np.clip(low, 0, 1)), float(np.clip(high, 0, 1))
