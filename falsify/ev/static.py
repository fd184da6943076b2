"""Static EVs: points in a region of the plane, such as the centres of identical obstacles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import pdist

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.space import Region, Space


def redraw(
    count: int,
    shape: tuple[int, ...],
    draw: Callable[[Array], tuple[Array, Array]],
    refusal: str = "The region in which points may lie is empty, or too small a part of its box.",
) -> Array:
    """Rejection sampling. `draw` gives a candidate for each of some rows, and says which to keep."""
    result, missing = np.empty((count, *shape)), np.arange(count)
    for _ in range(100_000):
        if not len(missing):
            return result
        rows = np.repeat(
            missing, max(64 // len(missing), 1)
        )  # The last few would otherwise take many rounds.
        candidates, good = draw(rows)
        result[rows[good]] = candidates[good]
        missing = np.setdiff1d(missing, rows[good])
    raise InputError(refusal)


@dataclass(frozen=True)
class Obstacles(Space):
    """EVs (k, 2). The obstacles are alike, so their order means nothing."""

    region: Region
    radius: float

    @classmethod
    def inside(cls, region: Region, count: int, radius: float) -> Self:
        return cls(np.tile(region.low, (count, 1)), np.tile(region.high, (count, 1)), region, radius)

    def canonical(self, ev: Array) -> Array:
        return np.take_along_axis(ev, np.lexsort((ev[..., 1], ev[..., 0]))[..., None], axis=1)

    def features(self, ev: Array) -> Mapping[str, Array]:
        centres = self.canonical(ev)[:, :4]
        places = {
            f"obstacle {k}: {axis}": centres[:, k, "xy".index(axis)]
            for k in range(len(centres[0]))
            for axis in "xy"
        }
        return places | self.spacing(ev)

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

    def complete(self, rng: np.random.Generator, given: Array) -> Array:
        """Add uniformly drawn obstacles to those given (n, j, 2), if any, up to the full number."""

        def draw(rows: Array) -> tuple[Array, Array]:
            points = rng.uniform(self.region.low, self.region.high, (len(rows), 2))
            return points, self.region.contains(points)

        more = len(self.low) - given.shape[1]
        return np.concatenate(
            [given, redraw(len(given) * more, (2,), draw).reshape(len(given), more, 2)], axis=1
        )
