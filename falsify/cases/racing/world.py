"""A single-track car on a track with circular obstacles, and the geometry that judges it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from falsify.cases.racing.lidar import scan
from falsify.cases.racing.settings import RaceConfig
from falsify.closed_loop.settings import LidarConfig
from falsify.closed_loop.world import FAR, Scenario, deepest, from_start, last_row
from falsify.core.controller import Observation, pytree, static
from falsify.geometry.collision import edge_clearance, outline, swept_distance
from falsify.geometry.course import Course
from falsify.geometry.track import project
from falsify.vehicles.single_track import LONGEST_SUBSTEP, State, Vehicle, roll

SIGNALS = ("clearance", "edge_clearance", "speed", "planned_speed", *State._fields)
SURELY = 1e-5
"""Two compiled programs round differently, so a Python controller is stopped only by a deeper contact [m]."""
CRAWL = 0.1
"""Below this share of the least planned speed, a car has stalled."""
USUAL_RANGE = 5
"""Of a scan, in track widths."""


class Racing(NamedTuple):
    """A controller's `setup`. Its action is a steering angle [rad] and an acceleration [m/s^2]."""

    dt: float
    vehicle: Vehicle
    course: Course
    obstacle_radius: float


@pytree
class RacingWorld:
    """A scenario has `ev`, `present` (k,), `start` (7,) and `start_index` on the track.

    One that runs on past its window ends past the index `goal`, once it has had its `least_steps`.
    """

    car: Vehicle
    dt: float
    radius: float
    track: Array  # (n, 4): x, y, left and right width
    edges: Array
    planned_speed: Array  # (n,)
    spacing: float
    """Of the track's points [m]."""
    scan_angles: Array
    scan_range: float
    crawl: float
    """A car that ends slower than this along the track has stalled, or turned back."""
    steps: int = static()
    substeps: int = static()
    near: int = static()
    """How many of the track's points to each side can be the nearest to any part of the car."""
    scan_near: int = static()
    moving: bool = static()
    """Whether the EV is one opponent's path over the whole scenario, not the centres of obstacles."""
    pull_all: bool = static()

    def begin(self, scenario: Scenario) -> tuple[Array, Array]:
        return scenario["start"], self._locate(scenario["start"], scenario["start_index"])

    def observe(self, state: tuple[Array, Array], scenario: Scenario, step: Array) -> Observation:
        now, then = self._obstacles(scenario, step + jnp.arange(2.0))
        observation = dict(zip(State._fields, state[0], strict=True))
        observation |= {
            "track_index": state[1],
            "obstacles": now,
            "obstacle_velocities": (then - now) / self.dt,
        }
        if len(self.scan_angles):
            walls = self.edges[:, self._around(state[1], self.scan_near)]
            ranges = scan(state[0][:3], self.scan_angles, walls, now, self.radius, self.scan_range)
            observation |= {"scan": ranges, "scan_angles": self.scan_angles}
        return observation

    def advance(self, state: tuple[Array, Array], action: Array, disturbance: Array) -> tuple[tuple, tuple]:
        after, poses = roll(self.car, state[0], action, disturbance, self.dt, self.substeps)
        index = self._locate(after, state[1])
        rows = self.track[self._around(state[1], self.near)]
        edge = edge_clearance(outline(poses, self.car.length, self.car.width).reshape(-1, 2), rows).min()
        return (after, index), (after, index, poses, edge)

    def ends(self, before: tuple[Array, Array], record: tuple, scenario: Scenario, step: Array) -> Array:
        _, index, poses, edge = record
        gaps = self._gaps(jnp.concatenate([before[0][None, :3], poses]), scenario, step)
        return (jnp.minimum(gaps.min(), edge) < -SURELY) | self._arrived(index, scenario, step)

    def measure(self, records: tuple[Array, ...], actions: Array, scenario: Scenario) -> dict[str, Any]:
        """The cost is minus the least clearance to an obstacle or an edge, and at most the car's length."""
        states, indices, poses, edge = records
        poses = jnp.concatenate([scenario["start"][None, :3], poses.reshape(-1, 3)])
        gaps, edge = self._gaps(poses, scenario, 0), jnp.maximum(edge, -self.car.length)
        to_obstacle, to_edge = from_start(deepest(gaps.min(axis=1))), from_start(deepest(edge))
        clearance = jnp.minimum(to_obstacle, to_edge)
        ended = (clearance[1:] < 0) | self._arrived(indices, scenario, jnp.arange(self.steps))
        ended = jnp.append(False, ended)
        clearance = jnp.where(jnp.arange(len(ended)) <= last_row(ended), clearance, jnp.inf)

        soft = 0.05 * self.car.width
        nearest = gaps.min(axis=0)
        if self.pull_all:  # Eq. 13's intent: the obstacle that is farthest from the car's path leads.
            guide = -jnp.minimum(
                soft * jax.nn.logsumexp(nearest / soft), jnp.where(edge.min() < 0, 0, jnp.inf)
            )
        else:
            terms = -jnp.append(nearest, edge.min()) / soft
            # Terms below float32's rounding get no gradient at all, so that the steps up to them can be skipped.
            guide = soft * jax.nn.logsumexp(jnp.where(terms < terms.max() - 16, -jnp.inf, terms))

        states_from_start = jnp.concatenate([scenario["start"][None], states])
        signals = dict(zip(State._fields, states_from_start.T, strict=True)) | {
            "clearance": to_obstacle,
            "edge_clearance": to_edge,
            "speed": from_start(jnp.diff(indices, prepend=self.begin(scenario)[1]) * self.spacing / self.dt),
            "planned_speed": from_start(self._planned(indices, scenario)),
        }
        moment = clearance[1:].argmin() + 1
        return {
            "signals": signals,
            "ended": ended,
            "contact": clearance.min() < 0,
            "cost": -clearance.min(),
            "guide": guide,
            "stalled": (signals["speed"][-1] < self.crawl) & ~ended.any(),
            "moment": moment,
            "position": poses[:: self.substeps, :2],
            "heading": poses[:: self.substeps, 2],
            "states": states,
            "indices": indices,
            "edge": edge,
        }

    def _gaps(self, poses: Array, scenario: Scenario, first: Array | int) -> Array:
        """From each obstacle in each step (steps, k), given the pose at the first step and after each substep."""
        centres = self._obstacles(scenario, first + jnp.arange(len(poses)) / self.substeps)
        gaps = swept_distance(poses, centres, self.car.length, self.car.width) - self.radius
        return gaps.reshape(-1, self.substeps, gaps.shape[-1]).min(axis=1)

    def _arrived(self, index: Array, scenario: Scenario, step: Array) -> Array:
        return (index > scenario.get("goal", jnp.inf)) & (step >= scenario.get("least_steps", 0))

    def _planned(self, indices: Array, scenario: Scenario) -> Array:
        """Following an opponent is allowed, so its least speed is all that is asked."""
        planned = self.planned_speed[jnp.floor(indices).astype(int) % len(self.track)]
        if not self.moving:
            return planned
        strides = jnp.linalg.norm(jnp.diff(jax.lax.stop_gradient(scenario["ev"]), axis=0), axis=1)
        return jnp.minimum(planned, strides.min() * len(strides) / (self.steps * self.dt))

    def _obstacles(self, scenario: Scenario, steps: Array) -> Array:
        """Their centres (m, k, 2) at fractional steps (m,)."""
        ev = scenario["ev"]
        if self.moving:
            place = steps * ((len(ev) - 1) / self.steps)
            row = jnp.minimum(place.astype(int), len(ev) - 2)
            ev = (ev[row] + (place - row)[:, None] * (ev[row + 1] - ev[row]))[:, None]
        centres = ev + jnp.where(scenario["present"], 0, FAR)[:, None]
        return jnp.broadcast_to(centres, (len(steps), *centres.shape[-2:]))

    def _around(self, index: Array, count: int) -> Array:
        return (jnp.floor(index).astype(int) + jnp.arange(-count, count + 2)) % len(self.track)

    def _locate(self, state: Array, last: Array) -> Array:
        """The car's fractional index on the track, near the last one. It counts on past the lap's end."""
        points = self.track[self._around(last, self.near), :2]
        share, offset = project(state[:2], points[:-1], jnp.diff(points, axis=0))
        best = jnp.argmin(jnp.abs(offset))
        return jnp.floor(last) - self.near + best + share[best]


def build_world(
    config: RaceConfig, setup: Racing, lidar: LidarConfig, speed: float, moving: bool
) -> RacingWorld:
    """`speed` is that on the straights [m/s]."""
    track, car = setup.course.track, setup.vehicle
    spacing, scan_range = track.length / len(track.points), lidar.range or USUAL_RANGE * track.width
    return RacingWorld(
        car=car,
        dt=config.dt,
        radius=setup.obstacle_radius,
        track=jnp.asarray(np.column_stack([track.points, track.left, track.right])),
        edges=jnp.asarray(track.edges),
        planned_speed=jnp.asarray(setup.course.speed),
        spacing=spacing,
        scan_angles=jnp.asarray(np.linspace(-lidar.field_of_view / 2, lidar.field_of_view / 2, lidar.beams)),
        scan_range=scan_range,
        crawl=CRAWL * setup.course.speed.min(),
        steps=config.steps,
        substeps=int(np.ceil(config.dt / LONGEST_SUBSTEP - 1e-9)),
        near=int(np.ceil((track.width + car.length / 2 + 2 * speed * config.dt) / spacing)),
        scan_near=min(int((scan_range + 2 * track.width) / spacing), len(track.points) // 2),
        moving=moving,
        pull_all=config.guide == "all",
    )
