"""Whether an FMU can take an input, by what its model description declares."""

import difflib
import math
from typing import Any

import numpy as np
from fmpy.simulation import settable_in_initialization_mode, settable_in_instantiated

from falsify.core.errors import InputError
from falsify.ev.inputs import Input
from falsify.ev.variable import Variable

_REAL = ("Real", "Float32", "Float64")
_TAIL = 1e-15
"""A distribution may put this much beyond a limit, as any normal one does with a mass that must be positive."""


def check_input(item: Input, variables: dict[str, Any], version: str) -> None:
    def fits(variable: Any) -> bool:
        if variable.causality == "input" or (item.interpolation and variable.variability == "tunable"):
            return True
        starts = settable_in_instantiated(variable) or settable_in_initialization_mode(variable)
        return not item.interpolation and (variable.start is not None if version == "1.0" else starts)

    if item.name not in variables or not fits(variable := variables[item.name]):
        known = [name for name, variable in variables.items() if fits(variable)]
        listed = ", ".join(difflib.get_close_matches(item.name, known, n=30, cutoff=0)) or "none"
        how = "driven by a signal" if item.interpolation else "set"
        raise InputError(f"The FMU has no variable '{item.name}' that can be {how}. It has: {listed}.")
    if variable.shape or (variable.type == "String" and variable.causality == "input"):
        raise InputError(
            f"The FMU's '{item.name}' is an array or a text input. Only single values can be searched."
        )
    fractions = any(isinstance(choice, float) and choice % 1 for choice in item.variable.choices or ())
    if variable.type not in _REAL and (fractions or not item.variable.discrete):
        raise InputError(
            f"The FMU's '{item.name}' is of type {variable.type}. Give it `integer: true`, or choices "
            "that are no fractions."
        )
    if variable.variability != "continuous" and item.interpolation not in (None, "hold"):
        raise InputError(f"The FMU's '{item.name}' changes only in steps, so its interpolation must be hold.")
    for value in _extremes(item.variable):
        check_value(variable, value)


def check_value(variable: Any, value: Any) -> None:
    """Few FMUs check their own limits, and outside them the model does not claim to hold."""
    if variable.type in ("String", "Boolean"):
        return
    try:
        number = float(value)
    except ValueError:
        raise InputError(f"The FMU's '{variable.name}' takes numbers, not '{value}'.") from None
    low, high = _limits(variable)
    if not low <= number <= high:
        limit = f"min={low:g}" if number < low else f"max={high:g}"
        raise InputError(
            f"The FMU declares {limit} for '{variable.name}', but the input reaches {number:g}. "
            "Keep its low and high, or its choices, within that."
        )


def _limits(variable: Any) -> tuple[float, float]:
    """The variable's own, or else those of its declared type, or else all that its type can hold."""
    low, high = -math.inf, math.inf
    if "Int" in variable.type:
        whole = np.iinfo("int32" if variable.type == "Integer" else variable.type.lower())
        low, high = whole.min, whole.max
    if values := [int(item.value) for item in getattr(variable.declaredType, "items", ()) if item.value]:
        low, high = min(values), max(values)
    for source in filter(None, (variable.declaredType, variable)):
        low = low if source.min is None else float(source.min)
        high = high if source.max is None else float(source.max)
    return low, high


def _extremes(variable: Variable) -> list[Any]:
    if variable.choices is not None:
        return variable.choices
    if not variable.distribution:
        return [variable.low, variable.high]
    tails = np.array([_TAIL, 1 - _TAIL])
    return list(variable.quantile(tails, tails[::-1]))
