"""Before and after, on scenarios that tuning never saw. Nothing is chosen by these results."""

from typing import Any

import numpy as np
from scipy.stats import binomtest

from falsify.analysis.checks import Checks
from falsify.analysis.repair.bench import Bench, Scenarios, Tried
from falsify.analysis.repair.parameters import Values
from falsify.analysis.summary import counts
from falsify.analysis.trials import Likelihood
from falsify.core.abilities import Witnessed
from falsify.core.arrays import Array
from falsify.core.evaluations import OUTCOME_NAMES, Evaluations, Outcome
from falsify.core.problem import noise_seeds
from falsify.requirements import gate

MOST_REPLAYED = 500
MOST_WITNESSES = 100
"""For each set of scenarios: a witness takes as long as tens or hundreds of simulations."""
SIGNIFICANCE = 0.05
SIDES = ("before", "after")


class Check:
    def __init__(self, bench: Bench, values: Values, draws: int, rng: np.random.Generator) -> None:
        self.bench, self.values, self.rng = bench, values, rng
        self._rows: list[dict[str, Array]] = []
        searches = [bench.search(side, rng) for side in (bench.original, values)]
        system = bench.system(values)
        searched = counts(searches[1], system.requirements) | {"stopped": "budget"}
        self._search_decision = gate.of_search(searched | {"checks": Checks(system).figures()})
        failures = bench.distinct_failures(searches[0])
        ev = failures.ev[rng.permutation(failures.size)[:MOST_REPLAYED]]
        # With its own seed each would fail for sure, and any change at all would seem to mend some.
        replayed = self._compare("failures", Scenarios(ev, noise_seeds(rng, len(ev))))[0] if len(ev) else None
        drawn, before, after = self._compare("prior", bench.draw(rng, draws))
        self.result: dict[str, Any] = {
            "prior": drawn,
            "failures": replayed,
            "search": {side: self._searched(found) for side, found in zip(SIDES, searches, strict=True)},
            "nominal": self._nominal(before, after),
        }

    def arrays(self) -> dict[str, Array]:
        return {name: np.concatenate([rows[name] for rows in self._rows]) for name in self._rows[0]}

    def total(self, count: str, side: str) -> int:
        parts = (self.result[name] for name in ("prior", "failures", "search"))
        return sum(part[side][count] for part in parts if part)

    def decision(self) -> gate.Decision:
        """The gate, on everything that was simulated with the new setting. An error with either one counts."""
        errors = sum(self.total("errors", side) for side in SIDES)
        failures, unconverged = (self.total(count, "after") for count in ("failures", "unconverged"))
        if not (errors or failures) and self._search_decision.gate != gate.Gate.PASSED:
            return self._search_decision
        return gate.decide(
            f"{errors:,} simulations errored." * bool(errors),
            f"{failures:,} simulations fail with the new setting." * bool(failures),
            f"{unconverged:,} simulations with the new setting ended unconverged." * bool(unconverged),
        )

    def verdict(self) -> str:
        """`better` takes evidence of fewer failures, and none of harm."""
        prior, failures = self.result["prior"], self.result["failures"]
        if _outweighs(prior["broken"], prior["fixed"]):
            return "worse"
        if not all(measure["kept"] for measure in self.result["nominal"].values()):
            return "not kept"
        # The old setting's failures cannot show what the new one breaks, so its own search must agree.
        before, after = (self.result["search"][side]["failures"] for side in SIDES)
        pooled = (prior[count] + (failures[count] if failures else 0) for count in ("fixed", "broken"))
        mended = _outweighs(prior["fixed"], prior["broken"]) or (after < before and _outweighs(*pooled))
        return "better" if mended else "not shown"

    def _compare(self, name: str, scenarios: Scenarios) -> tuple[dict[str, Any], Tried, Tried]:
        before, after = (self.bench.attempt(side, scenarios) for side in (self.bench.original, self.values))
        row = {"set": np.full(scenarios.size, name), **scenarios._asdict()}
        result: dict[str, Any] = {"scenarios": scenarios.size}
        for side, tried in zip(SIDES, (before, after), strict=True):
            row |= {f"cost_{side}": tried.cost, f"outcome_{side}": OUTCOME_NAMES[tried.outcome]}
            rate = Likelihood.of(tried.outcome).figures()
            result[side] = _counts(tried.outcome) | {"stalls": int(tried.stalled.sum()), "rate": rate}
        self._rows.append(row)
        lost = before.passed & ~after.passed & (after.outcome != Outcome.UNAVOIDABLE)
        changes = {"fixed": int(np.sum(before.failed & after.passed)), "broken": int(np.sum(lost))}
        return result | changes | {"avoidable": self._avoidable(scenarios, before, after)}, before, after

    def _avoidable(self, scenarios: Scenarios, before: Tried, after: Tried) -> dict[str, int] | None:
        """Failures that the other setting or the witness passes, in as many scenarios as the witness gets to."""
        shown = before.passed | after.passed
        doubtful = np.flatnonzero((before.failed | after.failed) & ~shown)
        end = int(doubtful[MOST_WITNESSES]) if len(doubtful) > MOST_WITNESSES else scenarios.size
        if not len(doubtful := doubtful[:MOST_WITNESSES]):
            return None
        system = self.bench.system(self.values)
        if (
            not isinstance(system, Witnessed)
            or (results := system.witness(*scenarios.take(doubtful))) is None
        ):
            return None
        self.bench.count(len(doubtful))
        shown[doubtful] = results.outcome(system.threshold) == Outcome.PASSED
        avoidable = (int(np.sum((shown & tried.failed)[:end])) for tried in (before, after))
        return {"scenarios": end, **dict(zip(SIDES, avoidable, strict=True))}

    def _searched(self, found: Evaluations) -> dict[str, int]:
        distinct = self.bench.distinct_failures(found).size
        return {"simulations": len(found), **_counts(found.outcome), "distinct_failures": distinct}

    def _nominal(self, before: Tried, after: Tried) -> dict[str, Any]:
        both = before.passed & after.passed
        return {
            name: {"before": _mean(old), "after": _mean(new), "allowed": str(allowance)}
            | {"kept": allowance.used(old, new) <= 1}
            for (name, allowance), old, new in zip(
                self.bench.allowances.items(), before.measures[both].T, after.measures[both].T, strict=True
            )
        }


def _counts(outcome: Array) -> dict[str, int]:
    kinds = {"failures": Outcome.FAILED, "errors": Outcome.ERRORED, "unconverged": Outcome.UNCONVERGED}
    return {name: int(np.sum(outcome == kind)) for name, kind in kinds.items()}


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) and np.isfinite(values).all() else None


def _outweighs(these: int, those: int) -> bool:
    """McNemar's exact test, one-sided, on the scenarios whose verdicts differ."""
    return these > those and bool(
        binomtest(these, these + those, alternative="greater").pvalue < SIGNIFICANCE
    )
