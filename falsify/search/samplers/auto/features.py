"""The numbers from which the surrogate predicts a scenario's cost."""

import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates

from falsify.core.arrays import Array
from falsify.core.problem import Problem
from falsify.core.sizes import MANY_INPUTS
from falsify.core.space import Region

CELLS = 512
"""Along the longer side of a region's raster."""
COMPONENTS = 16


class Features:
    """Maps latent points to rows that have unit variance under the prior, of which `draws` is a sample."""

    def __init__(self, problem: Problem, draws: Array) -> None:
        self._prior, self._space = problem.prior, problem.system.space
        region, shape = getattr(self._space, "region", None), self._space.low.shape
        self._pairs = ClosestPair(region) if region and len(shape) == 2 and shape[0] > 1 else None
        raw = self._raw(draws)
        self._centre, self._spread = raw.mean(axis=0), raw.std(axis=0) + 1e-9
        if self._prior.dim > MANY_INPUTS:  # The draws are then so few that a rare choice seems constant.
            self._spread = np.maximum(self._spread, self._spread.mean())
        self.dim = raw.shape[1]

    def __call__(self, latent: Array) -> Array:
        return (self._raw(latent) - self._centre) / self._spread

    def _raw(self, latent: Array) -> Array:
        # The cost is simplest in physical terms, unless those are many more, as the points of a path are.
        if self._space.low.size > self._prior.dim:
            return latent
        ev = self._prior.decode(latent)
        return np.hstack([self._space.unit(ev), self._pairs(ev)]) if self._pairs else self._space.unit(ev)


class Shapes:
    """Maps rows of the unit box, such as paths, to their leading principal components among `units`, whitened.

    A cost that is rough in the phases of a path's sinusoids may be smooth in its shape.
    """

    def __init__(self, units: Array) -> None:
        self._centre = units.mean(axis=0)
        _, sizes, axes = np.linalg.svd((units - self._centre) / len(units) ** 0.5, full_matrices=False)
        self._axes = (axes.T / (sizes + 1e-3 * sizes[0] + 1e-12))[:, :COMPONENTS]
        self.dim = self._axes.shape[1]

    def __call__(self, units: Array) -> Array:
        return (units - self._centre) @ self._axes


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
        count, k, _ = points.shape
        cells = (points - self._origin) / self._cell
        gaps, pair = np.full(count, np.inf), np.empty((count, 2, 2))
        for first in range(k - 1):
            later = np.linalg.norm(cells[:, first + 1 :] - cells[:, first, None], axis=-1)
            closer = np.flatnonzero(later.min(axis=1) < gaps)
            second = later[closer].argmin(axis=1)
            gaps[closer] = later[closer, second]
            pair[closer] = np.stack([cells[closer, first], cells[closer, first + 1 + second]], axis=1)
        offsets = map_coordinates(self._offset, np.moveaxis(pair, -1, 0), order=1, mode="nearest")
        a, b = np.moveaxis(pair - self._middle, 1, 0)
        weave = (offsets[:, 1] - offsets[:, 0]) * np.sign(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0])
        return np.column_stack([np.log(gaps + self._half_width), np.sort(offsets, axis=1), weave])
