"""From a simulator's output to costs, by the user's own number or by requirements."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.mistakes import check_signals, check_text
from falsify.requirements.stl.exact import TIE, SignalError, robustness
from falsify.requirements.stl.formula import Flag, Formula
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock, TraceError
from falsify.requirements.traces import Traces, read_costs
from falsify.requirements.verdicts import Verdicts, as_bits

_RESULTS = np.array(["passed", "failed", "vacuous", "errored"])
_BROKEN = "A signal or a calculation on it is infinite or NaN. Cap the signal, or mend the formula."


def texts_in(formula: Formula) -> list[tuple[str, str]]:
    """Each signal that is compared with a text, and that text."""
    flags = (leaf for leaf in formula.leaves if isinstance(leaf, Flag))
    return list(dict.fromkeys((flag.name, flag.label) for flag in flags if flag.label is not None))


@dataclass
class Judge:
    requirements: Mapping[str, Formula]
    threshold: float
    _clock: Clock = field(default_factory=lambda: Clock(np.zeros(1)))

    @classmethod
    def parse(cls, texts: Mapping[str, str] | None, threshold: float) -> Self:
        return cls({n: parse(text, f"requirement '{n}'") for n, text in (texts or {}).items()}, threshold)

    @cached_property
    def signals(self) -> list[str]:
        return list(dict.fromkeys(name for formula in self.requirements.values() for name in formula.signals))

    @cached_property
    def _texts(self) -> dict[Formula, list[tuple[str, str]]]:
        return {formula: texts_in(formula) for formula in self.requirements.values()}

    @cached_property
    def _named_texts(self) -> set[str]:
        return {text for pairs in self._texts.values() for _, text in pairs}

    def blank(self, count: int) -> Verdicts:
        return Verdicts.blank(count, len(self.requirements))

    def columns(self, verdicts: Verdicts) -> dict[str, Array]:
        """The verdicts as the details that a run stores."""
        columns = {"message": np.full(len(verdicts.cost), "", dtype=object)}
        columns["message"][list(verdicts.messages)] = list(verdicts.messages.values())
        for k, (name, formula) in enumerate(self.requirements.items()):
            value, untested = verdicts.robustness[:, k], verdicts.untested[:, k]
            result = np.where(np.isnan(value), 3, np.where(-value > self.threshold, 1, 2 * (untested != 0)))
            columns |= {f"robustness.{name}": value, f"result.{name}": _RESULTS[result]}
            if formula.premises:
                columns[f"untested.{name}"] = untested
            if self._texts[formula]:
                columns[f"unseen.{name}"] = verdicts.unseen[:, k]
        return columns

    def __call__(self, output: Any, count: int | None, inputs: Mapping[str, Any]) -> Verdicts:
        """Raises `SignalError` if a requirement does not fit the output, and reports other faults by row."""
        try:
            if self.requirements:
                return self._by_requirements(Traces(output, count, inputs))
            cost = read_costs(output, count)
        except SignalError:
            raise
        except TraceError as error:
            return self.blank(count or 1)._replace(messages=dict.fromkeys(range(count or 1), str(error)))
        messages = {row: f"The cost is {cost[row]}." for row in np.flatnonzero(~np.isfinite(cost)).tolist()}
        return self.blank(len(cost))._replace(
            cost=np.where(np.isfinite(cost), cost, np.nan), messages=messages
        )

    def _by_requirements(self, traces: Traces) -> Verdicts:
        verdicts, holes = self.blank(traces.count), traces.holes()
        values, problems = verdicts.robustness, dict[int, str]()
        groups = [slice(0, traces.count)] if traces.shared else [slice(i, i + 1) for i in range(traces.count)]
        for k, (name, formula) in enumerate(self.requirements.items()):
            for rows in groups:
                try:
                    check_signals(formula, traces, self.signals)
                    values[rows, k], verdicts.untested[rows, k], reasons = self._measure(
                        formula, traces, rows
                    )
                    verdicts.unseen[rows, k] = self._unseen(formula, traces, rows)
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
        return verdicts._replace(
            cost=cost,
            messages={row: problems[row] for row in np.flatnonzero(undecided).tolist()},
            shadowing=tuple(filter(traces.shadows, self.signals)),
        )

    def _measure(self, formula: Formula, traces: Traces, rows: slice) -> tuple[Array, Any, dict[int, str]]:
        time, ending = traces["time"][rows.start], (not traces.broken_off, traces.terminated)
        if ending != (self._clock.finished, self._clock.terminated) or not np.array_equal(
            time, self._clock.time
        ):
            self._clock = Clock(time, *ending)
        found = robustness(
            formula, self._clock, {n: traces[n][rows] for n in formula.signals}, self.threshold
        )
        lower, upper = found.lower, found.upper
        value = np.where(-upper > self.threshold, upper, np.where(-lower <= self.threshold, lower, np.nan))
        short = (
            f"The trace lasts {self._clock.duration:g}, and {formula.horizon:g} is needed to decide. "
            "Simulate for longer, shorten the intervals, or leave an interval out to mean the whole trace."
        )
        unknown = np.flatnonzero(~np.isfinite(value)).tolist()
        reasons = {row: short if lower[row] < upper[row] else _BROKEN for row in unknown}
        value[unknown] = np.nan
        return np.where(value == TIE, 0.0, value), as_bits(found.untested) if formula.premises else 0, reasons

    def _unseen(self, formula: Formula, traces: Traces, rows: slice) -> Any:
        absent = []
        for name, text in self._texts[formula]:
            absent.append(missing := (traces[name][rows] != text).all(axis=1))
            check_text(name, text, traces[name][rows][missing], self._named_texts)
        return as_bits(np.column_stack(absent)) if absent else 0
