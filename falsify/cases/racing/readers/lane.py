"""The lane in a grid of cells: the ring of free space round one infield."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from falsify.core.arrays import Array
from falsify.core.errors import InputError

MAX_CELLS = 25_000_000
RESOLUTIONS = (0.001, 5.0)  # m per cell
SPECK_CELLS = 4
UNSEEN_AREA = 0.25  # m^2
NARROWEST = 0.2  # m; no car fits through less, but a lidar's rays do
MAX_ISLANDS = 500
MOST_REGIONS = 20  # only the largest are tried as the lane
RIVAL_AREA = 0.1  # of the largest ring's; a smaller ring is no second loop
LEAST_INFIELD = 0.15  # of a ring's extent; with a smaller one it is a room with things in it
FRAME_AREA = 0.85  # of the picture; a ring round more may be the outside, within a painted border

_CORNERS = np.ones((3, 3), bool)  # walls join across corners and free cells do not, so a thin wall holds


@dataclass(frozen=True)
class Grid:
    """Cells [row, column], with y along the rows' index and x along the columns'. The rest are unknown."""

    path: Path
    free: Array
    occupied: Array
    resolution: float
    origin: tuple[float, float, float]  # the pose of cell [0, 0]'s outer corner
    cost: Array | None = None  # least along the centre line, if the file marks one

    def to_world(self, cells: Array) -> Array:
        x, y, yaw = self.origin
        rotation = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
        return (cells[..., ::-1] + 0.5) * self.resolution @ rotation + [x, y]

    def place(self, cell: Array) -> str:
        return "({:.1f}, {:.1f})".format(*self.to_world(cell))


@dataclass(frozen=True)
class LaneCells:
    """A part of the grid, from cell `corner`. What is not lane is the infield, the outside or an island."""

    corner: Array
    cells: Array
    infield: Array
    outside: Array
    islands: Array  # labels; 0 elsewhere


class _Ring(NamedTuple):
    area: int
    corner: Array  # of its box in the grid
    cells: Array  # in that box


def find_lane(grid: Grid) -> LaneCells:
    size = 2 * int(NARROWEST / grid.resolution / 2 + 1e-6) + 1
    core = ndimage.minimum_filter(_without_specks(grid), size, mode="constant")
    _, corner, ring = _choose_ring(grid, ndimage.label(core)[0], size)
    walls, count = ndimage.label(~ring, _CORNERS)
    if count > MAX_ISLANDS:
        raise InputError(f"{grid.path} has over {MAX_ISLANDS:,} islands in its lane. Paint the lane white.")
    infield = 2 + int(np.argmax(extents(walls)[1:]))  # label 1 holds the first cell, which is outside
    cells = ndimage.maximum_filter(ring, size)
    walls[cells] = 0
    return LaneCells(corner, cells, walls == infield, walls == 1, walls * ((walls > 1) & (walls != infield)))


def extents(labels: Array) -> Array:
    """The longer side of each label's bounding box, in cells."""
    return np.array([_extent(box) if box else 0 for box in ndimage.find_objects(labels)], int)


def _extent(box: tuple[slice, ...]) -> int:
    return max(side.stop - side.start for side in box)


def _without_specks(grid: Grid) -> Array:
    """Free cells, with scan noise and the small patches that no ray happened to cross."""
    labels, count = ndimage.label(~grid.free, _CORNERS)
    sizes = np.bincount(labels[~grid.free], minlength=count + 1)
    seen = np.bincount(labels[grid.occupied], minlength=count + 1) > 0
    # The edge of a thin wall fades through grey, but always touches its dark middle.
    return ((sizes <= SPECK_CELLS) | (~seen & (sizes * grid.resolution**2 <= UNSEEN_AREA)))[labels]


def _choose_ring(grid: Grid, regions: Array, margin: int) -> _Ring:
    """The labelled region that is the lane."""
    areas = np.bincount(regions.ravel())
    areas[0] = 0
    boxes = ndimage.find_objects(regions)
    inset = margin // 2
    inner = regions[inset : regions.shape[0] - inset, inset : regions.shape[1] - inset]
    rim = np.concatenate([inner[:1], inner[-1:], inner[:, :1], inner[:, -1:]], axis=None)
    rings: list[_Ring] = []
    framed: list[_Ring] = []
    for label in np.argsort(-areas, kind="stable")[:MOST_REGIONS]:
        if not areas[label] or (rings and areas[label] < RIVAL_AREA * rings[0].area):
            break
        if np.mean(rim == label) > 0.5:  # the white outside of a map with thin walls
            continue
        box = boxes[label - 1]
        cells = np.pad(regions[box] == label, margin)
        walls = ndimage.label(~cells, _CORNERS)[0]
        if extents(walls)[1:].max(initial=0) < LEAST_INFIELD * _extent(box):
            continue
        ring = _Ring(areas[label], np.array([side.start - margin for side in box]), cells)
        (framed if np.sum(walls != 1) > FRAME_AREA * inner.size else rings).append(ring)
    if framed and (not rings or _holds_origin(grid, framed[0])):
        rings += framed
    if not rings:
        raise InputError(
            f"{grid.path} has no closed lane: no ring of free cells, over {NARROWEST} m wide, "
            "between an infield and an outer wall. Close any gap in the walls, "
            "clear what blocks the lane, and check which cells count as free."
        )
    if len(rings) > 1:
        places = " and ".join(grid.place(corner + np.argwhere(cells)[0]) for _, corner, cells in rings[:2])
        raise InputError(
            f"{grid.path} has separate loops, through {places}. Fill in all but the lane as wall."
        )
    return rings[0]


def _holds_origin(grid: Grid, ring: _Ring) -> bool:
    distances = np.linalg.norm(grid.to_world(ring.corner + np.argwhere(ring.cells)), axis=1)
    return bool(distances.min() < grid.resolution)
