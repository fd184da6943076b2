"""Two-player differential games of safety, for any dynamics in 2 to 4 dimensions.

V(x) = max over the control, min over the disturbance, of the least g(x(t)) within the horizon. This is the
game of Oh, Sohani and Peng, except that the controller maximises.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.solvers import semi_lagrangian
from falsify.solvers.grid import MOST_BYTES, Axis, Grid, coarser, interpolate, nodes, require_memory

Box = tuple[Any, Any]
"""The least and the greatest input: two numbers, or two vectors."""
Stepped = tuple[jax.Array, jax.Array]
"""The state after a step, and the least margin on the way."""
Method = Literal["level_set", "semi_lagrangian"]
LEAST_NODES, MOST_STEPS = 9, 100_000
SUBSTEPS = 4
"""Of the midpoint rule, while the inputs are held."""
HOLD_CELLS = 4
"""Each hold adds an interpolation's error, and long ones miss switches. Crossing this many cells is near the best."""


@dataclass(frozen=True)
class Game:
    """The functions are written in JAX, for one state. Inputs reach them as vectors."""

    dynamics: Callable[[jax.Array, jax.Array, jax.Array], jax.Array]
    """dx/dt = f(state, control, disturbance)."""
    margin: Callable[[jax.Array], jax.Array]
    """g(state), which is zero or less where the controller has lost."""
    control: Box | Callable[[jax.Array], Box]
    disturbance: Box | Callable[[jax.Array], Box]
    """Each a box, or a function from the state to a box."""
    levels: int = 2
    """Values tried of each input. Two, the box's corners, are exact if f is affine in the inputs."""

    def step(self, state: jax.Array, control: Any, disturbance: Any, seconds: float) -> Stepped:
        """With these inputs held."""
        return _integrate(
            lambda x: jnp.asarray(self.dynamics(x, control, disturbance)), self.margin, state, seconds
        )


def _integrate(velocity: Callable, margin: Callable, state: jax.Array, seconds: float) -> Stepped:
    def midpoint(carry: Stepped, _: None) -> tuple[Stepped, None]:
        x, dt = carry[0], seconds / SUBSTEPS
        x += dt * velocity(x + dt / 2 * velocity(x))
        return (x, jnp.minimum(carry[1], margin(x))), None

    return jax.lax.scan(midpoint, (state, margin(state)), length=SUBSTEPS)[0]


def _box(inputs: Box | Callable[[jax.Array], Box], state: jax.Array) -> jax.Array:
    """(2, inputs)."""
    return jnp.array(inputs(state) if callable(inputs) else inputs, dtype=float).reshape(2, -1)


def within(inputs: Box | Callable[[jax.Array], Box], state: jax.Array, share: jax.Array) -> jax.Array:
    low, high = _box(inputs, state)
    return low + share * (high - low)


@dataclass(frozen=True)
class Held:
    """The game with both inputs held for a while, at the same shares of their boxes."""

    game: Game
    controls: jax.Array
    disturbances: jax.Array
    seconds: float

    def margin(self, state: jax.Array) -> jax.Array:
        return self.game.margin(state)

    def velocity(self, state: jax.Array, control: jax.Array, disturbance: jax.Array) -> jax.Array:
        u, w = within(self.game.control, state, control), within(self.game.disturbance, state, disturbance)
        return jnp.asarray(self.game.dynamics(state, u, w))

    def velocities(self, state: jax.Array) -> jax.Array:
        every = jax.vmap(jax.vmap(self.velocity, (None, None, 0)), (None, 0, None))
        return every(state, self.controls, self.disturbances)

    def hold(self, state: jax.Array, control: jax.Array, disturbance: jax.Array) -> Stepped:
        return _integrate(lambda x: self.velocity(x, control, disturbance), self.margin, state, self.seconds)

    def best(self, grid: Grid, loss: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The shares of the optimal control, and of the disturbance's best answer to it."""
        u, w = semi_lagrangian.best_choices(grid, loss, semi_lagrangian.moves(self, state[None]))
        return self.controls[u[0]], self.disturbances[w[0]]

    def policies(self, grid: Grid, loss: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
        control, disturbance = self.best(grid, loss, state)
        return within(self.game.control, state, control), within(self.game.disturbance, state, disturbance)


class Play(NamedTuple):
    """From n starts, over T steps in which the inputs are held."""

    dt: float
    states: Array
    """(n, T + 1, dimensions)."""
    control: Array
    disturbance: Array
    """(n, T, inputs)."""
    least_margin: Array
    """(n,). The controller has won if this is above zero, and so not if it is NaN."""


@dataclass(frozen=True)
class Solution:
    grid: Grid
    value: Array
    """V at the nodes."""
    errors: Array
    """An estimate of the error at each node: how far V moves on a grid with half the nodes along each axis."""
    rules: Held
    _steps: int
    """Of `rules` in the horizon."""

    @property
    def winning_set(self) -> Array:
        """The nodes from which the disturbance wins against every control: the paper's B."""
        return self.value <= 0

    @cached_property
    def error(self) -> float:
        """The greatest of `errors` on the edge of the winning set, or anywhere if that has no edge."""
        modes = ["wrap" if axis.periodic else "nearest" for axis in self.grid]
        edge = ndimage.maximum_filter(self.winning_set, 3, mode=modes)
        edge &= ~ndimage.minimum_filter(self.winning_set, 3, mode=modes)
        return float((self.errors[edge] if edge.any() else self.errors).max())

    def value_at(self, states: Any) -> Array:
        """V at states (..., dimensions); NaN outside the grid, where nothing is known."""
        states = self._checked(states)
        low, high = np.array([(-np.inf, np.inf) if a.periodic else (a.low, a.high) for a in self.grid]).T
        inside = ((low <= states) & (states <= high)).all(axis=-1)
        return np.where(inside, interpolate(self.grid, self.value, states), np.nan)

    def policies(self, states: Any) -> tuple[Array, Array]:
        """The optimal control and disturbance (..., inputs) at these states, with the whole horizon ahead."""
        states = self._checked(states)
        inputs = self._best(self.loss, states.reshape(-1, len(self.grid)))
        control, disturbance = (np.asarray(x).reshape(*states.shape[:-1], x.shape[-1]) for x in inputs)
        return control, disturbance

    def play(self, starts: Any, controller: Callable[[jax.Array], Any] | None = None) -> Play:
        """A controller, by default the optimal one, against the optimal disturbance over the horizon.

        The controller is a JAX function of the state, and is clipped to its box. The disturbance is in the
        loop, since a sequence recorded against one controller may leave its set against another.
        """

        def advance(loss: jax.Array, state: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, ...]]:
            rules = self.rules
            if controller:
                action = jnp.clip(jnp.ravel(jnp.asarray(controller(state))), *_box(rules.game.control, state))
                rules = replace(rules, game=replace(rules.game, control=(action, action)))
            u, w = rules.policies(self.grid, loss, state)
            end, least = rules.game.step(state, u, w, rules.seconds)
            return end, (end, u, w, least)

        def run(loss: jax.Array, start: jax.Array) -> tuple[jax.Array, ...]:
            ends, u, w, least = jax.lax.scan(partial(advance, loss), start, length=self._steps)[1]
            return jnp.vstack([start, ends]), u, w, jnp.where(jnp.isfinite(ends).all(), least.min(), jnp.nan)

        starts = self._checked(starts).reshape(-1, len(self.grid))
        played = jax.jit(jax.vmap(run, (None, 0)))(self.loss, starts)
        return Play(self.rules.seconds, *map(np.asarray, played))

    def tests(self, band: tuple[float, float], count: int, seed: int = 0) -> Play:
        """Up to `count` nodes with V inside the band, each with the optimal play: a witness that it can be won.

        In each, the margin starts above the band, so that even the best controller is pressed.
        """
        if not 0 <= band[0] < band[1] or count < 1:
            raise InputError(
                f"Give a band with 0 <= low < high and a count of 1 or more, not {band} and {count}."
            )
        critical = (band[0] < self.value) & (self.value < band[1]) & (self.value + self.loss > band[1])
        starts = np.random.default_rng(seed).permutation(np.asarray(nodes(self.grid))[critical])
        played = self.play(starts[: 2 * count])
        won = np.flatnonzero(played.least_margin > 0)[:count]
        return Play(played.dt, *(rows[won] for rows in played[1:]))

    def _checked(self, states: Any) -> Array:
        states = np.asarray(states, dtype=float)
        if states.shape[-1:] != (len(self.grid),):
            raise InputError(f"States need the shape (..., {len(self.grid)}), but have {states.shape}.")
        return states

    @cached_property
    def loss(self) -> jax.Array:
        """g - V at the nodes: how far the margin shrinks under the best play."""
        return margins(self.rules.game, self.grid) - self.value

    @cached_property
    def _best(self) -> Callable[[jax.Array, Array], tuple[jax.Array, jax.Array]]:
        return jax.jit(jax.vmap(partial(self.rules.policies, self.grid), (None, 0)))


def solve(
    game: Game,
    axes: Sequence[Axis],
    horizon: float,
    method: Method = "level_set",
    most_bytes: float = MOST_BYTES,
) -> Solution:
    """`level_set` is the more accurate on a given grid, and `semi_lagrangian` the faster."""
    grid = tuple(axis._replace(low=float(axis.low), high=float(axis.high)) for axis in axes)
    sizes = _check(game, grid, horizon, method)
    # Roughly, the bytes of each scheme's work arrays for an axis, and of a number that is kept for each move.
    work, moves = (100 if method == "level_set" else 12), game.levels ** sum(sizes)
    per_node = work * len(grid) + 12 * moves * (len(grid) + 2)
    require_memory([axis.nodes for axis in grid], per_node, "Use fewer nodes.", most_bytes)
    levels = np.linspace(0, 1, game.levels)
    controls, disturbances = (jnp.array(list(itertools.product(levels, repeat=size))) for size in sizes)
    crossings = _crossings(Held(game, controls, disturbances, 0.0), grid) * horizon
    if crossings > MOST_STEPS:
        raise InputError(
            f"The horizon needs over {MOST_STEPS:,} steps on this grid. Shorten it, or use fewer nodes."
        )

    def value(grid: Grid, holds: int) -> jax.Array:
        rules, margin = Held(game, controls, disturbances, horizon / holds), margins(game, grid)
        if method == "semi_lagrangian":
            return margin - jax.jit(lambda x: semi_lagrangian.sweep(rules, grid, x, holds))(nodes(grid))
        from falsify.solvers import level_set  # It brings in flax, which is slow to import.

        return level_set.evolve(rules.velocities, grid, margin, horizon)

    half = max(math.ceil(crossings / HOLD_CELLS / 2), 1)
    fine, coarse = value(grid, 2 * half), interpolate(coarser(grid), value(coarser(grid), half), nodes(grid))
    errors = np.asarray(jnp.abs(fine - coarse))
    if not np.isfinite(errors).all():
        raise InputError(
            "The value is not finite. Check that the dynamics and margin are, near the grid too."
        )
    steps = max(math.ceil(crossings), 1)
    return Solution(
        grid, np.asarray(fine), errors, Held(game, controls, disturbances, horizon / steps), steps
    )


def margins(game: Game, grid: Grid) -> jax.Array:
    return jax.jit(jnp.vectorize(game.margin, signature="(d)->()"))(nodes(grid))


def _crossings(rules: Held, grid: Grid) -> float:
    """The most cells that a state crosses in a second, along any one axis."""

    def rate(state: jax.Array) -> jax.Array:
        boxes = [_box(inputs, state) for inputs in (rules.game.control, rules.game.disturbance)]
        ordered = jnp.concatenate([low <= high for low, high in boxes]).all()
        cells = jnp.abs(rules.velocities(state)) / jnp.array([axis.spacing for axis in grid])
        sound = ordered & jnp.isfinite(cells).all() & jnp.isfinite(rules.margin(state))
        return jnp.where(sound, cells.max(), jnp.nan)

    states = nodes(grid).reshape(-1, len(grid))
    rates = np.asarray(jax.jit(jax.vmap(rate))(states))
    if np.isnan(rates).any():
        raise InputError(
            f"At the state {np.asarray(states[np.isnan(rates).argmax()])}, the dynamics or the margin is not finite, "
            "or a box is not (least, greatest)."
        )
    return float(rates.max())


def _check(game: Game, grid: Grid, horizon: float, method: str) -> tuple[int, int]:
    """Also returns the numbers of controls and of disturbances."""
    if method not in ("level_set", "semi_lagrangian"):
        raise InputError(f"Unknown method {method!r}. Use 'level_set' or 'semi_lagrangian'.")
    if not 2 <= len(grid) <= 4:
        raise InputError(f"A game has 2 to 4 axes, not {len(grid)}.")
    for axis in grid:
        if axis.nodes < LEAST_NODES or not -math.inf < axis.low < axis.high < math.inf:
            raise InputError(f"{axis} needs finite ends in rising order, and {LEAST_NODES} nodes or more.")
    if not 0 < horizon < math.inf or game.levels < 2:
        raise InputError(f"Give a horizon above 0 and levels of 2 or more, not {horizon} and {game.levels}.")
    state = jnp.array([axis.low for axis in grid])
    control, disturbance = _box(game.control, state)[0], _box(game.disturbance, state)[0]
    shapes = jnp.shape(jnp.asarray(game.dynamics(state, control, disturbance))), jnp.shape(game.margin(state))
    if shapes != (state.shape, ()):
        raise InputError(
            f"The dynamics must return {len(grid)} numbers and the margin one, but their shapes are {shapes}."
        )
    return len(control), len(disturbance)
