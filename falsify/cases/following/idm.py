"""The intelligent driver model of Treiber, Hennecke and Helbing (2000).

a = accel (1 - (v / set_speed)^4 - (s / gap)^2), where the desired gap is
s = standstill_gap + max(0, time_gap v + v (v - v_lead) / (2 sqrt(accel comfort_brake))).
"""

import jax.numpy as jnp
from jax import Array

from falsify.cases.following.settings import IdmConfig
from falsify.cases.following.setup import Following
from falsify.core.controller import Observation, pytree


@pytree
class Idm:
    gains: dict[str, float]

    def reset(self, observation: Observation) -> None:
        return None

    def step(self, memory: None, observation: Observation) -> tuple[Array, None]:
        gap, ego, lead = (observation[name] for name in Following.inputs)
        k = self.gains
        approach = ego * (ego - lead) / (2 * jnp.sqrt(k["accel"] * k["comfort_brake"]))
        desired = k["standstill_gap"] + jnp.maximum(k["time_gap"] * ego + approach, 0)
        return k["accel"] * (1 - (ego / k["set_speed"]) ** 4 - (desired / gap) ** 2), None


def build(config: IdmConfig, setup: Following) -> Idm:
    return Idm(config.model_dump(exclude={"name"}))
