"""Pure pursuit (Coulter, 1992) of a point a little later on a timed path."""

import jax.numpy as jnp
from jax import Array

from falsify.cases.tracking.bicycle import Tracking
from falsify.cases.tracking.settings import PurePursuitConfig
from falsify.core.controller import Observation, pytree
from falsify.geometry.path import demands, tracking_error


@pytree
class PurePursuit:
    dt: float
    wheelbase: float
    preview: float
    lag_gain: float
    speed_gain: float

    def reset(self, observation: Observation) -> Array:
        return demands(observation["path"], self.dt)

    def step(self, memory: Array, observation: Observation) -> tuple[Array, Array]:
        position, heading = jnp.stack([observation["x"], observation["y"]]), observation["heading"]
        place = observation["step"] + self.preview / self.dt
        row = jnp.minimum(place.astype(int), len(memory) - 2)  # Past its end the path goes on straight.
        x, y = memory[row, :2] + (place - row) * (memory[row + 1, :2] - memory[row, :2]) - position
        curvature = 2 * (jnp.cos(heading) * y - jnp.sin(heading) * x) / (x * x + y * y + 1e-4)
        reference = memory[observation["step"]]
        ahead, _, _, faster = tracking_error(position, heading, observation["speed"], reference)
        accel = reference[5] - self.lag_gain * ahead - self.speed_gain * faster
        return jnp.stack([jnp.arctan(self.wheelbase * curvature), accel]), memory


def build(config: PurePursuitConfig, setup: Tracking) -> PurePursuit:
    return PurePursuit(setup.dt, setup.vehicle.wheelbase, config.preview, config.lag_gain, config.speed_gain)
