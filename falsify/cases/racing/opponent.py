"""A second car of the same size, which races fairly: it overtakes, blocks and avoids obstacles within its grip.

It moves along the course's line and across it. Where it cannot keep clear, `forced` says whose fault that is.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from falsify.cases.racing.conditions import Conditions
from falsify.core.controller import pytree, static
from falsify.geometry.collision import outline, swept_distance
from falsify.geometry.course import Course
from falsify.geometry.track import at_index
from falsify.vehicles.single_track import GRAVITY, Vehicle

EASING, BRAKING, SWERVING = 0.3, 0.9, 0.6
"""Shares of its limits: to reach its pace, to keep off the car ahead, and to move sideways. A car behind it can
always brake harder than it eases off."""
MOST_SLOPE = 0.35
"""Its sideways speed, as a share of its forward speed."""
STEERING_TIME, FORESIGHT, REACTION = 0.25, 1.2, 0.3
"""In which it aims to reach a line, how far ahead it sees obstacles, and what it leaves the car to react in [s]."""
ELBOW_ROOM = 0.4
"""What it keeps to each side, in car widths."""
BLAME_TIME = 0.5
"""A hit from the side is the fault of whoever moved further towards the other in this time before it [s]."""


class Place(NamedTuple):
    """A car's motion along the course's line and across it, where left is positive."""

    along: Array
    """As an index on the course."""
    offset: Array
    speed: Array
    drift: Array


class Lane(NamedTuple):
    x: Array
    y: Array
    normal_x: Array
    normal_y: Array
    spacing: Array
    curvature: Array
    left: Array
    right: Array
    """The least offset, as `left` is the greatest."""
    speed: Array


@pytree
class Opponent:
    """Obstacles are given as (k, 2): an index on the course, which is far ahead for an absent one, and an offset."""

    lanes: Array
    car: Vehicle
    radius: float
    """Of the obstacles."""
    dt: float = static()

    @classmethod
    def on(cls, course: Course, car: Vehicle, radius: float, dt: float) -> "Opponent":
        room = np.maximum(course.room - (0.5 + ELBOW_ROOM) * car.width, 0) * [1, -1]
        room *= 0.5 / np.maximum(room * course.curvature[:, None], 0.5)  # Or it would back round hairpins.
        lanes = [course.line, course.normal, course.spacing, course.curvature, room, course.speed]
        return cls(jnp.asarray(np.column_stack(lanes)), car, radius, dt)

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
        distance = jnp.where(gap < 0, -2, 2) * self.car.length + gap * ego.speed
        lane = self._lane(index := ego.along + distance / here.spacing)
        wanted = _across(lane, conditions["opponent_line"])
        me = Place(index, wanted, ego.speed * lane.speed / here.speed, jnp.zeros(()))
        return me._replace(offset=self._free_line(me, wanted, *self._obstacles_ahead(me, obstacles)))

    def advance(self, me: Place, ego: Place, conditions: Conditions, obstacles: Array) -> Place:
        car, lane, dt = self.car, self._lane(me.along), self.dt
        grip = car.friction * GRAVITY
        longitudinal, lateral = jnp.minimum(grip, car.max_accel), SWERVING * grip
        lead, closing = (me.along - ego.along) * lane.spacing, ego.speed - me.speed
        caught = jnp.maximum(closing, 0)
        safely_ahead = lead > 1.5 * car.length + REACTION * caught + caught**2 / longitudinal
        blocking = jnp.where(safely_ahead, conditions["opponent_blocking"], 0)
        wanted = (1 - blocking) * _across(lane, conditions["opponent_line"]) + blocking * ego.offset

        # The car is one more obstacle when it is near. Once they are in line, the one behind must keep clear.
        apart, side = (1 + ELBOW_ROOM) * car.width, ego.offset + REACTION * ego.drift
        in_line = jnp.abs(me.offset - ego.offset) < car.width
        near = ~safely_ahead & (-lead < 2 * car.length + FORESIGHT * jnp.maximum(-closing, 0))
        near &= ~(in_line & (lead > 0))
        offsets, room = self._obstacles_ahead(me, obstacles)
        target = self._free_line(me, wanted, jnp.append(offsets, side), jnp.append(room, near * apart))
        level = near & (lead > -1.5 * car.length)  # It never crosses over the car.
        kept = jnp.where(
            me.offset > ego.offset,
            jnp.maximum(target, jnp.minimum(side + apart, me.offset)),
            jnp.minimum(target, jnp.maximum(side - apart, me.offset)),
        )
        target = jnp.clip(jnp.where(level, kept, target), lane.right, lane.left)

        error = target - me.offset
        most = jnp.minimum(MOST_SLOPE * me.speed, jnp.sqrt(lateral * jnp.abs(error) + 1e-6))
        drift = me.drift + jnp.clip(
            jnp.clip(error / STEERING_TIME, -most, most) - me.drift, -lateral * dt, lateral * dt
        )

        pace = conditions["opponent_pace"] * lane.speed
        speed = me.speed + jnp.clip(pace - me.speed, -EASING * longitudinal * dt, longitudinal * dt / 2)
        # Behind the car it must be able to stop if that does. It also drops back where there is no room beside it.
        crowded = jnp.minimum(jnp.abs(me.offset - ego.offset), jnp.abs(target - side)) < 0.95 * apart
        spare = -lead - 1.5 * car.length - dt * me.speed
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
        """Whether it is to blame for a contact in this step, given both cars' places (T,) after each step."""
        before = jnp.maximum(step - round(BLAME_TIME / self.dt), 0)
        lead = (own.along[step] - ego.along[step]) * self._lane(ego.along[step]).spacing
        beside = own.offset[before] - ego.offset[before]
        mine, yours = (jnp.sign(beside) * (car.offset[before] - car.offset[step]) for car in (own, ego))
        cut_in = (jnp.abs(beside) > self.car.width) & (mine > -yours)
        return (lead < -self.car.length / 2) | cut_in

    def _lane(self, index: Array) -> Lane:
        return Lane(*jnp.moveaxis(at_index(self.lanes, index), -1, 0))

    def _obstacles_ahead(self, me: Place, obstacles: Array) -> tuple[Array, Array]:
        """Their offsets, and the room to keep from each, which is 0 unless it is about to be passed."""
        ahead, body = (
            (obstacles[:, 0] - me.along) * self._lane(me.along).spacing,
            self.radius + self.car.length,
        )
        due = (ahead > -body) & (ahead < body + FORESIGHT * me.speed)
        return obstacles[:, 1], due * (self.radius + (0.5 + ELBOW_ROOM) * self.car.width)

    def _free_line(self, me: Place, wanted: Array, offsets: Array, room: Array) -> Array:
        """The offset that keeps the room from all, or most nearly does. It changes sides only for a good reason."""
        lane = self._lane(me.along)
        lines = jnp.clip(
            jnp.concatenate([wanted[None], offsets + room, offsets - room]), lane.right, lane.left
        )
        intrusion = jnp.maximum(room - jnp.abs(lines[:, None] - offsets), 0).sum(axis=1)
        crossed = ((lines[:, None] - offsets) * (me.offset - offsets) < 0) @ room
        costs = 100 * intrusion + 3 * crossed + jnp.abs(lines - wanted)
        return lines[costs.argmin()]


def _across(lane: Lane, share: Array) -> Array:
    return jnp.where(share > 0, share * lane.left, -share * lane.right)
