"""Conditions between inputs: a formula in the language of requirements, or the user's own function."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.inputs import Inputs
from falsify.ev.waveform import Waveform
from falsify.execution.imports import Imports
from falsify.execution.user_code import blaming, load
from falsify.requirements.stl.exact import check_names, robustness
from falsify.requirements.stl.formula import Always, Formula
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock, TraceError
from falsify.requirements.traces import Traces
from falsify.simulators.settings import is_reference

_BETWEEN = 8  # instants checked from one control point to the next, where a signal is interpolated


def build_constraint(text: str, space: Inputs) -> Callable[[Array], Array]:
    """A test of EVs (n, size). A formula without a temporal operator must hold at all times."""
    if is_reference(text):
        return partial(Question(text).ask, partial(_call, space))
    formula = parse(text, "system.constraints")
    choices = {item.name: item.variable.choices or () for item in space.inputs}
    for leaf in formula.leaves:
        label, known = getattr(leaf, "label", None), [str(choice) for choice in choices.get(leaf.name, ())]
        if label is not None and known and label not in known:
            raise InputError(
                f"In system.constraints: {leaf.name} is never '{label}', only {', '.join(known)}."
            )
    formula = formula if formula.temporal else Always((formula,), 0.0, math.inf)
    for item in space.inputs:
        if item.interpolation and item.name in formula.initial_signals:
            raise InputError(
                f"In system.constraints: {item.name} would be checked at the first instant only. "
                "Write always (...) around that part, or always[0,0] (...) if that is meant."
            )
    holds = partial(_holds, formula, Clock(_instants(formula, space)), space)
    holds(space.low[None])  # a wrong name is reported before anything starts
    return holds


def _instants(formula: Formula, space: Inputs) -> Array:
    instants = [np.array([0.0, space.duration])]
    for name, value in space.arguments(space.low).items():
        if name in formula.signals and isinstance(value, Waveform):
            dense = np.linspace(0, space.duration, _BETWEEN * (len(value.times) - 1) + 1)
            instants.append(value.times if value.interpolation == "hold" else dense)
    return np.unique(np.concatenate(instants))


def _holds(formula: Formula, clock: Clock, space: Inputs, ev: Array) -> Array:
    arguments = space.arguments(ev)
    try:
        check_names(formula, arguments)
        if not clock.covers(formula.horizon):
            raise TraceError(f"The intervals reach past the signals' duration of {space.duration:g}.")
        used = {name: arguments[name] for name in formula.signals}
        return robustness(formula, clock, Traces({"time": clock.time}, len(ev), used)).lower > 0
    except TraceError as error:
        raise InputError(f"In system.constraints: {error}") from error


def _call(space: Inputs, function: Callable[..., object], ev: Array) -> object:
    return function(**space.scenario(ev)) if space.named else function(ev.copy())


class Question:
    """A function of the user's that says yes or no. It is asked in this process, and very often."""

    def __init__(self, reference: str) -> None:
        self._reference, self._imports = reference, Imports()
        with self._imports:
            self._function = load(reference)

    def ask(self, call: Callable[[Any, Any], object], rows: Iterable[Any]) -> Array:
        """The answer for each row. `call` passes a row to the function."""
        with self._imports, blaming(f"{self._reference} raised"):
            answers = [call(self._function, row) for row in rows]
        for answer in answers:
            if not isinstance(answer, bool | np.bool_):
                raise InputError(f"{self._reference} must return True or False, but returned {answer!r}.")
        return np.array(answers, dtype=bool)
