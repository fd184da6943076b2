"""Simulations spent on understanding failures: counted against their own budget, and kept."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.stats import fisher_exact

from falsify.analysis.probability.interval import binomial
from falsify.core.arrays import Array
from falsify.core.evaluations import OUTCOME_NAMES, Evaluations, Outcome, Results, error_message
from falsify.core.scenarios import Scenarios

SIGNIFICANCE = 0.01
Simulated = TypeVar("Simulated", bound=Results | None)


class Likelihood(NamedTuple):
    """Failures among the trials that got a verdict."""

    failures: int
    trials: int

    @classmethod
    def of(cls, outcome: Array) -> "Likelihood":
        return cls(int(np.sum(outcome == Outcome.FAILED)), int(np.sum(outcome <= Outcome.FAILED)))

    def figures(self, exact: bool = False) -> dict[str, float] | None:
        """With a 95% Clopper-Pearson interval, unless nothing in the trials was random."""
        if not self.trials:
            return None
        share = self.failures / self.trials
        low, high = (share, share) if exact else binomial(self.failures, self.trials)
        return {"share": share, "low": low, "high": high, "trials": self.trials}

    def exceeds(self, other: "Likelihood") -> bool:
        """By more than sampling error, in Fisher's one-sided exact test."""
        table = [[part.failures, part.trials - part.failures] for part in (self, other)]
        return bool(fisher_exact(table, alternative="greater").pvalue < SIGNIFICANCE)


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
