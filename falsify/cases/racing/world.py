"""A single-track car on a track with circular obstacles, and the geometry that judges it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from falsify.cases.racing.conditions import grip, scanned
from falsify.cases.racing.guide import nearest_approach, towards_a_gap
from falsify.cases.racing.lidar import scan
from falsify.cases.racing.opponent import Opponent, Place
from falsify.cases.racing.settings import RaceConfig
from falsify.cases.racing.walls import Walls, lane_outlines
from falsify.closed_loop.disturbances import displaced
from falsify.closed_loop.settings import LidarConfig
from falsify.closed_loop.world import FAR, Scenario, deepest, from_start, last_row
from falsify.core.controller import Observation, pytree, static
from falsify.geometry.collision import (
    edge_clearance,
    least_swept_distance,
    outline,
    swept_distance,
    wall_clearance,
)
from falsify.geometry.course import Course
from falsify.geometry.track import project
from falsify.vehicles.chassis import Chassis
from falsify.vehicles.single_track import GRAVITY, LONGEST_SUBSTEP, State, Vehicle

SIGNALS = ("clearance", "edge_clearance", "speed", "planned_speed", *State._fields)
SURELY = 1e-5
"""Two compiled programs round differently, so a Python controller is stopped only by a deeper contact [m]."""
CRAWL = 0.1
"""Below this share of the least planned speed, a car has stalled."""
GYM_RANGE, RANGE_IN_WIDTHS = 30.0, 5
"""Of a scan: the F1Tenth gym's in metres, and the usual one in track widths."""
GYM_SCAN_NOISE = 0.01
"""The standard deviation of each range in the F1Tenth gym [m]."""
GYM_MARGIN = 0.03
"""The gym finds contact in that noisy scan, and 5 ms ahead of time, and so at about this distance [m]."""
ASTRAY = 0.7
"""Among a map's own walls, a car has left the track when it is so many widths outside the lane, as in a side room."""
SLOWEST_PLAN = 3.0
"""Of a racer that sets its own pace, in car lengths a second. With less, a scenario would start too near its
obstacles, and crawling would be no stall."""
PATIENCE, LEAST_PROGRESS = 5.0, 0.2
"""On a lap, a car has stalled if for so many seconds it keeps below this share of the slowest plan."""
_SCAN_STREAM = 3


class Racing(NamedTuple):
    """A controller's `setup`. Its action is a steering angle [rad] and an acceleration [m/s^2]."""

    dt: float
    vehicle: Vehicle
    course: Course
    obstacle_radius: float


class RaceState(NamedTuple):
    car: Array
    along: Array
    """The car's fractional index on the track."""
    opponent: Any = None
    """Its `Place`."""
    chassis: Any = None
    """The memory of the car's model."""
    waiting: Any = None
    """On a lap, the index that the car must pass next, and the seconds since it passed the last."""


class Record(NamedTuple):
    after: RaceState
    poses: Array
    """After each substep."""
    edge: Array


@pytree
class RacingWorld:
    """A scenario has `ev`, `present` (k,), `start` (7,) and `start_index` on the track.

    One that runs on past its window ends past the index `goal`, once it has had its `least_steps`. A `lap`
    also ends when the car stalls. With
    disturbances it has the index `place` that it is about, and is `staged` unless it is part of the empty lap. With
    an opponent it says whether that is there, as `opposed`, and has the `obstacle_places` that it avoids.
    """

    car: Vehicle
    dt: float
    radius: float
    track: Array  # (n, 4): x, y, left and right width
    visible: Walls | None
    """For the lidar."""
    solid: Walls | None
    """A map's own walls, which take the place of the lane's edges."""
    contact_length: float
    """Of the part of the car that walls and obstacles stop [m]."""
    contact_margin: float
    """How near to that part they stop it [m]."""
    chassis: Chassis
    planned_speed: Array  # (n,)
    spacing: float
    """Of the track's points [m]."""
    scan_angles: Array
    scan_range: float
    crawl: float
    """A car that ends slower than this along the track has stalled, or turned back."""
    threshold: float
    steps: int = static()
    scan_noise: float = static()
    near: int = static()
    """How many of the track's points to each side can be the nearest to any part of the car."""
    moving: bool = static()
    """Whether the EV is one opponent's path over the whole scenario, not the centres of obstacles."""
    guide: str = static()
    opponent: Opponent | None = None
    measured: ClassVar = State._fields
    given: ClassVar = ("scan_angles", "obstacle_radii")
    unblended: ClassVar = ("scan", "opponent")

    @property
    def action_parts(self) -> tuple[str, ...]:
        return ("steer", "speed" if self.chassis.by_speed else "accel")

    @property
    def substeps(self) -> int:
        return self.chassis.substeps

    def begin(self, scenario: Scenario) -> RaceState:
        start = scenario["start"]
        if "conditions" in scenario:
            start = jnp.where(scenario["staged"], displaced(start, scenario["conditions"]), start)
        state = RaceState(
            start, self._locate(start, scenario["start_index"]), chassis=self.chassis.begin(start)
        )
        if "lap" in scenario:
            state = state._replace(waiting=jnp.stack([state.along, 0]))
        if not self.opponent:
            return state
        ego = self.opponent.place_of(state.car, state.along)
        return state._replace(
            opponent=self.opponent.begin(ego, scenario["conditions"], scenario["obstacle_places"])
        )

    def observe(self, state: RaceState, scenario: Scenario, step: Array) -> Observation:
        now, then = self._obstacles(scenario, step + jnp.arange(2.0))
        seen = dict(zip(State._fields, state.car, strict=True))
        seen |= {"track_index": state.along, "obstacles": now, "obstacle_velocities": (then - now) / self.dt}
        if self.opponent:
            seen["opponent"] = other = self._opponent_motion(state.opponent, scenario)
            seen["obstacles"] = jnp.vstack([now, other[:2]])
            seen["obstacle_velocities"] = jnp.vstack([seen["obstacle_velocities"], other[3:]])
            seen["obstacle_radii"] = jnp.append(jnp.full(len(now), self.radius), self.car.length / 2)
        if self.visible and len(self.scan_angles):
            look = partial(
                scan, state.car[:3], self.scan_angles, centres=now, radius=self.radius, reach=self.scan_range
            )
            ranges = look(self.visible.at(self._point(state.along)))
            if self.scan_noise:
                key = jax.random.fold_in(jax.random.PRNGKey(scenario.get("noise_seed", 0)), _SCAN_STREAM)
                ranges += self.scan_noise * jax.random.normal(jax.random.fold_in(key, step), ranges.shape)
            if self.opponent:
                corners = outline(other[:3], self.car.length, self.car.width)[np.array([0, 1, 3, 2, 0])]
                ranges = jnp.minimum(ranges, look(corners[None]))
            seen |= {"scan": scanned(ranges, self.scan_range, scenario), "scan_angles": self.scan_angles}
        return seen

    def advance(
        self, state: RaceState, action: Array, noise: Array, scenario: Scenario
    ) -> tuple[RaceState, Record]:
        (car, memory), poses = self.chassis.roll(
            self._on_surface(state.along, scenario), state.car, state.chassis, action, noise, self.dt
        )
        after = RaceState(car, self._locate(car, state.along), chassis=memory)
        if "lap" in scenario:
            least = LEAST_PROGRESS * jnp.minimum(SLOWEST_PLAN * self.car.length, self.planned_speed.min())
            further = jnp.stack([after.along + least * PATIENCE / self.spacing, 0])
            after = after._replace(
                waiting=jnp.where(after.along > state.waiting[0], further, state.waiting.at[1].add(self.dt))
            )
        if self.opponent:
            ego = self.opponent.place_of(state.car, state.along)
            other = self.opponent.advance(
                state.opponent, ego, scenario["conditions"], scenario["obstacle_places"]
            )
            after = after._replace(opponent=other)
        return after, Record(after, poses, self._edge(poses, state.along))

    def ends(self, before: RaceState, record: Record, scenario: Scenario, step: Array) -> Array:
        others = jax.tree.map(jnp.append, before.opponent, record.after.opponent)
        gaps = self._gaps(jnp.concatenate([before.car[None, :3], record.poses]), others, scenario, step)
        return (jnp.minimum(gaps.min(), record.edge) < -SURELY) | self._arrived(record.after, scenario, step)

    def measure(self, records: Record, actions: Array, scenario: Scenario) -> dict[str, Any]:
        """The cost is minus the least clearance to an obstacle or an edge, and at most the car's length."""
        states, indices, first = records.after.car, records.after.along, self.begin(scenario)
        others = jax.tree.map(jnp.append, first.opponent, records.after.opponent)
        poses = jnp.concatenate([first.car[None, :3], records.poses.reshape(-1, 3)])
        gaps, edge = self._gaps(poses, others, scenario, 0), jnp.maximum(records.edge, -self.car.length)
        to_obstacle, to_edge = from_start(deepest(gaps.min(axis=1))), from_start(deepest(edge))
        clearance = jnp.minimum(to_obstacle, to_edge)
        ended = (clearance[1:] < 0) | self._arrived(records.after, scenario, jnp.arange(self.steps))
        ended = jnp.append(False, ended)
        clearance = jnp.where(jnp.arange(len(ended)) <= last_row(ended), clearance, jnp.inf)

        states_from_start = jnp.concatenate([first.car[None], states])
        signals = dict(zip(State._fields, states_from_start.T, strict=True)) | {
            "clearance": to_obstacle,
            "edge_clearance": to_edge,
            "speed": from_start(jnp.diff(indices, prepend=first.along) * self.spacing / self.dt),
            "planned_speed": from_start(self._planned(records.after, scenario)),
        }
        moment = clearance[1:].argmin() + 1
        guide, held_gradient = jax.value_and_grad(self._guide)(scenario["ev"], poses, gaps, edge, scenario)
        outputs = {
            "signals": signals,
            "ended": ended,
            "contact": clearance.min() < 0,
            "cost": -clearance.min(),
            "guide": guide,
            "held_gradient": held_gradient,
            "stalled": (signals["speed"][-1] < self.crawl) & ~ended.any(),
            "moment": moment,
            "position": poses[:: self.substeps, :2],
            "heading": poses[:: self.substeps, 2],
            "states": states,
            "indices": indices,
            "edge": edge,
        }
        if "conditions" not in scenario:
            return outputs
        outputs["forced"] = self._edge(poses[:1], first.along) < 0
        if self.opponent:
            ego = self.opponent.place_of(states_from_start.T, jnp.append(first.along, indices))
            met = gaps[moment - 1, -1] <= jnp.minimum(gaps[moment - 1].min(), edge[moment - 1])
            path = self._opponent_motion(others, scenario)[:, :3]
            # Once it has hit an obstacle itself, no real race would have gone on as this one does.
            hits = swept_distance(
                path, self._obstacles(scenario, jnp.zeros(len(path))), self.car.length, self.car.width
            )
            crashed = ((hits.min(axis=1) < self.radius) & (jnp.arange(self.steps) < moment)).any()
            squeezed = scenario["opposed"] & self.opponent.squeezed(others, ego, moment)
            forced = jnp.where(met, self.opponent.forced(others, ego, moment) | crashed, squeezed)
            outputs |= {"forced": outputs["forced"] | forced, "met_opponent": met, "opponent": path}
        return outputs

    def _guide(self, ev: Array, poses: Array, gaps: Array, edge: Array, scenario: Scenario) -> Array:
        nearest = self._to_obstacles(least_swept_distance, poses, scenario | {"ev": ev}, 0)
        if self.opponent:
            nearest = jnp.append(nearest, gaps[:, -1].min())
        approach = nearest_approach(nearest, edge, self.car.width, self.guide == "all")
        if self.guide != "gap" or self.moving or len(ev) < 2:
            return approach
        excess = approach - self.threshold
        return self.threshold + towards_a_gap(excess, ev, self.radius, self.track, self.car.width)

    def _on_surface(self, index: Array, scenario: Scenario) -> Vehicle:
        """The car with the grip that it has here, which also limits how hard it can brake, but not in the gym."""
        if not any("friction" in name for name in scenario.get("conditions", ())):
            return self.car
        ahead = jnp.where(scenario["staged"], (index - scenario["place"]) * self.spacing, FAR)
        width = self.track[:, 2:].sum(axis=1).mean()
        friction: Any = self.car.friction * grip(scenario["conditions"], ahead, width, self.car.wheelbase)
        if self.chassis.of_the_gym:
            return self.car._replace(friction=friction)
        limit: Any = jnp.minimum(self.car.max_accel, friction * GRAVITY)
        return self.car._replace(friction=friction, max_accel=limit)

    def _edge(self, poses: Array, index: Array) -> Array:
        body = self.contact_length, self.car.width
        rows = self.track[self._around(index, self.near)]
        clearance = edge_clearance(outline(poses, *body).reshape(-1, 2), rows).min()
        if self.solid:
            to_wall = wall_clearance(poses, self.solid.at(self._point(index)), *body)
            clearance = jnp.minimum(to_wall, clearance + ASTRAY * self.track[:, 2:].sum(axis=1).mean())
        return clearance - self.contact_margin

    def _opponent_motion(self, place: Place, scenario: Scenario) -> Array:
        assert self.opponent
        return self.opponent.motion(place).at[..., :2].add(jnp.where(scenario["opposed"], 0, FAR))

    def _gaps(self, poses: Array, others: Place, scenario: Scenario, first: Array | int) -> Array:
        """From each obstacle, and last from any opponent, in each step (steps, k).

        The poses are at the first step and after each substep, and the opponent's places one for each step.
        """
        gaps = self._to_obstacles(swept_distance, poses, scenario, first)
        if self.opponent:
            steps = jnp.arange(len(poses)) / self.substeps
            between = jax.tree.map(lambda column: jnp.interp(steps, jnp.arange(len(column)), column), others)
            to_other = self.opponent.gaps(poses, self._opponent_motion(between, scenario)[:, :3])
            gaps = jnp.column_stack([gaps, to_other])
        return gaps.reshape(-1, self.substeps, gaps.shape[-1]).min(axis=1)

    def _to_obstacles(
        self, distance: Callable[..., Array], poses: Array, scenario: Scenario, first: Array | int
    ) -> Array:
        centres = self._obstacles(scenario, first + jnp.arange(len(poses)) / self.substeps)
        # The gym has an opponent as a second car, and obstacles as part of its map.
        length, margin = (self.car.length, 0) if self.moving else (self.contact_length, self.contact_margin)
        return distance(poses, centres, length, self.car.width) - self.radius - margin

    def _arrived(self, state: RaceState, scenario: Scenario, step: Array) -> Array:
        arrived = (state.along > scenario.get("goal", jnp.inf)) & (step >= scenario.get("least_steps", 0))
        return arrived | (state.waiting[..., 1] > PATIENCE) if "lap" in scenario else arrived

    def _planned(self, states: RaceState, scenario: Scenario) -> Array:
        """Following an opponent is allowed, so its least speed is all that is asked."""
        planned = self.planned_speed[jnp.floor(states.along).astype(int) % len(self.track)]
        if self.opponent:
            leads = scenario["opposed"] & (states.opponent.along > states.along)
            return jnp.where(leads, jnp.minimum(planned, states.opponent.speed), planned)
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

    def _point(self, index: Array) -> Array:
        return jnp.floor(index).astype(int) % len(self.track)

    def _around(self, index: Array, count: int) -> Array:
        return (jnp.floor(index).astype(int) + jnp.arange(-count, count + 2)) % len(self.track)

    def _locate(self, state: Array, last: Array) -> Array:
        """The car's fractional index on the track, near the last one. It counts on past the lap's end."""
        points = self.track[self._around(last, self.near), :2]
        share, offset = project(state[:2], points[:-1], jnp.diff(points, axis=0))
        best = jnp.argmin(jnp.abs(offset))
        return jnp.floor(last) - self.near + best + share[best]


def build_world(
    config: RaceConfig,
    setup: Racing,
    lidar: LidarConfig,
    speed: float,
    moving: bool,
    opposed: bool,
    by_speed: bool = False,
    walls: Sequence[Any] = (),
) -> RacingWorld:
    """From settled settings. `speed` is that on the straights [m/s], and `walls` are the outlines of a map's."""
    assert config.dt and config.steps
    track, car = setup.course.track, setup.vehicle
    spacing, beams = track.length / len(track.points), lidar.beams or 0
    opponent = Opponent.on(setup.course, car, setup.obstacle_radius, -config.threshold, config.dt)
    scan_range = lidar.range or max(GYM_RANGE if by_speed else 0.0, RANGE_IN_WIDTHS * track.width)
    return RacingWorld(
        car=car,
        dt=config.dt,
        radius=setup.obstacle_radius,
        track=jnp.asarray(np.column_stack([track.points, track.left, track.right])),
        visible=Walls.within(scan_range, walls or lane_outlines(track, exact=not by_speed), track)
        if beams
        else None,
        solid=Walls.within(car.length + ASTRAY * track.width + 2 * speed * config.dt, walls, track)
        if walls
        else None,
        contact_length=car.wheelbase if config.contact == "axles" else car.length,
        contact_margin=GYM_MARGIN if config.contact == "axles" else 0.0,
        chassis=Chassis(config.model == "gym", by_speed, int(np.ceil(config.dt / LONGEST_SUBSTEP - 1e-9))),
        planned_speed=jnp.asarray(setup.course.speed),
        spacing=spacing,
        scan_angles=jnp.asarray(np.linspace(-lidar.field_of_view / 2, lidar.field_of_view / 2, beams)),
        scan_range=scan_range,
        crawl=CRAWL * setup.course.speed.min(),
        threshold=config.threshold,
        steps=config.steps,
        scan_noise=GYM_SCAN_NOISE if by_speed and config.model == "gym" else 0.0,
        near=int(np.ceil((track.width + car.length / 2 + 2 * speed * config.dt) / spacing)),
        moving=moving,
        guide=config.guide,
        opponent=opponent if opposed else None,
    )
