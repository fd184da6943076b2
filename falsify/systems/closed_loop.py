"""A controller in a world, step by step: compiled as one loop, or driven from Python for a Python controller."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from falsify.controllers.custom import Custom
from falsify.core.arrays import Array
from falsify.core.compiled import Compiled
from falsify.core.controller import Controller, Observation
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.problem import System, Variation
from falsify.core.redo import redone_for_gradients
from falsify.core.user_code import describe

FAR = 1e4
"""An obstacle that is taken away is moved this far [m]."""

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

    def advance(self, state: Any, action: jax.Array, gust: jax.Array) -> tuple[Any, Any]:
        """The next state, and a record for `judge`. `gust` is four normal numbers times the noise's strength."""

    def judge(self, records: Any, scenario: Scenario) -> dict[str, jax.Array]:
        """`cost`, `guide`, `position` (T, 2) and any other outputs, from the stacked records."""


def _randomness(world: World, scenario: Scenario) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For each step its number, a key for the controller, and a gust: half steady, half from step to step."""
    keys, gusts = jax.random.split(jax.random.PRNGKey(scenario["noise_seed"]))
    gusts = jax.lax.cond(
        scenario["noise"] > 0,
        lambda: scenario["noise"] * jax.random.normal(gusts, (world.steps + 1, 4)),
        lambda: jnp.zeros((world.steps + 1, 4)),
    )
    return jnp.arange(world.steps), jax.random.split(keys, world.steps), (gusts[0] + gusts[1:]) / np.sqrt(2)


def _observe(world: World, state: Any, scenario: Scenario, step: jax.Array, key: jax.Array) -> Observation:
    return world.observe(state, scenario, step) | {"step": step, "time": step * world.dt, "key": key}


def _judge(world: World, records: Any, actions: jax.Array, scenario: Scenario) -> dict[str, jax.Array]:
    """An action that is not a number is an error, even if saturation or a minimum would hide it."""
    outputs = world.judge(records, scenario)
    sound = jnp.isfinite(actions).all() & jnp.isfinite(outputs["position"]).all()
    verdict = {"cost": jnp.where(sound, outputs["cost"], jnp.nan), "unconverged": jnp.array(False)}
    return outputs | verdict | {"action": actions}


def _begin(world: World, scenario: Scenario) -> tuple[Any, tuple[jax.Array, ...]]:
    return world.begin(scenario), _randomness(world, scenario)


def _advance(world: World, state: Any, action: jax.Array, gust: jax.Array) -> tuple[Any, Any]:
    return world.advance(state, action, gust)


def rms_rate(values: Array, dt: float) -> Array:
    """Of signals (n, T), the root mean square of their change per second."""
    return np.sqrt(np.mean(np.diff(values, axis=1) ** 2, axis=1)) / dt


def drive(parts: tuple[World, Controller | Custom], scenario: Scenario) -> dict[str, jax.Array]:
    world = parts[0]
    controller = parts[1].make() if isinstance(parts[1], Custom) else parts[1]

    def advance(carry: tuple[Any, Any], inputs: tuple[jax.Array, ...]) -> tuple[tuple[Any, Any], Any]:
        step, key, gust = inputs
        action, memory = controller.step(carry[1], _observe(world, carry[0], scenario, step, key))
        action = jnp.asarray(action, dtype=float)
        state, record = world.advance(carry[0], action, gust)
        return (state, memory), (record, action)

    steps, keys, gusts = _randomness(world, scenario)
    state = world.begin(scenario)
    memory = controller.reset(_observe(world, state, scenario, steps[0], ~keys[0]))

    def taped(carry: tuple[Any, Any], inputs: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
        after = redone_for_gradients(advance)(carry, inputs[0], known=inputs[1])
        return after[0], after

    tape = jax.lax.scan(taped, (state, memory), ((steps, keys, gusts), scenario.get("tape")))[1]
    outputs = _judge(world, tape[1][0], tape[1][1], scenario)
    if getattr(controller, "dear", False):
        outputs["tape"] = tape
    if hasattr(controller, "unconverged"):  # An optimiser that plans in `reset`.
        outputs["unconverged"] = controller.unconverged(memory)
    return outputs


class _Stepped:
    """Runs a Python controller, with the world's compiled steps between its calls."""

    width = 1

    def __init__(self, world: World, controller: Custom, float64: bool) -> None:
        self._controller, self._float64 = controller, float64
        with jax.enable_x64(float64):
            self._world = jax.device_put(world)
        self._begin, self._advance = jax.jit(_begin), jax.jit(_advance)
        self._observe, self._judge = jax.jit(_observe), jax.jit(_judge)

    def prepare(self, example: Mapping[str, Array], gradient: bool) -> None:
        """Its few small steps compile when first used."""

    def __call__(
        self, scenarios: Mapping[str, Array], keys: Collection[str], gradient: bool = False
    ) -> dict[str, Array]:
        with jax.enable_x64(self._float64):
            rows = [
                self._run({name: c[row] for name, c in scenarios.items()})
                for row in range(len(scenarios["ev"]))
            ]
        return {key: np.array([row[key] for row in rows]) for key in (*keys, "message")}

    def _run(self, row: dict[str, Array]) -> dict[str, Any]:
        world, scenario = self._world, jax.device_put(row)
        state, randomness = self._begin(world, scenario)
        records, actions, message = [], [], ""
        for step, key, gust in zip(*jax.device_get(randomness), strict=True):
            seen = {
                name: np.array(value)[()]
                for name, value in self._observe(world, state, scenario, step, key).items()
            }
            action = np.full(self._controller.action_shape, np.nan)
            try:
                if step == 0:
                    controller = self._controller.make()
                    memory = controller.reset(seen | {"key": ~key})
                if not message:
                    result, memory = controller.step(memory, seen)
                    action = np.asarray(result, dtype=float)
            except (Exception, SystemExit) as error:
                message = describe(error)
            state, record = self._advance(world, state, action, gust)
            records.append(record)
            actions.append(action)
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *records)
        if not message and not np.isfinite(actions).all():
            message = "The controller returned an action that is not a finite number."
        return jax.device_get(self._judge(world, stacked, np.array(actions), scenario)) | {
            "message": message[:300]
        }


class ClosedLoop(System):
    """A built-in system. Subclasses say how EVs become scenarios, and outputs results."""

    noisy = True
    outputs: tuple[str, ...] = ("cost", "guide")
    measured: tuple[str, ...] = ()
    """The further outputs that `performance` reads."""

    def __init__(
        self, world: World, controller: Any, chunk: int, workers: int | None, **options: Any
    ) -> None:
        self.world, self.controller = world, controller
        self.differentiable = not isinstance(controller, Custom) or controller.compiled
        self.stochastic |= isinstance(controller, Custom)  # It may use its key.
        self.run: Compiled | _Stepped = (
            Compiled(drive, (world, controller), chunk, workers, **options)
            if self.differentiable
            else _Stepped(world, controller, options.get("float64", False))
        )
        self.width = self.run.width
        if not self.differentiable:  # Each step is a call into Python.
            self.seconds = max(self.seconds, 5e-4 * world.steps)

    @abstractmethod
    def example(self) -> dict[str, Array]:
        """One scenario's `context`, with any values, to compile for."""

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        """The scenarios' arrays, other than their seeds and noise."""
        return {"ev": ev}

    def conclude(
        self, results: Results, context: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> Results:
        """Add what only this system knows."""
        return results

    def performance(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        """Each measure of `kept`, for each scenario."""
        return {}

    def prepare(self, gradient: bool) -> None:
        try:
            self.run.prepare(self.scenarios(self.example(), np.zeros(1)), gradient)
        except Exception as error:
            if not isinstance(self.controller, Custom):
                raise
            advice = "If it is not written in JAX, use controller.backend=python."
            raise InputError(f"Cannot compile the controller: {describe(error)}. {advice}") from error

    @staticmethod
    def scenarios(context: Mapping[str, Array], noise_seed: Array, noise: float = 0.0) -> dict[str, Array]:
        return {
            **context,
            "noise_seed": noise_seed.astype(np.uint32),
            "noise": np.full(len(noise_seed), noise),
        }

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        return self._results(ev, noise_seed, Variation(), gradient)

    def vary(self, ev: Array, noise_seed: Array, variation: Variation) -> Results:
        return self._results(ev, noise_seed, variation, gradient=False)

    def measure(self, ev: Array, noise_seed: Array, names: Sequence[str]) -> Results:
        for name in set(names) - self.kept.keys():
            raise InputError(f"keep.{name}: this system measures only {', '.join(self.kept) or 'its cost'}.")
        return self._results(ev, noise_seed, Variation(), gradient=False, measuring=True)

    def trace(self, ev: Array, noise_seed: Array) -> Mapping[str, Array]:
        outputs = self.run(
            self.scenarios(self.context(ev, Variation()), noise_seed), ("position", "heading", "moment")
        )
        outputs.pop("message", None)
        return outputs | {"dt": np.full(len(ev), self.world.dt)}

    def _results(
        self, ev: Array, noise_seed: Array, variation: Variation, gradient: bool, measuring: bool = False
    ) -> Results:
        context, keys = self.context(ev, variation), self.outputs + self.measured * measuring
        outputs = self.run(self.scenarios(context, noise_seed, variation.noise), keys, gradient)
        details = {"message": outputs["message"]} if "message" in outputs else {}
        details |= self.performance(outputs) if measuring else {}
        cost, guide = outputs["cost"].astype(float), outputs["guide"].astype(float)
        return self.conclude(Results(cost, guide, outputs.get("gradient"), details=details), context, outputs)
