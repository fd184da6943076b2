"""Counting failures that are not repeats of each other."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from falsify.core.arrays import Array

SEPARATION = 0.05
"""The least RMS distance, in the unit box, between distinct failures."""

MOST_DISTINCT = 50_000
"""Counting stops here: in many dimensions its time is the product of failures and distinct failures."""
_MOST_PAIRED = 256
"""Up to this many rows, the distances of all pairs are cheaper than halving."""
_MOST_TREE_DIMENSIONS = 12
"""Trees stop pruning in more dimensions, where matrix products are faster."""


def distinct(unit: Array) -> Array:
    """The rows of (n, d) that lie `SEPARATION` or more from each earlier row so chosen."""
    return _choose(unit, np.arange(len(unit)), SEPARATION * np.sqrt(unit.shape[1]), MOST_DISTINCT)


def _choose(points: Array, rows: Array, radius: float, most: int) -> Array:
    """Choose within the first half, strike out what those cover, and choose within the rest."""
    if len(rows) <= _MOST_PAIRED:
        close = cdist(points[rows], points[rows]) < radius
        chosen = np.ones(len(rows), dtype=bool)
        for row in np.flatnonzero(np.triu(close, 1).any(axis=1)):
            if chosen[row]:
                chosen[row + 1 :] &= ~close[row, row + 1 :]
        return rows[chosen][:most]
    first, rest = _choose(points, rows[: len(rows) // 2], radius, most), rows[len(rows) // 2 :]
    if len(first) == most:
        return first
    rest = rest[~_covered(points[rest], points[first], radius)]
    return np.concatenate([first, _choose(points, rest, radius, most - len(first))])


def _covered(points: Array, centres: Array, radius: float) -> Array:
    if points.shape[1] <= _MOST_TREE_DIMENSIONS:
        return KDTree(centres).query(points, distance_upper_bound=radius)[0] < radius
    from sklearn.metrics import pairwise_distances_argmin_min

    return pairwise_distances_argmin_min(points, centres)[1] < radius
