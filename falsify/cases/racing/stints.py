"""Laps from rest without obstacles, with one controller all the way: a stint ends only at an incident."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from falsify.cases.racing.lap import Lap, on_line
from falsify.cases.racing.world import SLOWEST_PLAN
from falsify.closed_loop.stepped import SNAPSHOTS
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.course import Course
from falsify.vehicles.single_track import Vehicle

MOST_INCIDENTS = 10
MOST_STEPS = 2**18
"""Of one stint, which is 43 minutes at 100 Hz."""
LEAST_PACE = 0.25
"""Of the median. A car that stops for a moment must not make the plan stand still."""
NEAREST_SNAPSHOT = 0.3
"""A scenario's start moves by up to this to have the controller's memory [s]."""


class Stint(NamedTuple):
    states: Array
    """(T + 1, 7), from its start."""
    indices: Array
    cause: str
    """Of its end: off_track, stall or error. Empty if it got to the finish."""
    outputs: Mapping[str, Any]


def drive(
    course: Course,
    car: Vehicle,
    pose: Array | None,
    laps: float,
    dt: float,
    run: Callable[[Array, float, float, int, bool], Mapping[str, Any]],
) -> list[Stint]:
    """`run` simulates from a state and its index to a goal, for at most so many steps. It is told which is first.

    After an incident the car is put at rest on the line, further on, with a new controller.
    """
    track, count = course.track, len(course.line)
    at_rest = on_line(course, car) * [1, 1, 1, 0, 0, 0, 0]
    state = at_rest[0] if pose is None else np.pad(pose, (0, 4))
    index = float(track.locate(state[:2]).position)
    goal, stints = index + laps * count, list[Stint]()
    # Enough for a car at half the pace. A power of two, so that tracks share compiled code.
    steps = min(2 ** math.ceil(math.log2(2 * laps * course.lap_time / dt)), MOST_STEPS)
    while index <= goal and len(stints) < MOST_INCIDENTS:
        outputs = run(state, index, goal, steps, not stints)
        if np.isfinite(outputs["cost"]) and not outputs["ended"]:
            if steps == MOST_STEPS:
                raise InputError(
                    f"The drive takes over {MOST_STEPS:,} steps. Lower laps, or raise system.dt."
                )
            # It sets off again, since not every controller's memory can be carried into another simulation.
            steps = min(4 * steps, MOST_STEPS)
            continue
        stints.append(stint := _stint(state, index, goal, outputs))
        if stint.cause in ("", "error"):
            break
        index = math.ceil(max(stint.indices[-1], index) + 2 * track.width * count / track.length)
        state = at_rest[index % count]
    return stints


def _stint(state: Array, index: float, goal: float, outputs: Mapping[str, Any]) -> Stint:
    states = np.vstack([state, outputs["states"][: outputs["last"]]])
    indices = np.append(index, outputs["indices"][: outputs["last"]])
    if not np.isfinite(outputs["cost"]):
        sound = np.logical_and.accumulate(np.isfinite(states).all(axis=1))
        sound[1:] &= np.isfinite(outputs["action"][: len(sound) - 1]).all(axis=1)
        return Stint(states[sound], indices[sound], "error", outputs)
    stalled = indices[-1] <= outputs["indices"].dtype.type(goal)  # As the world compares them.
    return Stint(states, indices, "off_track" if outputs["contact"] else "stall" if stalled else "", outputs)


def require_order(actions: Array, car: Vehicle) -> None:
    """A speed that is taken for the steering angle is beyond the limit, and the angle is hardly a speed."""
    if len(actions):
        steer, speed = np.median(actions[:, 0]), np.median(np.abs(actions[:, 1]))
        if steer > car.max_steer and speed < min(steer, 1.0):
            raise InputError(
                f"The controller usually asks for a steering angle of {steer:.2f} rad and a speed of {speed:.2f} m/s, "
                "so it seems to return them the other way round. Check controller.returns."
            )


def lap_of(stints: Sequence[Stint], course: Course, car: Vehicle, dt: float) -> Lap:
    """Where the car passed twice, the later time counts, since it was no longer gathering speed."""
    count, track = len(course.line), course.track
    seconds, passing, snapshots = np.full(count, np.nan), np.full((count, 7), np.nan), dict[int, tuple]()
    for states, indices, _, outputs in stints:
        furthest = np.maximum.accumulate(indices)
        passed = np.arange(math.ceil(furthest[0]), math.floor(furthest[-1]) + 1)
        seconds[passed[:-1] % count] = dt * np.diff(np.interp(passed, furthest, np.arange(len(indices))))
        passing[passed % count] = states[np.searchsorted(furthest, passed)]
        again = set((passed % count).tolist())
        snapshots = {point: kept for point, kept in snapshots.items() if point not in again}
        for step, controller in outputs.get(SNAPSHOTS, {}).items():
            if step < len(states) and furthest[-1] - count < indices[step] == furthest[step]:
                snapshots[math.floor(indices[step]) % count] = states[step], controller
    pace = np.maximum(_pace(course, seconds), SLOWEST_PLAN * car.length)
    starts = np.where(np.isnan(passing), on_line(replace(course, speed=pace), car), passing)
    for point, (state, _) in snapshots.items():
        starts[point] = state
    starts[:, 2] = (starts[:, 2] + np.pi) % (2 * np.pi) - np.pi
    ended = [stint for stint in stints if stint.cause in ("off_track", "stall")]
    return Lap(
        starts,
        [(float(track.station_at(stint.indices[-1])), stint.cause == "stall") for stint in ended],
        round(float(np.median(np.concatenate([stint.states[:, 3] for stint in stints]))), 2),
        str(stints[-1].outputs["message"]) if stints[-1].cause == "error" else "",
        pace,
        {point: controller for point, (_, controller) in snapshots.items()},
    )


def _pace(course: Course, seconds: Array) -> Array:
    """The speed along the line, from the seconds between its points. A car that got nowhere has the planned one."""
    count, track = len(seconds), course.track
    per_width, known = track.width * count / track.length, np.flatnonzero(np.isfinite(seconds))
    if len(known) < min(10 * per_width, count / 2):
        return course.speed
    slowness = seconds / course.spacing
    usual = np.median(slowness[known])
    slowness = np.nan_to_num(slowness, nan=usual).clip(max=usual / LEAST_PACE)
    return 1 / gaussian_filter1d(slowness, per_width / 2, mode="wrap")


def with_memory(lap: Lap, course: Course, indices: Array) -> Array:
    """The nearest points at which the lap kept the controller, where there are any near these."""
    if not lap.controllers:
        return indices
    points = np.array(list(lap.controllers))
    apart = np.abs(course.times[points] - course.times[indices][:, None])
    apart = np.minimum(apart, course.lap_time - apart)
    return np.where(apart.min(axis=1) < NEAREST_SNAPSHOT, points[apart.argmin(axis=1)], indices)
