"""A few spare simulations that show whether a system repeats itself, and whether stored results are its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import fdtrc

from falsify.core.abilities import Audited, SelfDeclaring, SelfPreparing
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome, Results
from falsify.core.system import System
from falsify.store.suite import PastChecks

FEWEST, MOST = 2, 8
"""Simulations in one check. A slow simulator has a small budget, and so gets the fewest."""
SEARCH_SHARE, STORED_SHARE = 0.05, 0.25
"""Of the scenarios at hand: after a search, and where a pass would rest on stored results."""
TOLERANCE = 1e-4
"""Of a result's typical size. A float32 sum rounds differently in a batch of another size."""
NOISY_SCENARIOS, SIGNIFICANCE = 6, 1e-3
"""A noisy system is told from another by an F-test on so many scenarios, each simulated twice."""


class Checks:
    """What a command's checks have seen. They count against no budget, but the gate hears of them."""

    def __init__(self, system: System) -> None:
        self.system, self.simulations = system, 0
        self.repeats: bool | None = None
        """None until it has been checked."""
        self.failed = self.errored = ""
        self.newly_failed: dict[int, float] = {}
        """By row, the cost of each scenario that had passed and then failed."""

    def recall(self, figures: Mapping[str, Any]) -> None:
        """What an earlier part of the same run saw stays seen."""
        self.failed, self.errored = figures.get("failed", ""), figures.get("errored", "")
        self.repeats = figures.get("repeats")

    def figures(self) -> dict[str, Any]:
        return {
            "simulations": self.simulations,
            "repeats": self.repeats,
            "shadowing": self.shadowing,
            **({"inputs": self.system.declared} if isinstance(self.system, SelfDeclaring) else {}),
            **self.seen(),
        }

    @property
    def shadowing(self) -> list[str]:
        return sorted(self.system.shadowing) if isinstance(self.system, Audited) else []

    @property
    def incidents(self) -> Mapping[Outcome, str]:
        return self.system.incidents() if isinstance(self.system, SelfPreparing) else {}

    def seen(self) -> dict[str, str]:
        """A failure and an error outside the scenarios that are counted, each as a sentence or empty."""
        own = self.incidents
        return {
            "failed": self.failed or own.get(Outcome.FAILED, ""),
            "errored": self.errored or own.get(Outcome.ERRORED, ""),
        }

    def check_repeats(self, known: Evaluations, share: float) -> None:
        """Built-in systems repeat by construction, so only the user's code is checked."""
        rows = _telling_rows(known, share)
        if self.system.runs_user_code and len(rows):
            agreed = _agree(known, rows, self._simulate(known, rows), self.system.threshold)
            self.repeats = agreed and self.repeats is not False
            self.system.stochastic |= not self.repeats

    def recheck(self, past: PastChecks, today: Evaluations) -> None:
        """For stored scenarios. A system that once did not repeat itself is not trusted again."""
        if past.repeats is False:
            self.repeats = False
        else:
            self.check_repeats(today, STORED_SHARE)

    def still_gives(self, stored: Evaluations) -> bool:
        """Whether today's system gave these results."""
        rows, threshold = _telling_rows(stored, STORED_SHARE), self.system.threshold
        if not len(rows) or _agree(stored, rows, self._simulate(stored, rows), threshold):
            return True
        if self.repeats or not self.system.runs_user_code:
            return False
        # Not the worst scenarios: they are the worst partly by the luck of their noise.
        rows = _evenly(np.flatnonzero(stored.judged), NOISY_SCENARIOS)
        first, second = self._simulate(stored, rows).cost, self._simulate(stored, rows[::-1]).cost[::-1]
        # Both have the variance of the noise, if the system is the same.
        noise, drift = (first - second) ** 2 / 2, (stored.cost[rows] - (first + second) / 2) ** 2 / 1.5
        if not noise.any():  # It repeats itself, or else its noise is rare.
            return self.repeats is False and bool(np.mean(drift > 0) < 0.5)
        return bool(fdtrc(len(rows), len(rows), drift.sum() / noise.sum()) > SIGNIFICANCE)

    def _simulate(self, known: Evaluations, rows: Array) -> Results:
        repeat = self.system.repeat if isinstance(self.system, Audited) else self.system.simulate
        results = repeat(known.ev[rows], known.noise_seed[rows])
        self.simulations += len(rows)
        outcomes = results.outcome(self.system.threshold)
        for place, (row, outcome) in enumerate(zip(rows, outcomes, strict=True)):
            if outcome == Outcome.ERRORED:
                self.errored = f"A scenario errored when it was simulated again: {results.message(place)}"
            elif outcome == Outcome.FAILED and not known.failed[row]:
                self.newly_failed[row] = float(results.cost[place])
                self.failed = "A scenario that had passed failed when it was simulated again."
        return results


def _telling_rows(known: Evaluations, share: float) -> Array:
    """The worst, where a change matters most, and others from all over.

    They come last first: code that draws noise for a whole batch repeats itself only in the same order.
    """
    judged = np.flatnonzero(known.judged)
    count = int(np.clip(np.ceil(share * len(known)), FEWEST, MOST))
    ranked = judged[np.argsort(-known.cost[judged], kind="stable")]
    worst, others = np.split(ranked, [(count + 1) // 2])
    return np.sort(np.append(worst, _evenly(np.sort(others), count // 2)))[::-1]


def _evenly(rows: Array, count: int) -> Array:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(int)]


def _agree(known: Evaluations, rows: Array, today: Results, threshold: float) -> bool:
    """In the verdict, the cost and every requirement's margin, since the worst can hide the others."""
    before, after = _margins(known.cost, known.details), _margins(today.cost, today.details)
    for name in before.keys() & after.keys():
        sizes = np.abs(before[name][np.isfinite(before[name])])
        typical = np.median(sizes) if len(sizes) else 0.0
        if not np.allclose(after[name], before[name][rows], TOLERANCE, TOLERANCE * typical, equal_nan=True):
            return False
    return np.array_equal(today.outcome(threshold), known.outcome[rows])


def _margins(cost: Array, details: Mapping[str, Array]) -> dict[str, Array]:
    return {"cost": cost} | {key: column for key, column in details.items() if key.startswith("robustness.")}
