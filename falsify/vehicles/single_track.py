"""A 7-state single-track car with Pacejka tyres."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from falsify.vehicles.trig import arctan, sincos, small_sincos

GRAVITY = 9.81
TYRE_SHAPE = 1.3
"""Pacejka's C: the force peaks, and falls by a tenth in a full slide."""
STEER_LAG = 0.05
"""The steering servo's time constant [s]."""
CRAWL = 1.0
"""Slip is measured against at least this speed [m/s], or it would be unbounded at rest."""
DISTURBANCE = 0.02
"""Disturbances at strength 1: this share of the friction limit as a push, and twice it of the friction."""
LONGEST_SUBSTEP = 0.01
"""Of the car's dynamics [s]. A controller's own model may be much coarser."""


class Vehicle(NamedTuple):
    """In SI units. The body is a rectangle centred on the centre of mass."""

    mass: float
    inertia: float
    front: float  # from the centre of mass to the front axle
    rear: float
    height: float  # of the centre of mass
    length: float
    width: float
    friction: float
    front_stiffness: float  # lateral force per load, friction and radian of slip
    rear_stiffness: float
    max_steer: float
    max_steer_rate: float
    max_accel: float
    cruise: float  # the speed to aim for, unless the config gives one
    # Only speed commands and the gym's model use these three.
    max_speed: float = 20.0
    max_reverse: float = 5.0
    switch_speed: float = 7.319  # above it the motor's power limits the acceleration

    @property
    def wheelbase(self) -> float:
        return self.front + self.rear


VEHICLES = {
    # The F1Tenth gym's parameters.
    "f1tenth": Vehicle(
        3.74, 0.04712, 0.15875, 0.17145, 0.074, 0.58, 0.31, 1.0489, 4.718, 5.4562, 0.4189, 3.2, 9.51, 7.0
    ),
    # AutoRally's geometry and friction. It publishes no tyre curve or servo rate: those are our choice.
    "autorally": Vehicle(21.76, 1.124, 0.34, 0.23, 0.12, 0.9, 0.48, 0.75, 6.0, 7.5, 0.3665, 3.2, 5.0, 6.0),
    # A typical saloon, for full-size circuits.
    "full_size": Vehicle(
        1400.0, 2400.0, 1.2, 1.5, 0.5, 4.5, 1.8, 1.0, 12.0, 15.0, 0.6, 1.0, 7.0, 20.0, 50.0, 14.0
    ),
}


class State(NamedTuple):
    """An array per quantity: on a CPU, twice as fast as one stacked array. Speeds are in the body's frame."""

    x: Array
    y: Array
    heading: Array
    vx: Array
    vy: Array
    yaw_rate: Array
    steer: Array


def _grip(slip_tangent: Array, stiffness: float) -> Array:
    """Pacejka's sin(C arctan(B alpha)), with BC the stiffness."""
    return small_sincos(TYRE_SHAPE * arctan(stiffness / TYRE_SHAPE * arctan(slip_tangent)))[0]


def derivative(car: Vehicle, state: State, steer: Array, accel: Array) -> State:
    """The rate of change under a commanded steering angle [rad] and acceleration [m/s^2].

    Commands saturate, acceleration shifts load between the axles, and the brakes cannot make the car reverse.
    """
    _, _, heading, vx, vy, yaw_rate, wheel = state
    steer = jnp.clip(steer, -car.max_steer, car.max_steer)
    accel = jnp.clip(jnp.maximum(accel, -10 * vx), -car.max_accel, car.max_accel)
    sin, cos = small_sincos(wheel)
    sideways = vy + car.front * yaw_rate
    front_slip = (vx * sin - sideways * cos) / jnp.maximum(jnp.abs(vx * cos + sideways * sin), CRAWL)
    rear_slip = (car.rear * yaw_rate - vy) / jnp.maximum(jnp.abs(vx), CRAWL)
    hold = car.friction / (car.front + car.rear)
    front = hold * (GRAVITY * car.rear - accel * car.height) * _grip(front_slip, car.front_stiffness)
    rear = hold * (GRAVITY * car.front + accel * car.height) * _grip(rear_slip, car.rear_stiffness)
    north, east = sincos(heading)
    return State(
        x=vx * east - vy * north,
        y=vx * north + vy * east,
        heading=yaw_rate,
        vx=accel - front * sin + vy * yaw_rate,
        vy=front * cos + rear - vx * yaw_rate,
        yaw_rate=car.mass / car.inertia * (car.front * front * cos - car.rear * rear),
        steer=jnp.clip((steer - wheel) * (1 / STEER_LAG), -car.max_steer_rate, car.max_steer_rate),
    )


def perturbed(car: Vehicle, noise: Array) -> tuple[Vehicle, Array]:
    """From four numbers of strength 1, the car with its friction off, and a push on the rates of its state."""
    friction: Any = car.friction * (1 + 2 * DISTURBANCE * noise[0])
    push = DISTURBANCE * car.friction * GRAVITY * noise[1:] / jnp.stack([1, 1, car.length / 2])
    return car._replace(friction=friction), jnp.pad(push, (3, 1))


def runge_kutta(rate: Callable[[Array], Array], before: Array, h: float) -> Array:
    """One step of the classical method."""

    def stage(carry: tuple[Array, Array], weights: Array) -> tuple[tuple, None]:
        slope = rate(before + h * weights[0] * carry[0])
        return (slope, carry[1] + h * weights[1] * slope), None

    tableau = jnp.array([[0, 1 / 6], [0.5, 1 / 3], [0.5, 1 / 3], [1, 1 / 6]])
    unroll = jax.default_backend() != "cpu"  # On a GPU each turn of a loop launches kernels.
    return before + jax.lax.scan(stage, (jnp.zeros(7), jnp.zeros(7)), tableau, unroll=unroll)[0][1]


def roll(
    car: Vehicle, state: Array, action: Array, disturbance: Array, dt: float, substeps: int
) -> tuple[Array, Array]:
    """The state after `dt`, and the pose after each substep."""
    slippery, push = perturbed(car, disturbance)

    def substep(before: Array, _: None) -> tuple[Array, Array]:
        after = runge_kutta(
            lambda x: jnp.stack(derivative(slippery, State(*x), *action)) + push, before, dt / substeps
        )
        return after, after[:3]

    return jax.lax.scan(substep, state, length=substeps)
