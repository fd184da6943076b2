"""A track on a map whose own walls count in place of the lane's edges, as they do in the F1Tenth gym."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import shapely

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.collision import outline
from falsify.geometry.track import Track
from falsify.readers.files import read_text

WALLS = "walls.csv"


@dataclass(frozen=True, eq=False)
class WalledTrack(Track):
    walls: Sequence[Array]
    """Closed outlines."""

    @classmethod
    def of(cls, track: Track, walls: Sequence[Array]) -> Self:
        return cls(track.points, track.right, track.left, walls)

    @classmethod
    def read(cls, track: Track, path: Path) -> Self:
        try:
            wall, x, y = np.loadtxt(read_text(path).splitlines(), delimiter=",", skiprows=1, unpack=True)
        except ValueError as error:
            raise InputError(f"{path} is damaged: it needs rows of a wall's number, x and y.") from error
        return cls.of(track, np.split(np.column_stack([x, y]), np.flatnonzero(np.diff(wall)) + 1))

    def write(self, path: Path) -> None:
        rows = np.vstack([np.insert(wall, 0, number, axis=1) for number, wall in enumerate(self.walls)])
        np.savetxt(path, rows, fmt=("%d", "%.6f", "%.6f"), delimiter=",", header="wall,x,y", comments="")

    @cached_property
    def free(self) -> shapely.Geometry:
        """All that a car can reach."""
        area = shapely.build_area(shapely.node(shapely.MultiLineString(list(self.walls))))
        shapely.prepare(area)
        return area

    def clearance(self, poses: Array, length: float, width: float) -> Array:
        """Of a body at each pose. In a wall it is minus the depth of the deepest point of its outline."""
        points, walls = outline(poses, length, width), self.free.boundary
        shapely.prepare(walls)
        gaps = shapely.length(
            shapely.shortest_line(walls, bodies := shapely.polygons(points[:, [0, 1, 3, 2]]))
        )
        points = points[touching := ~shapely.contains(self.free, bodies)]
        depths = shapely.length(shapely.shortest_line(walls, shapely.points(points)))
        outside = ~shapely.contains_xy(self.free, points[..., 0], points[..., 1])
        gaps[touching] = -(depths * outside).max(axis=1, initial=1e-6)
        return gaps
