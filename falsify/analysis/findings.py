"""The failures that a run describes one by one: the typical member of each mode, then others on request."""

from contextlib import closing, suppress
from typing import Any

import numpy as np

from falsify.analysis.classify import Classifier
from falsify.analysis.distinct import distinct
from falsify.analysis.examples import place_of
from falsify.analysis.modes import Modes
from falsify.analysis.trials import OutOfBudget, TrialBudget
from falsify.core.abilities import Recorded, Refinable
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.settings import Analysis
from falsify.core.system import System

_CONFIRMED = {Outcome.FAILED: "yes", Outcome.PASSED: "no"}
_BATCHES_AT_ONCE = 4
"""Of the system's width, when failures are confirmed: it stays busy, and an interrupt loses little."""


class Findings:
    """What is known grows in place, so that an interrupt keeps it."""

    def __init__(
        self, system: System, evaluations: Evaluations, modes: Modes, trial_budget: TrialBudget
    ) -> None:
        self._system, self._evaluations, self._modes, self._trials = system, evaluations, modes, trial_budget
        self._failures = np.flatnonzero(evaluations.failed)
        self._described = [self._describe(member) for member in modes.typical]
        self._confirmed: dict[int, str] = {}
        self.signals: dict[int, dict[str, Array]] = {}
        """By scenario and name."""

    def investigate(self, config: Analysis, seed: int) -> None:
        """Simulate the failures again, as far as the budget allows."""
        with suppress(OutOfBudget):
            self._record_signals()
        self._confirm()
        self._classify(config, np.random.default_rng([seed, 1]))

    def figures(self) -> dict[str, Any]:
        """For the summary."""
        figures: dict[str, Any] = {
            "analysis_simulations": self._trials.spent,
            "analysis_errors": self._trials.errors,
            "findings": self._described,
        }
        if self._trials.errors:
            figures["analysis_error"] = self._trials.first_error
        if answers := list(self._confirmed.values()):
            figures.update(
                rechecked=len(answers), confirmed=answers.count("yes"), refuted=answers.count("no")
            )
        return figures

    def columns(self) -> dict[str, Array]:
        """For failures.csv."""
        if not self._confirmed:
            return {}
        return {"confirmed": np.array([self._confirmed.get(row, "") for row in self._failures.tolist()])}

    def _describe(self, member: int) -> dict[str, Any]:
        """Of a failure by its place among the failures."""
        evaluations, labels, row = self._evaluations, self._modes.label, int(self._failures[member])
        mode, size = int(labels[member]), int(np.sum(labels == labels[member]))
        finding: dict[str, Any] = {"id": row, "mode": mode, "mode_size": size}
        finding["cost"] = float(evaluations.cost[row])
        results = evaluations.requirement_results()
        if "cause" in evaluations.details:
            finding["cause"] = str(evaluations.details["cause"][row])
        elif broken := [name for name, result in results.items() if result[row] == "failed"]:
            finding["broken"] = broken
        if place := place_of(self._system, evaluations[row : row + 1]):
            finding["place"] = place
        if inputs := self._system.space.table(evaluations.ev[[row]]):
            finding["inputs"] = {name: column.item() for name, column in inputs.items()}
        return finding

    def _record_signals(self) -> None:
        if not isinstance(self._system, Recorded):
            return
        for row in (finding["id"] for finding in self._described):
            one = self._evaluations[row : row + 1]
            if self._system.simulates:
                results = self._trials.spend(row, "signals", self._system.record, one.ev, one.noise_seed)
            else:  # A study only recalls what it was told.
                results = self._system.record(one.ev, one.noise_seed)
            if results and (signals := results.details["signals"][0]):
                self.signals[row] = signals

    def _confirm(self) -> None:
        """Whether each failure, worst first, fails at half the step too."""
        ids = self._evaluations.worst_failures()[: self._trials.budget - self._trials.spent]
        if not len(ids) or not isinstance(self._system, Refinable) or not (finer := self._system.refined()):
            return
        with closing(finer):
            for rows in np.array_split(ids, -(-len(ids) // (_BATCHES_AT_ONCE * finer.width))):
                some = self._evaluations[rows]
                results = self._trials.spend(rows, "half step", finer.simulate, some.ev, some.noise_seed)
                for row, outcome in zip(rows.tolist(), results.outcome(self._system.threshold), strict=True):
                    self._confirmed[row] = _CONFIRMED.get(outcome, "errored")

    def _classify(self, config: Analysis, rng: np.random.Generator) -> None:
        """The largest mode comes first."""
        evaluations, classifier = self._evaluations, Classifier(self._system, config, self._trials, rng)
        for finding in self._described:
            finding |= classifier.classify(evaluations, finding["id"])
        if config.scope == "distinct":
            members = distinct(self._system.space.unit(evaluations.ev[self._failures]))
            for finding in map(self._describe, np.setdiff1d(members, self._modes.typical)):
                if not (found := classifier.classify(evaluations, finding["id"])):
                    break
                self._described.append(finding | found)
