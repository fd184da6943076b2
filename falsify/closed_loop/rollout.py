"""A whole scenario as one compiled loop, for a controller in JAX."""

from typing import Any

import jax
import jax.numpy as jnp

from falsify.closed_loop.custom import Custom
from falsify.closed_loop.world import Carry, Loop, Scenario, advance, begin, measure, observe, randomness
from falsify.core.controller import Planner, Taped
from falsify.execution.rematerialisation import rematerialised


def roll_out(loop: Loop, scenario: Scenario) -> dict[str, jax.Array]:
    """One scenario from start to end, as compiled code."""
    controller = loop.controller.make() if isinstance(loop.controller, Custom) else loop.controller

    def turn(before: tuple[Carry, Any], inputs: tuple[jax.Array, ...]) -> tuple[tuple[Carry, Any], Any]:
        step, key, noise = inputs
        carry, seen = observe(loop, before[0], scenario, step, key)
        action, memory = controller.step(before[1], seen)
        action = jnp.asarray(action, dtype=float)
        # A NaN that the user's code returns after a crash must not reach the crash's depth or its guide.
        applied = jnp.nan_to_num(action) if isinstance(loop.controller, Custom) else action
        carry, record = advance(loop, carry, applied, noise, scenario, step)
        return (carry, memory), (record, action)

    steps, keys, noises = randomness(loop.world, scenario)
    first = begin(loop, scenario)
    memory = controller.reset(observe(loop, first, scenario, steps[0], ~keys[0])[1])

    def taped(carry: tuple[Carry, Any], inputs: tuple[Any, Any]) -> tuple[tuple[Carry, Any], Any]:
        after = rematerialised(turn)(carry, inputs[0], known=inputs[1])
        return after[0], after

    tape = jax.lax.scan(taped, (first, memory), ((steps, keys, noises), scenario.get("tape")))[1]
    outputs = measure(loop, tape[1][0], tape[1][1], scenario)
    if isinstance(controller, Taped) and controller.taped:
        outputs["tape"] = tape
    if isinstance(controller, Planner):
        outputs["unconverged"] = controller.unconverged(memory)
    return outputs
