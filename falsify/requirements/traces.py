"""What a user's simulator returned, checked and put into one form."""

import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.ev.waveform import Waveform
from falsify.requirements.stl.exact import SignalError
from falsify.requirements.stl.semantics import TraceError

INPUT = "input."
"""With this before it, a name means the input, whatever the simulator returns."""


class Unfinished(NamedTuple):
    """Signals of a simulation that stopped before its time. They settle only what no sequel could change."""

    signals: Mapping[str, Any]
    reason: str
    erred: bool = False
    """Whether a fault stopped it. Its signals can then show a failure, but never a pass."""


class Terminated(NamedTuple):
    """Signals of an episode that reached a terminal state. What has not happened by then never will."""

    signals: Mapping[str, Any]


def read_costs(output: Any, count: int | None, what: str = "The cost") -> Array:
    """`count` costs from a vectorised call, or with None, one from a plain call."""
    if isinstance(output, Mapping) and "cost" in output:
        output = output["cost"]
    if isinstance(output, Mapping):
        raise TraceError("Expected a cost, but got signals. Judge signals with system.requirements.")
    costs = _array(output, what)
    if costs.dtype.kind == "U" or costs.size != (count or 1) or (count and costs.shape[:1] != (count,)):
        wanted = "one number" if count is None else f"{count} numbers, one for each row"
        raise TraceError(f"{what} must be {wanted}, but is {reprlib.repr(output)} with shape {costs.shape}.")
    return costs.astype(float).reshape(-1)


def read_measures(output: Any, count: int | None, names: Sequence[str]) -> Array:
    """(n, names), from a dict of numbers or, as means over time, from `Traces`."""
    columns = []
    for name in names:
        if not isinstance(output, Mapping):
            raise SignalError(f'keep.{name}: the simulator must return {{"cost": ..., "{name}": ...}}.')
        if name not in output:
            raise SignalError(f"keep.{name}: the simulator returns only {', '.join(output)}.")
        values = output[name]
        if isinstance(output, Traces) and values.dtype.kind != "U":
            time = output["time"]
            span = np.ptp(time, axis=1)
            values = np.trapezoid(values.astype(float), time) / span if span.all() else values.mean(axis=1)
        columns.append(read_costs(values, count, f"'{name}'"))
    return np.column_stack(columns)


def as_signals(output: Any) -> Any:
    """Anything with `items`, which a data frame has too."""
    output = output.signals if isinstance(output, Unfinished | Terminated) else output
    if isinstance(output, tuple | list) and len(output) == 2 and isinstance(output[1], Mapping):
        return {**output[1], "time": output[0]}
    if not hasattr(output, "items"):
        raise TraceError(f"Expected a dict of time and named signals, but got {reprlib.repr(output)}.")
    return output


def split_index(name: str) -> tuple[str, int]:
    """`x[2]` as ("x", 2)."""
    if indexed := re.fullmatch(r"(.+)\[(\d+)\]", name):
        return indexed[1], int(indexed[2])
    raise KeyError(name)


class Traces(Mapping[str, Array]):
    """Signals of shape (n, time) by name. `x[2]` is a part of the vector signal `x`."""

    def __init__(self, output: Any, count: int | None, inputs: Mapping[str, Any]) -> None:
        """`output` is of `count` scenarios or, with None, of one and without the first axis.

        The inputs are signals too, unless the output has one of the same name.
        """
        self.broken_off = output.reason if isinstance(output, Unfinished) else ""
        self.erred = isinstance(output, Unfinished) and output.erred
        self.terminated = isinstance(output, Terminated)
        output = as_signals(output)
        arrays = {str(name): _array(values, f"Signal '{name}'") for name, values in output.items()}
        self.count, self.returned = count or 1, tuple(arrays)
        self._arrays = arrays if count else {name: values[None] for name, values in arrays.items()}
        if "time" not in arrays and any(values.ndim > 1 for values in self._arrays.values()):
            raise TraceError(f"The signals have no 'time' with their time stamps, only: {', '.join(arrays)}.")
        time = arrays.get("time", np.zeros(1))
        if time.dtype.kind == "U" or not time.ndim or time.shape[:-1] not in ((), (count,)):
            raise TraceError(f"'time' must be a list of time stamps, but is {reprlib.repr(output['time'])}.")
        self.shared = time.ndim == 1 or bool((time == time[0]).all())
        """Whether all scenarios have the same time stamps."""
        self.shape = (self.count, time.shape[-1])
        self._arrays["time"] = (
            time.reshape(self.shape) if self.count == 1 else np.broadcast_to(time, self.shape)
        )
        for name, values in self._arrays.items():
            if values.shape[:2] not in (self.shape, self.shape[:1]):
                raise TraceError(
                    f"Signal '{name}' has shape {arrays[name].shape}, but one value for each time stamp "
                    f"is {self.shape if count else self.shape[1:]}."
                )
        self._inputs = inputs
        parts = [(name, values.ndim, values.shape[2:]) for name, values in self._arrays.items()]
        self.layout = (parts, list(inputs), self.shape[1] > 1)
        """All that decides whether a requirement's names fit: not the values, nor how many there are."""

    def with_nan(self) -> dict[int, str]:
        """For each scenario with a NaN, a signal that has it. Others computed from it cannot be trusted."""
        return {
            row: name
            for name, values in self._arrays.items()
            if values.dtype.kind == "f" and values.size and np.isnan(values.min())
            for row in np.flatnonzero(np.isnan(values).reshape(self.count, -1).any(axis=1)).tolist()
        }

    def varies(self, name: str) -> bool:
        """Whether it was given for each of several time stamps, and not as a single value."""
        return self.shape[1] > 1 and self._find(name).ndim > 1

    def is_input(self, name: str) -> bool:
        return name not in self.returned and self._input(name) is not None

    def shadows(self, name: str) -> bool:
        """Whether the simulator returned it, and an input has its name too."""
        return name in self.returned and name in self._inputs

    def _input(self, name: str) -> Any:
        return self._inputs.get(name if name in self._inputs else name.removeprefix(INPUT))

    def __getitem__(self, name: str) -> Array:
        values = self._find(name)
        if values.ndim > 2:
            raise KeyError(name)
        return values if values.ndim == 2 else np.broadcast_to(values[:, None], self.shape)

    def _find(self, name: str) -> Array:
        if name not in self._arrays and self.is_input(name):
            values = self._sample(self._input(name))
            self._arrays[name] = values.astype(str) if values.dtype == object else values
        if name not in self._arrays:
            vector, index = split_index(name)
            whole = self._find(vector)
            if whole.ndim > 2 and index < whole.shape[2]:
                return whole[:, :, index]
        return self._arrays[name]

    def _sample(self, value: Any) -> Array:
        time = self._arrays["time"]
        if not isinstance(value, Waveform):
            return np.reshape(value, self.count)
        if self.shared:
            return value(time[0]).reshape(self.shape)
        return np.asarray(value.by_row(time))

    def __iter__(self) -> Iterator[str]:
        """The names as they are shown to the user: `x[0..3]` stands for four."""
        for name, values in self._arrays.items():
            yield name + "".join(f"[0..{size - 1}]" for size in values.shape[2:])
        yield from (name for name in self._inputs if name not in self._arrays)

    def __len__(self) -> int:
        return len(self._arrays.keys() | self._inputs.keys())


def detached(values: Any) -> Any:
    """PyTorch gives NumPy no tensor that has a gradient or is on a GPU."""
    if isinstance(values, list | tuple) and values and hasattr(values[-1], "detach"):
        return [detached(value) for value in values]
    return values.detach().cpu() if hasattr(values, "detach") else values


def _array(values: Any, what: str) -> Array:
    try:
        values = detached(values)
        # A masked value is a missing one, and `asarray` would show whatever lies under the mask.
        array = np.asarray(values.astype(float).filled(np.nan) if hasattr(values, "filled") else values)
        if array.dtype.kind == "O" and values is not None:
            array = array.astype(str if all(isinstance(value, str) for value in array.flat) else float)
        if array.dtype.kind in "biufU":
            return array
    except (TypeError, ValueError):
        pass
    raise TraceError(f"{what} must be made of real numbers, but is {reprlib.repr(values)}.")
