"""A scenario step by step, for a controller in Python.

A call of compiled code costs more for each array that goes in or comes out. So a step is one call, and all that
changes in it travels in one flat array.
"""

import math
import pickle
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from falsify.closed_loop.custom import Custom
from falsify.closed_loop.world import Carry, Loop, Scenario, advance, begin, measure, observe, randomness
from falsify.core.arrays import Array
from falsify.core.controller import Observation
from falsify.execution.randomness import seeded
from falsify.execution.workers import Fault, attempt

RESUMED, SNAPSHOTS = "resumed", "snapshots"
"""A scenario may have a pickled controller to carry on with. As an output, those of a run can be asked for, by step."""
SNAPSHOT_SECONDS, MOST_SNAPSHOT_BYTES = 0.2, 200e6
_KEEP_IN_LOOP: dict[str, Any] = {"xla_disable_hlo_passes": "while-loop-invariant-code-motion"}


class _Turn(NamedTuple):
    """Between two steps. The first three are what Python reads, in this order."""

    ends: jax.Array
    record: Any
    seen: Observation
    carry: Carry
    step: jax.Array


def _look(loop: Loop, carry: Carry, scenario: Scenario, step: jax.Array) -> tuple[Observation, Carry]:
    carry, seen = observe(loop, carry, scenario, step, step)
    return {name: x for name, x in seen.items() if name not in ("step", "time", "key")}, carry


def _first(loop: Loop, scenario: Scenario) -> _Turn:
    """Its record only has the right shape."""
    step, carry = jnp.array(0), begin(loop, scenario)
    assert isinstance(loop.controller, Custom)
    action = jnp.zeros(loop.controller.action_shape)
    record = jax.tree.map(
        jnp.zeros_like, jax.eval_shape(advance, loop, carry, action, jnp.zeros(4), scenario, step)[1]
    )
    return _Turn(jnp.array(False), record, *_look(loop, carry, scenario, step), step)


class _Programs:
    """The compiled parts of a loop, for scenarios of one shape. Each takes the leaves of the loop and scenario."""

    def __init__(self, loop: Loop, scenario: Scenario) -> None:
        self._structure: Any = jax.tree.structure((loop, scenario))
        self._example = jax.tree.map(
            lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(_first, loop, scenario)
        )
        self._unravel = ravel_pytree(self._example)[1]
        self.start, self.finish = jax.jit(self._start), jax.jit(self._finish)
        self.turn = jax.jit(self._turn, compiler_options=_KEEP_IN_LOOP)
        end = 1 + sum(leaf.size for leaf in jax.tree.leaves(self._example.record))
        self.record, self._places = slice(1, end), []
        for name, leaf in sorted(self._example.seen.items()):
            self._places.append((name, end, end := end + leaf.size, leaf.shape, leaf.dtype))

    def seen(self, flat: Array) -> Observation:
        return {
            name: flat[first:end].reshape(shape).astype(dtype) if shape else dtype.type(flat[first])
            for name, first, end, shape, dtype in self._places
        }

    def _start(self, leaves: list[jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
        loop, scenario = self._structure.unflatten(leaves)
        return ravel_pytree(_first(loop, scenario))[0], *randomness(loop.world, scenario)[1:]

    def _turn(
        self, leaves: list[jax.Array], noises: jax.Array, flat: jax.Array, action: jax.Array
    ) -> jax.Array:
        """XLA makes one kernel of a loop, and of other code many that it hands between threads. So it loops once."""
        loop, scenario = self._structure.unflatten(leaves)

        def turn(now: jax.Array) -> jax.Array:
            *_, before, step = self._unravel(now)
            carry, record = advance(loop, before, action, noises[step], scenario, step)
            ends = loop.world.ends(before.state, record, scenario, step)
            return ravel_pytree(_Turn(ends, record, *_look(loop, carry, scenario, step + 1), step + 1))[0]

        return jax.lax.while_loop(lambda now: now[-1] == flat[-1], turn, flat)

    def _finish(
        self,
        leaves: list[jax.Array],
        noises: jax.Array,
        flat: jax.Array,
        records: jax.Array,
        actions: jax.Array,
    ) -> dict[str, jax.Array]:
        """The steps that are left need no controller. They show how deep a contact goes."""
        (loop, scenario), (*_, carry, first) = self._structure.unflatten(leaves), self._unravel(flat)

        def coast(step: jax.Array, both: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
            carry, record = advance(loop, both[0], actions[step], noises[step], scenario, step)
            return carry, both[1].at[step].set(ravel_pytree(record)[0])

        records = jax.lax.fori_loop(first, len(records), coast, (carry, records))[1]
        return measure(loop, jax.vmap(ravel_pytree(self._example.record)[1])(records), actions, scenario)


@dataclass
class _Driving:
    """The user's controller in one scenario. It is made in the first step, so that a fault there is the scenario's."""

    custom: Custom
    resumed: bytes
    snapshots: dict[int, bytes] | None
    every: int
    _both: Any = field(default=None, init=False)

    def act(self, seen: Observation) -> Array:
        if self._both is None and self.resumed:
            self._both = pickle.loads(self.resumed)
        elif self._both is None:
            self._both = (made := self.custom.make()), made.reset(seen | {"key": ~seen["key"]})
        if self.snapshots is not None and seen["step"] % self.every == 0:
            self._keep(int(seen["step"]), self.snapshots)
        action, memory = self._both[0].step(self._both[1], seen)
        self._both = self._both[0], memory
        return np.array(action, dtype=float)

    def _keep(self, step: int, snapshots: dict[int, bytes]) -> None:
        """A controller that cannot be pickled, or is too large, has none at all."""
        snapshots[step] = copy = attempt(pickle.dumps, self._both)
        if isinstance(copy, Fault) or len(copy) * len(snapshots) > MOST_SNAPSHOT_BYTES:
            self.snapshots = None


class Stepped:
    """Runs a Python controller, with the world's compiled steps between its calls."""

    width = 1

    def __init__(self, loop: Loop, float64: bool) -> None:
        assert isinstance(loop.controller, Custom)
        self._controller, self._float64 = loop.controller, float64
        self._steps, self._dt = loop.world.steps, loop.world.dt
        shape_only = Custom({}, None, False, self._controller.action_shape)
        with jax.enable_x64(float64):
            self._loop = jax.device_put(jax.device_get(loop._replace(controller=shape_only)))

    def prepare(self, example: Mapping[str, Array], gradient: bool) -> None:
        """Compiles the world's steps, so that no timeout counts the compiler's time."""
        self._run({name: column[0] for name, column in example.items()}, self._controller.idle(), (), 1)

    def __call__(
        self, scenarios: Mapping[str, Array], keys: Collection[str], gradient: bool = False
    ) -> dict[str, Array]:
        run = partial(self._run, controller=self._controller, keys=keys, most=self._steps)
        rows = [
            seeded(int(seed), run, {name: column[row] for name, column in scenarios.items()})
            for row, seed in enumerate(scenarios["noise_seed"])
        ]
        outputs = {key: np.array([row[key] for row in rows]) for key in keys}
        return outputs | {"message": np.array([row["message"] for row in rows], dtype=object)}

    def _run(
        self, row: dict[str, Any], controller: Custom, keys: Collection[str], most: int
    ) -> dict[str, Any]:
        """Once the scenario has ended, the last action is held."""
        every = max(round(SNAPSHOT_SECONDS / self._dt), 1)
        driving = _Driving(controller, row.pop(RESUMED, b""), {} if SNAPSHOTS in keys else None, every)
        with jax.enable_x64(self._float64):
            scenario = jax.device_put(row)
            programs, leaves = _programs(self._loop, scenario), jax.tree.leaves((self._loop, scenario))
            turn, random_keys, noises = programs.start(leaves)
            flat, random_keys, message = np.asarray(turn), np.array(random_keys), ""
            records = np.zeros((self._steps, len(flat[programs.record])), flat.dtype)
            actions = np.zeros((self._steps, *controller.action_shape), flat.dtype)
            numbers = np.arange(self._steps, dtype=np.int64 if self._float64 else np.int32)
            times = numbers.astype(flat.dtype) * flat.dtype.type(self._dt)
            for step in range(most):
                seen = programs.seen(flat) | {
                    "step": numbers[step],
                    "time": times[step],
                    "key": random_keys[step],
                }
                if isinstance(action := attempt(driving.act, seen), Fault):
                    message, action = action.message, np.nan
                actions[step] = action
                flat = np.asarray(turn := programs.turn(leaves, noises, turn, actions[step, ...]))
                records[step] = flat[programs.record]
                if flat[0] or not math.isfinite(actions[step].sum()):
                    break
            actions[step:] = actions[step]
            outputs = jax.device_get(programs.finish(leaves, noises, turn, records, actions))
        return outputs | {"message": message, SNAPSHOTS: driving.snapshots or {}}


_compiled: dict[Any, _Programs] = {}
MOST_PROGRAMS = 16


def _programs(loop: Loop, scenario: Scenario) -> _Programs:
    """Loops that differ only in their numbers, or in their controllers, share them."""
    leaves, structure = jax.tree.flatten((loop, scenario))
    if (key := (structure, *((leaf.shape, leaf.dtype) for leaf in leaves))) not in _compiled:
        if len(_compiled) == MOST_PROGRAMS:
            del _compiled[next(iter(_compiled))]
        _compiled[key] = _Programs(loop, scenario)
    return _compiled[key]
