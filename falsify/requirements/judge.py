"""From a simulator's output to costs, by the user's own number or by requirements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.traces import Traces, read_costs
from falsify.stl.exact import TIE, SignalError, check_names, robustness
from falsify.stl.formula import Formula
from falsify.stl.semantics import Clock, TraceError


class Verdicts(NamedTuple):
    """Of n scenarios and k requirements. NaN marks what could not be judged."""

    cost: Array
    robustness: Array
    """(n, k)"""
    vacuous: Array
    """(n, k)"""
    messages: dict[int, str]
    """By row, for those whose cost is NaN."""
    gradient: Array | None = None
    signals: dict[str, Array] | None = None
    """Of the first scenario, when asked for."""
    measures: Array | None = None
    """(n, measures), when asked for."""

    @staticmethod
    def concatenate(parts: Sequence["Verdicts"]) -> "Verdicts":
        cost, robustness, vacuous, messages, slopes, signals, measures = zip(*parts, strict=True)
        starts = np.cumsum([0, *map(len, cost)]).tolist()
        rows = {
            start + row: text
            for start, part in zip(starts, messages, strict=False)
            for row, text in part.items()
        }
        gradient = None if slopes[0] is None else np.concatenate(slopes)
        return Verdicts(
            np.concatenate(cost),
            np.concatenate(robustness),
            np.concatenate(vacuous),
            rows,
            gradient,
            signals[0],
            _join(measures, cost),
        )


def _join(measures: Sequence[Array | None], costs: Sequence[Array]) -> Array | None:
    """A part whose scenarios all erred has no measures."""
    if not (width := max((part.shape[1] for part in measures if part is not None), default=0)):
        return None
    parts = zip(measures, costs, strict=True)
    return np.concatenate([np.full((len(cost), width), np.nan) if m is None else m for m, cost in parts])


@dataclass
class Judge:
    requirements: Mapping[str, Formula]
    threshold: float
    _clock: Clock = field(default_factory=lambda: Clock(np.zeros(1)))

    @property
    def signals(self) -> list[str]:
        return list(dict.fromkeys(name for formula in self.requirements.values() for name in formula.signals))

    def blank(self, count: int) -> tuple[Array, Array, Array]:
        """Cost, robustness and vacuity of scenarios that nothing is known of."""
        unknown = np.full((count, len(self.requirements)), np.nan)
        return np.full(count, np.nan), unknown, unknown > 0

    def __call__(self, output: Any, count: int | None, inputs: Mapping[str, Any]) -> Verdicts:
        """Raises `SignalError` if a requirement does not fit the output, and reports other faults by row."""
        try:
            if self.requirements:
                return self._by_requirements(output, count, inputs)
            cost = read_costs(output, count)
        except SignalError:
            raise
        except TraceError as error:
            return Verdicts(*self.blank(count or 1), dict.fromkeys(range(count or 1), str(error)))
        messages = {row: f"The cost is {cost[row]}." for row in np.flatnonzero(~np.isfinite(cost)).tolist()}
        return Verdicts(np.where(np.isfinite(cost), cost, np.nan), *self.blank(len(cost))[1:], messages)

    def _by_requirements(self, output: Any, count: int | None, inputs: Mapping[str, Any]) -> Verdicts:
        traces = Traces(output, count, inputs)
        _, values, vacuous = self.blank(traces.count)
        holes = traces.holes()
        problems: dict[int, str] = {}
        groups = [slice(0, traces.count)] if traces.shared else [slice(i, i + 1) for i in range(traces.count)]
        for k, (name, formula) in enumerate(self.requirements.items()):
            for rows in groups:
                try:
                    values[rows, k], vacuous[rows, k], reasons = self._measure(formula, traces, rows)
                except SignalError as error:
                    raise SignalError(f"In requirement '{name}': {error}") from None
                except TraceError as error:
                    reasons = dict.fromkeys(range(rows.stop - rows.start), str(error))
                problems |= {rows.start + i: f"Requirement '{name}': {why}" for i, why in reasons.items()}
        if traces.broken_off:
            problems[0] = traces.broken_off
        values[list(holes)] = np.nan
        problems |= {row: f"Signal '{name}' holds a NaN." for row, name in holes.items()}
        # One requirement seen to fail settles the scenario, even if the trace ends too soon for another.
        cost = 0.0 - np.fmin.reduce(values, axis=1)
        undecided = np.isnan(values).any(axis=1) & ~(cost > self.threshold)
        cost[undecided] = np.nan
        return Verdicts(
            cost, values, vacuous, {row: problems[row] for row in np.flatnonzero(undecided).tolist()}
        )

    def _measure(self, formula: Formula, traces: Traces, rows: slice) -> tuple[Array, Array, dict[int, str]]:
        check_names(formula, traces)
        if not formula.temporal and any(map(traces.varies, formula.signals)):
            raise SignalError(
                "Only the first instant would be checked. Write always (...) or eventually (...) around it, "
                "or always[0,0] (...) if that is meant."
            )
        time = traces["time"][rows.start]
        finished = not traces.broken_off
        if finished != self._clock.finished or not np.array_equal(time, self._clock.time):
            self._clock = Clock(time, finished)
        lower, upper, vacuous, _ = robustness(
            formula, self._clock, {n: traces[n][rows] for n in formula.signals}
        )
        value = np.where(-upper > self.threshold, upper, np.where(-lower <= self.threshold, lower, np.nan))
        short = (
            f"The trace lasts {self._clock.duration:g}, and {formula.horizon:g} is needed to decide. "
            "Simulate for longer, shorten the intervals, or leave an interval out to mean the whole trace."
        )
        broken = "A signal or a calculation on it is infinite or NaN. Cap the signal, or mend the formula."
        unknown = np.flatnonzero(~np.isfinite(value)).tolist()
        reasons = {row: short if lower[row] < upper[row] else broken for row in unknown}
        value[unknown] = np.nan
        return np.where(value == TIE, 0.0, value), vacuous, reasons
