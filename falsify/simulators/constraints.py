"""Conditions between inputs: a formula in the language of requirements, a polygon, or the user's own function."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.inputs import Inputs
from falsify.ev.waveform import MIN_GAP, Waveform
from falsify.execution.imports import Imports
from falsify.execution.user_code import blaming, load
from falsify.requirements.judge import texts_in
from falsify.requirements.stl.exact import check_names, robustness
from falsify.requirements.stl.formula import Always, Formula, Temporal
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock, TraceError
from falsify.requirements.traces import Traces
from falsify.simulators.settings import Polygon, is_reference

_BETWEEN = 8  # instants checked from one control point to the next, where a signal is interpolated


def build_constraint(text: str, space: Inputs) -> Callable[[Array], Array]:
    """A test of EVs (n, size). A formula without a temporal operator must hold at all times."""
    if is_reference(text):
        return UserPredicate(text, partial(_call, space))
    formula = parse(text, "system.constraints")
    choices = {item.name: item.variable.choices or () for item in space.inputs}
    for name, label in texts_in(formula):
        known = [str(choice) for choice in choices.get(name, ())]
        if known and label not in known:
            raise InputError(f"In system.constraints: {name} is never '{label}', only {', '.join(known)}.")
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
    """Those that all scenarios share. Signals with free timing have a grid too, so that windows hold samples."""
    instants = [np.array([0.0, space.duration])]
    for name, value in space.arguments(space.low).items():
        if name in formula.signals and isinstance(value, Waveform):
            dense = np.linspace(0, space.duration, _BETWEEN * (len(value.times) - 1) + 1)
            instants.append(
                value.times if value.interpolation == "hold" and value.inner_times is None else dense
            )
    return np.unique(np.concatenate(instants))


def _own_instants(signal: Waveform) -> Array:
    """(n, k) for a batch with free timing. A held value is checked as it begins and just before it ends."""
    times = signal.times
    if signal.interpolation == "hold":
        return np.hstack([times[:, 1:], times[:, 1:] - MIN_GAP / 2 * signal.duration])
    return np.hstack(list(np.linspace(times[:, :-1], times[:, 1:], _BETWEEN, endpoint=False)))


def _holds(formula: Formula, clock: Clock, space: Inputs, ev: Array) -> Array:
    arguments = space.arguments(ev)
    try:
        check_names(formula, arguments)
        if not clock.decides(formula):
            raise TraceError(f"The intervals reach past the signals' duration of {space.duration:g}.")
        used = {name: arguments[name] for name in formula.signals}
        if own := [_own_instants(used[name]) for name in space.time_columns if name in used]:
            time = np.sort(np.hstack([np.tile(clock.time, (len(ev), 1)), *own]))
            return _holds_at(formula, Traces({"time": time}, len(ev), used))
        return robustness(formula, clock, Traces({"time": clock.time}, len(ev), used)).lower > 0
    except TraceError as error:
        raise InputError(f"In system.constraints: {error}") from error


def _holds_at(formula: Formula, traces: Traces) -> Array:
    """For scenarios with their own instants. Without windows only the order of those counts, so one clock does."""
    windows = {(node.start, node.end) for node in formula.walk() if isinstance(node, Temporal)}
    size = 1 if windows - {(0, math.inf)} else traces.count
    kept = []
    for row in range(0, traces.count, size):
        signals = {name: traces[name][row : row + size] for name in formula.signals}
        kept.append(robustness(formula, Clock(traces["time"][row]), signals).lower > 0)
    return np.concatenate(kept)


def _call(space: Inputs, function: Callable[..., object], ev: Array) -> object:
    return function(**space.scenario(ev)) if space.named else function(ev.copy())


class UserPredicate:
    """A function of the user's that returns True or False. It is called in this process, and very often."""

    def __init__(self, reference: str, call: Callable[[Any, Array], object]) -> None:
        """`call` passes one row to the function."""
        self._reference, self._call, self._imports = reference, call, Imports()
        with self._imports:
            self._function = load(reference)

    def __call__(self, rows: Array) -> Array:
        with self._imports, blaming(f"{self._reference} raised"):
            answers = [self._call(self._function, row) for row in rows]
        for answer in answers:
            if not isinstance(answer, bool | np.bool_):
                raise InputError(f"{self._reference} must return True or False, but returned {answer!r}.")
        return np.array(answers, dtype=bool)


@dataclass(frozen=True)
class UserRegion:
    """A part of the plane."""

    low: Array
    high: Array
    inside: Callable[[Array], Array]

    def contains(self, points: Array) -> Array:
        """The user's function is asked only about points in the box."""
        within = np.array(np.all((self.low <= points) & (points <= self.high), axis=-1))
        if within.any():
            within[within] = self.inside(points[within])
        return within

    def holds(self, ev: Array) -> Array:
        """Which EVs (n, 2k) have all their points inside."""
        return np.asarray(self.contains(ev.reshape(len(ev), -1, 2)).all(axis=1))


def confine(space: Inputs, shape: Polygon | str) -> Inputs:
    """Take the inputs, two by two, for points that must lie in the region."""
    if space.low.size % 2 or any(item.variable.discrete or item.interpolation for item in space.inputs):
        raise InputError(
            "With system.region, the inputs must be continuous constants in pairs: x, y, x, y, ..."
        )
    low, high = space.low.reshape(-1, 2).min(axis=0), space.high.reshape(-1, 2).max(axis=0)
    if isinstance(shape, str):
        region = UserRegion(
            low, high, UserPredicate(shape, lambda function, point: function(*point.tolist()))
        )
    else:
        from matplotlib.path import Path

        low, high = np.maximum(low, np.min(shape, axis=0)), np.minimum(high, np.max(shape, axis=0))
        region = UserRegion(low, high, Path(shape).contains_points)
    if not (low < high).all():
        raise InputError("system.region has no area within the inputs' ranges. Check both.")
    return replace(space, region=region, constraints=(region.holds, *space.constraints))
