"""The figures of one search."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from falsify.analysis.distinct import MOST_DISTINCT
from falsify.analysis.modes import Modes
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.requirements.judge import texts_in
from falsify.requirements.stl.formula import Formula
from falsify.requirements.verdicts import always_set


def counts(evaluations: Evaluations, requirements: Mapping[str, Formula]) -> dict[str, Any]:
    """The figures that are cheap enough for every checkpoint. Costs are of the scenarios with a verdict."""
    costs, failed = evaluations.cost[evaluations.judged], np.flatnonzero(evaluations.failed)
    figures: dict[str, Any] = {
        "simulations": len(evaluations),
        "gradients": len(evaluations) if evaluations.gradient.size else 0,
        "failures": len(failed),
        "errors": evaluations.count(Outcome.ERRORED),
        "unavoidable": evaluations.count(Outcome.UNAVOIDABLE),
        "unconverged": evaluations.count(Outcome.UNCONVERGED),
        "failure_rate": len(failed) / len(evaluations),
        "first_failure": int(failed[0]) + 1 if len(failed) else None,
        "mean_cost": float(np.sum(costs / len(costs))) if len(costs) else None,
        "max_cost": float(costs.max()) if len(costs) else None,
        "distinct_failures": None,
        "dispersion": None,
    }
    if "cause" in evaluations.details:
        cause = evaluations.details["cause"]
        figures["causes"] = _tally(cause[evaluations.failed])
        figures["stalls"] = int(np.count_nonzero(evaluations.stalled & evaluations.judged))
        if reasons := _tally(cause[(evaluations.outcome == Outcome.UNCONVERGED) & (cause != "")]):
            figures["unconverged_causes"] = reasons
    if requirements:
        figures["requirements"] = {
            name: _requirement(evaluations, name, formula) for name, formula in requirements.items()
        }
    return figures


def _tally(names: Array) -> dict[str, int]:
    return dict(sorted(Counter(names.tolist()).items()))


def _requirement(evaluations: Evaluations, name: str, formula: Formula) -> dict[str, Any]:
    """An unavoidable or unconverged scenario says nothing of any requirement."""
    counted = evaluations.judged | (evaluations.outcome == Outcome.ERRORED)
    result, robustness = (evaluations.details[f"{column}.{name}"] for column in ("result", "robustness"))
    kinds = {kind: counted & (result == kind) for kind in ("failed", "passed", "vacuous", "errored")}
    failed, known = np.flatnonzero(kinds["failed"]), counted & np.isfinite(robustness)
    figures: dict[str, Any] = {kind: int(np.count_nonzero(rows)) for kind, rows in kinds.items()} | {
        "first_failure": int(failed[0]) + 1 if len(failed) else None,
        "least_robustness": float(robustness[known].min()) if known.any() else None,
        "tested": not always_set(evaluations.untested_premises(name)[known], len(formula.premises)).any(),
    }
    if (texts := texts_in(formula)) and known.any():
        unseen = always_set(evaluations.details[f"unseen.{name}"][known], len(texts))
        figures["unseen"] = [list(pair) for pair, never in zip(texts, unseen, strict=True) if never]
    return figures


def diversity(count: int, modes: Modes) -> dict[str, Any]:
    """`count` is of the distinct failures."""
    return {
        "distinct_failures": count,
        "distinct_is_lower_bound": count == MOST_DISTINCT,
        "modes": len(modes.typical),
        "dispersion": modes.dispersion,
    }


def cost_quantiles(evaluations: Evaluations) -> list[dict[str, Any]]:
    """Each with the scenario that has that cost. They describe the prior only if the rows are draws from it."""
    rows = np.flatnonzero(evaluations.judged)
    rows = rows[np.argsort(evaluations.cost[rows], kind="stable")]
    levels = [level for level in (0.1, 0.5, 0.75, 0.9, 0.99, 0.999) if len(rows) * (1 - level) >= 0.999]
    ids = [int(rows[int(np.ceil(level * len(rows))) - 1]) for level in levels]
    return [
        {"level": q, "id": i, "cost": float(evaluations.cost[i])} for q, i in zip(levels, ids, strict=True)
    ]
