"""Laying a scenario on a lab's floor."""

import math
from collections.abc import Callable

import numpy as np
import shapely

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.export.scenario import Frame, rows
from falsify.export.settings import Request
from falsify.export.system import TargetSystem

SAMPLE, SPARE = 24, 1.1
"""The scale for a floor is set by so many failures, with this much room to spare."""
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
    origin = np.array([corner.real, corner.imag, _ANGLES[best]])
    return float(room.max()), Frame(origin=rows(origin), floor=floor)


def shrunk_to_fit(
    build: Callable[[float | None], TargetSystem], request: Request, failures: Array
) -> TargetSystem:
    """Built at the request's scale, or else at one at which enough of these EVs, worst first, fit any floor."""
    system = build(request.scale)
    if request.scale or not request.floor:
        return system
    # The car stays as it is, so shrinking makes scenarios hopeless: where there is a choice, few need fit.
    failures = failures if request.likely else failures[: request.wanted]
    too_large = np.clip(1 - 8 * request.wanted / len(failures), 0, 0.75)
    sample = failures[:: math.ceil(len(failures) / SAMPLE)]
    for _ in range(12):  # Nor does its run-up shrink, so one step is not enough.
        rooms = [best_fit(system.footprint(ev), request.floor)[0] for ev in system.to_target(sample)]
        if (room := np.quantile(rooms, too_large)) >= SPARE:
            return system
        system.close()
        system = build(float(f"{0.98 * system.scale * room / SPARE:.3g}"))
    raise InputError(
        f"floor={list(request.floor)} is too small for the target's car. Are both sides in metres?"
    )
