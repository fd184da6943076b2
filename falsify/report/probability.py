"""What `falsify estimate` prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from falsify.report import tables
from falsify.report.terminal import console, plain_table, say

_METRICS = {
    "probability": "Probability of failure",
    "status": "Status",
    "low": "95% lower bound",
    "regions_found_high": "95% upper bound for the regions found",
    "everything_high": "95% upper bound for everything",
    "high": "Upper end of the interval",
    "plain_high": "Upper bound from plain draws alone",
    "method": "Method",
    "simulations": "Simulations",
    "draws": "  counted in the estimate",
    "failures": "  that failed",
    "effective_failures": "Effective failures",
}
_FILE_ONLY = ("status", "high", "plain_high")
"""In the terminal, the conclusion and the two named bounds say the same."""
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
    both = "for the regions found and for everything else together"
    if result["status"] == "unreliable":
        text = f"No reliable estimate: {doubts}. Rely only on the interval, {interval} {both}, or raise the budget."
    elif result["status"] == "upper bound":
        reason = doubts or "no failure was seen"
        text = f"Only an upper bound, as {reason}: for everything, the probability is below {result['high']:.3g} (95%)."
    elif result["method"] == "monte carlo":
        text = (
            f"The probability of failure is {result['probability']:.3g} (95% interval: {interval}), {both}."
        )
    else:
        text = (
            f"The probability of failure is {result['probability']:.3g} in the regions found (95% interval: "
            f"{interval}). For everything, with any region that the searches missed, it is below "
            f"{result['everything_high']:.3g} (95%)."
        )
    if unknown := result["errors"] + result["unconverged"]:
        text += f" The upper bounds allow for the {unknown:,} without a verdict being failures."
    return text + tables.ending(result)


def show_estimate(result: Mapping[str, Any], summary: Mapping[str, Any], folder: Path) -> None:
    say(tables.title(summary), "bold")
    rows = [row for row in metric_rows(result) if row[0] not in _FILE_ONLY]
    if result["status"] == "unreliable":
        rows[0] = ("probability", f"{_METRICS['probability']} (unreliable)", result["probability"])
    console().print(plain_table(*tables.metric_table(rows)))
    say(conclusion(result), "bold")
    say(f"Saved in {folder / 'estimate.json'}")
