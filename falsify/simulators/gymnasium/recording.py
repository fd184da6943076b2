"""From what an environment returns in each step to signals over time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.traces import detached

MAX_RECORDED = 4096
"""An observation with more numbers than this, such as an image, is not kept as a signal."""
IMMUTABLE = frozenset({bool, int, float, str, np.bool_, np.int64, np.float32, np.float64})

Signals = dict[str, Array]


def copied(value: Any) -> Any:
    """The numbers and text in nested dicts and tuples, with None for the rest. Environments reuse their arrays."""
    kind = type(value)
    if kind in IMMUTABLE:
        return value
    if kind is np.ndarray:
        return value.copy() if value.size <= MAX_RECORDED else None
    if kind is dict or isinstance(value, Mapping):
        return {key: item if type(item) in IMMUTABLE else copied(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(copied, value))
    if isinstance(value, int | float | str | list) or hasattr(value, "__array__"):
        try:
            return copied(np.asarray(detached(value)))
        except (ValueError, TypeError):  # a ragged list, or a type that NumPy lacks
            pass
    return None


def packed_form(value: Any) -> tuple[Any, Any]:
    """The type and shape of the arrays that are kept as their bytes, which takes a third of the time of a copy."""
    packs = type(value) is np.ndarray and value.dtype.kind in "biuf" and 0 < value.size <= MAX_RECORDED
    return (value.dtype, value.shape) if packs else (None, None)


def unpacked(values: list[Any], dtype: Any, shape: Any) -> list[Any] | Array:
    """From copies, and bytes of this form."""
    if set(map(type, values)) == {bytes}:
        return np.frombuffer(b"".join(values), dtype).reshape(-1, *shape)
    return [np.frombuffer(x, dtype).reshape(shape) if type(x) is bytes else x for x in values]


def columns(name: str, values: list[Any] | Array) -> Iterator[tuple[str, Array, bool]]:
    """Each signal that all these copies hold, and whether it is late.

    A late one, such as the reward, is missing after the reset. It is of the whole step, so the first begins at 0.
    """
    if isinstance(last := values[-1], dict):
        for key in last:
            inner = [value.get(key) if type(value) is dict else None for value in values]
            yield from columns(f"{name}.{key}".lstrip("."), inner)
    elif isinstance(last, tuple):
        for index in range(len(last)):
            inner = [x[index] if type(x) is tuple and index < len(x) else None for x in values]
            yield from columns(f"{name}[{index}]", inner)
    elif last is not None:
        late = values[0] is None
        try:
            column = np.array([values[1], *values[1:]] if late else values)
        except ValueError:  # Its shape changes.
            return
        if column.dtype.kind in "biufU":
            yield name, column, late


def flatten(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """The numbers and text of one moment."""
    return ((part, column) for part, column, _ in columns(name, [copied(value)]))


def same_signals(one: Signals, other: Signals) -> bool:
    return one.keys() == other.keys() and all(
        np.array_equal(x, other[name], equal_nan=x.dtype.kind == "f") for name, x in one.items()
    )
