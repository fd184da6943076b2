"""A controller in a world: what a world offers, and the steps that every way of running them shares."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from falsify.closed_loop.custom import Custom
from falsify.closed_loop.disturbances import Disturbances
from falsify.core.controller import Controller, Observation, pytree, static
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock
from falsify.requirements.stl.smooth import smooth_robustness

FAR = 1e4
"""An obstacle that is taken away is moved this far [m]."""
SMOOTHING = 0.02
"""Of the robustness of a user's requirement, where gradients follow it."""

Scenario = dict[str, Any]
"""`ev`, `noise_seed`, `noise` (the strength of the analysis's random pushes), and whatever else the system adds.

With `Disturbances` it has their `inputs`, and a world also finds the `conditions` of the present step in it.
"""


class World(Protocol):
    """A pytree of everything but the controller. It works on one scenario."""

    @property
    def steps(self) -> int: ...

    @property
    def dt(self) -> float: ...

    def begin(self, scenario: Scenario) -> Any:
        """The first state."""

    def observe(self, state: Any, scenario: Scenario, step: jax.Array) -> Observation: ...

    def advance(
        self, state: Any, action: jax.Array, noise: jax.Array, scenario: Scenario, /
    ) -> tuple[Any, Any]:
        """The next state, and a record for `measure`. The noise is four normal numbers times its strength."""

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
    disturbances: Disturbances | None = None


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


def randomness(world: World, scenario: Scenario) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For each step its number, a key for the controller, and noise whose variance is half steady."""
    keys, noise_key = jax.random.split(jax.random.PRNGKey(scenario["noise_seed"]))
    noise = jax.lax.cond(
        scenario["noise"] > 0,
        lambda: scenario["noise"] * jax.random.normal(noise_key, (world.steps + 1, 4)),
        lambda: jnp.zeros((world.steps + 1, 4)),
    )
    return jnp.arange(world.steps), jax.random.split(keys, world.steps), (noise[0] + noise[1:]) / np.sqrt(2)


class Carry(NamedTuple):
    """The world's state, and what is on its way through each disturbed channel."""

    state: Any
    observations: Any = None
    actions: Any = None


def _at(loop: Loop, scenario: Scenario, step: jax.Array | int) -> Scenario:
    return loop.disturbances.at(scenario, step) if loop.disturbances else scenario


def begin(loop: Loop, scenario: Scenario) -> Carry:
    state = loop.world.begin(now := _at(loop, scenario, 0))
    if not loop.disturbances:
        return Carry(state)
    return Carry(state, *loop.disturbances.begin(loop.world.observe(state, now, jnp.array(0))))


def observe(
    loop: Loop, carry: Carry, scenario: Scenario, step: jax.Array, key: jax.Array
) -> tuple[Carry, Observation]:
    seen = loop.world.observe(carry.state, now := _at(loop, scenario, step), step)
    if loop.disturbances:
        memory, seen = loop.disturbances.sense(carry.observations, seen, now)
        carry = carry._replace(observations=memory)
    return carry, seen | {"step": step, "time": step * loop.world.dt, "key": key}


def advance(
    loop: Loop, carry: Carry, action: jax.Array, noise: jax.Array, scenario: Scenario, step: jax.Array
) -> tuple[Carry, Any]:
    now, memory = _at(loop, scenario, step), carry.actions
    if loop.disturbances:
        memory, action = loop.disturbances.act(memory, action, now, step)
    state, record = loop.world.advance(carry.state, action, noise, now)
    return Carry(state, carry.observations, memory), record


def measure(loop: Loop, records: Any, actions: jax.Array, scenario: Scenario) -> dict[str, jax.Array]:
    """An action that is not a number is an error, even if saturation would hide it, unless it comes too late."""
    world, monitor = loop.world, loop.monitor
    outputs = world.measure(records, actions, _at(loop, scenario, 0))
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
