"""Output warping (Snelson et al., 2003): costs as a model sees them, whatever their unit, skew and outliers."""

import numpy as np
from scipy.special import ndtr, ndtri

from falsify.core.arrays import Array

MEDIAN = -1.0  # The prior's median cost, warped. The edge of failure is at zero.
WORST = 0.25  # The most that a failure gets: how badly a scenario fails says little of where the edge is.
NO_COST = -1.25  # A scenario without a cost is no finding, so it counts as a dull pass.
KNOTS = np.linspace(-1.5, 1.5, 7)  # Normal scores, as far out as the first few passes can place them.
EDGE = 3.0  # The normal score given to the edge of failure.
FLOOR_INTERVALS = 4  # Below the lowest knot, the map falls on for this many intervals before it levels off.
MOST_PASSES = 1024
LARGEST = 1e300  # Differences of costs must not overflow.


def normal_scores(values: Array) -> Array:
    """The standard normal quantiles of their ranks. Ties share their mean rank."""
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return ndtri(ranks / (2 * len(values)))


class OutputWarping:
    """A rising, piecewise linear map: normal scores among the prior's passes, and from there to the edge.

    So a faint bump in a flat landscape stands out, and one huge cost does not flatten all the others. Unlike
    `normal_scores`, it does not change as a search crowds the edge with points.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._passes = np.empty(0)
        self._highest_pass, self._lowest_failure = -np.inf, np.inf

    def tell(self, cost: Array, from_prior: Array) -> None:
        """`cost` is NaN where there was no verdict."""
        cost = cost.clip(-LARGEST, LARGEST)
        passed, failed = cost <= self._threshold, cost > self._threshold
        self._passes = np.r_[self._passes, cost[passed & from_prior]][:MOST_PASSES]
        self._highest_pass = cost[passed].max(initial=self._highest_pass)
        self._lowest_failure = cost[failed].min(initial=self._lowest_failure)

    def __call__(self, cost: Array) -> Array:
        edge = self._threshold
        if np.isfinite(self._highest_pass) and np.isfinite(self._lowest_failure):
            edge = (self._highest_pass + self._lowest_failure) / 2  # A stepped cost jumps between the two.
        passes = self._passes[self._passes < edge]
        if not len(passes):
            return np.where(cost > self._threshold, WORST, MEDIAN)
        costs, first = np.unique(np.quantile(passes, ndtr(KNOTS)), return_index=True)
        costs, scores = np.r_[costs, edge], np.r_[KNOTS[first], EDGE]
        floor, ceiling = costs[0] - FLOOR_INTERVALS * (costs[1] - costs[0]), edge + (edge - costs[-2]) / 2
        costs = np.r_[floor, costs, ceiling]
        scores = np.r_[scores[0] - FLOOR_INTERVALS * (KNOTS[1] - KNOTS[0]), scores]
        warped = np.interp(cost, costs, np.r_[scores / EDGE + MEDIAN, WORST])
        return np.where(np.isfinite(warped), warped, NO_COST)
