"""Costs as the surrogate sees them, whatever their unit and skew."""

import numpy as np
from scipy.special import ndtr

from falsify.core.arrays import Array

USUAL = -1.0
"""The height of the prior's median cost. Failures lie above zero."""
MOST_COSTS = 1024

_SCORES = np.linspace(-1.5, 1.5, 7)
_EDGE = 3.0  # The normal score given to the edge of failure.
_LARGEST = 1e300  # Differences of costs must not overflow.


class Heights:
    """A rising, piecewise linear map: normal scores among the prior's passes, and from there to the edge.

    So a faint bump in a flat landscape stands out, and one huge cost does not flatten all the others.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._passes = np.empty(0)
        self._highest_pass, self._lowest_failure = -np.inf, np.inf

    def tell(self, cost: Array, from_prior: Array) -> None:
        """`cost` is NaN where there was no verdict."""
        cost = cost.clip(-_LARGEST, _LARGEST)
        passed, failed = cost <= self._threshold, cost > self._threshold
        self._passes = np.r_[self._passes, cost[passed & from_prior]][:MOST_COSTS]
        self._highest_pass = cost[passed].max(initial=self._highest_pass)
        self._lowest_failure = cost[failed].min(initial=self._lowest_failure)

    def __call__(self, cost: Array) -> Array:
        edge = self._threshold
        if np.isfinite(self._highest_pass) and np.isfinite(self._lowest_failure):
            edge = (self._highest_pass + self._lowest_failure) / 2  # A stepped cost jumps between the two.
        passes = self._passes[self._passes < edge]
        if not len(passes):
            return np.where(cost > self._threshold, 0.25, USUAL)
        knots, first = np.unique(np.quantile(passes, ndtr(_SCORES)), return_index=True)
        knots, scores = np.r_[knots, edge], np.r_[_SCORES[first], _EDGE]
        # Flat beyond both ends: how badly a scenario fails says little of where the edge is.
        knots = np.r_[knots[0] - 4 * (knots[1] - knots[0]), knots, edge + (edge - knots[-2]) / 2]
        scores = np.interp(cost, knots, np.r_[scores[0] - 2, scores, 1.25 * _EDGE])
        # A scenario without a cost is no finding: it counts as a dull pass.
        return np.where(np.isfinite(scores), scores, -0.75) / _EDGE + USUAL
