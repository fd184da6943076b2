"""Speed and steering LQR about a timed reference path, with gains scheduled on speed."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import solve_discrete_are

from falsify.cases.tracking.bicycle import Tracking
from falsify.cases.tracking.settings import LqrConfig
from falsify.core import arrays
from falsify.core.controller import Observation, pytree
from falsify.geometry.path import demands, tracking_error

SPEEDS = np.geomspace(0.2, 50, 32)


@pytree
class Lqr:
    dt: float
    wheelbase: float
    steer_gains: Array  # (speeds, 2)
    accel_gains: Array  # (2,)

    def reset(self, observation: Observation) -> Array:
        return demands(observation["path"], self.dt)

    def step(self, memory: Array, observation: Observation) -> tuple[Array, Array]:
        reference, speed = memory[observation["step"]], observation["speed"]
        position = jnp.stack([observation["x"], observation["y"]])
        ahead, left, turned, faster = tracking_error(position, observation["heading"], speed, reference)
        place = jnp.log(jnp.clip(speed, SPEEDS[0], SPEEDS[-1]) / SPEEDS[0]) / np.log(SPEEDS[1] / SPEEDS[0])
        row = jnp.clip(place.astype(int), 0, len(SPEEDS) - 2)
        gains = self.steer_gains[row] + (place - row) * (self.steer_gains[row + 1] - self.steer_gains[row])
        steer = jnp.arctan(self.wheelbase * reference[4]) - gains[0] * left - gains[1] * turned
        accel = reference[5] - self.accel_gains[0] * ahead - self.accel_gains[1] * faster
        return jnp.stack([steer, accel]), memory


def riccati_gains(stride: float, effect: float, weights: tuple[float, float, float]) -> arrays.Array:
    """For the double integrator e' = e + stride (f + effect u / 2), f' = f + effect u, with weights on e, f, u."""
    a, b = np.array([[1, stride], [0, 1]]), np.array([[stride * effect / 2], [effect]])
    cost = solve_discrete_are(a, b, np.diag(weights[:2]), weights[2])
    return (b.T @ cost @ a / (weights[2] + b.T @ cost @ b))[0]


def build(config: LqrConfig, setup: Tracking) -> Lqr:
    dt, wheelbase = setup.dt, setup.vehicle.wheelbase
    lateral = (config.lateral_weight, config.heading_weight, config.steer_weight)
    steer = [riccati_gains(speed * dt, speed * dt / wheelbase, lateral) for speed in SPEEDS]
    accel = riccati_gains(dt, dt, (config.lag_weight, config.speed_weight, config.accel_weight))
    return Lqr(dt, wheelbase, jnp.asarray(np.array(steer)), jnp.asarray(accel))
