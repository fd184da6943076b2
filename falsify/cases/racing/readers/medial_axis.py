"""A track along the medial axis of a grid's lane."""

import contourpy
import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import KDTree

from falsify.cases.racing.readers.islands import check_islands, join_islands
from falsify.cases.racing.readers.lane import Grid, LaneCells, find_lane
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.track import Track

MIN_LANE_CELLS = 4
MAX_REACH = 3.0  # in distances to the nearest wall: far enough for a corner, not for a side corridor
RAY_STEP = 0.25  # cells
SMOOTHING = 0.3  # the Gaussian's deviation, in widths of the lane
VALLEY_DEPTH = 0.05  # costs within this of the least, across the lane, are its valley


def track_of(grid: Grid, divided: bool = False) -> Track:
    """The lane, counter-clockwise from the point nearest the origin, with points about a cell apart.

    The centre line is as far from the inner wall as from the outer (the generalised Voronoi diagram of the
    two), or follows the valley of the grid's cost if it has one, and is then smoothed.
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
    if shapely.LinearRing(line).is_ccw:  # As (row, column), which mirrors the world.
        line = line[::-1]
    clearance = _sample(inner, line)
    width = 2 * float(np.median(clearance)) - 1
    if width < MIN_LANE_CELLS:
        raise InputError(f"{grid.path} has a lane under {MIN_LANE_CELLS} cells wide. Use a finer resolution.")
    check_islands(grid, lane, islands, width, divided)
    # Smoothing moves a point by less than one deviation, so the line stays in the lane.
    deviation = min(SMOOTHING * width, float(clearance.min()))
    line = _smooth(line, deviation)
    if grid.cost is not None:
        valley = _into_valley(line + lane.corner, grid.cost, _sample(np.minimum(inner, outer), line))
        line = _smooth(valley, deviation / 2) - lane.corner
    normals = _left_normals(line)
    left, right = _width(lane, line, normals, inner), _width(lane, line, -normals, outer)
    return _from_origin(grid.to_world(line + lane.corner), right * grid.resolution, left * grid.resolution)


def without_yaw(track: Track, grid: Grid) -> Track:
    """The grid's track for planners that, unlike ROS, do not turn a map by its origin's yaw."""
    x, y, yaw = grid.origin
    back = np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])
    return _from_origin((track.points - [x, y]) @ back + [x, y], track.right, track.left)


def _from_origin(points: Array, right: Array, left: Array) -> Track:
    order = np.roll(np.arange(len(points)), -np.argmin(np.linalg.norm(points, axis=1)))
    return Track(points[order], right[order], left[order])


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
    weights = np.maximum(values.min(axis=1, keepdims=True) + VALLEY_DEPTH - values, 0)[..., None]
    return line + np.sum(weights * across, axis=1) / weights.sum(axis=1)


def _width(lane: LaneCells, line: Array, normals: Array, distances: Array) -> Array:
    """The width to one side in cells: along the normal, up to the wall."""
    reach = np.zeros(len(line))
    rays = np.arange(len(line))
    while len(rays):
        reach[rays] += RAY_STEP
        rows, columns = np.rint(line[rays] + reach[rays, None] * normals[rays]).astype(int).T
        rays = rays[lane.cells[rows, columns]]
    least = np.maximum(_sample(distances, line) - 0.5, RAY_STEP)
    reach = np.minimum(reach - RAY_STEP / 2, MAX_REACH * least)
    # A ray can miss a bend's apex or pass through a door, and end where another part of the line is nearer.
    # It is cut back to where that begins, but not below the distance to the nearest wall.
    tree = KDTree(line)
    rays = np.flatnonzero(reach > least)
    while len(rays):
        nearest = tree.query(line[rays] + reach[rays, None] * normals[rays])[0]
        excess = reach[rays] - nearest
        rays, excess = rays[excess > 0.5], excess[excess > 0.5]
        reach[rays] = np.maximum(reach[rays] - excess / 2, least[rays])
        rays = rays[reach[rays] > least[rays]]
    # Takes off the cells' staircase, and never widens.
    return ndimage.uniform_filter1d(ndimage.minimum_filter1d(reach, 3, mode="wrap"), 3, mode="wrap")
