"""The user's dynamics and margin, as a world in which a controller runs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from falsify.closed_loop.world import Scenario, from_start, last_row
from falsify.core.controller import Observation, pytree, static
from falsify.core.errors import InputError
from falsify.execution.user_code import blaming, load
from falsify.solvers.grid import Grid, wrap
from falsify.solvers.hamilton_jacobi import Game, within


@dataclass(eq=False)
class UserFunction:
    """Each process loads it for itself, so only the reference goes to the controller's workers."""

    reference: str

    def __call__(self, *vectors: jax.Array) -> jax.Array:
        return jnp.asarray(self._function(*vectors), dtype=float)

    def __reduce__(self) -> tuple[Any, ...]:
        return UserFunction, (self.reference,)

    @cached_property
    def _function(self) -> Callable[..., Any]:
        return load(self.reference)

    def check(self, key: str, sizes: dict[str, int], shape: tuple[int, ...]) -> None:
        """It must compile for vectors of these sizes, and return this shape."""
        function, vectors = self._function, [np.ones(size) for size in sizes.values()]
        arguments = ", ".join(f"{name}[{size}]" for name, size in sizes.items())
        with blaming(f"{key} must be a function of ({arguments}) in jax.numpy, with jnp.where for any `if`:"):
            returned = jax.eval_shape(self, *vectors).shape
            # JAX clamps an index that is out of range, and NumPy objects to it. But NumPy's arrays have no `.at`.
            with suppress(AttributeError), np.errstate(all="ignore"):
                function(*vectors)
        if returned != shape:
            wanted = f"{shape[0]} numbers, one for each state" if shape else "one number"
            raise InputError(f"{key} must return {wanted}, but returns the shape {returned}.")


class Step(NamedTuple):
    state: jax.Array
    """At the step's end."""
    margin: jax.Array
    """The least during the step, or NaN if the state is no longer finite."""
    control: jax.Array
    disturbance: jax.Array


@pytree
class Plant:
    game: Game = static()
    grid: Grid = static()
    names: tuple[str, ...] = static()
    """Of the states, the controls, the disturbances and the margin."""
    dt: float = static()
    steps: int = static()

    def step(self, state: jax.Array, action: jax.Array, shares: jax.Array) -> Step:
        control = jnp.clip(jnp.ravel(action), *jnp.array(self.game.control))
        disturbance = within(self.game.disturbance, state, shares)
        end, least = self.game.step(state, control, disturbance, self.dt)
        margin = jnp.where(jnp.isfinite(end).all(), least, jnp.nan)
        return Step(wrap(self.grid, end), margin, control, disturbance)

    def begin(self, scenario: Scenario) -> tuple[jax.Array, jax.Array]:
        """The state, and the disturbance's shares for the steps to come."""
        start, signal = jnp.split(scenario["ev"], [len(self.grid)])
        return start, signal.reshape(self.steps, -1)

    def observe(self, state: tuple[jax.Array, jax.Array], scenario: Scenario, step: jax.Array) -> Observation:
        return {"state": state[0]}

    def advance(
        self, state: tuple[jax.Array, jax.Array], action: jax.Array, noise: jax.Array, scenario: Scenario
    ) -> tuple[Any, Step]:
        taken = self.step(state[0], action, state[1][0])
        return (taken.state, jnp.roll(state[1], -1, axis=0)), taken

    def ends(self, before: Any, record: Step, scenario: Scenario, step: jax.Array) -> jax.Array:
        return record.margin <= 0

    def measure(self, records: Step, actions: jax.Array, scenario: Scenario) -> dict[str, Any]:
        """What follows a loss does not count, since the user's model need not hold there."""
        start = self.begin(scenario)[0]
        states = jnp.vstack([start, records.state])
        margin = jnp.append(self.game.margin(start), records.margin)
        counted = jnp.arange(len(margin)) <= last_row(margin <= 0)
        least = jnp.where(counted, margin, jnp.inf).min()
        columns = jnp.column_stack(
            [states, from_start(records.control), from_start(records.disturbance), margin]
        ).T
        return {
            "signals": dict(zip(self.names, columns, strict=True)),
            "trace": jnp.where(counted, jnp.vstack([columns, self.dt * jnp.arange(len(margin))]), jnp.nan),
            "ended": margin <= 0,
            "cost": -least,
            "guide": -least,
            "states": states,
            "control": records.control,
            "disturbance": records.disturbance,
        }
