"""Static EVs: points in a region of the plane, such as the centres of identical obstacles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates
from scipy.spatial.distance import pdist

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.space import Region, Space

MOST_ROUNDS = 100_000
FEWEST_DRAWS = 64  # In a round of rejection sampling, or the last few rows would take many rounds.
CELLS = 512  # Along the longer side of a region's raster.
DESCRIBED = 4  # The most obstacles whose places are offered to explain a failure.


def redraw(
    count: int,
    shape: tuple[int, ...],
    draw: Callable[[Array], tuple[Array, Array]],
    refusal: str = "The region in which points may lie is empty, or too small a part of its box.",
) -> Array:
    """Rejection sampling. `draw` gives a candidate for each of some rows, and says which to keep."""
    result, missing, done = np.empty((count, *shape)), np.arange(count), np.zeros(count, dtype=bool)
    for _ in range(MOST_ROUNDS):
        if not len(missing):
            return result
        rows = np.repeat(missing, max(FEWEST_DRAWS // len(missing), 1))
        candidates, good = draw(rows)
        result[rows[good]] = candidates[good]
        done[rows[good]] = True
        missing = missing[~done[missing]]
    raise InputError(refusal)


class ClosestPair:
    """Describes the closest two of some points in a band, such as a track, in terms that hold all along it.

    Two obstacles that trap a car here mostly do so elsewhere too. In coordinates that is a thin curved set,
    to be learned stretch by stretch; in their gap and sideways offsets it is one blob.
    """

    def __init__(self, region: Region) -> None:
        self._cell = np.max(region.high - region.low) / CELLS
        self._origin = region.low - 2 * self._cell
        cells = np.moveaxis(np.indices(((region.high - region.low) / self._cell).astype(int) + 5), 0, -1)
        inside = region.contains(self._origin + self._cell * cells)
        depth, edge = distance_transform_edt(inside, return_indices=True)
        self._half_width = max(depth.max(), 1.0)
        self._middle = cells[inside].mean(axis=0) if inside.any() else np.zeros(2)
        outwards = np.sum((np.moveaxis(edge, 0, -1) - cells) * (cells - self._middle), axis=-1)
        self._offset = (self._half_width - depth) * np.sign(outwards)
        # A cell just outside takes its neighbour's value, since points near an edge interpolate with it.
        self._offset = self._offset[tuple(distance_transform_edt(~inside, return_indices=True)[1])]

    def __call__(self, points: Array) -> Array:
        """(n, k, 2) to (n, 4): the log gap, the lesser and the greater offset, and their signed difference."""
        cells = (_complex(points).T - _complex(self._origin)) / self._cell
        pair = cells[:2] if len(cells) == 2 else _closest(cells)
        first, second = map_coordinates(self._offset, [pair.real, pair.imag], order=1, mode="nearest")
        a, b = pair - _complex(self._middle)
        weave = (second - first) * np.sign((a.conj() * b).imag)
        gaps = np.log(np.abs(a - b) + self._half_width)
        return np.column_stack([gaps, np.minimum(first, second), np.maximum(first, second), weave])


def _complex(points: Array) -> Array:
    """Points (..., 2) as x + iy. NumPy is slow along an axis so short."""
    return np.ascontiguousarray(points, float).view(complex)[..., 0]


def _closest(points: Array) -> Array:
    """Of complex points (k, n), the closest two of each column."""
    gaps, pair = np.full(points.shape[1], np.inf), points[:2].copy()
    for first in range(len(points) - 1):
        later = np.abs(points[first + 1 :] - points[first])
        closer = np.flatnonzero(later.min(axis=0) < gaps)
        second = later[:, closer].argmin(axis=0)
        gaps[closer] = later[second, closer]
        pair[:, closer] = points[first, closer], points[first + 1 + second, closer]
    return pair


@dataclass(frozen=True)
class Obstacles(Space):
    """EVs (k, 2). The obstacles are alike, so their order means nothing."""

    region: Region
    radius: float

    @classmethod
    def inside(cls, region: Region, count: int, radius: float) -> Self:
        return cls(np.tile(region.low, (count, 1)), np.tile(region.high, (count, 1)), region, radius)

    def canonical(self, ev: Array) -> Array:
        """By x, and then by y, as complex numbers sort."""
        return np.sort(_complex(ev))[..., None].view(float).astype(ev.dtype, copy=False)

    def features(self, ev: Array) -> Mapping[str, Array]:
        centres = self.canonical(ev)[:, :DESCRIBED]
        places = {
            f"obstacle {k}: {axis}": centres[:, k, "xy".index(axis)]
            for k in range(len(centres[0]))
            for axis in "xy"
        }
        return places | self.spacing(ev)

    def descriptors(self, ev: Array) -> Array:
        return self._closest_pair(ev) if len(self.low) > 1 else super().descriptors(ev)

    @cached_property
    def _closest_pair(self) -> ClosestPair:
        return ClosestPair(self.region)

    @staticmethod
    def spacing(ev: Array) -> dict[str, Array]:
        least = [pdist(centres).min() for centres in ev] if ev.shape[1] > 1 else None
        return {"obstacles' least spacing [m]": np.array(least)} if least else {}

    def out_of_range(self, ev: Array, prior: str) -> Array:
        """`prior=npo` places obstacles in the region, and the others anywhere in its box."""
        inside = (
            self.region.contains(ev)
            if prior == "npo"
            else np.all((self.low <= ev) & (ev <= self.high), axis=-1)
        )
        return np.where(np.all(inside, axis=1), "", "an obstacle is not where today's settings place them")

    def admits(self, ev: Array) -> Array:
        return np.asarray(self.region.contains(ev).all(axis=1))

    def relocated(self, rng: np.random.Generator, ev: Array) -> Array | None:
        """The same arrangements at random other places, if the region is alike from place to place."""
        return None

    def complete(self, rng: np.random.Generator, given: Array) -> Array:
        """Add uniformly drawn obstacles to those given (n, j, 2), if any, up to the full number."""

        def draw(rows: Array) -> tuple[Array, Array]:
            points = rng.uniform(self.region.low, self.region.high, (len(rows), 2))
            return points, self.region.contains(points)

        more = len(self.low) - given.shape[1]
        return np.concatenate(
            [given, redraw(len(given) * more, (2,), draw).reshape(len(given), more, 2)], axis=1
        )
