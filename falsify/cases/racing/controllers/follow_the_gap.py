"""Follow-the-gap: steer for the deepest opening in a lidar scan that the car fits through. It has no map."""

import jax.numpy as jnp
from jax import Array

from falsify.cases.racing.controllers.settings import FollowTheGapConfig
from falsify.cases.racing.world import Racing
from falsify.core.controller import Observation, pytree
from falsify.vehicles.single_track import GRAVITY, Vehicle


@pytree
class FollowTheGap:
    car: Vehicle
    bubble: float
    lookahead: float
    grip: float
    top_speed: float

    def reset(self, observation: Observation) -> None:
        """It reacts to each scan alone."""

    def step(self, memory: None, observation: Observation) -> tuple[Array, None]:
        ranges, angles, speed = observation["scan"], observation["scan_angles"], observation["vx"]
        # How far a bubble around the car could travel along each beam before it meets any other's echo.
        x, y = ranges * jnp.cos(angles), ranges * jnp.sin(angles)
        cos, sin = jnp.cos(angles)[:, None], jnp.sin(angles)[:, None]
        along, across = cos * x + sin * y, cos * y - sin * x
        free = jnp.where((jnp.abs(across) < self.bubble) & (along > 0), along, jnp.inf).min(axis=1)
        # Of the openings that are about as deep as any, take the straightest.
        bearing = angles[jnp.argmax(jnp.minimum(free, 1.5 * self.top_speed) * jnp.cos(angles / 1.2))]
        curvature = 2 * jnp.sin(bearing) / jnp.maximum(self.lookahead * speed, 1.5 * self.car.length)

        grip = self.grip * self.car.friction * GRAVITY
        ahead = jnp.where((jnp.abs(y) < self.car.width / 2) & (x > 0), x, jnp.inf).min()
        room = jnp.clip(ahead - self.car.length, self.car.length / 4, 1e3)
        target = jnp.minimum(
            jnp.sqrt(grip * jnp.minimum(room, 1 / (jnp.abs(curvature) + 1e-3))), self.top_speed
        )
        accel = jnp.clip(4 * (target - speed), -grip, grip / 2)
        return jnp.stack([jnp.arctan((self.car.front + self.car.rear) * curvature), accel]), None


def build(config: FollowTheGapConfig, setup: Racing) -> FollowTheGap:
    car = setup.vehicle
    return FollowTheGap(
        car, config.bubble * car.width, config.lookahead, config.grip, setup.course.speed.max()
    )
