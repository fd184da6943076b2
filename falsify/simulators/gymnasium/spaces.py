"""An observation or an action of any Gymnasium space as one vector of numbers, and back."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.simulators.gymnasium.recording import MAX_RECORDED

_ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class _Leaf(NamedTuple):
    path: tuple[Any, ...]
    space: Any
    places: range


class Layout:
    """`gymnasium.spaces.flatten` would not do: it makes a one-hot vector of a discrete value."""

    def __init__(self, space: Any, what: str) -> None:
        self._space, self._leaves, self.size = space, list[_Leaf](), 0
        for path, leaf in _leaves(space, (), what):
            self._leaves.append(_Leaf(path, leaf, range(self.size, self.size + math.prod(leaf.shape))))
            self.size = self._leaves[-1].places.stop
        self.continuous = self._where(lambda leaf: leaf.dtype.kind == "f")
        self.measured = self.continuous | self._where(_is_image)
        """Which numbers can be biased or noisy."""
        self.is_vector = isinstance(space, spaces.Box) and self.continuous.all() and len(space.shape) == 1

    def parts(self) -> dict[str, list[int]]:
        """The places behind each name, such as `2`, `goal` or `goal.0`. An image's pixels have no names."""
        parts: dict[str, list[int]] = {}
        for path, space, places in self._leaves:
            indices = np.ndindex(space.shape) if len(places) <= MAX_RECORDED else [()]
            grid = np.reshape(places, space.shape)
            for index in indices:
                names, inside = [*map(str, path), *map(str, index)], grid[index].ravel().tolist()
                for depth in range(1, len(names) + 1):
                    parts.setdefault(".".join(names[:depth]), []).extend(inside)
        return parts

    def through(self, send: Callable[[Any], Any], clip: bool) -> Callable[[Any], Any]:
        """`send`, which takes vectors, for values of the space. With `clip` they keep to its bounds."""
        space = self._space
        if isinstance(space, spaces.Discrete):
            return lambda value: send(int(value))
        if self.is_vector:  # Most are, and this is quicker.
            dtype, low, high, array, wide = space.dtype, space.low, space.high, np.array, np.dtype(float)
            if clip:
                return lambda x: np.minimum(np.maximum(send(array(x, wide)), low), high).astype(dtype)
            return lambda x: send(array(x, wide)).astype(dtype)
        return lambda value: self._restored(send(self.vector(value)), clip)

    def vector(self, value: Any) -> Array:
        parts = [np.ravel(reduce(getitem, leaf.path, value)) for leaf in self._leaves]
        return np.concatenate(parts, dtype=float)

    def _restored(self, vector: Array, clip: bool) -> Any:
        leaves = iter(self._leaves)

        def restore(space: Any) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: restore(inner) for key, inner in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(map(restore, space))
            places = next(leaves).places
            value = vector[places.start : places.stop].reshape(space.shape)
            if _is_image(space) or (clip and isinstance(space, spaces.Box)):
                value = np.clip(value, space.low, space.high)
            return (value if space.dtype.kind == "f" else np.rint(value)).astype(space.dtype)[()]

        return restore(self._space)

    def _where(self, test: Callable[[Any], bool]) -> Array:
        return np.repeat([test(x.space) for x in self._leaves], [len(x.places) for x in self._leaves])


def _is_image(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and bool((space.high == 255).all())


def _leaves(space: Any, path: tuple[Any, ...], what: str) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(inner, (*path, key), what)
    elif isinstance(space, _ARRAYS):
        yield path, space
    else:
        raise InputError(
            f"To disturb the {what}, the environment's {what}_space must hold a fixed count of numbers. "
            f"It has {space!r}."
        )
