"""The line that a follower on the target should drive, with its speeds."""

from typing import NamedTuple, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.export.scenario import Export


class Line(NamedTuple):
    points: Array
    speed: Array

    @classmethod
    def of_timed(cls, table: Array) -> Self:
        """From rows of time, x and y."""
        speed = np.linalg.norm(np.gradient(table[:, 1:], table[:, 0], axis=0), axis=1)
        return cls(table[:, 1:], speed)

    @property
    def stations(self) -> Array:
        return np.append(0, np.cumsum(np.linalg.norm(np.diff(self.points, axis=0), axis=1)))

    def spaced(self, spacing: float) -> "Line":
        """Evenly, at most this far apart, and with a first speed that lets a follower set off."""
        stations = self.stations
        even = np.linspace(0, stations[-1], max(int(np.ceil(stations[-1] / spacing)), 8) + 1)
        x, y, speed = (np.interp(even, stations, column) for column in (*self.points.T, self.speed))
        return Line(np.column_stack([x, y]), np.append(max(speed[:2]), speed[1:]))


def line_to_drive(export: Export) -> Line:
    """The path from rest, or one lap from the start and back to it."""
    if (course := export.course) is None:
        return Line.of_timed(np.array(export.scenario.path))
    first = np.linalg.norm(course.line - export.scenario.start[:2], axis=1).argmin()
    order = (first + np.arange(len(course.line) + 1)) % len(course.line)
    return Line(course.line[order], course.speed[order])
