"""Adaptive cruise control with emergency braking in two stages.

Cruise control keeps a time gap: a = k_gap (gap - standstill - time_gap v) + k_speed (v_lead - v), within
limits of comfort. Emergency braking watches the constant deceleration that is needed to stop short of the
lead if that keeps braking as it does now. Each stage has its own trigger, and holds while the danger lasts.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from falsify.cases.following.settings import AccConfig
from falsify.cases.following.setup import Following
from falsify.core.controller import Observation, pytree

CLEARANCE = 1.0
"""Emergency braking aims to stop this far behind the lead [m]."""


class Memory(NamedTuple):
    lead_speed: Array
    stage: Array
    """0 for cruise control alone, 1 for partial braking and 2 for full."""


def needed_braking(room: Array, ego: Array, lead: Array, lead_braking: Array) -> Array:
    """The least constant deceleration that closes the gap by no more than `room`."""
    closing = jnp.maximum(ego - lead, 0)
    to_match = lead_braking + closing**2 / (2 * room)
    to_stop = ego**2 / (2 * room + lead**2 / jnp.maximum(lead_braking, 1e-6))
    speeds_meet_first = 2 * room * lead_braking <= closing * lead
    return jnp.where(speeds_meet_first, to_match, to_stop)


@pytree
class Acc:
    setup: Following
    gains: dict[str, float]

    def reset(self, observation: Observation) -> Memory:
        return Memory(observation["lead_speed"], jnp.array(0))

    def step(self, memory: Memory, observation: Observation) -> tuple[Array, Memory]:
        gap, ego, lead = (observation[name] for name in Following.inputs)
        k = self.gains
        spare = gap - k["standstill_gap"] - k["time_gap"] * ego
        follow = k["gap_gain"] * spare + k["speed_gain"] * (lead - ego)
        cruise = jnp.maximum(
            jnp.minimum(follow, k["speed_gain"] * (k["set_speed"] - ego)), -k["comfort_brake"]
        )

        lead_braking = jnp.maximum(memory.lead_speed - lead, 0) / self.setup.dt
        # The brakes act only after the delay, and the gap closes meanwhile.
        room = gap - CLEARANCE - self.setup.delay * jnp.maximum(ego - lead, 0)
        needed = needed_braking(jnp.maximum(room, 0.05), ego, lead, lead_braking)
        danger = (ego > lead) | (lead_braking > k["comfort_brake"])
        triggered = (needed > k["partial_trigger"]).astype(int) + (needed > k["full_trigger"])
        stage = jnp.where(danger, jnp.maximum(memory.stage, triggered), 0)
        partial = jnp.minimum(cruise, -k["partial_brake"])
        return jnp.select([stage == 2, stage == 1], [self.setup.accel[0], partial], cruise), Memory(
            lead, stage
        )


def build(config: AccConfig, setup: Following) -> Acc:
    return Acc(setup, config.model_dump(exclude={"name"}))
