"""The space of a user's named inputs. An EV is one flat vector of all their values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.section import check
from falsify.core.space import Region, Space
from falsify.ev.disturbances import Disturbance
from falsify.ev.settings import SignalConfig
from falsify.ev.variable import Interpolation, Variable
from falsify.ev.waveform import Waveform

MAX_SIZE = 100_000


@dataclass(frozen=True)
class Input:
    name: str
    variable: Variable
    points: int = 1
    interpolation: Interpolation | None = None
    """None for a constant."""
    times_of: str | None = None
    """The signal whose `Waveform.inner_times` these are. The user's code does not get them as an input."""
    is_place: bool = False
    """Whether it only says where a scenario takes place, so that it has no nominal value and no safe limit."""


def signal_inputs(config: SignalConfig, duration: float, section: str = "ev.signals") -> list[Input]:
    """The values of all the signals, and then the times of those whose timing is free."""
    inputs, times = [], []
    for name, variable in (config.signals or {}).items():
        points = variable.points or config.points
        interpolation = variable.interpolation or ("hold" if variable.discrete else config.interpolation)
        if interpolation != "hold" and variable.discrete:
            raise InputError(
                f"{section}.{name} takes separate values only, so its interpolation must be hold."
            )
        inputs.append(Input(name, variable, points, interpolation if points > 1 else "hold"))
        inner = points - (1 if interpolation == "hold" else 2)
        if (variable.timing or config.timing) == "free" and inner > 0:
            times.append(Input(f"{name}.time", Variable(low=0, high=duration), inner, times_of=name))
    return inputs + times


def disturbance_inputs(given: Mapping[str, Disturbance], duration: float) -> list[Input]:
    """The constants, and then the signals, which span this duration."""
    signals = SignalConfig.model_construct(signals={name: x for name, x in given.items() if x.is_signal})
    constants = [Input(name, form) for name, form in given.items() if not form.is_signal]
    return constants + signal_inputs(signals, duration, "disturbances")


@dataclass(frozen=True)
class Inputs(Space):
    inputs: tuple[Input, ...]
    columns: tuple[slice, ...]
    """Where each input lies in the EV."""
    duration: float
    """Of the signals."""
    named: bool
    """If not, the user's code takes the vector itself."""
    constraints: tuple[Callable[[Array], Array], ...] = ()
    region: Region | None = None
    """Where the inputs lie, taken two by two as points. It is among the constraints too."""
    bounded: bool = True
    """False if the box is only a scale for distances, as under `prior=normal`."""

    @classmethod
    def of(cls, inputs: Sequence[Input], duration: float = 0.0, named: bool = True) -> Self:
        ends = np.cumsum([0, *(item.points for item in inputs)]).tolist()
        if ends[-1] > MAX_SIZE:
            raise InputError(f"The inputs have {ends[-1]:,} values in all; the limit is {MAX_SIZE:,}.")
        boxes = np.array([item.variable.box() for item in inputs], dtype=float)
        low, high = np.repeat(boxes, np.diff(ends), axis=0).T
        return cls(low, high, tuple(inputs), tuple(map(slice, ends, ends[1:])), duration, named)

    @classmethod
    def disturbing(cls, given: Mapping[str, Disturbance], duration: float) -> Self | None:
        return cls.of(disturbance_inputs(given, duration), duration) if given else None

    @classmethod
    def declare(cls, **inputs: Any) -> Self:
        """Constant inputs, each in any form of `system.inputs`. An EV has a column for each, in this order."""
        return cls.of([Input(name, check(Variable, form, name)) for name, form in inputs.items()])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.inputs if not item.times_of)

    @property
    def time_columns(self) -> dict[str, slice]:
        """For each signal with free timing, where its times lie in the EV. They are stored unsorted."""
        return {
            x.times_of: columns for x, columns in zip(self.inputs, self.columns, strict=True) if x.times_of
        }

    def canonical(self, ev: Array) -> Array:
        ev = ev.copy()
        for columns in self.time_columns.values():
            ev[..., columns].sort(axis=-1)
        return ev

    def uniform(self) -> Self:
        """The same inputs without their distributions and weights."""
        for item in self.inputs:
            if item.variable.choices is None and None in (item.variable.low, item.variable.high):
                raise InputError(
                    f"The input '{item.name}' needs low and high to be uniform. Or use prior=declared."
                )
        return replace(
            self, inputs=tuple(replace(item, variable=item.variable.uniform()) for item in self.inputs)
        )

    def arguments(self, ev: Any) -> dict[str, Any]:
        """One EV or a batch, by name: arrays for constants, and `Waveform`s for signals."""
        arguments: dict[str, Any] = {}
        for item, columns in zip(self.inputs, self.columns, strict=True):
            values = item.variable.values(ev[..., columns])
            if item.times_of:
                arguments[item.times_of] = replace(arguments[item.times_of], inner_times=values)
            elif item.interpolation is None:
                arguments[item.name] = values[..., 0]
            else:
                arguments[item.name] = Waveform(values, self.duration, item.interpolation)
        return arguments

    def scenario(self, ev: Array) -> dict[str, Any]:
        """One EV by name, with constants as plain Python values."""
        return {k: v if isinstance(v, Waveform) else v.item() for k, v in self.arguments(ev).items()}

    def table(self, ev: Array) -> Mapping[str, Array]:
        """A batch as columns for people to read."""
        table: dict[str, Array] = {}
        for name, value in self.arguments(ev).items():
            if isinstance(value, Waveform):
                table |= {f"{name}[{i}]": column for i, column in enumerate(value.values.T)}
                if value.inner_times is not None:
                    inner = value.times.T[1 : 1 + value.inner_times.shape[-1]]
                    table |= {f"{name}.time[{i}]": column for i, column in enumerate(inner, 1)}
            else:
                table[name] = value
        return table

    def allows(self, ev: Array) -> Array:
        """Which EVs keep all constraints. Each constraint sees only those that kept the ones before."""
        kept = np.ones(len(ev), dtype=bool)
        for constraint in self.constraints:
            if kept.any():
                kept[kept] = constraint(ev[kept])
        return kept

    def admits(self, ev: Array) -> Array:
        return self.out_of_range(ev) == ""

    def out_of_range(self, ev: Array) -> Array:
        """For each EV, a bound or a constraint that it breaks, or else empty text."""
        reasons = np.full(len(ev), "", dtype=object)
        for item, columns in zip(self.inputs, self.columns, strict=True):
            low, high = item.variable.low, item.variable.high
            if self.bounded and low is not None:
                reasons[(ev[:, columns] < low).any(axis=1)] = f"{item.name} is below {low:g}"
            if self.bounded and high is not None:
                reasons[(ev[:, columns] > high).any(axis=1)] = f"{item.name} is above {high:g}"
        within = np.flatnonzero(reasons == "")
        reasons[within[~self.allows(ev[within])]] = "it breaks a constraint"
        return reasons
