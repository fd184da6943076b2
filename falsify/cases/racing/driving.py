"""What a controller sees of an exported race that is driven elsewhere."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from falsify.cases.racing import entry
from falsify.cases.racing.circuit import Circuit
from falsify.cases.racing.conditions import grip, scanned
from falsify.cases.racing.kinds import KINDS
from falsify.cases.racing.system import Race
from falsify.cases.racing.world import RaceState, RacingWorld
from falsify.closed_loop.world import Scenario
from falsify.core.arrays import Array
from falsify.core.controller import Observation, pytree
from falsify.core.settings import Settings
from falsify.export.exporter import Control, Reading
from falsify.export.scenario import Export, Layout, at_times
from falsify.export.system import changed
from falsify.export.walls import WalledTrack

_grip = jax.jit(grip)


@pytree
class _Sighted:
    """An opponent whose state is its motion itself."""

    def motion(self, state: jax.Array) -> jax.Array:
        return state


@jax.jit
def _observe(world: RacingWorld, state: RaceState, scenario: Scenario, step: Any, scan: Any) -> Observation:
    if scan is None:
        return world.observe(state, scenario, step)
    seen = replace(world, visible=None).observe(state, scenario, step)
    return seen | {"scan": scanned(scan, world.scan_range, scenario), "scan_angles": world.scan_angles}


def control_of(export: Export, settings: Settings, dt: float | None) -> Control:
    """A controller of another kind than the run's gets the rate that is usual for its kind."""
    layout, track, settings = export.scenario, export.track, entry.settled(settings)
    assert track
    by_speed = entry.for_the_gym(settings.controller)
    usual = entry.GYM_STEP if by_speed else entry.USUAL_STEP
    dt = dt or (layout.dt if by_speed == (layout.commands == "speed") else usual)
    circuit = Circuit(track, layout.vehicle, walls=track.walls if isinstance(track, WalledTrack) else ())
    race = Race(changed(settings, system={"dt": dt, "steps": round(layout.duration / dt)}), circuit)
    world = replace(race.world, opponent=_Sighted()) if race.opposed else race.world  # type: ignore[arg-type]
    if race.moving:
        ev, present = np.array(layout.opponent)[:, 1:], np.ones(1, dtype=bool)
    else:
        ev = np.resize(layout.circles[:, :2], race.example()["ev"].shape[1:])
        present = np.arange(len(ev)) < len(layout.circles)
    scene = jax.device_put({"ev": ev, "present": present, "opposed": bool(layout.opponent_heading)})
    motion, count = _motion(layout), len(track.points)

    def observe(now: Reading, last: Observation) -> Observation:
        index: Any = float(track.locate(now.state[:2]).position)
        before = float(last.get("track_index", index))  # It counts on past the lap's end.
        index = before + math.remainder(index - before, count)
        other = at_times(motion, np.array([now.time]))[0] if race.opposed else None
        lidar = {name: value for name, value in now.conditions.items() if name.startswith("lidar")}
        scenario = scene | {"conditions": lidar, "key": now.key}
        return _observe(world, RaceState(now.state, index, other), scenario, now.step, now.scan)  # type: ignore[arg-type]

    def friction(conditions: Mapping[str, float], point: Array) -> float:
        factor = conditions.get("friction", 1.0)
        for patch in layout.patches:
            station = float(track.locate(point).position) * track.length / count
            own = {"patch_friction": patch.friction, "patch_length": patch.length}
            ahead = math.remainder(station - patch.station, track.length)
            factor *= float(_grip(own, ahead, track.width, race.car.wheelbase))
        return factor

    accel, angles = (-race.car.max_accel, race.car.max_accel), np.asarray(world.scan_angles)
    return Control(race.controller, observe, accel, math.inf, dt, world, KINDS, friction, angles)


def _motion(layout: Layout) -> Array:
    """Rows of the time, and of the opponent's pose and velocity then."""
    if not layout.opponent_heading:
        return np.zeros((1, 6))
    times = np.array(layout.opponent)[:, 0]
    poses = layout.opponent_poses(times)
    return np.column_stack([times, poses, np.gradient(poses[:, :2], times, axis=0)])
