"""What is kept of judged logs: every verdict, and the traces of the few worst failures."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.logs.headings import unit_of
from falsify.logs.judging import ERRORED, FAILED, PASSED, RESULTS, Verdict
from falsify.logs.settings import Specification
from falsify.requirements.judge import texts_in
from falsify.requirements.stl.formula import Formula
from falsify.requirements.verdicts import always_set

MOST_KEPT = 12
"""Failed traces, for the page's plots. The requirements share them."""


class Judged(NamedTuple):
    name: str
    verdicts: dict[str, Verdict]
    """By requirement."""
    duration: float | None = None
    sources: Mapping[str, str] = {}
    """The column or field that each signal was read from."""

    @classmethod
    def unread(cls, name: str, requirements: Iterable[str], reason: str) -> "Judged":
        return cls(name, dict.fromkeys(requirements, Verdict(ERRORED, message=reason)))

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


class Tally:
    def __init__(self, specification: Specification, formulas: Mapping[str, Formula]) -> None:
        self._specification, self.formulas = specification, formulas
        self.judged: list[Judged] = []
        self._worst: dict[str, list[Failure]] = {name: [] for name in formulas}

    def add(self, judged: Iterable[Judged], failures: Iterable[Failure] = ()) -> None:
        self.judged += judged
        for failure in failures:
            worst = self._worst[failure.requirement]
            worst.append(failure)
            worst.sort(key=lambda kept: kept.verdict.robustness)
            del worst[max(MOST_KEPT // len(self.formulas), 1) :]

    def worst_failures(self) -> list[Failure]:
        return [failure for failures in self._worst.values() for failure in failures][:MOST_KEPT]

    def require_fit(self) -> None:
        """A requirement that fits none of the logs is itself at fault."""
        for name in self.formulas:
            if all(log.verdicts[name].misfit for log in self.judged):
                first = self.judged[0]
                raise InputError(
                    f"Requirement '{name}' fits no log. In {first.name}: {first.verdicts[name].message}"
                )

    def require_same_units(self) -> None:
        """A limit in a formula cannot be in both km/h and m/s."""
        for name, found in self._sources().items():
            by_unit = {
                unit_of(source): (source, log) for source, log in found.items() if not source.startswith("/")
            }
            if len(stated := [f"{source!r} in {log}" for unit, (source, log) in by_unit.items() if unit]) > 1:
                raise InputError(
                    f"{name} is {stated[0]}, but {stated[1]}. Units are not converted, so give all logs the same one."
                )

    def _sources(self) -> dict[str, dict[str, str]]:
        """For each signal, what it was read from, and the first log in which it was."""
        sources: dict[str, dict[str, str]] = defaultdict(dict)
        for log in self.judged:
            for name, source in log.sources.items():
                sources[name].setdefault(source, log.name)
        return sources

    def summary(self) -> dict[str, Any]:
        outcomes = [log.outcome for log in self.judged]
        durations = [log.duration for log in self.judged if log.duration is not None]
        return {
            "logs": len(outcomes),
            **{outcome: outcomes.count(outcome) for outcome in (PASSED, FAILED, ERRORED)},
            "threshold": self._specification.threshold,
            "shortest": min(durations, default=None),
            "longest": max(durations, default=None),
            "requirements": {name: self._of_requirement(name) for name in self.formulas},
            "signals": {name: list(found) for name, found in self._sources().items()},
        }

    def _of_requirement(self, name: str) -> dict[str, Any]:
        formula, verdicts = self.formulas[name], [log.verdicts[name] for log in self.judged]
        results = [verdict.result for verdict in verdicts]
        known = [verdict for verdict in verdicts if verdict.result != ERRORED]
        untested, unseen = np.array([(each.untested, each.unseen) for each in known], int).reshape(-1, 2).T
        texts = texts_in(formula) if known else []
        return {
            "formula": self._specification.requirements[name],
            **{result: results.count(result) for result in RESULTS},
            "least_robustness": min((verdict.robustness for verdict in known), default=None),
            "tested": bool(known) and not always_set(untested, len(formula.premises)).any(),
            "unseen": [
                list(pair) for pair, never in zip(texts, always_set(unseen, len(texts)), strict=True) if never
            ],
        }
