"""Two cars in one lane. Neither reverses."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Pair(NamedTuple):
    gap: Array
    """From bumper to bumper [m]."""
    ego_speed: Array
    lead_speed: Array


class Step(NamedTuple):
    end: Pair
    least_gap: Array
    """At any time during the step."""
    ego_accel: Array
    lead_accel: Array
    """As applied: a car that would stop within the step brakes just enough to stop at its end."""


def step(pair: Pair, ego_accel: Array, lead_accel: Array, dt: float) -> Step:
    """Exact for accelerations [m/s^2] that are held: gap(t) = gap - closing t + relative t^2 / 2."""
    gap, ego, lead = pair
    ego_accel, lead_accel = jnp.maximum(ego_accel, -ego / dt), jnp.maximum(lead_accel, -lead / dt)
    closing, relative = ego - lead, lead_accel - ego_accel
    end = Pair(
        gap - closing * dt + relative * dt**2 / 2,
        jnp.maximum(ego + ego_accel * dt, 0),
        jnp.maximum(lead + lead_accel * dt, 0),
    )
    speeds_meet = (closing > 0) & (relative * dt > closing)
    turning = gap - closing**2 / (2 * jnp.where(speeds_meet, relative, 1))
    return Step(end, jnp.where(speeds_meet, turning, jnp.minimum(gap, end.gap)), ego_accel, lead_accel)


def contact_speed(pair: Pair, taken: Step) -> Array:
    """The closing speed at which the gap reaches zero, for a step from `pair` in which it does."""
    closing, relative = pair.ego_speed - pair.lead_speed, taken.lead_accel - taken.ego_accel
    return jnp.sqrt(jnp.maximum(closing**2 - 2 * relative * pair.gap, 0))
