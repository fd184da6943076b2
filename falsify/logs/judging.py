"""A verdict on each requirement in one log. What is damaged or short may be seen to fail, but never passes."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.logs.alignment import Aligner, Trace, is_steady, usual_step
from falsify.logs.log import Log
from falsify.logs.settings import CheckOptions
from falsify.requirements.judge import Judge
from falsify.requirements.stl import formula as stl
from falsify.requirements.stl.blame import blame
from falsify.requirements.stl.exact import SignalError
from falsify.requirements.traces import Unfinished

FAILED, ERRORED, VACUOUS, PASSED = RESULTS = ("failed", "errored", "vacuous", "passed")
MOST_STRETCHES = 100
"""Of a damaged log that are searched for a failure."""
_ROUNDING = 1 - 1e-6  # Stamps that were summed step by step fall short of the time that they stand for.


class Verdict(NamedTuple):
    result: str
    robustness: float = math.nan
    broke_at: float = math.nan
    """The first instant that is to blame for a failure."""
    message: str = ""
    """What is wrong with the log."""
    untested: int = 0
    unseen: int = 0
    """These two are as in `Verdicts`."""
    misfit: bool = False
    """Whether the log lacks what the requirement reads, for which the requirement may be to blame."""


class Monitor:
    """Judges one requirement on the stamps of its own signals, so that no other can change its verdict."""

    def __init__(self, name: str, formulas: Mapping[str, stl.Formula], options: CheckOptions) -> None:
        self.name, self.formula = name, formulas[name]
        self.signals = [signal for signal in self.formula.signals if signal != "time"]
        self._judge = Judge({name: self.formula}, options.system.threshold, tuple(formulas.values()))
        self._duration = options.duration
        nodes = list(self.formula.walk())
        self._padded = not any(isinstance(node, stl.Step) for node in nodes)  # `next` would count a padding.
        windows = (node.end for node in nodes if isinstance(node, stl.Temporal) and node.end > 0)
        self._shortest_window = min(windows, default=math.inf)
        self._invariant = (
            isinstance(self.formula, stl.Always)
            and (self.formula.start, self.formula.end) == (0, math.inf)
            and not any(isinstance(node, stl.Modal) and node.past for node in nodes)
        )
        """Whether failing in any stretch of a log is failing in the whole."""

    def __call__(self, log: Log, aligner: Aligner) -> tuple[Verdict, Mapping[str, Array]]:
        """Also the signals that the verdict rests on."""
        for name in self.signals:
            if name in log.missing:
                return Verdict(ERRORED, message=log.missing[name], misfit=True), {}
            if not len(log.signals[name].time):
                return Verdict(ERRORED, message=log.damage or f"'{name}' has no samples."), {}
        if log.end == log.start:
            return Verdict(ERRORED, message=log.damage or "The log has only one instant."), {}
        trace = aligner.trace(self.signals, self._padded)
        fault = log.damage or trace.fault or _too_short(log, self._duration or 0, "duration asks for")
        if not log.has_unit and (doubt := self._unit_in_doubt(trace.signals["time"], aligner)):
            return Verdict(ERRORED, message=fault or doubt), {}
        try:
            if fault:
                return self._as_far_as_sound(trace, fault)
            verdict = self._verdict(trace.signals)
            if verdict.result == ERRORED:
                short = _too_short(log, self.formula.horizon, "the requirement looks ahead")
                verdict = verdict._replace(message=short or verdict.message)
            return verdict, trace.signals
        except SignalError as error:
            message = str(error).removeprefix(f"In requirement '{self.name}': ")
            return Verdict(ERRORED, message=message, misfit=True), {}

    def _unit_in_doubt(self, time: Array, aligner: Aligner) -> str:
        """Milliseconds that are taken for seconds would leave little more than one sample to judge."""
        if self._shortest_window == math.inf or aligner.all_on_change(self.signals):
            return ""
        step = usual_step(time)
        if step < 1 or step * _ROUNDING <= self._shortest_window:
            return ""
        if not is_steady(time) and (time % 1).any():  # A solver takes long steps where little happens.
            return ""
        return (
            f"The samples lie {step:g} apart, which is more than the window of {self._shortest_window:g}. "
            "Give the unit of the time in its heading or with time_unit, even if it is s."
        )

    def _as_far_as_sound(self, trace: Trace, fault: str) -> tuple[Verdict, Mapping[str, Array]]:
        for rows in trace.sound[:MOST_STRETCHES]:
            if rows.start and not self._invariant:
                break
            signals = {name: values[rows] for name, values in trace.signals.items()}
            if (verdict := self._verdict(signals, fault)).result == FAILED:
                return verdict._replace(message=fault), signals
        return Verdict(ERRORED, message=fault), {}

    def _verdict(self, signals: Mapping[str, Array], fault: str = "") -> Verdict:
        """With a fault, only what no more samples could change is settled."""
        verdicts = self._judge(Unfinished(signals, fault) if fault else signals, None, {})
        if verdicts.messages:
            return Verdict(ERRORED, message=verdicts.messages[0].removeprefix(f"Requirement '{self.name}': "))
        value, untested = float(verdicts.robustness[0, 0]), int(verdicts.untested[0, 0])
        verdict = Verdict(
            VACUOUS if untested else PASSED, value, untested=untested, unseen=int(verdicts.unseen[0, 0])
        )
        if -value > self._judge.threshold:
            return verdict._replace(result=FAILED, broke_at=self._broke_at(signals))
        return verdict

    def _broke_at(self, signals: Mapping[str, Array]) -> float:
        parts = blame(self.formula, signals, self._judge.threshold, self._judge.clock)
        broken = [part for part in parts if not part.premise] or parts
        return float(signals["time"][min((np.argmax(part.instants) for part in broken), default=0)])


def _too_short(log: Log, needed: float, why: str) -> str:
    lasts = log.end - log.start
    return "" if lasts >= needed * _ROUNDING else f"The log lasts {lasts:g}, and {why} {needed:g}."
