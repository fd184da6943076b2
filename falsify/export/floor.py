"""Laying a scenario on a lab's floor."""

import numpy as np
import shapely

from falsify.core.arrays import Array
from falsify.export.scenario import Frame, rows

_ANGLES = np.radians(np.arange(180))


def from_start(driven: Array) -> Frame:
    """With x towards the farthest point of a drive, so that a tape measure lies along the scenario."""
    away = (driven - driven[0]) @ [1, 1j]
    return Frame(origin=rows(np.append(driven[0], np.angle(away[np.abs(away).argmax()]))))


def best_fit(points: Array, floor: tuple[float, float]) -> tuple[float, Frame]:
    """By what factor the points could grow and still fit, and the floor's place with them in its middle.

    The floor is square to the map, unless only a slanted one holds them.
    """
    hull = shapely.get_coordinates(shapely.convex_hull(shapely.multipoints(points))) @ [1, 1j]
    turned = hull * np.exp(-1j * _ANGLES[:, None])
    low, high = (np.column_stack([end(turned.real, 1), end(turned.imag, 1)]) for end in (np.min, np.max))
    room = (floor / np.maximum(high - low, 1e-9)).min(axis=1)
    best = next((square for square in (0, 90) if room[square] >= 1), int(room.argmax()))
    corner = ((low[best] + high[best] - floor) / 2 @ [1, 1j]) * np.exp(1j * _ANGLES[best])
    return float(room.max()), Frame(
        origin=rows(np.array([corner.real, corner.imag, _ANGLES[best]])), floor=floor
    )
