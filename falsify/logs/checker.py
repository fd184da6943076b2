"""Reads and judges logs one by one, and keeps only the verdicts and the few worst traces."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.logs.alignment import Aligner
from falsify.logs.bag import BagReader
from falsify.logs.discovery import BAGS, Entry
from falsify.logs.judging import ERRORED, FAILED, PASSED, RESULTS, Monitor, Verdict
from falsify.logs.log import Log
from falsify.logs.settings import CheckOptions
from falsify.logs.table import TableReader
from falsify.requirements.judge import Judge, texts_in
from falsify.requirements.verdicts import always_set

MOST_KEPT = 12
"""Failed traces, for the page's plots. The requirements share them."""


class Judged(NamedTuple):
    name: str
    verdicts: dict[str, Verdict]
    """By requirement."""
    duration: float | None = None

    @property
    def outcome(self) -> str:
        """As of a simulation, one requirement that is seen to fail settles it."""
        results = {verdict.result for verdict in self.verdicts.values()}
        return next((result for result in (FAILED, ERRORED) if result in results), PASSED)


class Failure(NamedTuple):
    log: str
    requirement: str
    verdict: Verdict
    signals: Mapping[str, Array]


class Checker:
    def __init__(self, options: CheckOptions) -> None:
        self.options = options
        self.formulas = Judge.parse(options.system.requirements, options.system.threshold).requirements
        self._monitors = [Monitor(name, self.formulas, options) for name in self.formulas]
        for monitor in self._monitors:
            if not monitor.signals:
                raise InputError(f"Requirement '{monitor.name}' reads no signal of the logs.")
        self._sources = {
            name: options.signals.get(name, name) for each in self._monitors for name in each.signals
        }
        if "time" in options.signals:
            self._sources["time"] = options.signals["time"]
        texts = {name for formula in self.formulas.values() for name, _ in texts_in(formula)}
        self._tables = TableReader(self._sources, texts, options)
        self.judged: list[Judged] = []
        self._worst: dict[str, list[Failure]] = defaultdict(list)
        self._read_from: dict[str, dict[str, None]] = defaultdict(dict)

    @cached_property
    def _bags(self) -> BagReader:
        return BagReader(self._sources, self.options)

    def prepare(self, entries: Sequence[Entry]) -> None:
        """Refuses now what would stop every bag from being read."""
        if any(map(_is_bag, entries)):
            self._bags  # noqa: B018

    def judge(self, entry: Entry) -> None:
        try:
            log = self._read(entry)
        except InputError as error:
            self.pass_over(entry, str(error).replace(str(entry.path), entry.name))
            return
        aligner, verdicts = Aligner(log, self.options.max_gap, self.options.on_change), {}
        for monitor in self._monitors:
            verdicts[monitor.name], signals = monitor(log, aligner)
            if verdicts[monitor.name].result == FAILED:
                self._keep(Failure(entry.name, monitor.name, verdicts[monitor.name], signals))
        for name, series in log.signals.items():
            self._read_from[name][series.source] = None
        self.judged.append(Judged(entry.name, verdicts, float(log.end - log.start)))

    def pass_over(self, entry: Entry, reason: str) -> None:
        self.judged.append(Judged(entry.name, dict.fromkeys(self.formulas, Verdict(ERRORED, message=reason))))

    def _read(self, entry: Entry) -> Log:
        if entry.note:
            raise InputError(entry.note)
        return (self._bags if _is_bag(entry) else self._tables).read(entry.path)

    def _keep(self, failure: Failure) -> None:
        worst = self._worst[failure.requirement]
        worst.append(failure)
        worst.sort(key=lambda kept: kept.verdict.robustness)
        for place, failures in enumerate(self._worst.values()):
            del failures[len(range(place, MOST_KEPT, len(self._worst))) :]

    def worst_failures(self) -> list[Failure]:
        return [failure for name in self.formulas for failure in self._worst.get(name, ())]

    def require_fit(self) -> None:
        """A requirement that fits none of the logs is itself at fault."""
        for name in self.formulas:
            if all(log.verdicts[name].misfit for log in self.judged):
                first = self.judged[0]
                raise InputError(
                    f"Requirement '{name}' fits no log. In {first.name}: {first.verdicts[name].message}"
                )

    def summary(self) -> dict[str, Any]:
        outcomes = [log.outcome for log in self.judged]
        durations = [log.duration for log in self.judged if log.duration is not None]
        return {
            "logs": len(outcomes),
            **{outcome: outcomes.count(outcome) for outcome in (PASSED, FAILED, ERRORED)},
            "threshold": self.options.system.threshold,
            "shortest": min(durations, default=None),
            "longest": max(durations, default=None),
            "requirements": {name: self._of_requirement(name) for name in self.formulas},
            "signals": {name: list(sources) for name, sources in self._read_from.items()},
        }

    def _of_requirement(self, name: str) -> dict[str, Any]:
        formula, verdicts = self.formulas[name], [log.verdicts[name] for log in self.judged]
        results = [verdict.result for verdict in verdicts]
        known = [verdict for verdict in verdicts if verdict.result != ERRORED]
        untested, unseen = np.array([(each.untested, each.unseen) for each in known], int).reshape(-1, 2).T
        texts = texts_in(formula) if known else []
        return {
            "formula": self.options.system.requirements[name],
            **{result: results.count(result) for result in RESULTS},
            "least_robustness": min((verdict.robustness for verdict in known), default=None),
            "tested": bool(known) and not always_set(untested, len(formula.premises)).any(),
            "unseen": [
                list(pair) for pair, never in zip(texts, always_set(unseen, len(texts)), strict=True) if never
            ],
        }


def _is_bag(entry: Entry) -> bool:
    return not entry.note and (entry.path.suffix.lower() in BAGS or entry.path.is_dir())
