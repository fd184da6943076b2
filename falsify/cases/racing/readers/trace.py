"""A centre line and its widths, traced through the lane of a grid."""

import contourpy
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from falsify.cases.racing.readers.islands import join_islands, report_islands
from falsify.cases.racing.readers.lane import Grid, Lane, find_lane
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.track import Track

MIN_LANE_CELLS = 4
MAX_REACH = 3.0  # in distances to the nearest wall: far enough for a corner, not for a side corridor
RAY_STEP = 0.25  # cells


def trace(grid: Grid, cost: Array | None = None) -> Track:
    """The lane, counter-clockwise from the point nearest the origin, with points about a cell apart.

    The centre line is as far from the inner wall as from the outer (the generalised Voronoi diagram of the
    two), or follows the valley of `cost` where that is given, and is then smoothed.
    """
    lane = find_lane(grid)
    inner, outer = (ndimage.distance_transform_edt(~wall) for wall in (lane.infield, lane.outside))
    islands = join_islands(lane, inner, outer)
    if islands:
        inward = np.isin(lane.islands, [island.label for island in islands if island.inward])
        inner = ndimage.distance_transform_edt(~(lane.infield | inward))
        outer = ndimage.distance_transform_edt(~(lane.outside | ((lane.islands > 0) & ~inward)))
    contours = contourpy.contour_generator(z=inner - outer, line_type="Separate").lines(0.0)
    line = _resample(max((np.asarray(contour) for contour in contours), key=len)[:-1, ::-1])
    # As (row, column), a loop that is counter-clockwise in the world has a negative area.
    if np.sum(line[:, 0] * np.roll(line[:, 1], -1) - line[:, 1] * np.roll(line[:, 0], -1)) > 0:
        line = line[::-1]
    clearance = _sample(inner, line)
    width = 2 * float(np.median(clearance)) - 1
    if width < MIN_LANE_CELLS:
        raise InputError(f"{grid.path} has a lane under {MIN_LANE_CELLS} cells wide. Use a finer resolution.")
    report_islands(grid, lane, islands, width)
    # Smoothing moves a point by less than one deviation, so the line stays in the lane.
    deviation = min(0.3 * width, float(clearance.min()))
    line = _smooth(line, deviation)
    if cost is not None:
        line = _smooth(
            _into_valley(line + lane.corner, cost, _sample(np.minimum(inner, outer), line)), deviation / 2
        )
        line -= lane.corner
    normals = _left_normals(line)
    left, right = _reach(lane, line, normals, inner), _reach(lane, line, -normals, outer)
    points = grid.to_world(line + lane.corner)
    order = np.roll(np.arange(len(line)), -np.argmin(np.linalg.norm(points, axis=1)))
    return Track(points[order], right[order] * grid.resolution, left[order] * grid.resolution)


def _sample(values: Array, cells: Array) -> Array:
    return ndimage.map_coordinates(values, np.moveaxis(cells, -1, 0), order=1, mode="nearest")


def _resample(line: Array) -> Array:
    closed = np.vstack([line, line[:1]])
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1)))
    even = np.linspace(0, along[-1], max(int(along[-1]), 8), endpoint=False)
    return np.column_stack([np.interp(even, along, values) for values in closed.T])


def _smooth(line: Array, deviation: float) -> Array:
    return _resample(ndimage.gaussian_filter1d(line, deviation, axis=0, mode="wrap"))


def _left_normals(line: Array) -> Array:
    rows, columns = (np.roll(line, -1, axis=0) - np.roll(line, 1, axis=0)).T
    return np.column_stack([columns, -rows]) / np.hypot(rows, columns)[:, None]


def _into_valley(line: Array, cost: Array, clearance: Array) -> Array:
    """Each point moved across the lane to the middle of its cheapest stretch."""
    across = clearance[:, None, None] * np.linspace(-1, 1, 81)[:, None] * _left_normals(line)[:, None]
    values = _sample(cost, line[:, None] + across)
    weights = np.maximum(values.min(axis=1, keepdims=True) + 0.05 - values, 0)[..., None]
    return line + np.sum(weights * across, axis=1) / weights.sum(axis=1)


def _reach(lane: Lane, line: Array, normals: Array, distances: Array) -> Array:
    """The width to one side in cells: along the normal, up to the wall."""
    reach = np.zeros(len(line))
    going = np.arange(len(line))
    while len(going):
        reach[going] += RAY_STEP
        rows, columns = np.rint(line[going] + reach[going, None] * normals[going]).astype(int).T
        going = going[lane.cells[rows, columns]]
    least = np.maximum(_sample(distances, line) - 0.5, RAY_STEP)
    reach = np.minimum(reach - RAY_STEP / 2, MAX_REACH * least)
    # A ray can miss a bend's apex or pass through a door, and end where another part of the line is nearer.
    # It is cut back to where that begins, but not below the distance to the nearest wall.
    tree = KDTree(line)
    going = np.flatnonzero(reach > least)
    while len(going):
        nearest = tree.query(line[going] + reach[going, None] * normals[going])[0]
        excess = reach[going] - nearest
        going, excess = going[excess > 0.5], excess[excess > 0.5]
        reach[going] = np.maximum(reach[going] - excess / 2, least[going])
        going = going[reach[going] > least[going]]
    # Takes off the cells' staircase, and never widens.
    return ndimage.uniform_filter1d(ndimage.minimum_filter1d(reach, 3, mode="wrap"), 3, mode="wrap")
