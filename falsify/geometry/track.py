"""A closed track: a centre line with a width on each side."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from falsify.core.arrays import Array


@dataclass(frozen=True)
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

    @cached_property
    def width(self) -> float:
        """The median width from edge to edge."""
        return float(np.median(self.left + self.right))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def along(self, values: Array, station: Array) -> Array:
        """Values (n,) given at the points, interpolated at any stations."""
        return np.interp(station % self.length, self.stations, np.append(values, values[0]))
