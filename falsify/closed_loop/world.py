"""A controller in a world, step by step: compiled as one loop, or driven from Python for a Python controller."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from falsify.closed_loop.custom import Custom
from falsify.core.arrays import Array
from falsify.core.controller import Controller, Observation, Planner, Taped, pytree, static
from falsify.execution.randomness import seeded
from falsify.execution.rematerialisation import rematerialised
from falsify.execution.workers import Fault, attempt
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock
from falsify.requirements.stl.smooth import smooth_robustness

FAR = 1e4
"""An obstacle that is taken away is moved this far [m]."""
SMOOTHING = 0.02
"""Of the robustness of a user's requirement, where gradients follow it."""

Scenario = dict[str, jax.Array]
"""`ev`, `noise_seed`, `noise` (the strength of disturbances), and whatever else the system adds."""


class World(Protocol):
    """A pytree of everything but the controller. It works on one scenario."""

    @property
    def steps(self) -> int: ...

    @property
    def dt(self) -> float: ...

    def begin(self, scenario: Scenario) -> Any:
        """The first state."""

    def observe(self, state: Any, scenario: Scenario, step: jax.Array) -> Observation: ...

    def advance(self, state: Any, action: jax.Array, disturbance: jax.Array, /) -> tuple[Any, Any]:
        """The next state, and a record for `measure`. The disturbance is four normal numbers times `noise`."""

    def ends(self, before: Any, record: Any, scenario: Scenario, step: jax.Array) -> jax.Array:
        """Whether the scenario surely ends in this step, so that a Python controller is called no more."""

    def measure(self, records: Any, actions: jax.Array, scenario: Scenario) -> dict[str, Any]:
        """What the stacked records show, with a row for the start and one for each step (T + 1).

        `signals` are what requirements may read. If the scenario can end early, `ended` marks the rows at which it
        is over, and `contact` says whether that was by a contact. `cost` is the case's own measure of failure, and
        `guide` a smooth stand-in for it. Any other outputs, such as `position`, are the system's own.
        """


@pytree
class Monitor:
    """What the requirements need of a simulation."""

    threshold: float
    signals: tuple[str, ...] = static()
    formulas: tuple[str, ...] = static()
    """The user's own requirements, which gradients must follow too."""
    guided: bool = static()
    """Whether any of the requirements that the world's own guide stands for is in force."""
    dt: float = static()

    def guide(self, own: jax.Array, signals: Mapping[str, jax.Array]) -> jax.Array:
        guides = [own] if self.guided else []
        for text in self.formulas:
            formula = parse(text, "a requirement")
            time = self.dt * np.arange(len(next(iter(signals.values()))))
            known: dict[str, Any] = {
                "time": time,
                "threshold": jnp.full(len(time), self.threshold),
                **signals,
            }
            guides.append(self.threshold - smooth_robustness(formula, Clock(time), known, SMOOTHING))
        return guides[0] if len(guides) == 1 else jnp.stack(guides).max()


class Loop(NamedTuple):
    world: World
    controller: Controller | Custom
    monitor: Monitor


def deepest(clearance: jax.Array) -> jax.Array:
    """The clearances (T,), with the first contact at the depth that it goes on to reach.

    A scenario ends as that contact begins, and the depth tells a graze from a hit.
    """
    touching = clearance < 0
    first = touching & (jnp.cumsum(jnp.diff(touching.astype(int), prepend=0) == 1) == 1)
    return jnp.where(first, jnp.where(first, clearance, 0).min(), clearance)


def last_row(ended: jax.Array) -> jax.Array:
    return jnp.where(ended.any(), ended.argmax(), len(ended) - 1)


def from_start(values: jax.Array) -> jax.Array:
    """A quantity of each step, as a signal: the first step's value stands for the start too."""
    return jnp.concatenate([values[:1], values])


def _randomness(world: World, scenario: Scenario) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For each step its number, a key for the controller, and a disturbance whose variance is half steady."""
    keys, noise_key = jax.random.split(jax.random.PRNGKey(scenario["noise_seed"]))
    noise = jax.lax.cond(
        scenario["noise"] > 0,
        lambda: scenario["noise"] * jax.random.normal(noise_key, (world.steps + 1, 4)),
        lambda: jnp.zeros((world.steps + 1, 4)),
    )
    return jnp.arange(world.steps), jax.random.split(keys, world.steps), (noise[0] + noise[1:]) / np.sqrt(2)


def _observe(world: World, state: Any, scenario: Scenario, step: jax.Array, key: jax.Array) -> Observation:
    return world.observe(state, scenario, step) | {"step": step, "time": step * world.dt, "key": key}


def _measure(
    world: World, monitor: Monitor, records: Any, actions: jax.Array, scenario: Scenario
) -> dict[str, jax.Array]:
    """An action that is not a number is an error, even if saturation would hide it, unless it comes too late."""
    outputs = world.measure(records, actions, scenario)
    signals, rows = outputs.pop("signals"), jnp.arange(world.steps + 1)
    ended = outputs.pop("ended", jnp.zeros(len(rows), dtype=bool))
    last = last_row(ended)
    finite = from_start(jnp.isfinite(actions.reshape(world.steps, -1)).all(axis=1))
    finite &= jnp.isfinite(jnp.stack(list(signals.values()))).all(axis=0)
    return outputs | {
        "cost": jnp.where((finite | (rows > last)).all(), outputs["cost"], jnp.nan),
        "guide": monitor.guide(outputs["guide"], signals),
        "signals": jnp.array([signals[name] for name in monitor.signals]).reshape(-1, len(rows)),
        "last": last,
        "ended": ended.any(),
        "contact": outputs.get("contact", ended.any()),
        "unconverged": jnp.array(False),
        "action": actions,
    }


def roll_out(loop: Loop, scenario: Scenario) -> dict[str, jax.Array]:
    """One scenario from start to end, as compiled code."""
    world = loop.world
    controller = loop.controller.make() if isinstance(loop.controller, Custom) else loop.controller

    def advance(carry: tuple[Any, Any], inputs: tuple[jax.Array, ...]) -> tuple[tuple[Any, Any], Any]:
        step, key, disturbance = inputs
        action, memory = controller.step(carry[1], _observe(world, carry[0], scenario, step, key))
        action = jnp.asarray(action, dtype=float)
        # A NaN that the user's code returns after a crash must not reach the crash's depth or its guide.
        applied = jnp.nan_to_num(action) if isinstance(loop.controller, Custom) else action
        state, record = world.advance(carry[0], applied, disturbance)
        return (state, memory), (record, action)

    steps, keys, disturbances = _randomness(world, scenario)
    state = world.begin(scenario)
    memory = controller.reset(_observe(world, state, scenario, steps[0], ~keys[0]))

    def taped(carry: tuple[Any, Any], inputs: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
        after = rematerialised(advance)(carry, inputs[0], known=inputs[1])
        return after[0], after

    tape = jax.lax.scan(taped, (state, memory), ((steps, keys, disturbances), scenario.get("tape")))[1]
    outputs = _measure(world, loop.monitor, tape[1][0], tape[1][1], scenario)
    if isinstance(controller, Taped) and controller.taped:
        outputs["tape"] = tape
    if isinstance(controller, Planner):
        outputs["unconverged"] = controller.unconverged(memory)
    return outputs


@jax.jit
def _begin(world: World, scenario: Scenario) -> tuple[Any, tuple[jax.Array, ...]]:
    return world.begin(scenario), _randomness(world, scenario)


@jax.jit
def _advance(
    world: World, state: Any, action: jax.Array, disturbance: jax.Array, scenario: Scenario, step: jax.Array
) -> tuple[Any, Any, jax.Array]:
    after, record = world.advance(state, action, disturbance)
    return after, record, world.ends(state, record, scenario, step)


_compiled_observe, _compiled_measure = jax.jit(_observe), jax.jit(_measure)


class Stepped:
    """Runs a Python controller, with the world's compiled steps between its calls."""

    width = 1

    def __init__(self, loop: Loop, float64: bool) -> None:
        assert isinstance(loop.controller, Custom)
        self._controller, self._monitor, self._float64 = loop.controller, loop.monitor, float64
        with jax.enable_x64(float64):
            self._world = jax.device_put(jax.device_get(loop.world))

    def prepare(self, example: Mapping[str, Array], gradient: bool) -> None:
        """Compiles the world's steps, so that no timeout counts the compiler's time."""
        Stepped(Loop(self._world, self._controller.idle(), self._monitor), self._float64)(example, ())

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
            world, scenario = self._world, jax.device_put(row)
            state, randomness = _begin(world, scenario)
            records, actions, message, over = [], [], "", False
            for step, key, disturbance in zip(*jax.device_get(randomness), strict=True):
                if not over:
                    seen = _compiled_observe(world, state, scenario, step, key)
                    action = attempt(act, {name: np.array(value)[()] for name, value in seen.items()})
                    if isinstance(action, Fault):
                        message, action = action.message, np.full(self._controller.action_shape, np.nan)
                state, record, ends = _advance(world, state, action, disturbance, scenario, step)
                over = over or bool(ends) or not np.isfinite(action).all()
                records.append(record)
                actions.append(action)
            stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *records)
            outputs = _compiled_measure(world, self._monitor, stacked, np.array(actions), scenario)
        return jax.device_get(outputs) | {"message": message}
