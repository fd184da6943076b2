"""What `falsify estimate` prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from falsify.report import tables
from falsify.report.terminal import console, metric_table

_METRICS = {
    "probability": "Probability of failure",
    "low": "  95% interval, from",
    "high": "  to",
    "plain_high": "Upper bound from plain draws alone",
    "method": "Method",
    "simulations": "Simulations",
    "draws": "  counted in the estimate",
    "failures": "  that failed",
    "effective_failures": "Effective failures",
}
_WHEN_ANY = {
    "method_reason": "Monte Carlo, because",
    "subset_simulation": "Rough check by subset simulation",
    "errors": "Errored",
    "unconverged": "Unconverged",
    "unknown_probability": "Probability of no verdict",
    "unavoidable": "Unavoidable (no finding)",
    "unavoidable_probability": "Probability of an unavoidable scenario",
}


def metric_rows(result: Mapping[str, Any]) -> list[tuple[str, str, Any]]:
    """Key, label and value."""
    labels = _METRICS | {key: label for key, label in _WHEN_ANY.items() if result[key]}
    return [(key, label, result[key]) for key, label in labels.items()]


def conclusion(result: Mapping[str, Any]) -> str:
    interval, doubts = f"{result['low']:.3g} to {result['high']:.3g}", "; ".join(result["doubts"])
    if result["status"] == "estimated":
        text = f"The probability of failure is {result['probability']:.3g} (95% interval: {interval})."
        if result["plain_high"] > 2 * result["high"]:
            text += " That assumes that the searches missed no region that matters."
    elif result["status"] == "unreliable":
        text = f"No reliable estimate: {doubts}. Rely only on the interval, {interval}, or raise the budget."
    else:
        reason = doubts or "no failure was seen"
        text = f"Only an upper bound, as {reason}: the probability is below {result['high']:.3g} (95%)."
    if unknown := result["errors"] + result["unconverged"]:
        text += f" The upper end allows for the {unknown:,} without a verdict being failures."
    return text + tables.ending(result)


def show_estimate(result: Mapping[str, Any], summary: Mapping[str, Any], folder: Path) -> None:
    out = console()
    out.print(tables.title(summary), style="bold", soft_wrap=True)
    rows = []
    for key, label, value in metric_rows(result):
        if key == "plain_high" and result["method"] == "monte carlo":
            continue
        doubted = key == "probability" and result["status"] == "unreliable"
        rows.append((label + " (unreliable)" * doubted, value))
    out.print(metric_table(rows))
    out.print(conclusion(result), style="bold", soft_wrap=True)
    out.print(f"Saved in {folder / 'estimate.json'}", soft_wrap=True)
