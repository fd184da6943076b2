"""Regular grids over a box of states."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates

from falsify.core.arrays import Array
from falsify.core.errors import InputError

MOST_BYTES = 4e9


class Axis(NamedTuple):
    low: float
    high: float
    nodes: int
    """With one node, what is stored does not vary along this axis."""
    periodic: bool = False
    """Whether `high` is the same place as `low`, as for an angle. It then has no node of its own."""

    @property
    def points(self) -> Array:
        return np.linspace(self.low, self.high, self.nodes, endpoint=not self.periodic)

    @property
    def spacing(self) -> float:
        return (self.high - self.low) / max(self.nodes - (not self.periodic), 1)


Grid = tuple[Axis, ...]


def coarser(grid: Grid) -> Grid:
    return tuple(axis._replace(nodes=(axis.nodes + 1) // 2) for axis in grid)


def nodes(grid: Grid) -> jax.Array:
    """The states (*shape, dimensions)."""
    return jnp.asarray(np.stack(np.meshgrid(*(axis.points for axis in grid), indexing="ij"), axis=-1))


def wrap(grid: Grid, states: Any) -> jax.Array:
    """The same states (..., dimensions), with each periodic coordinate in its range."""
    low, high, _, periodic = map(np.array, zip(*grid, strict=True))
    return jnp.where(periodic, low + (states - low) % (high - low), states)


def nearest(grid: Grid, states: Array) -> tuple[Array, ...]:
    """The index of the node that is nearest to each of the states (n, dimensions)."""
    places = (np.rint((x - axis.low) / axis.spacing) for axis, x in zip(grid, states.T, strict=True))
    return tuple(place.clip(0, axis.nodes - 1).astype(int) for axis, place in zip(grid, places, strict=True))


@partial(jax.jit, static_argnums=0)
def interpolate(grid: Grid, values: Any, states: Any) -> jax.Array:
    """Multilinear, at states (..., dimensions). Beyond the box it keeps the value at the nearest point."""
    places = []
    for number, axis in enumerate(grid):
        place = (states[..., number] - axis.low) / axis.spacing
        if axis.periodic:
            values = jnp.concatenate([values, values.take(jnp.array([0]), axis=number)], axis=number)
        if axis.nodes > 1:
            places.append(place % axis.nodes if axis.periodic else jnp.clip(place, 0, axis.nodes - 1))
    return map_coordinates(values.squeeze(), places, order=1, mode="nearest")


def require_memory(
    shape: Sequence[int], bytes_per_node: float, advice: str, most: float = MOST_BYTES
) -> None:
    size = math.prod(map(int, shape)) * int(bytes_per_node)
    if size > most:
        raise InputError(
            f"A grid of {' x '.join(map(str, shape))} nodes needs about {-(-size // 10**9):,} GB, "
            f"but the limit is {most / 1e9:g} GB. {advice}"
        )
