"""An FMU's variables by the names that users give them, and the values that they can take."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.inputs import MAX_SIZE

REAL = ("Real", "Float32", "Float64")
TRUTH = {"false": 0, "true": 1}
Sizes = Mapping[int, int]
"""The values that structural parameters are given, by their value references."""

_INDEXED = re.compile(r"(.+)\[(\d+(?:,\d+)*)\]")


@dataclass(frozen=True)
class Element:
    """A variable, or one place in an FMI 3 array. Aliases are equal."""

    variable: Any = field(compare=False)
    kind: str
    """The type in the names of the functions that get and set it."""
    reference: int
    index: tuple[int, ...] = ()

    def exists(self, sizes: Sizes) -> bool:
        """False for a whole array too."""
        shape = shape_of(self.variable, sizes)
        return len(shape) == len(self.index) and all(i < n for i, n in zip(self.index, shape, strict=True))


class Variables:
    """FMI 3 has arrays, which we count from 0. FMI 2 has a variable for each element, named like `A[1,2]`."""

    def __init__(self, description: Any) -> None:
        self._enumeration = "Integer" if description.fmiVersion == "2.0" else "Int64"
        self.declared = {x.name: x for x in description.modelVariables if x.type not in ("Binary", "Clock")}
        self._respelt = {_respell(name): variable for name, variable in self.declared.items()}
        self._scalar_arrays: dict[str, dict[tuple[int, ...], str]] = defaultdict(dict)
        for name, variable in self._respelt.items():
            array, index = _split(name)
            if index:
                self._scalar_arrays[array][index] = variable.name

    def find(self, name: str) -> Element | None:
        """`A[1][2]` is the same as `A[1,2]`. Whether an array is large enough is left to `Element.exists`."""
        index: tuple[int, ...] = ()
        if not (variable := self.declared.get(name) or self._respelt.get(_respell(name))):
            array, index = _split(_respell(name))
            if not ((variable := self._respelt.get(array)) and variable.dimensions):
                return None
        kind = self._enumeration if variable.type == "Enumeration" else variable.type
        return Element(variable, kind, variable.valueReference, index)

    def __getitem__(self, name: str) -> Element:
        if element := self.find(name):
            return element
        raise KeyError(name)

    def members(self, name: str, sizes: Sizes) -> Array | None:
        """For a whole array, the names of its elements in its shape."""
        if (variable := self.declared.get(name)) and variable.dimensions:
            shape = shape_of(variable, sizes)
            if math.prod(shape) > MAX_SIZE:
                raise InputError(
                    f"The FMU's '{name}' has over {MAX_SIZE:,} elements. Name those that you need."
                )
            names = [name + "".join(f"[{i}]" for i in index) for index in np.ndindex(shape)]
        elif not variable and (scalars := self._scalar_arrays.get(name)):
            names = [scalars[index] for index in sorted(scalars)]
            shape = tuple(len(set(axis)) for axis in zip(*scalars, strict=False))
        else:
            return None
        return np.array(names, dtype=object).reshape(shape if math.prod(shape) == len(names) else -1)


def _respell(name: str) -> str:
    return re.sub(r"(?<=\d)(\]\[|, +)(?=\d)", ",", name)


def _split(name: str) -> tuple[str, tuple[int, ...]]:
    parts = _INDEXED.fullmatch(name)
    return (parts[1], tuple(map(int, parts[2].split(",")))) if parts else (name, ())


def shape_of(variable: Any, sizes: Sizes) -> tuple[int, ...]:
    return tuple(
        sizes.get(dimension.valueReference, size)
        for dimension, size in zip(variable.dimensions, variable.shape, strict=True)
    )


def sizes_in(values: Mapping[Element, Any]) -> Sizes:
    return {
        x.reference: value for x, value in values.items() if x.variable.causality == "structuralParameter"
    }


def outline(variable: Any, sizes: Sizes) -> str:
    """The name, with the range of each index: `A[0..2][0..1]`."""
    return str(variable.name) + "".join(f"[0..{size - 1}]" for size in shape_of(variable, sizes))


def items(variable: Any) -> dict[str, int]:
    """The numbers of an enumeration's names. Other types have none."""
    return {item.name: int(item.value) for item in getattr(variable.declaredType, "items", ())}


def encode(variable: Any, value: Any) -> Any:
    """A user's value as the FMU takes it. Few FMUs check their limits, and outside them a model need not hold."""
    if variable.type == "String":
        return str(value).encode()
    names, number = TRUTH if variable.type == "Boolean" else items(variable), value
    if isinstance(value, str):
        number = names.get(value.lower() if variable.type == "Boolean" else value, value)
    try:
        number = float(number) if variable.type in REAL or not isinstance(number, int) else number
    except (TypeError, ValueError):
        number = math.nan
    if math.isnan(number) or (names and number not in names.values()):
        takes = ", ".join(f"{name} ({each})" for name, each in names.items()) or "numbers"
        raise InputError(f"The FMU's '{variable.name}' takes {takes}, not {value!r}.")
    low, high = _limits(variable)
    if not low <= number <= high:
        limit = f"min={low:g}" if number < low else f"max={high:g}"
        raise InputError(
            f"The FMU declares {limit} for '{variable.name}', but the input reaches {number:g}. "
            "Keep its low and high, or its choices, within that."
        )
    if variable.type not in REAL and number % 1:
        raise InputError(f"The FMU's '{variable.name}' is of type {variable.type}, and takes no fractions.")
    return number if variable.type in REAL else int(number)


def _limits(variable: Any) -> tuple[float, float]:
    """The variable's own, or else those of its declared type, or else all that its type can hold."""
    low, high = -math.inf, math.inf
    if "Int" in variable.type:
        whole = np.iinfo("int32" if variable.type == "Integer" else variable.type.lower())
        low, high = whole.min, whole.max
    for source in filter(None, (variable.declaredType, variable)):
        low = low if source.min is None else float(source.min)
        high = high if source.max is None else float(source.max)
    return low, high
