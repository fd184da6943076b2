"""Simulations spent on understanding failures: counted against their own budget, and kept."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import gammaln

from falsify.analysis.probability.interval import TAIL, binomial
from falsify.core.arrays import Array
from falsify.core.evaluations import OUTCOME_NAMES, Evaluations, Outcome, Results, error_message
from falsify.core.scenarios import Scenarios

Simulated = TypeVar("Simulated", bound=Results | None)


class Likelihood(NamedTuple):
    """Failures among the trials that got a verdict."""

    failures: int
    trials: int

    @classmethod
    def of(cls, outcome: Array) -> "Likelihood":
        return cls(int(np.sum(outcome == Outcome.FAILED)), int(np.sum(outcome <= Outcome.FAILED)))

    def figures(self, exact: bool = False, looks: int = 1) -> dict[str, float] | None:
        """With a 95% Clopper-Pearson interval, unless nothing in the trials was random.

        If the trials could have ended at any of several `looks`, those share the 5% equally (Bonferroni). The
        interval then holds whatever made them end.
        """
        if not self.trials:
            return None
        share = self.failures / self.trials
        low, high = (share, share) if exact else binomial(self.failures, self.trials, TAIL / looks)
        return {"share": share, "low": low, "high": high, "trials": self.trials}

    def p_value(self, other: "Likelihood") -> float:
        """Of Fisher's one-sided exact test that this is the greater. scipy.stats has it, but is slow to import."""
        total = self.failures + other.failures
        own = np.arange(max(total - other.trials, 0), min(total, self.trials) + 1)
        cells = np.array([own, self.trials - own, total - own, other.trials - total + own])
        logs = -gammaln(cells + 1).sum(axis=0)
        chances = np.exp(logs - logs.max())
        return float(chances[own >= self.failures].sum() / chances.sum())


class OutOfBudget(Exception):
    pass


class TrialBudget:
    def __init__(self, budget: int, threshold: float, progress: Callable[[int], None]) -> None:
        self.budget, self.threshold, self.progress = budget, threshold, progress
        self.spent = self.errors = 0
        self.first_error = ""
        self._rows: list[dict[str, Array]] = []

    def spend(
        self,
        ids: int | Array,
        purpose: str,
        simulate: Callable[[Array, Array], Simulated],
        ev: Array,
        seeds: Array,
    ) -> Simulated:
        """Simulate trials of the failures with these ids, unless the budget does not cover all of them."""
        if self.spent + len(ev) > self.budget:
            raise OutOfBudget
        if (results := simulate(ev, seeds)) is None:
            return results
        self.note(ids, purpose, Scenarios(ev, seeds).with_results(results, self.threshold))
        return results

    def note(self, ids: int | Array, purpose: str, found: Evaluations) -> None:
        """Count and keep trials that have been simulated."""
        errored = np.flatnonzero(found.outcome == Outcome.ERRORED)
        if len(errored) and not self.errors:
            self.first_error = (
                f"In a trial of the kind '{purpose}': {error_message(found.details, errored[0])}"
            )
        self.spent += len(found)
        self.errors += len(errored)
        labels = {"id": np.full(len(found), ids), "purpose": np.full(len(found), purpose)}
        scenarios = {"ev": found.ev, "noise_seed": found.noise_seed}
        self._rows.append(labels | scenarios | {"cost": found.cost, "outcome": OUTCOME_NAMES[found.outcome]})
        self.progress(self.spent)

    def arrays(self) -> dict[str, Array]:
        names = self._rows[0] if self._rows else ()
        return {name: np.concatenate([row[name] for row in self._rows]) for name in names}
