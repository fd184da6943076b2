"""For judging a trajectory that was driven elsewhere, by the geometry that judges simulated ones."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.export.scenario import Layout, Trajectory, at_times, positions
from falsify.geometry.collision import outline, swept_distance
from falsify.vehicles.single_track import LONGEST_SUBSTEP

CRASH = "crash"
"""The cause of a failure that only the gym's own test of contact shows."""
UNFINISHED = "it ends before the scenario does"
RAMMED = "the opponent ran into it from behind"


class Score(NamedTuple):
    outcome: Literal["failed", "passed", "undecided"]
    cost: float
    cause: str
    """Of a failure, or why there is no verdict."""
    time: float
    """Of the first contact, or else of the least clearance or the greatest deviation."""
    until: float
    """Nothing after this time adds to the cost."""


def by_clearance(
    gaps: Mapping[str, Array], times: Array, limit: float, tolerance: float, complete: bool
) -> Score:
    """`gaps` are clearances at the times, by the cause of failure that one below the `limit` is."""
    clearance = np.min(list(gaps.values()), axis=0)
    least = float(clearance.min())
    moment = (clearance < limit).argmax() if least < limit else clearance.argmin()
    time, until = round(float(times[moment]), 6), float(times[clearance.argmin()])
    if least < limit:
        return Score("failed", -least, min(gaps, key=lambda cause: gaps[cause][moment]), time, until)
    if least < limit + tolerance:
        return Score("undecided", -least, "too close to call", time, until)
    if not complete:
        return Score("undecided", -least, UNFINISHED, time, until)
    return Score("passed", -least, "", time, until)


def reaches(layout: Layout, driven: Trajectory, time: float) -> bool:
    return bool(driven["time"][-1] + layout.dt / 2 >= time)


def resampled(driven: Trajectory, until: float) -> tuple[Array, Array]:
    """Times as far apart as the simulator's, up to this one or the drive's end, and the poses then."""
    last = min(float(driven["time"][-1]), until)
    times = np.linspace(0, last, max(round(last / LONGEST_SUBSTEP), 1) + 1)
    return times, poses_of(driven, times)


def poses_of(driven: Trajectory, times: Array) -> Array:
    return at_times(np.column_stack([driven["time"], positions(driven), np.unwrap(driven["heading"])]), times)


def obstacle_clearance(layout: Layout, times: Array, poses: Array) -> Array:
    """The least in the step that ends at each time. An opponent without headings is a disc that moves."""
    length, width = layout.car.length, layout.car.width
    if layout.opponent and not layout.opponent_heading:
        centres, radii = at_times(layout.opponent, times)[:, None], np.array([layout.opponent_radius])
    elif layout.obstacles:
        centres, radii = np.tile(layout.circles[:, :2], (len(times), 1, 1)), layout.circles[:, 2]
        length, radii = layout.contact_length or length, radii + layout.contact_margin
    else:
        return np.full(len(times), np.inf)
    steps = np.append(0, np.arange(len(times)))
    return (swept_distance(poses[steps], centres[steps], length, width) - radii).min(axis=1)


def opponent_clearance(layout: Layout, times: Array, poses: Array) -> Array:
    """The same between the bodies of the car and of an opponent that is one too."""
    steps, size = np.append(0, np.arange(len(times))), (layout.car.length, layout.car.width)
    own, other = poses[steps], layout.opponent_poses(times)[steps]
    ways = [swept_distance(a, outline(b, *size), *size) for a, b in ((own, other), (other, own))]
    return np.min(ways, axis=(0, 2))


def rammed(layout: Layout, time: float, pose: Array) -> bool:
    """Whether the opponent is behind the car. It keeps to its path, and cannot brake for a slower one."""
    away = (layout.opponent_poses(np.array([time]))[0, :2] - pose[:2]) @ [np.cos(pose[2]), np.sin(pose[2])]
    return bool(away < -layout.car.length / 2)
