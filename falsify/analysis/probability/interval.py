"""Confidence intervals for a probability, from plain and from weighted draws."""

import numpy as np
from scipy import special

from falsify.core.arrays import Array

WEIGHTED_TAIL = 0.005
"""A sample of weights understates their spread more often than not, so 95% is asked for as 99%."""


def effective_size(weights: Array) -> float:
    """The number of equal weights that would be as informative (Kish, 1965)."""
    if not weights.any():
        return 0.0
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / np.sum(weights**2))


def binomial(hits: int, draws: int, tail: float = 0.025) -> tuple[float, float]:
    """The exact interval of Clopper and Pearson (1934), with `tail` on either side."""
    low = special.betaincinv(hits, draws - hits + 1, tail) if hits else 0.0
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
