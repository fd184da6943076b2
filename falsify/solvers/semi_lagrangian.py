"""The semi-Lagrangian scheme for the least margin g that a controller can guarantee.

V(x) <- max over u, min over w, of min(least g while u and w are held, V(the state then reached)), which is
the Hamilton-Jacobi-Isaacs equation dV/dt + min(0, max_u min_w grad V . f) = 0 in discrete time. The
disturbance sees the control. It is stable for any hold, and a long hold means few interpolations.

What is stored and interpolated is the loss g - V. So the kinks of g cost no accuracy, V follows g beyond the
grid's edge, and a coordinate that only shifts g needs just one node.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from falsify.solvers.grid import Grid, interpolate


class Rules(Protocol):
    """A game in discrete time. Inputs are shares from 0 to 1 of their ranges, which may vary with the state."""

    @property
    def controls(self) -> Array:
        """The shares to try, one choice a row."""

    @property
    def disturbances(self) -> Array: ...

    def margin(self, state: Array) -> Array:
        """g, which is zero or less where the controller has lost."""

    def hold(self, state: Array, control: Array, disturbance: Array) -> tuple[Array, Array]:
        """The state after one hold, and the least margin on the way."""


class Moves(NamedTuple):
    """What each pair of inputs leads to from each state: (controls, disturbances, states, ...)."""

    end: Array
    end_margin: Array
    least_margin: Array


def moves(rules: Rules, states: Array) -> Moves:
    """From states (n, dimensions)."""

    def move(state: Array, control: Array, disturbance: Array) -> Moves:
        end, least = rules.hold(state, control, disturbance)
        return Moves(end, rules.margin(end), least)

    every = jax.vmap(jax.vmap(jax.vmap(move, (0, None, None)), (None, None, 0)), (None, 0, None))
    return every(states, rules.controls, rules.disturbances)


def onward(grid: Grid, loss: Array, possible: Moves) -> Array:
    """V where each move ends."""
    return possible.end_margin - interpolate(grid, loss, possible.end)


def back_up(grid: Grid, loss: Array, possible: Moves) -> Array:
    """V (n,) with one more hold to go than `loss` has."""
    return jnp.minimum(possible.least_margin, onward(grid, loss, possible)).min(axis=1).max(axis=0)


def sweep(rules: Rules, grid: Grid, states: Array, holds: int | Array) -> Array:
    """The loss at the grid's nodes, `states`, over a horizon of this many holds."""
    flat = states.reshape(-1, len(grid))
    possible, margin = moves(rules, flat), jax.vmap(rules.margin)(flat)

    def once(_: Array, loss: Array) -> Array:
        return (margin - back_up(grid, loss, possible)).reshape(loss.shape)

    return jax.lax.fori_loop(0, holds, once, jnp.zeros(states.shape[:-1], margin.dtype))


def best_choices(grid: Grid, loss: Array, possible: Moves) -> tuple[Array, Array]:
    """For each state, the rows of the optimal control and of the disturbance's best answer to it."""
    later = onward(grid, loss, possible)
    # Where the margin is least right now all moves tie, and the one that leads to the better place wins.
    payoff = jnp.minimum(possible.least_margin, later) + 1e-3 * later
    control = payoff.min(axis=1).argmax(axis=0)
    return control, jnp.take_along_axis(payoff.argmin(axis=1), control[None], axis=0)[0]
