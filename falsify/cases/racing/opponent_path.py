"""The motion of another car, as a sequence EV."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from falsify.cases.racing.windows import Stretch
from falsify.core import arrays
from falsify.core.controller import pytree
from falsify.ev.sequence import Paths
from falsify.geometry.track import Track, at_index

HEAD_START = 1.0
"""How far ahead of the car the opponent starts [s]. It never reverses, so following it is always safe."""
ON_TRACK = 0.8
"""The share of a path's points that must lie on the track: a learned path may cut a corner here and there."""


@pytree
class Opponent:
    """It weaves across the track and changes its pace, as the signals say, and ignores the car."""

    lanes: Array
    """At even times around the lap: x, y, the normal, and how far it may go to the left and to the right."""
    opens: float
    lasts: float
    stride: float
    """How many rows it moves per point at its usual pace."""

    def __call__(self, signals: Array, anchor: Array) -> Array:
        sideways, pace = jnp.tanh(signals).T
        rows = jnp.cumsum(jnp.append(self.opens + anchor * self.lasts, self.stride * (1 + 0.8 * pace)))
        lane, sideways = at_index(self.lanes, rows), jnp.append(sideways, sideways[-1])
        return (
            lane[:, :2] + (sideways * jnp.where(sideways > 0, lane[:, 4], lane[:, 5]))[:, None] * lane[:, 2:4]
        )


def paths(stretch: Stretch, points: int, duration: float, speed: float, radius: float) -> Paths:
    course = stretch.course
    rate, dt = len(course.line) / course.lap_time, duration / (points - 1)
    room = np.maximum(course.room - radius, 0)
    # Offsets reach at most halfway to a bend's centre, or the opponent would back round hairpins.
    room *= 0.5 / np.maximum(room * course.curvature[:, None] * [1, -1], 0.5)
    lanes = np.column_stack([course.line, course.normal, room])
    lanes = at_index(lanes, course.index_at(np.arange(len(lanes)) / rate))
    stride = rate * dt * speed / course.speed.max()
    generator = Opponent(jnp.asarray(lanes), rate * stretch.opens, rate * stretch.lasts, stride)
    low, high = np.tile(stretch.low, (points, 1)), np.tile(stretch.high, (points, 1))
    return Paths(low, high, generator, dt, anchored=True, speed=speed)


def follows(track: Track, ev: arrays.Array) -> arrays.Array:
    """Which paths (n, points, 2) go along this track in its direction."""
    place = track.locate(ev)
    gained = np.diff(np.unwrap(place.position, period=len(track.points), axis=1), axis=1).sum(axis=1)
    return (gained > 0) & (np.mean(place.clearance > 0, axis=1) > ON_TRACK)
