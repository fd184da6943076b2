"""Distances between many points."""

import numpy as np

from falsify.core.arrays import Array


def squared_distances(a: Array, b: Array) -> Array:
    """Between all rows, as one matrix product in their own precision: many times as fast as `cdist`."""
    squares = lifted(a) @ dual(b)
    return np.abs(squares, out=squares)


def lifted(a: Array) -> Array:
    """Rows (a, |a|^2, 1)."""
    rows = np.ones((len(a), a.shape[1] + 2), a.dtype)
    rows[:, :-2], rows[:, -2] = a, np.einsum("ij,ij->i", a, a)
    return rows


def dual(b: Array) -> Array:
    """Columns (-2 b, 1, |b|^2), whose product with a `lifted` row is |a - b|^2, to within rounding of either sign."""
    rows = np.ones((len(b), b.shape[1] + 2), b.dtype)
    rows[:, :-2], rows[:, -1] = -2 * b, np.einsum("ij,ij->i", b, b)
    return rows.T


def rough_squared_distances(a: Array, b: Array) -> Array:
    """In single precision, which is enough once the points are centred."""
    centre = b.mean(axis=0)
    return squared_distances((a - centre).astype(np.float32), (b - centre).astype(np.float32))


def nearest_better(x: Array, known: Array, better: Array, count: int) -> tuple[Array, Array]:
    """For each row of `x`, the nearest `count` rows of `known` that the mask `better` (x, known) allows.

    Also their squared distances, infinite where there are too few. Peaks lie far from better points (Preuss, 2010).
    """
    squares = np.where(better, squared_distances(x, known), np.inf)
    rows, shape = np.arange(len(x)), (len(x), min(count, len(known)))
    nearest, least = np.empty(shape, int), np.empty(shape)
    for place in range(shape[1]):  # For a few, this is far quicker than sorting.
        nearest[:, place] = columns = squares.argmin(axis=1)
        least[:, place], squares[rows, columns] = squares[rows, columns], np.inf
    return nearest, least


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
