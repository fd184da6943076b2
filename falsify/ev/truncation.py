"""A SciPy distribution cut to an interval, however far out in a tail that lies."""

from typing import Any

import numpy as np

from falsify.core.arrays import Array

_TRUSTED, _UNDERFLOW = 1e-9, 1e-280  # masses; between them, a law's quantiles are checked against its density
_NEGLIGIBLE = 45.0  # in the log of a probability
_CELLS = 200_000  # each then at most 0.7% wider than the one before


def is_discrete(family: Any) -> bool:
    from scipy.stats import rv_discrete  # slow to import, and most inputs are uniform

    return isinstance(family, rv_discrete)


class Truncated:
    """By the law's own quantiles."""

    def __init__(self, law: Any, low: float, high: float) -> None:
        self._law, self._below, self._above = law, law.cdf(low), law.sf(high)
        # Subtract on the side where the probabilities are small, so that a tail keeps its digits.
        self.mass = law.cdf(high) - self._below if self._below < 0.5 else law.sf(low) - self._above

    def quantile(self, below: Array, above: Array) -> Array:
        """At probabilities given from both ends."""
        below, above = self._below + self.mass * below, self._above + self.mass * above
        lower = below < 0.5
        value = np.empty(below.shape)
        value[lower], value[~lower] = self._law.ppf(below[lower]), self._law.isf(above[~lower])
        return value

    def density(self, value: Array) -> Array:
        return self._law.pdf(value) / self.mass

    def accurate(self) -> bool:
        """Many of SciPy's tails are computed as 1 - cdf, which soon has no digits left, and all underflow."""
        if self.mass >= _TRUSTED:
            return True
        if not self.mass > _UNDERFLOW or is_discrete(self._law.dist):
            return False
        shares = np.array([0.3, 0.3 + 1e-6])
        ends = self.quantile(shares, 1 - shares)
        return bool(abs(self.density(ends[0]) * (ends[1] - ends[0]) / 1e-6 - 1) < 1e-3)


class FarTail:
    """By summing the log density, which outlasts the distribution function, from the denser end outwards.

    The cells widen geometrically, so they suit a tail that falls within 1e-6 and one that takes decades.
    """

    def __init__(self, law: Any, low: float, high: float) -> None:
        self._law, self._discrete = law, is_discrete(law.dist)
        self._log_density = law.logpmf if self._discrete else law.logpdf
        rises = np.isinf(low) or (np.isfinite(high) and self._log_density(high) > self._log_density(low))
        self._start, self._direction = (high, -1) if rises else (low, 1)
        width = min(high - low + 1 if self._discrete else high - low, 1e300)
        least = 1.0 if self._discrete else min(max(np.spacing(abs(self._start)), 1e-300), width)
        edges = np.r_[0, np.geomspace(least, width, _CELLS)]
        self._edges = edges = np.unique(np.round(edges) if self._discrete else edges)  # from the start
        logs = self._log_density(self._at((edges[:-1] + edges[1:]) / 2)) + np.log(np.diff(edges))
        logs[~np.isfinite(logs)] = -np.inf
        # Far beyond where they have become negligible, some densities are rounding noise.
        negligible = np.isfinite(logs) & (logs < np.maximum.accumulate(logs) - _NEGLIGIBLE)
        logs[np.logical_or.accumulate(negligible)] = -np.inf
        if not np.isfinite(logs.max()) or (np.isinf(high - low) and logs[-1] >= logs.max() - _NEGLIGIBLE):
            raise ValueError("has no probability between low and high, or too little for SciPy to compute")
        shares = np.cumsum(np.exp(logs - logs.max()))
        self._shares, self._log_mass = np.r_[0, shares / shares[-1]], logs.max() + np.log(shares[-1])

    def quantile(self, below: Array, above: Array) -> Array:
        return self._at(np.interp(below if self._direction > 0 else above, self._shares, self._edges))

    def density(self, value: Array) -> Array:
        return np.exp(self._log_density(value) - self._log_mass)

    def _at(self, distance: Array) -> Array:
        return self._start + self._direction * (np.floor(distance) if self._discrete else distance)


def truncate(law: Any, low: float, high: float) -> Truncated | FarTail:
    """Raises `ValueError` if nothing is left. The ends of a discrete law lie between whole numbers."""
    with np.errstate(all="ignore"):
        if (truncated := Truncated(law, low, high)).accurate():
            return truncated
        discrete = is_discrete(law.dist)
        low, high = (np.ceil(low), np.floor(high)) if discrete else (low, high)
        low, high = max(low, law.support()[0]), min(high, law.support()[1])
        if low > high or (low == high and not discrete):
            raise ValueError("has no probability between low and high")
        return FarTail(law, low, high)
