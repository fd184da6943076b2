"""A planner's model of the single-track car, which takes long steps and needs no trigonometry."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from falsify.cases.racing.controllers.bounds import at_least, within
from falsify.core.controller import Observation
from falsify.vehicles.single_track import CRAWL, GRAVITY, STEER_LAG, Vehicle


class Motion(NamedTuple):
    """The car's `State`, with the heading as its cosine and sine."""

    x: Array
    y: Array
    cos: Array
    sin: Array
    vx: Array
    vy: Array
    yaw_rate: Array
    steer: Array

    @classmethod
    def of(cls, seen: Observation) -> Self:
        direction = {"cos": jnp.cos(seen["heading"]), "sin": jnp.sin(seen["heading"])}
        return cls(*(direction[name] if name in direction else seen[name] for name in cls._fields))


def _force(sideways: Array, speed: Array, stiffness: float, peak: Array) -> Array:
    """Pacejka's curve with C = 2, which is rational, held at its peak. It is within 7% of the car's own."""
    slip = within(stiffness * sideways, 2 * speed)
    return peak * slip * speed / (speed**2 + slip**2 / 4)


def predict(car: Vehicle, now: Motion, steer: Array, accel: Array, dt: Array | float) -> Motion:
    """The commands must be within the car's limits. The tyres' fast modes are damped as in an implicit step."""
    _, _, cos, sin, vx, vy, yaw_rate, wheel = now
    speed, hold = at_least(vx, CRAWL), car.friction / car.wheelbase
    # Divisions come last: XLA keeps a quotient, but repeats any other arithmetic for each array that needs it.
    peak = hold * (GRAVITY * car.rear - accel * car.height) * (1 - wheel**2 / 2)
    sliding = vx * wheel * (1 + wheel**2 / 3) - vy - car.front * yaw_rate
    front = _force(sliding, speed, car.front_stiffness, peak)
    peak = hold * (GRAVITY * car.front + accel * car.height)
    rear = _force(car.rear * yaw_rate - vy, speed, car.rear_stiffness, peak)

    damping = dt / 4 * car.friction * GRAVITY * (car.front_stiffness + car.rear_stiffness)
    agility = car.mass / car.inertia
    slide = dt * speed * (front + rear - vx * yaw_rate) / (speed + damping)
    torque = car.front * front - car.rear * rear
    spin = dt * agility * speed * torque / (speed + damping * agility * car.front * car.rear)
    surge = dt * (accel - front * wheel + vy * yaw_rate)

    forward, turn = dt * (vx + surge / 2), dt * (yaw_rate + spin / 2)
    sideways = dt * (vy + slide / 2) + forward * turn / 2
    turn_cos, turn_sin = 1 - turn**2 / 2, turn * (1 - turn**2 / 8)
    most = car.max_steer_rate * dt
    return Motion(
        x=now.x + forward * cos - sideways * sin,
        y=now.y + forward * sin + sideways * cos,
        cos=cos * turn_cos - sin * turn_sin,
        sin=sin * turn_cos + cos * turn_sin,
        vx=vx + surge,
        vy=vy + slide,
        yaw_rate=yaw_rate + spin,
        steer=wheel + within((steer - wheel) * (1 - jnp.exp(-dt / STEER_LAG)), most),
    )
