"""Disturbances in a built-in system: their values over time, and the channels to and from its controller."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from falsify.core.arrays import Array
from falsify.core.controller import Observation
from falsify.ev.channel import Channel, Memory
from falsify.ev.disturbances import Disturbance
from falsify.ev.inputs import Inputs
from falsify.ev.waveform import Waveform

_STREAM = 2
"""Of the scenario's random numbers. The controller and the analysis's noise have those before it."""


class Disturbable(Protocol):
    """What a world says about its controller's channels."""

    @property
    def dt(self) -> float: ...

    @property
    def action_parts(self) -> tuple[str, ...]: ...

    @property
    def measured(self) -> tuple[str, ...]:
        """The observations that can be biased or noisy."""

    @property
    def given(self) -> tuple[str, ...]:
        """Those that come from no sensor, and are never late or lost."""

    @property
    def unblended(self) -> tuple[str, ...]:
        """Those that jump, so that a blend of two would be like neither."""


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Disturbances:
    """A scenario has their values as `inputs`."""

    inputs: Inputs
    dt: float
    sensed: tuple[str, ...]
    observation: Channel | None
    action: Channel | None

    @cached_property
    def _key(self) -> str:
        """All that compiled code depends on. Equal ones share that code, as the many systems of a repair must."""
        channels = [
            x and ({name: mask.tolist() for name, mask in x.masks.items()}, x.blended.tolist(), x.depth)
            for x in (self.observation, self.action)
        ]
        return repr((self.inputs.inputs, self.inputs.duration, self.dt, self.sensed, channels))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Disturbances) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @classmethod
    def of(cls, inputs: Inputs, world: Disturbable, seen: Observation) -> "Disturbances":
        """`seen` has the shape of each observation."""
        forms = {x.name: x.variable for x in inputs.inputs if isinstance(x.variable, Disturbance)}
        sensed = sorted(seen.keys() - set(world.given))  # The order in which JAX flattens them.
        owner = np.repeat(sensed, [seen[name].size for name in sensed])
        parts = {name: np.flatnonzero(owner == name).tolist() for name in sensed}
        measured, blended = np.isin(owner, world.measured), ~np.isin(owner, world.unblended)
        controls, both = {name: [k] for k, name in enumerate(world.action_parts)}, np.ones(2, dtype=bool)
        return cls(
            inputs,
            world.dt,
            tuple(sensed),
            Channel.of("observation", forms, parts, world.dt, measured, blended),
            Channel.of("action", forms, controls, world.dt, both, both),
        )

    @property
    def nominal(self) -> Array:
        """The inputs (1, size) that disturb least."""
        values = self.inputs.low.copy()
        for item, columns in zip(self.inputs.inputs, self.inputs.columns, strict=True):
            if item.variable.nominal is not None:
                values[columns] = item.variable.stored(item.variable.nominal)
        return values[None]

    def at(self, scenario: Mapping[str, Any], step: jax.Array | int) -> dict[str, Any]:
        """The scenario with `conditions`, the value of each by name in this `step`, and a random `key` for it."""
        values = self.inputs.arguments(scenario["inputs"])
        time = jnp.asarray(step * self.dt)
        now = {name: x(time) if isinstance(x, Waveform) else x for name, x in values.items()}
        key = jax.random.fold_in(jax.random.PRNGKey(scenario["noise_seed"]), _STREAM)
        conditions = {name: jnp.asarray(value, dtype=float) for name, value in now.items()}
        return {**scenario, "conditions": conditions, "step": step, "key": jax.random.fold_in(key, step)}

    def begin(self, seen: Observation) -> tuple[Memory | None, Memory | None]:
        """The memories of both channels."""
        return (
            self.observation.begin(self._flat(seen)[0]) if self.observation else None,
            self.action.begin(jnp.zeros(2)) if self.action else None,
        )

    def sense(self, memory: Any, seen: Observation, now: Mapping[str, Any]) -> tuple[Any, Observation]:
        if not self.observation:
            return memory, seen
        flat, unflatten = self._flat(seen)
        memory = _send(self.observation, memory, flat, now, stream=0)
        return memory, seen | unflatten(memory.received)

    def act(self, memory: Any, action: jax.Array, now: Mapping[str, Any], step: jax.Array) -> tuple[Any, Any]:
        if not self.action:
            return memory, action
        memory = jax.tree.map(lambda *both: jnp.where(step == 0, *both), self.action.begin(action), memory)
        memory = _send(self.action, memory, action, now, stream=1)
        return memory, memory.received

    def _flat(self, seen: Observation) -> tuple[jax.Array, Any]:
        return ravel_pytree({name: seen[name] for name in self.sensed})


def displaced(start: jax.Array, conditions: Mapping[str, jax.Array]) -> jax.Array:
    """A car's state, which begins with x, y, heading and speed, after the disturbances of the start."""
    if not (given := {name: x for name, x in conditions.items() if name.startswith("start_")}):
        return start
    left = given.get("start_offset", 0.0) * jnp.stack([-jnp.sin(start[2]), jnp.cos(start[2])])
    start = start.at[:2].add(left).at[2].add(given.get("start_heading", 0.0))
    return start.at[3].set(jnp.maximum(start[3] + given.get("start_speed", 0.0), 0))


def draws(now: Mapping[str, Any], stream: int) -> jax.Array:
    """Two keys for this step. The channels have streams 0 and 1, and a world may use later ones."""
    return jax.random.split(jax.random.fold_in(now["key"], stream))


def _send(channel: Channel, memory: Memory, value: jax.Array, now: Mapping[str, Any], stream: int) -> Memory:
    first, second = draws(now, stream)
    normal, uniform = jax.random.normal(first, value.shape), jax.random.uniform(second)
    return channel.send(memory, value, channel.levels(now["conditions"]), normal, uniform)
