"""Before and after, on scenarios that tuning never saw. Nothing is chosen by these results."""

from typing import Any

import numpy as np

from falsify.analysis.checks import Checks
from falsify.analysis.paired import (
    BETTER,
    WORSE,
    Changes,
    Weights,
    compare,
    requirement_names,
    verdicts,
)
from falsify.analysis.repair.nominal import measured
from falsify.analysis.repair.parameters import Values
from falsify.analysis.repair.problem import TunableProblem
from falsify.analysis.summary import counts
from falsify.analysis.trials import Likelihood
from falsify.core.abilities import Witnessed
from falsify.core.arrays import Array
from falsify.core.evaluations import OUTCOME_NAMES, Evaluations, Outcome
from falsify.core.problem import noise_seeds
from falsify.core.scenarios import Scenarios
from falsify.requirements import gate

MOST_REPLAYED = 500
MOST_WITNESSES = 100
"""For each set of scenarios: a witness takes as long as tens or hundreds of simulations."""
SIDES = ("before", "after")


class Validation:
    def __init__(self, problem: TunableProblem, values: Values, draws: int, rng: np.random.Generator) -> None:
        self._problem, self._values = problem, values
        self._tables: list[dict[str, Array]] = []
        self._found: dict[str, tuple[Evaluations, Evaluations]] = {}
        self.result: dict[str, Any] = {"prior": None, "failures": None}
        """As repair.json holds it."""
        old, new = (problem.search(side, rng) for side in (problem.original, values))
        self.result["search"] = {"before": self._searched(old), "after": self._searched(new)}
        system = problem.system(values)
        summary = counts(new, system.requirements) | {"stopped": "budget", "checks": Checks(system).figures()}
        self._search_decision = gate.of_search(summary)
        failures = problem.distinct_failures(old)
        if len(ev := failures.ev[rng.permutation(len(failures))[:MOST_REPLAYED]]):
            # With its own seed each would fail for sure, and any change at all would seem to mend some.
            self._compare("failures", Scenarios(ev, noise_seeds(rng, len(ev))))
        before, after = self._compare("prior", problem.draw(rng, draws))
        changes = {name: Changes.between(before, after, name) for name in requirement_names(before)}
        self.result["requirements"] = compare(changes, Weights.equal(draws))
        self.result["nominal"] = self._nominal(before, after)

    def arrays(self) -> dict[str, Array]:
        return {name: np.concatenate([table[name] for table in self._tables]) for name in self._tables[0]}

    def decision(self) -> gate.Decision:
        """The gate, on everything that was simulated with the new setting. An error with either one counts."""
        errors = sum(self._total("errors", side) for side in SIDES)
        failures, unconverged = self._total("failures", "after"), self._total("unconverged", "after")
        if not (errors or failures) and self._search_decision.gate != gate.Gate.PASSED:
            return self._search_decision
        return gate.decide(
            f"{errors:,} simulations errored." if errors else "",
            f"{failures:,} simulations fail with the new setting." if failures else "",
            f"{unconverged:,} simulations with the new setting ended unconverged." if unconverged else "",
        )

    def verdict(self) -> str:
        """`better` takes evidence of fewer failures, and none of harm."""
        verdict = self._overall("prior")
        if verdict == WORSE or any(each["verdict"] == WORSE for each in self.result["requirements"].values()):
            return WORSE
        if not all(measure["kept"] for measure in self.result["nominal"].values()):
            return "not kept"
        # The old setting's failures cannot show what the new one breaks, so its own search must agree.
        before, after = (self.result["search"][side]["failures"] for side in SIDES)
        return BETTER if after < before and self._overall(*self._found) == BETTER else verdict

    def _overall(self, *sets: str) -> str:
        """On all requirements together."""
        before, after = map(Evaluations.concatenate, zip(*(self._found[name] for name in sets), strict=True))
        return verdicts([Changes.between(before, after)], Weights.equal(len(before)))[0]

    def _total(self, count: str, side: str) -> int:
        parts = (self.result[name] for name in ("prior", "failures", "search"))
        return sum(part[side][count] for part in parts if part)

    def _compare(self, name: str, scenarios: Scenarios) -> tuple[Evaluations, Evaluations]:
        before = self._problem.simulate(self._problem.original, scenarios)
        after = self._problem.simulate(self._values, scenarios)
        table = {"set": np.full(len(scenarios), name), "ev": scenarios.ev, "noise_seed": scenarios.noise_seed}
        result: dict[str, Any] = {"scenarios": len(scenarios)}
        for side, found in zip(SIDES, (before, after), strict=True):
            table |= {f"cost_{side}": found.cost, f"outcome_{side}": OUTCOME_NAMES[found.outcome]}
            stalls, rate = int(np.sum(found.stalled & found.judged)), Likelihood.of(found.outcome).figures()
            result[side] = _counts(found) | {"stalls": stalls, "rate": rate}
        changes, self._found[name] = Changes.between(before, after), (before, after)
        result |= {"fixed": int(changes.mended.sum()), "broken": int(changes.broken.sum())}
        self.result[name] = result | {"avoidable": self._avoidable(before, after)}
        self._tables.append(table)
        return before, after

    def _avoidable(self, before: Evaluations, after: Evaluations) -> dict[str, int] | None:
        """Failures that the other setting or the witness passes, in as many scenarios as the witness gets to."""
        shown = (before.outcome == Outcome.PASSED) | (after.outcome == Outcome.PASSED)
        doubtful = np.flatnonzero((before.failed | after.failed) & ~shown)
        end = int(doubtful[MOST_WITNESSES]) if len(doubtful) > MOST_WITNESSES else len(shown)
        rows, system = doubtful[:MOST_WITNESSES], self._problem.system(self._values)
        if not len(rows) or not isinstance(system, Witnessed):
            return None
        if (results := system.witness(after.ev[rows], after.noise_seed[rows])) is None:
            return None
        self._problem.count(len(rows))
        shown[rows] = results.outcome(system.threshold) == Outcome.PASSED
        old, new = (int(np.sum((shown & found.failed)[:end])) for found in (before, after))
        return {"scenarios": end, "before": old, "after": new}

    def _searched(self, found: Evaluations) -> dict[str, int]:
        distinct = len(self._problem.distinct_failures(found))
        return {"simulations": len(found), **_counts(found), "distinct_failures": distinct}

    def _nominal(self, before: Evaluations, after: Evaluations) -> dict[str, Any]:
        both = (before.outcome == Outcome.PASSED) & (after.outcome == Outcome.PASSED)
        nominal = {}
        for name, allowance in self._problem.allowances.items():
            old, new = measured(before, name)[both], measured(after, name)[both]
            kept = allowance.used(old, new) <= 1
            nominal[name] = {
                "before": _mean(old),
                "after": _mean(new),
                "allowed": str(allowance),
                "kept": kept,
            }
        return nominal


def _counts(found: Evaluations) -> dict[str, int]:
    kinds = {"failures": Outcome.FAILED, "errors": Outcome.ERRORED, "unconverged": Outcome.UNCONVERGED}
    return {name: found.count(kind) for name, kind in kinds.items()}


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) and np.isfinite(values).all() else None
