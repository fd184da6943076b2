"""A second car of the same size, which races fairly: it overtakes, blocks and avoids obstacles within its grip.

It moves along the course's line and across it. Where it cannot keep clear, `forced` says whose fault that is.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from falsify.cases.racing.conditions import Conditions
from falsify.core.controller import pytree, static
from falsify.geometry.collision import outline, swept_distance
from falsify.geometry.course import Course
from falsify.geometry.lane import Lane
from falsify.vehicles.single_track import GRAVITY, Vehicle

EASING, BRAKING, SWERVING = 0.3, 0.9, 0.6
"""Shares of its limits: to reach its pace, to keep off the car ahead, and to move sideways. A car behind it can
always brake harder than it eases off."""
MOST_SLOPE = 0.4
"""Its sideways speed, as a share of its forward speed."""
REACTION = 0.3
"""What it leaves the car to react in [s]."""
LINES, _TIMES = 61, 0.2 * np.arange(1, 9)
"""It plans on a lattice of so many offsets at these times ahead [s]."""
CLASH = 100.0
"""The cost of a metre of overlap, where a metre from its wanted line costs 1."""
ELBOW_ROOM = 0.4
"""What it keeps to each side, in car widths."""
BLAME_TIME = 0.5
"""Whose fault a contact is depends on what both cars did in this time before it [s]."""
CLOSE = 3.0
"""It can squeeze a car whose middle is within so many car widths of its own."""


class Place(NamedTuple):
    """A car's motion along the course's line and across it, where left is positive."""

    along: Array
    """As an index on the course."""
    offset: Array
    speed: Array
    drift: Array


@pytree
class Opponent:
    """Obstacles are given as (k, 2): an index on the course, which is far ahead for an absent one, and an offset."""

    lanes: Array
    car: Vehicle
    radius: float
    """Of the obstacles."""
    margin: float
    """The distance from it that the car is required to keep [m]."""
    dt: float = static()

    @classmethod
    def on(cls, course: Course, car: Vehicle, radius: float, margin: float, dt: float) -> "Opponent":
        room = np.maximum(course.room - (0.5 + ELBOW_ROOM) * car.width, 0) * [1, -1]
        room *= 0.5 / np.maximum(room * course.curvature[:, None], 0.5)  # Or it would back round hairpins.
        lanes = [course.line, course.normal, course.spacing, course.curvature, room, course.speed]
        return cls(jnp.asarray(np.column_stack(lanes)), car, radius, margin, dt)

    def place_of(self, state: Array, index: Array) -> Place:
        """Of the car under test, from its state (7,) and its index on the track."""
        lane = self._lane(index)
        offset = (state[0] - lane.x) * lane.normal_x + (state[1] - lane.y) * lane.normal_y
        angle = state[2] - jnp.arctan2(-lane.normal_x, lane.normal_y)
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        return Place(index, offset, state[3] * cos - state[4] * sin, state[3] * sin + state[4] * cos)

    def begin(self, ego: Place, conditions: Conditions, obstacles: Array) -> Place:
        """At the car's own share of the planned speed, with a car's length between them at least."""
        gap, here = conditions["opponent_gap"], self._lane(ego.along)
        distance = jnp.where(gap < 0, -1, 1) * (2 * self.car.length + self.margin) + gap * ego.speed
        lane = self._lane(index := ego.along + distance / here.spacing)
        wanted = _across(lane, conditions["opponent_line"])
        me = Place(index, wanted, ego.speed * lane.speed / here.speed, jnp.zeros(()))
        lines, costs = self._lattice(me, wanted, obstacles)
        return me._replace(offset=lines[(costs[0] + _costs_to_go(me, lines, costs)[0]).argmin()])

    def advance(self, me: Place, ego: Place, conditions: Conditions, obstacles: Array) -> Place:
        car, lane, dt = self.car, self._lane(me.along), self.dt
        grip = car.friction * GRAVITY
        longitudinal = jnp.minimum(grip, car.max_accel)
        lead, closing = (me.along - ego.along) * lane.spacing, ego.speed - me.speed
        caught, clear = jnp.maximum(closing, 0), 1.5 * car.length + self.margin
        safely_ahead = lead > clear + REACTION * caught + caught**2 / longitudinal
        blocking = jnp.where(lead > 0, conditions["opponent_blocking"], 0)
        wanted = (1 - blocking) * _across(lane, conditions["opponent_line"]) + blocking * ego.offset
        # With the car beside it or close behind, it holds its line. Or it would take all the room that the car gave.
        wanted = jnp.where(safely_ahead | (lead < -car.length), wanted, me.offset)

        # The car is in its way wherever they will be level, unless it is the car's turn to keep clear, from behind.
        apart, side = (1 + ELBOW_ROOM) * car.width + self.margin, ego.offset + REACTION * ego.drift
        followed = (jnp.abs(me.offset - ego.offset) < car.width) & (lead > car.length)
        level = (jnp.abs(lead - closing * _TIMES) < clear) & ~followed
        lines, costs = self._lattice(me, wanted, obstacles)
        costs += 3 * CLASH * level[:, None] * jnp.maximum(apart - jnp.abs(lines - side), 0)
        target = _best_line(me, lines, costs)
        most, change = MOST_SLOPE * me.speed, SWERVING * grip * dt
        drift = me.drift + jnp.clip(
            jnp.clip((target - me.offset) / _TIMES[1], -most, most) - me.drift, -change, change
        )

        pace = conditions["opponent_pace"] * lane.speed
        speed = me.speed + jnp.clip(pace - me.speed, -EASING * longitudinal * dt, longitudinal * dt / 2)
        # Behind the car it must be able to stop if that does. It also drops back where there is no room beside it.
        crowded = jnp.minimum(jnp.abs(me.offset - ego.offset), jnp.abs(target - side)) < 0.95 * apart
        spare = -lead - clear - dt * me.speed
        safe = jnp.sqrt(jnp.maximum(jnp.maximum(ego.speed, 0) ** 2 + longitudinal * spare, 1e-6))
        braked = jnp.maximum(safe, me.speed - BRAKING * longitudinal * dt)
        speed = jnp.where(crowded & (lead < 0), jnp.minimum(speed, braked), speed)
        stride = lane.spacing * jnp.maximum(1 - lane.curvature * me.offset, 0.5)
        return Place(me.along + dt * speed / stride, me.offset + dt * drift, speed, drift)

    def motion(self, me: Place) -> Array:
        """Its x, y, heading, and velocity in the map's frame (..., 5)."""
        lane = self._lane(me.along)
        x, y = lane.x + me.offset * lane.normal_x, lane.y + me.offset * lane.normal_y
        vx = me.speed * lane.normal_y + me.drift * lane.normal_x
        vy = me.drift * lane.normal_y - me.speed * lane.normal_x
        heading = jnp.arctan2(-lane.normal_x, lane.normal_y) + jnp.arctan(me.drift / (me.speed + 0.1))
        return jnp.stack([x, y, heading, vx, vy], axis=-1)

    def gaps(self, poses: Array, others: Array) -> Array:
        """The least distance (T - 1,) between the two bodies, from the successive poses (T, 3) of each."""
        length, width = self.car.length, self.car.width
        ways = (
            swept_distance(a, outline(b, length, width), length, width)
            for a, b in ((poses, others), (others, poses))
        )
        return jnp.minimum(*(distances.min(axis=1) for distances in ways))

    def forced(self, own: Place, ego: Place, step: Array) -> Array:
        """Whether it is to blame for their contact in this step, given both cars' places (T,) after each step.

        A car that it has only just drawn level with could not have left it room.
        """
        lead, beside, mine, yours = self._lately(own, ego, step)
        cut_in = (beside[0] > self.car.width) & (mine > -yours)
        return (lead < -self.car.length / 2).any() | cut_in

    def squeezed(self, own: Place, ego: Place, step: Array) -> Array:
        """Whether it was beside the car and moved over on it, and the car gave way, up to this step."""
        lead, beside, mine, yours = self._lately(own, ego, step)
        level = (jnp.abs(lead) < self.car.length) & (beside < CLOSE * self.car.width + self.margin)
        return level.any() & (jnp.minimum(mine, yours) > ELBOW_ROOM * self.car.width)

    def _lately(self, own: Place, ego: Place, step: Array) -> tuple[Array, Array, Array, Array]:
        """Its lead and their distance across (2,), `BLAME_TIME` before this step and in it, and how far each moved.

        A move counts as positive if it is from the opponent's side towards the car's.
        """
        steps = jnp.stack([jnp.maximum(step - round(BLAME_TIME / self.dt), 0), step])
        lead = (own.along[steps] - ego.along[steps]) * self._lane(ego.along[step]).spacing
        beside = own.offset[steps] - ego.offset[steps]
        mine, yours = (-jnp.sign(beside[0]) * jnp.diff(car.offset[steps])[0] for car in (own, ego))
        return lead, jnp.abs(beside), mine, yours

    def _lane(self, index: Array) -> Lane:
        return Lane.at(self.lanes, index)

    def _lattice(self, me: Place, wanted: Array, obstacles: Array) -> tuple[Array, Array]:
        """Offsets that it may drive at, among them the wanted one, and the cost of each at each of `_TIMES`."""
        here = self._lane(me.along)
        lines = wanted + (here.left - here.right + self.car.width) * np.linspace(-1, 1, LINES)
        along = me.along + me.speed * _TIMES / here.spacing
        lane, body = self._lane(along[:, None]), self.radius + self.car.length / 2 + me.speed * _TIMES[0] / 2
        level = jnp.abs(obstacles[:, 0] - along[:, None]) * here.spacing < body
        room = self.radius + (0.5 + ELBOW_ROOM) * self.car.width
        intrusion = level @ jnp.maximum(room - jnp.abs(lines - obstacles[:, 1:]), 0)
        outside = jnp.maximum(jnp.maximum(lines - lane.left, lane.right - lines), 0)
        return lines, jnp.abs(lines - wanted) + CLASH * (intrusion + 10 * outside)


def _swerve(me: Place, sideways: Array) -> Array:
    """The cost of moving so far between two of `_TIMES`. It plans for less than it can do."""
    return sideways**2 + 10 * CLASH * jnp.maximum(
        jnp.abs(sideways) - 0.8 * MOST_SLOPE * me.speed * _TIMES[0], 0
    )


def _costs_to_go(me: Place, lines: Array, costs: Array) -> Array:
    """From each point of the lattice to its end, by dynamic programming."""
    swerves = _swerve(me, lines - lines[:, None])

    def back(later: Array, cost: Array) -> tuple[Array, Array]:
        return (swerves + cost + later).min(axis=1), later

    return jax.lax.scan(back, jnp.zeros(LINES), jax.lax.stop_gradient(costs), reverse=True)[1]


def _best_line(me: Place, lines: Array, costs: Array) -> Array:
    """Where the cheapest way through the lattice is at the second of `_TIMES`."""
    first = _swerve(me, lines - me.offset - 0.5 * me.drift * _TIMES[0]) + costs[0]
    second = (first[:, None] + _swerve(me, lines - lines[:, None])).min(axis=0) + costs[1]
    return lines[(second + _costs_to_go(me, lines, costs)[1]).argmin()]


def _across(lane: Lane, share: Array) -> Array:
    return jnp.where(share > 0, share * lane.left, -share * lane.right)
