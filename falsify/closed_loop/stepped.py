"""A scenario step by step, for a controller in Python."""

from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np

from falsify.closed_loop.custom import Custom
from falsify.closed_loop.world import Carry, Loop, Scenario, advance, begin, measure, observe, randomness
from falsify.core.arrays import Array
from falsify.core.controller import Observation
from falsify.execution.randomness import seeded
from falsify.execution.workers import Fault, attempt


@jax.jit
def _begin(loop: Loop, scenario: Scenario) -> tuple[Carry, tuple[jax.Array, ...]]:
    return begin(loop, scenario), randomness(loop.world, scenario)


@jax.jit
def _advance(
    loop: Loop, carry: Carry, action: jax.Array, noise: jax.Array, scenario: Scenario, step: jax.Array
) -> tuple[Carry, Any, jax.Array]:
    after, record = advance(loop, carry, action, noise, scenario, step)
    return after, record, loop.world.ends(carry.state, record, scenario, step)


_observe, _measure = jax.jit(observe), jax.jit(measure)


class Stepped:
    """Runs a Python controller, with the world's compiled steps between its calls."""

    width = 1

    def __init__(self, loop: Loop, float64: bool) -> None:
        assert isinstance(loop.controller, Custom)
        self._controller, self._float64 = loop.controller, float64
        with jax.enable_x64(float64):
            self._loop = jax.device_put(jax.device_get(loop._replace(controller=None)))  # type: ignore[arg-type]

    def prepare(self, example: Mapping[str, Array], gradient: bool) -> None:
        """Compiles the world's steps, so that no timeout counts the compiler's time."""
        Stepped(self._loop._replace(controller=self._controller.idle()), self._float64)(example, ())

    def __call__(
        self, scenarios: Mapping[str, Array], keys: Collection[str], gradient: bool = False
    ) -> dict[str, Array]:
        rows = [
            seeded(int(seed), self._run, {name: column[row] for name, column in scenarios.items()})
            for row, seed in enumerate(scenarios["noise_seed"])
        ]
        outputs = {key: np.array([row[key] for row in rows]) for key in keys}
        return outputs | {"message": np.array([row["message"] for row in rows], dtype=object)}

    def _run(self, row: dict[str, Array]) -> dict[str, Any]:
        """Once the scenario has ended, the last action is held, to see how deep a contact goes."""
        controller = memory = None

        def act(seen: Observation) -> Array:
            nonlocal controller, memory
            if controller is None:
                controller = self._controller.make()
                memory = controller.reset(seen | {"key": ~seen["key"]})
            action, memory = controller.step(memory, seen)
            return np.array(action, dtype=float)

        with jax.enable_x64(self._float64):
            loop, scenario = self._loop, jax.device_put(row)
            carry, draws = _begin(loop, scenario)
            records, actions, message, over = [], [], "", False
            for step, key, noise in zip(*jax.device_get(draws), strict=True):
                if not over:
                    carry, seen = _observe(loop, carry, scenario, step, key)
                    action = attempt(act, {name: np.array(value)[()] for name, value in seen.items()})
                    if isinstance(action, Fault):
                        message, action = action.message, np.full(self._controller.action_shape, np.nan)
                carry, record, ends = _advance(loop, carry, action, noise, scenario, step)
                over = over or bool(ends) or not np.isfinite(action).all()
                records.append(record)
                actions.append(action)
            stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *records)
            outputs = _measure(loop, stacked, np.array(actions), scenario)
        return jax.device_get(outputs) | {"message": message}
