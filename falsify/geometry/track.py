"""A closed track: a centre line with a width on each side."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from falsify.core.arrays import Array


class Location(NamedTuple):
    position: Array
    """Of the nearest point of the centre line, as a fractional index into the track's points."""
    offset: Array
    """From that point, positive to the left."""
    clearance: Array
    """To the edge on that side; negative off the track."""


@dataclass(frozen=True, eq=False)
class Track:
    """Points (n, 2) in driving order, the first not repeated, and the widths (n,) to each side, in metres.

    A point is on the track when it lies within the width of the nearest point of the centre line, on its
    side of it. A station is a distance along the centre line.
    """

    points: Array
    right: Array
    left: Array

    @cached_property
    def chords(self) -> Array:
        return np.roll(self.points, -1, axis=0) - self.points

    @cached_property
    def stations(self) -> Array:
        """Of each point, and last of the lap's end: (n + 1,)."""
        return np.concatenate([[0.0], np.cumsum(np.linalg.norm(self.chords, axis=1))])

    @property
    def length(self) -> float:
        return float(self.stations[-1])

    def station_at(self, index: Array) -> Array:
        """Of fractional indices into the points, on any lap."""
        return np.interp(index % len(self.points), np.arange(len(self.stations)), self.stations)

    @cached_property
    def width(self) -> float:
        """The median width from edge to edge."""
        return float(np.median(self.left + self.right))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def _reach(self) -> float:
        """No point of the track is further than this from one of its `points`."""
        return float(max(self.left.max(), self.right.max()) + np.diff(self.stations).max())

    @property
    def clockwise(self) -> bool:
        (x, y), (dx, dy) = self.points.T, self.chords.T
        return bool(x @ dy < y @ dx)

    def resampled(self, spacing: float) -> "Track":
        """The same loop with evenly spaced points. Each takes the least width near it, so no narrowing is lost."""
        count = max(round(self.length / spacing), 8)
        stations = np.linspace(0, self.length, count, endpoint=False)
        columns = (*self.points.T, self.right, self.left)
        x, y, right, left = (np.interp(stations, self.stations, np.append(c, c[0])) for c in columns)
        nearest = np.round(self.stations[:-1] * count / self.length).astype(int) % count
        np.minimum.at(right, nearest, self.right)
        np.minimum.at(left, nearest, self.left)
        return Track(np.stack([x, y], axis=1), right, left)

    def reversed(self) -> "Track":
        order = -np.arange(len(self.points))
        return Track(self.points[order], self.left[order], self.right[order])

    def near(self, points: Array) -> Array:
        """Which points (..., 2) may lie on it. `locate` is slow for those far from a long lap."""
        return np.isfinite(self._tree.query(points, distance_upper_bound=self._reach)[0])

    def locate(self, points: Array) -> Location:
        """Where points (..., 2) lie. The track's own points must be close together, as after `resampled`."""
        nearest = self._tree.query(points, k=2)[1]
        segments = np.concatenate([nearest, nearest - 1], axis=-1) % len(self.points)
        share, offset = project(points[..., None, :], self.points[segments], self.chords[segments])
        best = np.abs(offset).argmin(axis=-1)[..., None]
        index, offset = (np.take_along_axis(a, best, axis=-1)[..., 0] for a in (segments + share, offset))
        width = np.where(offset > 0, at_index(self.left, index), at_index(self.right, index))
        return Location(index, offset, width - np.abs(offset))

    @cached_property
    def edges(self) -> Array:
        """The left and the right edge (2, n, 2), point for point with the centre line."""
        normals = left_normals(self.points)
        edges = self.points + np.stack([self.left, -self.right])[..., None] * normals
        # Inside a hairpin the offset line loops back over the track: hold the last true edge point instead.
        for edge, true in zip(edges, self.locate(edges).clearance < 0.01 * self.width, strict=True):
            if true.any():
                rows = np.flatnonzero(true)
                edge[:] = edge[rows[np.searchsorted(rows, np.arange(len(edge)), side="right") - 1]]
        return edges


def project(points: Any, starts: Any, chords: Any) -> tuple[Any, Any]:
    """How far along each segment (0 to 1) a point's nearest point is, and the distance, positive to the left.

    Takes NumPy or JAX arrays.
    """
    xp = points.__array_namespace__()
    x, y = points[..., 0] - starts[..., 0], points[..., 1] - starts[..., 1]
    dx, dy = chords[..., 0], chords[..., 1]
    share = xp.clip((x * dx + y * dy) / (dx * dx + dy * dy), 0, 1)
    distance = xp.sqrt((x - share * dx) ** 2 + (y - share * dy) ** 2 + 1e-18)
    return share, xp.where(dx * y >= dy * x, distance, -distance)


def at_index(table: Any, index: Any) -> Any:
    """The rows of a closed loop's table, interpolated at fractional indices. Takes NumPy or JAX arrays."""
    xp = table.__array_namespace__()
    whole = xp.floor(index)
    row = xp.astype(whole, xp.int32) % len(table)
    share = (index - whole)[(..., *[None] * (table.ndim - 1))]
    return table[row] + share * (table[(row + 1) % len(table)] - table[row])


def left_normals(loop: Array) -> Array:
    tangents = np.roll(loop, -1, axis=0) - np.roll(loop, 1, axis=0)
    return tangents[:, ::-1] * [-1, 1] / np.maximum(np.linalg.norm(tangents, axis=1, keepdims=True), 1e-12)


def oval() -> Track:
    """A stadium of 27 by 16 m and 3.3 m wide, driven counter-clockwise: the size of AutoRally's Marietta track."""
    width, radius, half_straight = 3.3, 6.35, 5.5
    angles = np.linspace(-np.pi / 2, np.pi / 2, 200)
    bend = np.stack([half_straight + radius * np.cos(angles), radius * np.sin(angles)], axis=1)
    points = np.concatenate([[[0, -radius]], bend, -bend])
    return Track(points, np.full(len(points), width / 2), np.full(len(points), width / 2))
