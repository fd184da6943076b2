"""Which points head a hill of their own, judged by the nearest points that are better (Preuss, 2010)."""

from collections.abc import Callable

import numpy as np

from falsify.core.arrays import Array
from falsify.search.distances import squared_distances

PROBES = (0.2, 0.5)  # Where to look for a valley, as shares of the way to a better point.


def nearest_better(x: Array, known: Array, better: Array, count: int) -> tuple[Array, Array]:
    """For each row of `x`, the nearest `count` rows of `known` that the mask `better` (x, known) allows.

    Also their squared distances, which are infinite where there are too few.
    """
    squares = np.where(better, squared_distances(x, known), np.inf)
    nearest = np.argsort(squares, axis=1)[:, :count]
    return nearest, np.take_along_axis(squares, nearest, axis=1)


def most_isolated(ranked: Array, count: int) -> Array:
    """Of points from best to worst, the rows that lie farthest from any better one."""
    _, squares = nearest_better(ranked, ranked, np.tri(len(ranked), k=-1, dtype=bool), 1)
    return np.argsort(-squares.ravel(), kind="stable")[:count]


def hill_valley(function: Callable[[Array], Array], x: Array, rivals: Array) -> Array:
    """Whether `function` dips between each row of `x` and each of its `rivals` (n, k, dim) (Ursem, 1999)."""
    between = np.stack([(1 - share) * x[:, None] + share * rivals for share in PROBES])
    values = function(between.reshape(-1, x.shape[1])).reshape(between.shape[:-1])
    return values.min(axis=0) < function(x)[:, None]
