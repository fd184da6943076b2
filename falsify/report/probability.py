"""What `falsify estimate` prints, and its `report.html`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from falsify.report import sheet, tables
from falsify.report.terminal import console, plain_table, say, short_path
from falsify.requirements.gate import untested_requirements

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
    "failures": "  that failed",
    "draws": "  that count in the estimate",
    "effective_failures": "Effective failures",
}
_IN_CONCLUSION = (
    "probability",
    "status",
    "low",
    "regions_found_high",
    "everything_high",
    "high",
    "plain_high",
)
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


def _interval(figures: Mapping[str, Any]) -> str:
    return f"{figures['low']:.3g} to {figures['high']:.3g}"


def _figures(figures: Mapping[str, Any]) -> list[str]:
    return [f"{figures['probability']:.3g}" if figures["probability"] else "-", _interval(figures)]


def conclusion(result: Mapping[str, Any], summary: Mapping[str, Any]) -> list[str]:
    """Sentences, of which the first can stand as a heading."""
    interval, doubts = _interval(result), "; ".join(result["doubts"])
    if result["status"] == "unreliable":
        text = [
            f"No reliable estimate: rely only on the 95% interval, {interval}.",
            f"That is because {doubts}.",
        ]
    elif result["status"] == "upper bound":
        reason = doubts or "no failure was seen"
        text = [f"Only an upper bound, as {reason}: the probability is below {result['high']:.3g} (95%)."]
    elif result["covers"] == "everything":
        text = [f"The probability of failure is {result['probability']:.3g} (95% interval: {interval})."]
    else:
        text = [
            f"The probability of failure is {result['probability']:.3g} in the regions found (95% interval: "
            f"{interval}).",
            "For everything, with any region that the searches missed, it is below "
            f"{result['everything_high']:.3g} (95%).",
        ]
    if unknown := result["errors"] + result["unconverged"]:
        text.append(f"The upper bounds allow for the {unknown:,} without a verdict being failures.")
    for name in untested_requirements(summary):
        text.append(f"Requirement '{name}' was not fully tested, so its bound says little of the controller.")
    return [*text, *filter(None, [tables.ending(result).strip()])]


def _requirement_table(result: Mapping[str, Any]) -> tables.Table:
    header = ["Requirement", "Probability", "95% interval"]
    rows = [[name, *_figures(own)] for name, own in result["requirements"].items()]
    if result["covers"] != "everything":
        header.append("Bound for everything")
        for row, own in zip(rows, result["requirements"].values(), strict=True):
            row.append(f"{own['everything_high']:.3g}")
    return header, rows


def _comparison_table(result: Mapping[str, Any]) -> tables.Table:
    """Without rows if this run was Monte Carlo itself."""
    intervals = {
        "This run" if result["covers"] == "everything" else "This run, regions found": result,
        "This run, everything": {"low": result["low"], "high": result["everything_high"]},
        "Monte Carlo": result["monte_carlo"],
    }
    if result["covers"] == "everything":
        del intervals["This run, everything"]
    rows = [[label, _interval(own), f"{own['high'] - own['low']:.3g}"] for label, own in intervals.items()]
    return ["", "95% interval", "Width"], rows if result["plain_draws"] < result["simulations"] else []


def _count_table(result: Mapping[str, Any]) -> tables.Table:
    return tables.metric_table(row for row in metric_rows(result) if row[0] not in _IN_CONCLUSION)


def _grounds(result: Mapping[str, Any], summary: Mapping[str, Any]) -> list[str]:
    plain, draws, simulations = (result[key] for key in ("plain_draws", "draws", "simulations"))
    text = [
        f"The probability is that of this simulator under prior={summary['choices']['prior']}. It holds for real "
        "use only as far as both describe it."
    ]
    if result["method"] == "monte carlo":
        text.append(
            f"{plain:,} plain draws from the prior give an exact interval, which assumes nothing else."
        )
    elif draws == simulations:
        text += [
            f"All {simulations:,} simulations count: {plain:,} plain draws, and {draws - plain:,} that lean "
            "towards where a model of the margins predicts failure.",
            "The interval does not trust that model. It also covers failures of which the margins give no sign.",
        ]
    else:
        text += [
            f"Searches found regions that fail, and {draws:,} fresh, weighted draws measured them.",
            f"A region that the cost does not lead to may have been missed. Only the {plain:,} plain draws bound "
            f"it, so quote {result['everything_high']:.3g} if the cost can jump without warning.",
        ]
    if result["failures"] and plain < simulations:
        text.append("The failures in failures.csv were sought out, so their share is no probability.")
    return text


def page(result: Mapping[str, Any], summary: Mapping[str, Any], pictures: Mapping[str, str]) -> str:
    return sheet.render(
        "probability_page.html",
        title=f"{tables.title(summary)} seed={summary['seed']}",
        conclusion=conclusion(result, summary),
        comparison=_comparison_table(result),
        requirements=_requirement_table(result),
        pictures=pictures,
        grounds=_grounds(result, summary),
        counts=_count_table(result),
    )


def show_estimate(result: Mapping[str, Any], summary: Mapping[str, Any], folder: Path) -> None:
    say(tables.title(summary), "bold")
    for header, rows in (_count_table(result), _comparison_table(result), _requirement_table(result)):
        if rows:
            console().print(plain_table(header, rows))
    say(" ".join(conclusion(result, summary)), "bold")
    say(f"Saved in {short_path(folder) / 'estimate.json'} and report.html")
