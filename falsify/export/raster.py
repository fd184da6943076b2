"""Grids over the map's frame. Row 0 is the lowest y, and a cell's value is that at its centre."""

from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageDraw

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.export.scenario import Export, positions
from falsify.geometry.track import Location, Track

MOST_CELLS = 100e6


class Raster(NamedTuple):
    """Its bounds and its cells per metre are whole numbers, which float32 holds exactly."""

    low: tuple[int, int]
    high: tuple[int, int]
    per_metre: int

    @classmethod
    def around(cls, points: Array, margin: float, choices: tuple[int, ...], usual_cells: float) -> Self:
        """With the first of these cells per metre that keeps within the number of cells, or else the last."""
        (left, bottom), (right, top) = np.floor(points.min(0) - margin), np.ceil(points.max(0) + margin)
        area = (right - left) * (top - bottom)
        per_metre = next((choice for choice in choices if area * choice**2 <= usual_cells), choices[-1])
        if (cells := area * per_metre**2) > MOST_CELLS:
            raise InputError(
                f"A map of {right - left:.0f} by {top - bottom:.0f} m needs {cells / 1e6:.0f} million cells; the limit "
                f"is {MOST_CELLS / 1e6:.0f}. Use a smaller scale, or search on a shorter track."
            )
        return cls((int(left), int(bottom)), (int(right), int(top)), per_metre)

    @property
    def shape(self) -> tuple[int, int]:
        return (self.high[1] - self.low[1]) * self.per_metre, (self.high[0] - self.low[0]) * self.per_metre

    def centres(self, rows: Array, columns: Array) -> Array:
        return self.low + (np.column_stack([columns, rows]) + 0.5) / self.per_metre

    def near(self, points: Array, reach: float) -> tuple[Array, Array]:
        """The rows and columns of the cells within `reach` of any point, and of a few more."""
        image = Image.new("1", self.shape[::-1])
        draw, radius = ImageDraw.Draw(image), reach * self.per_metre + 2
        for x, y in ((points - self.low) * self.per_metre).tolist():
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill=1)
        rows, columns = np.nonzero(np.asarray(image))
        return rows, columns

    def locate(self, track: Track, beyond: float) -> tuple[tuple[Array, Array], Location]:
        """The cells on the track and up to `beyond` outside it, and where they lie."""
        cells = self.near(track.points, max(track.left.max(), track.right.max()) * 1.02 + beyond)
        blocks = np.array_split(self.centres(*cells), len(cells[0]) // 100_000 + 1)
        return cells, Location(*map(np.concatenate, zip(*map(track.locate, blocks), strict=True)))

    def paint(self, grid: Array, circles: Array, value: float) -> None:
        for x, y, radius in circles:
            ends = (np.add([x, y], [[-radius], [radius]]) - self.low) * self.per_metre + [[0], [1]]
            (left, bottom), (right, top) = np.clip(ends, 0, self.shape[::-1]).astype(int)
            rows, columns = np.mgrid[bottom:top, left:right].reshape(2, -1)
            inside = np.linalg.norm(self.centres(rows, columns) - [x, y], axis=1) <= radius
            grid[rows[inside], columns[inside]] = value


def in_play(export: Export) -> Array:
    """The points that a map of this scenario must hold."""
    scenario = export.scenario
    timed = np.reshape(scenario.path + scenario.reference + scenario.opponent, (-1, 3))
    driven, centres = positions(export.trajectory), scenario.circles[:, :2]
    if export.track:  # Under prior=uniform an obstacle may lie anywhere.
        centres = centres[np.linalg.norm(centres - driven[0], axis=1) < 2 * scenario.finish]
    return np.vstack([driven, timed[:, 1:], centres])
