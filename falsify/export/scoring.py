"""The cost of a trajectory that was driven elsewhere, by the geometry that judges simulated ones."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from falsify.cases.racing.windows import RUN_OUT
from falsify.cases.tracking.export import with_collision
from falsify.core.arrays import Array
from falsify.export.scenario import Layout, Trajectory, at_times, positions
from falsify.geometry.collision import outline, swept_distance
from falsify.geometry.path import judge_deviation
from falsify.geometry.track import Track
from falsify.vehicles.single_track import VEHICLES, Vehicle

STEP = 0.01
"""A trajectory is interpolated at the simulator's own step [s]."""
STALL_SECONDS = 1.0
_BLOCK = 256


class Score(NamedTuple):
    outcome: Literal["failed", "passed", "undecided"]
    cost: float
    cause: str
    """Of a failure, or why there is no verdict."""
    time: float
    """Of the first contact, or else of the least clearance or the greatest deviation."""
    until: float
    """Nothing after this time adds to the cost."""


def score(layout: Layout, track: Track | None, driven: Trajectory, tolerance: float = 0.0) -> Score:
    """`driven` begins at time 0. A real car stops at what it hits, so a miss within `tolerance` is no pass."""
    car, end = VEHICLES[layout.vehicle], float(driven["time"][-1])
    needed = layout.duration
    if track and layout.finish:  # A slower car meets its obstacles later.
        past = _progress(track, positions(driven)) >= layout.finish
        needed = float(driven["time"][past.argmax()]) if past.any() else np.inf
    last = min(end, max(layout.duration, needed + RUN_OUT) if layout.finish else needed)
    times = np.linspace(0, last, max(round(last / STEP), 1) + 1)
    poses = poses_of(driven, times)

    gaps = {"collision": _from_obstacles(layout, car, times, poses)}
    if track:
        edge = track.locate(np.asarray(_outline(poses, car))).clearance.min(axis=1)
        gaps["off_track"] = np.maximum(edge, -car.length)
    clearance = np.min(list(gaps.values()), axis=0)
    limit = 0.0 if layout.reference else -layout.threshold
    moment = (clearance < limit).argmax() if clearance.min() < limit else clearance.argmin()
    cause, time = min(gaps, key=lambda name: gaps[name][moment]), times[moment]
    cost, until = -clearance.min(), times[clearance.argmin()]
    if layout.reference:
        reference = np.array(layout.reference)
        reference = reference[reference[:, 0] <= end + STEP]
        reference = reference if len(reference) else np.array([[0, *poses[0, :2]]])
        deviation = judge_deviation(jnp.asarray(poses_of(driven, reference[:, 0])), reference[:, 1:])
        cost, until = with_collision(deviation["cost"], clearance.min(), layout.threshold), last
        if clearance.min() >= 0:
            cause, time = "deviation", reference[deviation["moment"], 0]

    figures = {"cost": float(cost), "time": round(float(time), 6), "until": float(until)}
    if cost > layout.threshold:
        return Score("failed", cause=cause, **figures)
    if (
        track
        and layout.crawl
        and (began := _stall(layout, _progress(track, poses[:, :2]), times)) is not None
    ):
        return Score("failed", float(cost), "stall", round(began, 6), began + STALL_SECONDS)
    if clearance.min() < limit + tolerance:
        return Score("undecided", cause="too close to call", **figures)
    if end + layout.dt / 2 < needed:
        return Score("undecided", cause="it ends before the scenario does", **figures)
    return Score("passed", cause="", **figures)


def poses_of(driven: Trajectory, times: Array) -> Array:
    return at_times(np.column_stack([driven["time"], positions(driven), np.unwrap(driven["heading"])]), times)


def _progress(track: Track, points: Array) -> Array:
    count = len(track.points)
    index = np.unwrap(track.locate(points).position, period=count)
    return (index - index[0]) * track.length / count


def _stall(layout: Layout, progress: Array, times: Array) -> float | None:
    """When the car began to crawl, if it did so after the run-up and short of the finish."""
    gained = np.interp(times + STALL_SECONDS, times, progress, right=np.inf) - progress
    slow = (gained < layout.crawl * STALL_SECONDS) & (times >= layout.run_up) & (progress < layout.finish)
    return float(times[slow.argmax()]) if slow.any() else None


def _from_obstacles(layout: Layout, car: Vehicle, times: Array, poses: Array) -> Array:
    """The least clearance in the step that ends at each time."""
    if layout.kind == "following":
        return at_times(layout.opponent, times)[:, 0] - poses[:, 0] - car.length
    if layout.opponent:
        centres, radii = at_times(layout.opponent, times)[:, None], np.array([layout.opponent_radius])
    elif layout.obstacles:
        centres, radii = np.tile(layout.circles[:, :2], (len(times), 1, 1)), layout.circles[:, 2]
    else:
        return np.full(len(times), np.inf)
    # In blocks of one size, so that trajectories of any length share the compiled code.
    steps = np.clip(np.arange(0, len(times), _BLOCK)[:, None] + np.arange(-1, _BLOCK), 0, len(times) - 1)
    distances = [_swept(poses[block], centres[block], car.length, car.width) for block in steps]
    return (np.concatenate(distances)[: len(times)] - radii).min(axis=1)


def _outline(poses: Array, car: Vehicle) -> Array:
    corners = np.asarray(outline(jnp.zeros(3), car.length, car.width)) @ [1, 1j]
    points = (poses[:, :2] @ [1, 1j])[:, None] + np.exp(1j * poses[:, 2:]) * corners
    return np.stack([points.real, points.imag], axis=-1)


_swept = jax.jit(swept_distance)
