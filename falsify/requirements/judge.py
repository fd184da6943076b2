"""From a simulator's output to costs, by the user's own number or by requirements."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.requirements.mistakes import check_signals, check_text
from falsify.requirements.predicates import Predicates
from falsify.requirements.stl.exact import TIE, SignalError, robustness
from falsify.requirements.stl.formula import Flag, Formula, Next, StrongNext
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock, TraceError
from falsify.requirements.traces import Traces, read_costs
from falsify.requirements.verdicts import Verdicts, as_bits

MOST_SERIES = 64
"""Of predicates and their times, which are stored with each result. Later requirements go without."""

_NOT_FINITE = "A signal or a calculation on it is infinite or NaN. Cap the signal, or mend the formula."


def texts_in(formula: Formula) -> list[tuple[str, str]]:
    """Each signal that is compared with a text, and that text."""
    flags = (leaf for leaf in formula.leaves if isinstance(leaf, Flag))
    return list(dict.fromkeys((flag.name, flag.label) for flag in flags if flag.label is not None))


@dataclass
class Judge:
    requirements: Mapping[str, Formula]
    threshold: float
    others: tuple[Formula, ...] = ()
    """Requirements that are judged apart from these. A text that they name is no misspelling."""
    clock: Clock = field(default_factory=lambda: Clock(np.zeros(1)))
    """That of the last trace. The next one usually has the same time stamps, and so the same windows."""
    _checked: object = None
    """The layout of the last signals that the requirements were found to fit."""

    @classmethod
    def parse(cls, texts: Mapping[str, str] | None, threshold: float) -> Self:
        return cls({n: parse(text, f"requirement '{n}'") for n, text in (texts or {}).items()}, threshold)

    @cached_property
    def signals(self) -> list[str]:
        return list(dict.fromkeys(name for formula in self.requirements.values() for name in formula.signals))

    @cached_property
    def predicates(self) -> dict[str, Predicates]:
        """Those of each requirement, as far as there is room."""
        kept, room = {}, MOST_SERIES
        for name, formula in self.requirements.items():
            if len(predicates := Predicates(formula)) < room:
                kept[name], room = predicates, room - 1 - len(predicates)
        return kept

    def blank(self, count: int, monitored: bool = False) -> Verdicts:
        """Of scenarios that nothing is known of. If `monitored`, they have room for their predicates."""
        shape = (count, len(self.requirements))
        sampled = {name: each.blank(count) for name, each in self.predicates.items()} if monitored else {}
        return Verdicts(
            np.full(count, np.nan),
            np.full(shape, np.nan),
            np.full(shape, -1),
            np.full(shape, -1),
            {},
            (),
            sampled,
        )

    def columns(self, verdicts: Verdicts) -> dict[str, Array]:
        """The verdicts as the details that a run stores."""
        columns = {"message": np.full(len(verdicts.cost), "", dtype=object)}
        columns["message"][list(verdicts.messages)] = list(verdicts.messages.values())
        for k, (name, formula) in enumerate(self.requirements.items()):
            value, untested = verdicts.robustness[:, k], verdicts.untested[:, k]
            result = np.select(
                [np.isnan(value), -value > self.threshold, untested != 0],
                ["errored", "failed", "vacuous"],
                "passed",
            )
            columns |= {f"robustness.{name}": value, f"result.{name}": result}
            if formula.premises:
                columns[f"untested.{name}"] = untested
            if texts_in(formula):
                columns[f"unseen.{name}"] = verdicts.unseen[:, k]
        return columns | {f"predicates.{name}": sampled for name, sampled in verdicts.predicates.items()}

    def __call__(
        self, output: Any, count: int | None, inputs: Mapping[str, Any], monitored: bool = False
    ) -> Verdicts:
        """Raises `SignalError` if a requirement does not fit the output, and reports other faults by row."""
        try:
            if self.requirements:
                return self._by_requirements(Traces(output, count, inputs), monitored)
            return self._by_costs(read_costs(output, count))
        except SignalError:
            raise
        except TraceError as error:
            verdicts = self.blank(count or 1)
            verdicts.err(slice(0, count or 1), str(error))
            return verdicts

    def _by_costs(self, cost: Array) -> Verdicts:
        finite = np.isfinite(cost)
        messages = {row: f"The cost is {cost[row]}." for row in np.flatnonzero(~finite).tolist()}
        return self.blank(len(cost))._replace(cost=np.where(finite, cost, np.nan), messages=messages)

    def _by_requirements(self, traces: Traces, monitored: bool) -> Verdicts:
        verdicts, with_nan = self.blank(traces.count, monitored), traces.with_nan()
        values = verdicts.robustness
        problems: dict[int, str] = {}
        groups = [slice(0, traces.count)] if traces.shared else [slice(i, i + 1) for i in range(traces.count)]
        for k, (name, formula) in enumerate(self.requirements.items()):
            for rows in groups:
                try:
                    if traces.layout != self._checked:
                        check_signals(formula, traces, self.signals)
                    values[rows, k], verdicts.untested[rows, k], reasons = self._evaluate(
                        formula, traces, rows
                    )
                    verdicts.unseen[rows, k] = self._unseen(formula, traces, rows)
                    if name in verdicts.predicates:
                        signals = {signal: traces[signal][rows] for signal in formula.signals}
                        sampled = self.predicates[name].sample(self.clock.time, signals, self.threshold)
                        verdicts.predicates[name][rows] = sampled
                except SignalError as error:
                    raise SignalError(f"In requirement '{name}': {error}") from None
                except TraceError as error:
                    reasons = dict.fromkeys(range(rows.stop - rows.start), str(error))
                problems |= {rows.start + i: f"Requirement '{name}': {why}" for i, why in reasons.items()}
        self._checked = traces.layout
        if traces.broken_off:
            problems[0] = traces.broken_off
        if traces.erred:
            values[-values <= self.threshold] = np.nan
        values[list(with_nan)] = np.nan
        problems |= {row: f"Signal '{name}' holds a NaN." for row, name in with_nan.items()}
        # One requirement seen to fail settles the scenario, even if the trace ends too soon for another.
        cost = 0.0 - np.fmin.reduce(values, axis=1)
        undecided = np.isnan(values).any(axis=1) & ~(cost > self.threshold)
        cost[undecided] = np.nan
        return verdicts._replace(
            cost=cost,
            messages={row: problems[row] for row in np.flatnonzero(undecided).tolist()},
            shadowing=tuple(filter(traces.shadows, self.signals)),
        )

    def _evaluate(self, formula: Formula, traces: Traces, rows: slice) -> tuple[Array, Any, dict[int, str]]:
        clock = self.clock = self.clock.reused(
            traces["time"][rows.start], not traces.broken_off, traces.terminated
        )
        found = robustness(
            formula, clock, {name: traces[name][rows] for name in formula.signals}, self.threshold
        )
        lower, upper = found.lower, found.upper
        # Known once the upper bound fails or the lower one passes.
        value = np.where(-upper > self.threshold, upper, np.where(-lower <= self.threshold, lower, np.nan))
        unknown = np.flatnonzero(~np.isfinite(value)).tolist()
        steps = unknown and any(isinstance(node, Next | StrongNext) for node in formula.walk())
        more = ", with a sample more for each `next`" if steps else ""
        short = (
            f"The trace lasts {clock.duration:g}, and {formula.horizon:g} is needed to decide{more}. "
            "Simulate for longer, shorten the intervals, or leave an interval out to mean the whole trace."
        )
        reasons = {row: short if lower[row] < upper[row] else _NOT_FINITE for row in unknown}
        value[unknown] = np.nan
        return np.where(value == TIE, 0.0, value), as_bits(found.untested) if formula.premises else 0, reasons

    def _unseen(self, formula: Formula, traces: Traces, rows: slice) -> Any:
        absent = []
        for name, text in texts_in(formula):
            absent.append(missing := (traces[name][rows] != text).all(axis=1))
            if missing.any():
                formulas = (*self.requirements.values(), *self.others)
                named = {label for other in formulas for _, label in texts_in(other)}
                check_text(name, text, traces[name][rows][missing], named)
        return as_bits(np.column_stack(absent)) if absent else 0
