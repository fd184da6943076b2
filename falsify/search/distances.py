"""Distances between many points."""

import numpy as np

from falsify.core.arrays import Array


def squared_distances(a: Array, b: Array) -> Array:
    """Between all rows, as one matrix product in their own precision: many times as fast as `cdist`."""
    left = np.column_stack([a, np.sum(a * a, axis=1), np.ones(len(a), a.dtype)])
    right = np.column_stack([-2 * b, np.ones(len(b), b.dtype), np.sum(b * b, axis=1)])
    squares = left @ right.T
    return np.abs(squares, out=squares)


def rough_squared_distances(a: Array, b: Array) -> Array:
    """In single precision, which is enough once the points are centred."""
    centre = b.mean(axis=0)
    return squared_distances((a - centre).astype(np.float32), (b - centre).astype(np.float32))


def nearest_better(x: Array, known: Array, better: Array, count: int) -> tuple[Array, Array]:
    """For each row of `x`, the nearest `count` rows of `known` that the mask `better` (x, known) allows.

    Also their squared distances, infinite where there are too few. Peaks lie far from better points (Preuss, 2010).
    """
    squares = np.where(better, squared_distances(x, known), np.inf)
    nearest = np.argsort(squares, axis=1)[:, :count]
    return nearest, np.take_along_axis(squares, nearest, axis=1)


def farthest_points(points: Array, count: int, labels: Array | None = None) -> list[int]:
    """Up to `count` rows: the first, and then each time the one farthest from those chosen (Gonzalez, 1985).

    Copies are never chosen. The same point with another of the `labels` is no copy, but comes last.
    """
    chosen, distance = list[int](), np.full(len(points), np.inf)
    while len(chosen) < count and distance.max() > 0:
        chosen.append(row := int(distance.argmax()))
        apart = np.sum((points - points[row]) ** 2, axis=1)
        if labels is not None:
            apart += 1e-30 * (labels != labels[row])
        distance = np.minimum(distance, apart)
    return chosen
