"""The rear-axle kinematic bicycle (Paden et al., 2016). State: x [m], y [m], heading [rad], speed [m/s]."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Bicycle(NamedTuple):
    wheelbase: float
    max_steer: float
    max_accel: float


class Tracking(NamedTuple):
    """A controller's `setup`. Its action is a steering angle [rad] and an acceleration [m/s^2]."""

    dt: float
    vehicle: Bicycle


def step(wheelbase: float, state: Array, control: Array, dt: float) -> Array:
    """Follow the arc of a steering angle [rad] and an acceleration [m/s^2] held for dt. It never reverses."""
    x, y, heading, speed = state
    after = jnp.maximum(speed + dt * control[1], 0)
    distance = dt * (speed + after) / 2
    turn = distance * jnp.tan(control[0]) / wheelbase
    chord = distance * (1 - turn**2 / 24 + turn**4 / 1920)
    bearing = heading + turn / 2
    return jnp.stack([x + chord * jnp.cos(bearing), y + chord * jnp.sin(bearing), heading + turn, after])


def saturate(car: Bicycle, control: Array) -> Array:
    limit = jnp.stack([car.max_steer, car.max_accel])
    return jnp.clip(control, -limit, limit)
