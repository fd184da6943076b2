"""A summary as rows of text, the same in the terminal, the CSV files and the page."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from falsify.requirements.gate import untested_requirements

Table = tuple[list[str], list[list[str]]]
"""A header and rows."""

MOST_INPUTS, MOST_FINDINGS = 5, 20
_METRICS = {
    "simulations": "Simulations",
    "gradients": "  with gradients",
    "failures": "Failures",
    "distinct_failures": "Distinct failures",
    "first_failure": "Simulations to the first failure",
    "failure_rate": "Failure rate",
    "mean_cost": "Mean cost",
    "max_cost": "Max cost",
    "dispersion": "Dispersion",
}
_WHEN_ANY = {
    "unavoidable": "Unavoidable (no finding)",
    "unconverged": "Unconverged (no finding)",
    "stalls": "Stalled without a crash",
    "errors": "Errored",
    "rechecked": "Failures run again at half the step",
    "confirmed": "  that still fail",
    "refuted": "  that then pass",
    "checks": "Simulated again as a check",
}


def number(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def metric_rows(summary: Mapping[str, Any]) -> list[tuple[str, str, Any]]:
    """Key, label and value."""
    rows = [(key, label, summary[key]) for key, label in _METRICS.items()]
    if summary.get("distinct_is_lower_bound"):
        rows[3] = ("distinct_failures", "Distinct failures, at least", summary["distinct_failures"])
    rows[3:3] = [
        (f"cause_{name}", f"  {name.replace('_', ' ')}", n) for name, n in summary.get("causes", {}).items()
    ]
    others = dict(summary, checks=summary.get("checks", {}).get("simulations"))
    if "stall" in summary.get("causes", {}):  # They are listed among the failures.
        others["stalls"] = 0
    return rows + [(key, label, others[key]) for key, label in _WHEN_ANY.items() if others.get(key)]


def shown_metrics(summary: Mapping[str, Any]) -> list[tuple[str, str, Any]]:
    """Those that say something of this run. metrics.csv has all."""
    idle = {"gradients"} if not summary["gradients"] else set()
    if not summary["failures"]:
        idle |= {"distinct_failures", "failure_rate", "dispersion"}
    return [row for row in metric_rows(summary) if row[0] not in idle and row[2] is not None]


def metric_table(rows: Iterable[tuple[str, str, Any]]) -> Table:
    return ["Metric", "Value"], [[label, number(value)] for _, label, value in rows]


def likelihood(figures: Mapping[str, float] | None) -> str:
    if not figures:
        return "-"
    if figures["low"] == figures["high"]:
        return f"{figures['share']:.0%}"
    return f"{figures['share']:.0%} ({100 * figures['low']:.0f}-{100 * figures['high']:.0f}) of {figures['trials']:,}"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _inputs(values: Mapping[str, Any]) -> str:
    shown = [f"{name}={number(value)}" for name, value in values.items()]
    return " ".join(shown if len(shown) <= MOST_INPUTS else [*shown[:MOST_INPUTS], "..."])


def _alone(likelihoods: Mapping[str, Any]) -> str:
    """Obstacles are numbered as in the pictures."""
    return (
        ", ".join(f"#{one} {likelihood(figures)}" for one, figures in likelihoods.items() if figures) or "-"
    )


_FINDINGS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "mode": ("Mode", number),
    "mode_size": ("Size", number),
    "id": ("Id", str),
    "cost": ("Cost", number),
    "cause": ("Cause", lambda cause: cause.replace("_", " ")),
    "likelihood": ("Recurs", likelihood),
    "likelihood_with_noise": ("With noise", likelihood),
    "type": ("Type", str),
    "alone": ("Each obstacle alone", _alone),
    "avoidable": ("Avoidable", str),
    "broken": ("Breaks", ", ".join),
    "inputs": ("Inputs", _inputs),
}
_SHOWN = (
    *(
        "Id",
        "Cost",
        "Kind",
        "Place",
        "Breaks",
        "#0 alone",
        "#1 alone",
        "Both",
        "Each obstacle alone",
        "Recurs",
    ),
    *("With noise", "Type", "Avoidable", "Inputs"),
)
"""The columns of the findings in the terminal and on the page."""
_REQUIREMENTS = {
    "failed": "Failed",
    "passed": "Passed",
    "vacuous": "Vacuous",
    "errored": "Errored",
    "first_failure": "First failure",
    "least_robustness": "Least robustness",
}
_GRADES = {
    "room_from": "Room from",
    "room_to": "Room up to",
    "tests": "Tests",
    "pass_rate": "Pass rate",
    "least_gap": "Least margin",
    "median_least_gap": "Median margin",
    "max_impact_speed": "Worst impact, m/s",
    "mean_impact_speed": "Mean impact, m/s",
}


def _table(heading: str, groups: Mapping[str, Mapping[str, Any]], labels: Mapping[str, str]) -> Table:
    rows = [[name, *(number(figures[key]) for key in labels)] for name, figures in groups.items()]
    return [heading, *labels.values()], rows


def requirement_table(summary: Mapping[str, Any]) -> Table:
    """Without the columns of what never happened."""
    groups = summary.get("requirements", {})
    idle = {
        key for key in ("vacuous", "errored", "first_failure") if not any(x[key] for x in groups.values())
    }
    return _table("Requirement", groups, {key: x for key, x in _REQUIREMENTS.items() if key not in idle})


def place_table(summary: Mapping[str, Any]) -> Table:
    """The failures on a lap, by corner."""
    rows = [
        [
            group["place"],
            " to ".join(dict.fromkeys(f"{group[end]:,.0f}" for end in ("from", "to"))),
            number(group["failures"]),
            ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in group["kinds"].items()),
            str(group["worst"]),
        ]
        for group in summary.get("places", [])
    ]
    return ["Place", "Metres along the lap", "Failures", "Of which", "Worst id"], rows


def difficulty_table(summary: Mapping[str, Any]) -> Table:
    """Without the columns that nothing filled: not every game has impacts."""
    grades = summary.get("game", {}).get("difficulty", {})
    filled = {key for figures in grades.values() for key, value in figures.items() if value is not None}
    return _table("Difficulty", grades, {key: label for key, label in _GRADES.items() if key in filled})


def group_rows(summary: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Key and value of each requirement's and each difficulty's figures, for metrics.csv."""
    groups = summary.get("requirements", {}) | summary.get("game", {}).get("difficulty", {})
    return [(f"{name}.{key}", value) for name, figures in groups.items() for key, value in figures.items()]


def avoidability(summary: Mapping[str, Any]) -> str:
    if "game" not in summary or not summary["failures"]:
        return ""
    proved, others = summary["game"]["avoidable_by_value"], summary["game"]["avoidable_by_braking"]
    if proved + others < summary["failures"]:  # The rest broke a requirement of the user's.
        return f"Of the failures, {proved + others:,} are shown to be avoidable."
    if not others:
        return "Every failure was avoidable, against any disturbance in the set."
    return f"Every failure was avoidable: {proved:,} against any disturbance, {others:,} against the one simulated."


def finding_table(summary: Mapping[str, Any]) -> Table:
    """The header and the rows, without the columns that nothing filled."""
    findings = summary.get("findings", [])
    columns = {
        key: column for key, column in _FINDINGS.items() if any(key in finding for finding in findings)
    }
    rows = [[show(f[key]) if key in f else "-" for key, (_, show) in columns.items()] for f in findings]
    return [label for label, _ in columns.values()], rows


def listed_findings(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The single failures that add to the causes: by their trials, or since they break what has no cause."""
    findings, causes = summary.get("findings", []), (summary.get("explanation") or {}).get("causes", [])
    if not causes:
        return findings
    explained = {cause["requirement"] for cause in causes}
    return [
        x for x in findings if "likelihood_with_noise" in x or not explained.issuperset(x.get("broken", ()))
    ]


def _cells(finding: Mapping[str, Any]) -> dict[str, str]:
    """Modes are clusters of what a search visited, and no causes, so only modes.csv has them."""
    cells = {label: show(finding[key]) for key, (label, show) in _FINDINGS.items() if key in finding}
    if (alone := finding.get("alone", {})).keys() == {"0", "1"}:
        cells |= {f"#{one} alone": likelihood(figures) for one, figures in alone.items()}
        cells["Both"] = cells.pop("Recurs")
        del cells["Each obstacle alone"]
    if not alone and finding.get("type") == "Type-1":  # It has one obstacle.
        del cells["Type"]
    return cells | {"Kind": cells.get("Cause", "-"), "Place": finding.get("place", "-")}


def failure_table(summary: Mapping[str, Any]) -> Table:
    """The listed findings, without the columns that say nothing."""
    rows = [_cells(finding) for finding in listed_findings(summary)]
    labels = [x for x in _SHOWN if {row.get(x, "-") for row in rows} - {"-", "not shown"}]
    return labels, [[row.get(label, "-") for label in labels] for row in rows]


def failure_heading(summary: Mapping[str, Any]) -> str:
    return "Single failures" if (summary.get("explanation") or {}).get("causes") else "Some of the failures"


def of_run(summary: Mapping[str, Any]) -> dict[str, Table]:
    """By heading."""
    header, findings = failure_table(summary)
    return {
        "Failures by corner": place_table(summary),
        "Requirements": requirement_table(summary),
        "Pass rate by difficulty": difficulty_table(summary),
        failure_heading(summary): (header, findings[:MOST_FINDINGS]),
        "The search": metric_table(shown_metrics(summary)),
    }


def title(summary: Mapping[str, Any]) -> str:
    return " ".join(f"{group}={name}" for group, name in summary["choices"].items())


def verdict(summary: Mapping[str, Any]) -> str:
    simulations, failures, errors = (summary[key] for key in ("simulations", "failures", "errors"))
    if failures:
        text = (
            f"Found {failures:,} {'failures' if failures > 1 else 'failure'} in {simulations:,} simulations."
        )
    elif errors + summary["unconverged"] + summary["unavoidable"] == simulations:
        text = "No simulation gave a result."
    else:
        text = f"Found no failure in {simulations:,} simulations. That does not show that the system is safe."
    if errors:
        text += f" {errors:,} errored: the run says nothing about those scenarios."
    unconverged = summary.get("unconverged_causes", {})
    if contacts := unconverged.get("contact"):
        text += f" {contacts:,} ended in a contact that no requirement forbids, and count as unconverged."
    if (slow := unconverged.get("too_slow")) and (speed := summary["system"].get("driven_speed")):
        text += f" {slow:,} ended before the car got past the obstacles, and count as unconverged."
        advice = f" Set system.speed to what the controller drives: about {speed:.1f}."
        text += advice if speed > 0 else " The controller drives backwards."
    if summary.get("checks", {}).get("repeats") is False:
        text += " The system does not repeat its results, so a replay will try each scenario many times."
    if summary.get("refuted"):
        text += (
            f" At half the step, {summary['refuted']:,} no longer fail: the integrator may have made them."
        )
    for name, figures in summary.get("requirements", {}).items():
        if figures["vacuous"] and name in untested_requirements(summary):
            text += f" Requirement '{name}' was not fully tested: a premise in it never held."
        for signal, value in figures.get("unseen", ()):
            text += f" '{signal}' was never {value!r}, which requirement '{name}' compares it with."
    return text + ending(summary)


def ending(summary: Mapping[str, Any]) -> str:
    endings = {"interrupted": " It was interrupted.", "time_limit": " It reached its time limit."}
    return endings.get(summary["stopped"], "")


def facts(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {number(value)}" for name, value in values.items())
