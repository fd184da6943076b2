"""The walls of a track as segments, and which of them can matter at each place on it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import contourpy
import jax
import jax.numpy as jnp
import numpy as np
import shapely
from scipy import ndimage

from falsify.cases.racing.readers.lane import Grid
from falsify.closed_loop.world import FAR
from falsify.core.arrays import Array
from falsify.core.controller import pytree
from falsify.geometry.track import Track

STRIDE = 6
"""So many of the track's points share one list of segments."""
ROOM = 0.8
"""How far from the middle of its stretch a car can be, in the track's greatest width. It may be behind an island."""
LANE_TOLERANCE = 0.004
"""How far a segment may be from the lane's edge, in track widths. The noise of the gym's lidar is as large."""
MAP_TOLERANCE, MAP_SMOOTHING, SPECK = 0.3, 1.5, 24
"""In cells: the same for a map's wall, the smoothing of its staircase, and an outline too short to smooth."""
MOST_WIDENING = 2.0
"""In cells. A wall that is further from the lane's edge has a recess there."""


@pytree
class Walls:
    """Segments (S, 2, 2), and for each stretch of the track the rows of those that are within some distance."""

    segments: jax.Array
    nearby: jax.Array

    @classmethod
    def within(cls, distance: float, outlines: Sequence[Array], track: Track) -> Self:
        """Of closed outlines that have the track on their left. Walls that are surely hidden are left out."""
        segments = np.concatenate([np.stack([ring[:-1], ring[1:]], axis=1) for ring in outlines])
        centres, chords = segments.mean(axis=1), segments[:, 1] - segments[:, 0]
        lengths = np.linalg.norm(chords, axis=1)
        normals = chords[:, ::-1] * [-1, 1] / lengths[:, None]
        room = ROOM * (track.left + track.right).max()
        # A line of sight from anywhere in the room stays this near the one from its middle.
        lines = shapely.union_all([shapely.LineString(ring) for ring in outlines])
        clear = shapely.union(
            shapely.build_area(lines), lines.simplify(room / 20).buffer(1.05 * room, quad_segs=4)
        )
        shapely.prepare(clear)
        tree, lists = shapely.STRtree(shapely.linestrings(segments)), []
        for first in range(0, len(track.points), STRIDE):
            middle = track.points[(first + STRIDE // 2) % len(track.points)]
            rows = np.sort(tree.query(shapely.Point(middle), "dwithin", distance + room))
            rows = rows[np.sum((middle - centres[rows]) * normals[rows], axis=1) > -room]
            for share in (0.5, 0.25, 0.75, 0.125, 0.875):
                between = middle + share * (centres[rows] - middle)
                rows = rows[shapely.contains_xy(clear, between) | (lengths[rows] > 2 * room)]
            lists.append(rows)
        nearby = np.full((len(lists), max(map(len, lists)) + 1), len(segments))
        for padded, rows in zip(nearby, lists, strict=True):
            padded[: len(rows)] = rows
        nowhere = track.points[0] + [[[FAR, 0], [FAR, 1]]]
        return cls(jnp.asarray(np.concatenate([segments, nowhere])), jnp.asarray(nearby))

    def at(self, point: jax.Array) -> jax.Array:
        """The segments for a car at this one of the track's points."""
        return self.segments[self.nearby[point // STRIDE]]


def lane_outlines(track: Track, exact: bool = False) -> list[Array]:
    left, right = (np.vstack([edge, edge[:1]]) for edge in track.edges)
    return [_simplified(edge, 0 if exact else LANE_TOLERANCE * track.width) for edge in (left[::-1], right)]


def map_outlines(grid: Grid, track: Track) -> list[Array]:
    """Of all that a car on the track can reach. As in the F1Tenth gym, only occupied cells are walls."""
    x, y, yaw = grid.origin
    turned = (track.points[0] - [x, y]) @ [[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]]
    column, row = (turned / grid.resolution).astype(int)
    regions = ndimage.label(~grid.occupied)[0]
    reached = np.pad(regions == regions[row, column], 1)
    outlines = []
    for contour in contourpy.contour_generator(z=reached, line_type="Separate").lines(0.5):
        ring = np.asarray(contour)[:-1, ::-1] - 1
        if len(ring) > SPECK:
            ring = ndimage.gaussian_filter1d(ring, MAP_SMOOTHING, axis=0, mode="wrap")
        outlines.append(grid.to_world(_simplified(np.vstack([ring, ring[:1]]), MAP_TOLERANCE)))
    return outlines


def widened(track: Track, outlines: Sequence[Array], resolution: float) -> Track:
    """The lane, which keeps clear of grey cells, out to a map's walls. Pictures and exports then show those."""
    tree = shapely.STRtree([shapely.LineString(pair) for ring in outlines for pair in zip(ring, ring[1:])])  # noqa: B905, RUF007
    left, right = (
        tree.query_nearest(shapely.points(edge), return_distance=True, all_matches=False)[1].clip(
            max=MOST_WIDENING * resolution
        )
        for edge in track.edges
    )
    return replace(track, left=track.left + left, right=track.right + right)


def touched(outlines: Sequence[Array], pose: Array, length: float, width: float) -> Array | None:
    """The point of the walls that is nearest to a car's long axis, if it is within the car's width of it."""
    half = length / 2 * np.array([np.cos(pose[2]), np.sin(pose[2])])
    axis, walls = (
        shapely.LineString([pose[:2] - half, pose[:2] + half]),
        shapely.MultiLineString(list(outlines)),
    )
    return (
        shapely.get_coordinates(shapely.shortest_line(walls, axis))[0] if walls.dwithin(axis, width) else None
    )


def _simplified(ring: Array, tolerance: float) -> Array:
    return shapely.get_coordinates(
        shapely.remove_repeated_points(shapely.LineString(ring)).simplify(tolerance)
    )
