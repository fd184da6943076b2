"""Choosing the few scenarios that best stand for many."""

import heapq

import numpy as np

from falsify.core.arrays import Array

NEIGHBOURS = 6


def squared_distances(a: Array, b: Array) -> Array:
    """Between all rows, as one matrix product in their own precision: many times as fast as `cdist`."""
    left = np.column_stack([a, np.sum(a * a, axis=1), np.ones(len(a), a.dtype)])
    right = np.column_stack([-2 * b, np.ones(len(b), b.dtype), np.sum(b * b, axis=1)])
    squares = left @ right.T
    return np.abs(squares, out=squares)


def centroids(points: Array, squares: Array) -> Array:
    """For each row of squared distances to `points`, the mean of the nearest few: a step of Lloyd (1982).

    In many dimensions a centroid lies nearer to the points about it than they do to each other.
    """
    nearest = np.argpartition(squares, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
    reach = np.take_along_axis(squares, nearest, axis=1)
    # A neighbour much farther off than is usual belongs to another region.
    weights = (reach <= np.maximum(4 * np.median(reach), reach.min(axis=1, keepdims=True)))[..., None]
    return np.sum(points[nearest] * weights, axis=1) / weights.sum(axis=1)


def cover(squares: Array, gaps: Array, chance: Array, count: int) -> Array:
    """Pick, best first, up to `count` candidates that most reduce the targets' squared distance to a pick.

    `squares` is (candidates, targets), `gaps` is each target's squared distance to earlier picks, and a
    candidate counts with probability `chance`. This is facility location by the lazy greedy rule (Minoux,
    1978). Candidates that gain nothing are left out.
    """
    gains = np.maximum(gaps - squares, 0).sum(axis=1) * chance
    queue = sorted(zip((-gains).tolist(), range(len(gains)), strict=True))
    picks: list[int] = []
    while queue and len(picks) < count:
        _, best = heapq.heappop(queue)
        gain = float(np.maximum(gaps - squares[best], 0).sum() * chance[best])
        if gain <= 0:
            continue
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, best))
        else:
            picks.append(best)
            gaps = np.minimum(gaps, squares[best])
    return np.array(picks, dtype=int)
