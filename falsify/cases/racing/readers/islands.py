"""Islands in a lane. A Track has none, so each becomes part of the wall that it is nearest."""

import logging
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from falsify.cases.racing.readers.lane import Grid, LaneCells, extents
from falsify.core.arrays import Array
from falsify.core.errors import InputError

# In widths of the lane. An island this long, with a gap this wide, has a second route behind it.
ROUTE_LENGTH = 2.0
ROUTE_GAP = 1 / 3
DIVIDED_GAP = 2 / 3  # where the lane may be divided, a route has to be this wide to be another lane

log = logging.getLogger(__name__)


class Island(NamedTuple):
    label: int
    inward: bool  # joined to the infield, not to the outside
    gap: float  # cells; the passage that joining it closes
    cell: Array  # its cell beside that passage


def join_islands(lane: LaneCells, inner: Array, outer: Array) -> list[Island]:
    """Close the narrowest gap first (Prim's algorithm), which leaves the widest way round.

    `inner` and `outer` are each cell's distance to the two walls.
    """
    solid = lane.islands > 0
    if not solid.any():
        return []
    border = solid & ~ndimage.binary_erosion(solid)
    cells, labels = np.argwhere(border), lane.islands[border]
    gaps, inward = np.minimum(inner[border], outer[border]), inner[border] < outer[border]
    islands = []
    while len(cells):
        first = np.argmin(gaps)
        islands.append(Island(labels[first], inward[first], gaps[first] - 1, cells[first]))
        rest = labels != labels[first]
        distances = KDTree(cells[~rest]).query(cells[rest], distance_upper_bound=gaps.max())[0]
        inward = np.where(distances < gaps[rest], inward[first], inward[rest])
        cells, labels, gaps = cells[rest], labels[rest], np.minimum(distances, gaps[rest])
    return islands


def check_islands(grid: Grid, lane: LaneCells, islands: list[Island], width: float, divided: bool) -> None:
    """Refuse a second route, and warn of the other islands."""
    if not islands:
        return
    sizes = extents(lane.islands)
    long = min(ROUTE_LENGTH * width, 0.5 * extents(lane.infield.view(np.uint8))[0])
    wide = (DIVIDED_GAP if divided else ROUTE_GAP) * width
    for island in islands:
        if sizes[island.label - 1] > long and island.gap > wide:
            raise InputError(
                f"{grid.path} has more than one way round: a passage {island.gap * grid.resolution:.1f} m "
                f"wide opens at {grid.place(lane.corner + island.cell)}. "
                "Draw a wall across the way that is not driven."
            )
    if divided:
        return
    widest = max(islands, key=lambda island: island.gap)
    log.warning(
        "%s has %d island(s) in the lane, one at %s. The track narrows to pass each on its wider side.",
        grid.path,
        len(islands),
        grid.place(lane.corner + widest.cell),
    )
