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
from falsify.execution.programs import traced
from falsify.execution.randomness import seeded
from falsify.execution.workers import Fault, attempt

RESUMED, SNAPSHOTS = "resumed", "snapshots"
"""A scenario may have a pickled controller to carry on with. As an output, those of a run can be asked for, by step."""
SNAPSHOT_SECONDS, MOST_SNAPSHOT_BYTES = 0.2, 200e6
NOISES = 4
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
        jnp.zeros_like, jax.eval_shape(advance, loop, carry, action, jnp.zeros(NOISES), scenario, step)[1]
    )
    return _Turn(jnp.array(False), record, *_look(loop, carry, scenario, step), step)


def _start(loop: Loop, scenario: Scenario) -> dict[str, Any]:
    """The `record` and what is `seen` are given apart too, since their shapes say where they lie in the `turn`."""
    first, (_, keys, noises) = _first(loop, scenario), randomness(loop.world, scenario)
    shapes = {"record": ravel_pytree(first.record)[0], "seen": first.seen}
    return {"turn": ravel_pytree(first)[0], "keys": keys, "noises": noises} | shapes


def _blank(loop: Loop, scenario: Scenario) -> _Turn:
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(_first, loop, scenario))


def _turn(loop: Loop, scenario: Scenario, flat: jax.Array, inputs: jax.Array) -> jax.Array:
    """XLA makes one kernel of a loop, and of other code many that it hands between threads. So it loops once.

    `inputs` are the action and the noise of this step alone, so that laps and overtime share the compiled code.
    """
    assert isinstance(loop.controller, Custom)
    action, noise = inputs[:-NOISES].reshape(loop.controller.action_shape), inputs[-NOISES:]
    unravel = ravel_pytree(_blank(loop, scenario))[1]

    def turn(now: jax.Array) -> jax.Array:
        *_, before, step = unravel(now)
        carry, record = advance(loop, before, action, noise, scenario, step)
        ends = loop.world.ends(before.state, record, scenario, step)
        return ravel_pytree(_Turn(ends, record, *_look(loop, carry, scenario, step + 1), step + 1))[0]

    return jax.lax.while_loop(lambda now: now[-1] == flat[-1], turn, flat)


def _finish(
    loop: Loop, scenario: Scenario, noises: jax.Array, flat: jax.Array, records: jax.Array, actions: jax.Array
) -> dict[str, jax.Array]:
    """The steps that are left need no controller. They show how deep a contact goes."""
    blank = _blank(loop, scenario)
    *_, carry, first = ravel_pytree(blank)[1](flat)

    def coast(step: jax.Array, both: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
        carry, record = advance(loop, both[0], actions[step], noises[step], scenario, step)
        return carry, both[1].at[step].set(ravel_pytree(record)[0])

    records = jax.lax.fori_loop(first, len(records), coast, (carry, records))[1]
    return measure(loop, jax.vmap(ravel_pytree(blank.record)[1])(records), actions, scenario)


class _Programs:
    """The compiled parts of a loop, for scenarios of one shape. Each first takes the leaves of loop and scenario."""

    def __init__(self, loop: Loop, scenario: Scenario) -> None:
        assert isinstance(loop.controller, Custom)
        start = traced(_start, loop, scenario)
        shapes = start.out_info
        noises, flat, record = (
            np.zeros(shapes[name].shape, shapes[name].dtype) for name in ("noises", "turn", "record")
        )
        records = np.tile(record, (loop.world.steps, 1))
        actions = np.zeros((loop.world.steps, *loop.controller.action_shape), flat.dtype)
        turn = traced(_turn, loop, scenario, flat, np.append(actions[0], noises[0]))
        finish = traced(_finish, loop, scenario, noises, flat, records, actions)
        self.start, self.finish = start.lower().compile(), finish.lower().compile()
        self.turn = turn.lower().compile(_KEEP_IN_LOOP)
        end = 1 + record.size
        self.record, self._places = slice(1, end), []
        for name, leaf in sorted(shapes["seen"].items()):
            self._places.append((name, end, end := end + leaf.size, leaf.shape, leaf.dtype))

    def seen(self, flat: Array) -> Observation:
        return {
            name: flat[first:end].reshape(shape).astype(dtype) if shape else dtype.type(flat[first])
            for name, first, end, shape, dtype in self._places
        }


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
            begun = programs.start(*leaves)
            turn, noises = begun["turn"], begun["noises"]
            flat, random_keys, message = np.asarray(turn), np.array(begun["keys"]), ""
            records = np.zeros((self._steps, len(flat[programs.record])), flat.dtype)
            actions = np.zeros((self._steps, *controller.action_shape), flat.dtype)
            inputs = np.hstack([actions.reshape(self._steps, -1), np.asarray(noises)])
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
                inputs[step, :-NOISES] = actions[step].ravel()
                flat = np.asarray(turn := programs.turn(*leaves, turn, inputs[step]))
                records[step] = flat[programs.record]
                if flat[0] or not math.isfinite(actions[step].sum()):
                    break
            actions[step:] = actions[step]
            outputs = programs.finish(*leaves, noises, turn, records, actions)
        wanted = {name: np.asarray(output) for name, output in outputs.items() if name in keys}
        return wanted | {"message": message, SNAPSHOTS: driving.snapshots or {}}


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
