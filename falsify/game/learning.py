"""`system.data`: the disturbance set Omega(x) of Oh, Sohani and Peng, learned from the user's logs."""

from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.game.settings import OwnGameConfig
from falsify.game.svdd import FOLDS, envelope, folds
from falsify.readers.files import data_files
from falsify.readers.table import Column, read_table
from falsify.solvers.grid import Axis, Grid, interpolate, wrap

LEAST_ROWS, MOST_ROWS = 100, 10_000
"""More rows are thinned evenly, since the fit's time grows with their square."""
NODES = {1: 65, 2: 41, 3: 21, 4: 11}
"""Of the set along each state, by the number of states that it depends on."""
LEVELS = 201
"""Of each disturbance, so that a bound is known to half a percent of its range."""
TAIL = 0.025
"""The share of the rows at each end of a disturbance's range that counts as its tail."""


@dataclass(frozen=True, eq=False)
class LearnedSet:
    """A function from the state to the least and the greatest disturbance, linear between its nodes."""

    grid: Grid
    columns: list[int]
    """The states that it depends on."""
    bounds: Array
    """(2, disturbances, *nodes)."""

    def __call__(self, state: jax.Array) -> tuple[jax.Array, jax.Array]:
        known = state[..., jnp.array(self.columns)]
        each = jax.vmap(lambda table: interpolate(self.grid, table, known), out_axes=-1)
        return each(self.bounds[0]), each(self.bounds[1])


def learn(path: Path, config: OwnGameConfig, grid: Grid) -> tuple[LearnedSet, dict[str, float]]:
    """The set, and the shares of all rows and of the tails that it holds when it is learned without them."""
    columns, states, disturbances, track = _read(path, config)
    states = np.asarray(wrap(grid, states))
    axes = tuple(Axis(grid[column].low, grid[column].high, NODES[len(columns)]) for column in columns)

    def fit(rows: Array) -> LearnedSet:
        rows, bounds = rows[:: -(-len(rows) // MOST_ROWS)], []
        for values, ends in zip(disturbances.T, config.disturbance.values(), strict=True):
            samples, levels = np.column_stack([states[:, columns], values])[rows], Axis(*ends, LEVELS)
            # A kernel that is narrower than a cell could hide the whole set between two nodes.
            widths = np.maximum(samples.std(axis=0), [axis.spacing for axis in (*axes, levels)])
            low, high = envelope(samples, widths, config.nu, axes, levels)
            # Where the logs say nothing, anything may happen.
            bounds.append([np.where(low < high, low, ends[0]), np.where(low < high, high, ends[1])])
        return LearnedSet(axes, columns, np.swapaxes(bounds, 0, 1))

    fold, inside = folds(track), np.zeros(len(track), dtype=bool)
    for number in range(FOLDS):
        low, high = fit(np.flatnonzero(fold != number))(jnp.asarray(states))
        inside |= (fold == number) & np.asarray((low <= disturbances) & (disturbances <= high)).all(axis=1)
    usual = np.quantile(disturbances, [TAIL, 1 - TAIL], axis=0)
    tail = ((disturbances <= usual[0]) | (disturbances >= usual[1])).any(axis=1)
    quality = {"coverage": float(inside.mean()), "tail_coverage": float(inside[tail].mean())}
    return fit(np.arange(len(track))), quality | {"samples": len(track)}


def _read(path: Path, config: OwnGameConfig) -> tuple[list[int], Array, Array, Array]:
    """Which states all logs have, the states (NaN for the others), the disturbances, and each row's file."""
    wanted = {name: Column.headed(name, {}) for name in (*config.states, *config.disturbance)}
    parts = []
    for file in data_files(path, (".csv", ".tsv"), "logs"):
        table = read_table(file, wanted, lean=True)
        blank = np.full(len(table.rows), np.nan)
        parts.append(
            np.column_stack([table.numbers(name) if name in table.found else blank for name in wanted])
        )
    states, disturbances = np.hsplit(np.vstack(parts), [len(config.states)])
    columns = np.flatnonzero(np.isfinite(states).all(axis=0)).tolist()
    if not columns or np.isnan(disturbances).any() or len(states) < LEAST_ROWS:
        raise InputError(
            f"system.data={path} needs {LEAST_ROWS} rows or more, and in every table columns headed "
            f"{' and '.join(config.disturbance)}, with the same one or more of {', '.join(config.states)}."
        )
    for values, (name, (low, high)) in zip(disturbances.T, config.disturbance.items(), strict=True):
        if np.mean((values < low) | (values > high)) > config.nu:
            raise InputError(
                f"In system.data={path}, {name} runs from {values.min():g} to {values.max():g}, beyond "
                f"system.disturbance.{name}={[low, high]}. Widen that range, or check the units."
            )
    return columns, states, disturbances, np.repeat(np.arange(len(parts)), list(map(len, parts)))
