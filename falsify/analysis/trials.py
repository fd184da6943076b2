"""Simulations spent on understanding failures: counted against their own budget, and kept."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest, fisher_exact

from falsify.core.arrays import Array
from falsify.core.evaluations import OUTCOME_NAMES, Outcome, Results

SIGNIFICANCE = 0.01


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
        low, high = (share, share) if exact else binomtest(*self).proportion_ci()
        return {"share": share, "low": float(low), "high": float(high), "trials": self.trials}

    def exceeds(self, other: "Likelihood") -> bool:
        """By more than sampling error, in Fisher's one-sided exact test."""
        table = [[part.failures, part.trials - part.failures] for part in (self, other)]
        return bool(fisher_exact(table, alternative="greater").pvalue < SIGNIFICANCE)


class OutOfBudget(Exception):
    pass


class Ledger:
    def __init__(self, budget: int, threshold: float, progress: Callable[[int], None]) -> None:
        self.budget, self.threshold, self.progress = budget, threshold, progress
        self.spent = self.errors = 0
        self.first_error = ""
        self._rows: list[dict[str, Array]] = []

    def spend(
        self,
        failure: int | Array,
        purpose: str,
        ev: Array,
        seeds: Array,
        simulate: Callable[[], Results | None],
    ) -> tuple[Array, Results] | None:
        """The outcomes and results of `simulate`, which is not called unless the budget covers it."""
        if self.spent + len(ev) > self.budget:
            raise OutOfBudget
        if (results := simulate()) is None:
            return None
        outcome = results.outcome(self.threshold)
        self.spent += len(ev)
        self.errors += int(np.sum(outcome == Outcome.ERRORED))
        for row in np.flatnonzero(outcome == Outcome.ERRORED)[:1]:
            self.first_error = (
                self.first_error or f"In a trial of the kind '{purpose}': {results.message(row)}"
            )
        labels = {"id": np.full(len(ev), failure), "purpose": np.full(len(ev), purpose)}
        self._rows.append(
            labels | {"ev": ev, "noise_seed": seeds, "cost": results.cost, "outcome": OUTCOME_NAMES[outcome]}
        )
        self.progress(self.spent)
        return outcome, results

    def arrays(self) -> dict[str, Array]:
        return (
            {name: np.concatenate([row[name] for row in self._rows]) for name in self._rows[0]}
            if self._rows
            else {}
        )
