"""The car-following game: the least gap that the best ego can guarantee against any lead in the set.

Moves are the simulator's own steps, delay included. The gap only shifts V, so the grid has one node along it.
The best inputs seldom switch, so they are held for a second, which leaves few interpolations to add error.
"""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from falsify.cases.following import dynamics as following
from falsify.cases.following.dynamics import Pair
from falsify.cases.following.lead_set import LeadSet
from falsify.cases.following.settings import FollowingConfig
from falsify.core.arrays import Array
from falsify.core.controller import pytree, static
from falsify.execution.compiled import Compiled
from falsify.game.solvable import ValueFunction
from falsify.solvers.grid import Axis, Grid, coarser, nodes
from falsify.solvers.semi_lagrangian import back_up, best_choices, moves, sweep

HOLD = 1.0
GAP_NODES = 26
"""Of the value as it is stored."""
NODE_BYTES = 500 + 8 * GAP_NODES
NEAR = 4
"""An error at one node counts for this many to each side, since two grids may agree at a node by chance."""


@pytree
class Rules:
    lead_set: LeadSet
    accel: tuple[float, float]
    dt: float
    steps: int = static()
    delay_steps: int = static()
    """Steps at the start of the hold in which the ego keeps its speed."""

    @property
    def controls(self) -> jax.Array:
        return jnp.array([0.0, 1.0])

    @property
    def disturbances(self) -> jax.Array:
        return self.controls

    def margin(self, state: jax.Array) -> jax.Array:
        return state[0]

    def hold(
        self, state: jax.Array, control: jax.Array, disturbance: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        command = self.accel[0] + control * (self.accel[1] - self.accel[0])

        def advance(step: jax.Array, carry: tuple[Pair, jax.Array]) -> tuple[Pair, jax.Array]:
            pair, ego = carry[0], jnp.where(step < self.delay_steps, 0, command)
            taken = following.step(pair, ego, self.lead_set.accel(pair.lead_speed, disturbance), self.dt)
            return taken.end, jnp.minimum(carry[1], taken.least_gap)

        end, least = jax.lax.fori_loop(0, self.delay_steps + self.steps, advance, (Pair(*state), state[0]))
        return jnp.stack(end), least


@partial(jax.jit, static_argnums=0)
def _solve(grid: Grid, rules: Rules, holds: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The loss once the delay is over, the loss from the start, and how far a coarser grid moves that.

    The delay enters once, as a first move: the ego's best input needs no news of the lead, so late news
    costs it nothing more.
    """
    first, prompt = moves(rules, nodes(grid).reshape(-1, 3)), replace(rules, delay_steps=0)
    later, rough = (sweep(prompt, each, nodes(each), holds) for each in (grid, coarser(grid)))
    value = back_up(grid, later, first)
    moved = jnp.abs(value - back_up(coarser(grid), rough, first))
    return later, -value.reshape(later.shape[1:]), moved.reshape(later.shape[1:])


def _look_ahead(grid: Grid, parameters: tuple[Rules, jax.Array], row: dict[str, Any]) -> dict[str, jax.Array]:
    """One move from the very state, rather than an interpolation, which would round off V's kinks."""
    rules, loss = parameters
    possible = moves(rules, row["ev"][None])
    control, disturbance = (rules.controls[choice[0]] for choice in best_choices(grid, loss, possible))
    return {
        "value": back_up(grid, loss, possible)[0],
        "ego_policy": rules.accel[0] + control * (rules.accel[1] - rules.accel[0]),
        "lead_policy": rules.lead_set.accel(row["ev"][2], disturbance),
    }


@dataclass(frozen=True)
class Value(ValueFunction):
    """Its errors [m] are large only where the lead's set changes abruptly."""

    rules: Rules
    later_loss: Array
    closing: Array
    """gap - V at the nodes (ego speed, lead speed): the most that the gap closes under the best play."""

    @classmethod
    def solve(cls, lead_set: LeadSet, config: FollowingConfig) -> Self:
        accel, dt = config.accel, config.dt
        rules = Rules(lead_set, accel, dt, round(HOLD / dt), config.delay_steps)
        grid = (Axis(0, config.max_gap, 1), *[Axis(0, config.top_speed, config.nodes)] * 2)
        # With the first move, this covers a full stop. Once the ego stands, the gap cannot close.
        holds = math.ceil(config.top_speed / -accel[0] / (rules.steps * dt)) - 1
        began = time.perf_counter()
        executable = _solve.lower(grid, rules, holds).compile()
        compiled = time.perf_counter()
        later, closing, moved = jax.device_get(executable(rules, holds))
        # A car that stops at the end of a step goes up to a dt^2 / 8 farther than in continuous time.
        stepping = max(-accel[0], -float(lead_set.low.min())) * dt**2 / 8 + 1e-3
        errors = ndimage.maximum_filter(moved, 2 * NEAR + 1)[None] + stepping
        seconds = {"solve": time.perf_counter() - compiled, "compile": compiled - began}
        return cls(grid, errors, float(errors.max()), seconds, rules, later, closing)

    def at(self, states: Array) -> Array:
        return states[:, 0] + self._ahead(states, "value")["value"]

    def arrays(self) -> dict[str, Array]:
        """The optimal accelerations are over the two speeds, since the gap plays no part."""
        gap, speeds = np.linspace(0, self.grid[0].high, GAP_NODES), self.grid[1].points
        states = np.stack(np.meshgrid(0.0, speeds, speeds, indexing="ij"), axis=-1).reshape(-1, 3)
        best = self._ahead(states, "ego_policy", "lead_policy")
        value = gap[:, None, None].astype(np.float32) - self.closing
        axes = {"gap": gap, "ego_speed": speeds, "lead_speed": speeds}
        policies = {name: accel.reshape(self.closing.shape) for name, accel in best.items()}
        return axes | policies | {"value": value, "error": np.array(self.error)}

    def _ahead(self, states: Array, *keys: str) -> dict[str, Array]:
        return self._compiled({"ev": states * [0, 1, 1]}, keys)

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(partial(_look_ahead, self.grid), (self.rules, self.later_loss), chunk=1024, workers=1)
