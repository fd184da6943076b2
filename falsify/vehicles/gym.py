"""The F1Tenth gym's car: CommonRoad's single-track model (Althoff et al., 2017), and the gym's actuators.

Its tyres are linear, so they never saturate, and friction scales their stiffness.
"""

import jax
import jax.numpy as jnp
from jax import Array

from falsify.vehicles.single_track import GRAVITY, STEER_LAG, Vehicle

KINEMATIC = 0.5
"""Below this speed the tyres do not slip [m/s]."""
DEAD_BAND = 1e-4
"""The servo turns at its full rate until it is this near its target [rad]."""
STEER_BUFFER = 2
"""The steps of the physics for which a steering command waits."""
SPIN = 1e3
"""Bounds the yaw rate and the slip, which grow without limit if the model is driven backwards."""


def speed_control(car: Vehicle, speed: Array, target: Array) -> Array:
    """The acceleration that the gym's proportional controller asks for."""
    span = jnp.where(target > speed, car.max_speed, car.max_reverse)
    return jnp.where(speed > 0, 10, 2) * car.max_accel / span * (target - speed)


def servo(car: Vehicle, wheel: Array, target: Array) -> Array:
    """The steering rate. A switch has no slope, so gradients see a servo with a lag."""
    error = target - wheel
    rate = jnp.where(jnp.abs(error) > DEAD_BAND, jnp.sign(error) * car.max_steer_rate, 0)
    smooth = jnp.clip(error / STEER_LAG, -car.max_steer_rate, car.max_steer_rate)
    return jax.lax.stop_gradient(rate) + (smooth - jax.lax.stop_gradient(smooth))


def derivative(car: Vehicle, state: Array, steer_rate: Array, accel: Array) -> Array:
    """State: x [m], y [m], heading [rad], speed [m/s], slip angle [rad], yaw rate [rad/s], steering angle [rad]."""
    _, _, heading, speed, slip, yaw_rate, wheel = state
    steer_rate = jnp.where((jnp.abs(wheel) >= car.max_steer) & (wheel * steer_rate >= 0), 0, steer_rate)
    most = car.max_accel * car.switch_speed / jnp.maximum(speed, car.switch_speed)
    at_limit = jnp.where(accel > 0, speed >= car.max_speed, speed <= -car.max_reverse)
    accel = jnp.where(at_limit, 0, jnp.clip(accel, -car.max_accel, most))

    slow, tangent = jnp.abs(speed) < KINEMATIC, jnp.tan(wheel)
    moving, hold = jnp.where(slow, KINEMATIC, speed), car.friction / car.wheelbase
    front = hold * car.front_stiffness * (GRAVITY * car.rear - accel * car.height)
    rear = hold * car.rear_stiffness * (GRAVITY * car.front + accel * car.height)
    front *= wheel - slip - car.front * yaw_rate / moving
    rear *= car.rear * yaw_rate / moving - slip
    course = heading + jnp.where(slow, 0, slip)
    rolling = (accel * tangent + speed * steer_rate * (1 + tangent**2)) / car.wheelbase
    return jnp.stack(
        [
            speed * jnp.cos(course),
            speed * jnp.sin(course),
            jnp.where(slow, speed * tangent / car.wheelbase, yaw_rate),
            accel,
            jnp.where(slow, 0, (front + rear) / moving - yaw_rate),
            jnp.where(slow, rolling, car.mass / car.inertia * (car.front * front - car.rear * rear)),
            steer_rate,
        ]
    )


def bounded(state: Array) -> Array:
    return state.at[4:6].set(jnp.clip(state[4:6], -SPIN, SPIN))
