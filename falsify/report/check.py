"""Checked logs as CSV rows, as JUnit XML, as a page and in the terminal."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from falsify.logs.judging import ERRORED, FAILED, PASSED, RESULTS, VACUOUS, Verdict
from falsify.logs.tally import Failure, Judged
from falsify.report import sheet
from falsify.report.junit import Case, xml
from falsify.report.tables import Table, number
from falsify.report.terminal import console, plain_table, say
from falsify.requirements.gate import Decision, Gate
from falsify.requirements.stl.formula import Formula

MOST_SHOWN, MOST_ON_PAGE = 10, 500
_GATES = {PASSED: Gate.PASSED, FAILED: Gate.FAILED, ERRORED: Gate.UNDECIDED, VACUOUS: None}


def csv_table(logs: Sequence[Judged]) -> tuple[list[str], list[list[Any]]]:
    rows = []
    for log in logs:
        for name, verdict in log.verdicts.items():
            figures = map(_cell, (verdict.robustness, verdict.broke_at, log.duration))
            rows.append([log.name, name, verdict.result, *figures, verdict.message])
    return ["log", "requirement", "result", "robustness", "broke_at", "duration", "message"], rows


def _cell(value: float | None) -> float | str:
    return "" if value is None or math.isnan(value) else value


def junit(logs: Sequence[Judged], decision: Decision, seconds: float) -> str:
    """A case for each log and requirement. One whose premise never held in that log is skipped."""
    cases = (
        Case(log.name, _GATES[verdict.result], _description(verdict), group=name)
        for log in logs
        for name, verdict in log.verdicts.items()
    )
    return xml(cases, decision, "check", seconds)


def _description(verdict: Verdict) -> str:
    if verdict.result == FAILED:
        broke = (
            f"It first broke at time {_time(verdict)}, and its robustness is {number(verdict.robustness)}."
        )
        return f"{broke} {verdict.message}".strip()
    return "A premise never held in this log." if verdict.result == VACUOUS else verdict.message


def _time(verdict: Verdict) -> str:
    """To the millisecond in a day."""
    return f"{verdict.broke_at:.8g}"


def problems(logs: Sequence[Judged]) -> Iterator[list[str]]:
    """Each log that is damaged or short, the requirements that this concerns, and what is wrong."""
    for log in logs:
        concerned = defaultdict(list)
        for name, verdict in log.verdicts.items():
            if verdict.message:
                concerned[verdict.message].append(name)
        for message, names in concerned.items():
            yield [log.name, "all" if 1 < len(names) == len(log.verdicts) else ", ".join(names), message]


def _failures(logs: Sequence[Judged]) -> Table:
    """The worst of each requirement come first, since margins of different requirements do not compare."""
    failed = [(log.name, *item) for log in logs for item in log.verdicts.items() if item[1].result == FAILED]
    ranks, ranked = Counter[str](), []
    for log, name, verdict in sorted(failed, key=lambda failure: failure[2].robustness):
        ranks[name] += 1
        ranked.append((ranks[name], [log, name, _time(verdict), number(verdict.robustness)]))
    rows = [row for _, row in sorted(ranked, key=lambda item: item[0])]
    return ["Log", "Requirement", "First broke at", "Robustness"], rows


def _requirements(summary: Mapping[str, Any]) -> Table:
    rows = [
        [name, *(f"{figures[result]:,}" for result in RESULTS), number(figures["least_robustness"])]
        for name, figures in summary["requirements"].items()
    ]
    return ["Requirement", *map(str.capitalize, RESULTS), "Least robustness"], rows


def _headline(summary: Mapping[str, Any]) -> str:
    total = f"{summary['logs']:,} logs" if summary["logs"] > 1 else "1 log"
    counts = ", ".join(f"{summary[key]:,} {key}" for key in (FAILED, ERRORED, PASSED) if summary[key])
    return f"Checked {total}: {counts}."


def _notes(summary: Mapping[str, Any]) -> Iterator[str]:
    """What was assumed, for the reader to confirm."""
    if summary["shortest"] is not None:
        lengths = " to ".join(dict.fromkeys(f"{summary[key]:,.6g}" for key in ("shortest", "longest")))
        yield f"The {'logs last' if summary['logs'] > 1 else 'log lasts'} {lengths} s."
    for name, sources in summary["signals"].items():
        if sources != [name]:
            yield f"Read {name} from {', '.join(map(repr, sources[:MOST_SHOWN]))}, without converting units."
    if unread := summary["unread_signals"]:
        yield f"The settings name {', '.join(unread)}, which no requirement reads."
    for name, figures in summary["requirements"].items():
        for signal, text in figures["unseen"]:
            yield f"Requirement '{name}' compares {signal} with {text!r}, which it never was."


def page(
    summary: Mapping[str, Any],
    logs: Sequence[Judged],
    worst: Sequence[Failure],
    formulas: Mapping[str, Formula],
) -> str:
    plots = []
    if worst:
        from falsify.report.log_plots import plot  # Matplotlib takes longer to import than a small check.

        plots = [plot(failure, formulas[failure.requirement], summary["threshold"]) for failure in worst]
    return sheet.render(
        "check.html",
        summary=summary,
        headline=_headline(summary),
        notes=list(_notes(summary)),
        requirements=_requirements(summary),
        plots=[
            (failure, _description(failure.verdict), urls) for failure, urls in zip(worst, plots, strict=True)
        ],
        failures=_failures(logs),
        problems=(["Log", "Requirements", "Problem"], list(problems(logs))),
        others=(["File", "Reason"], list(summary["not_logs"].items())),
        most=MOST_ON_PAGE,
    )


def show(summary: Mapping[str, Any], logs: Sequence[Judged], folder: Path) -> None:
    console().print(plain_table(*_requirements(summary)))
    header, rows = _failures(logs)
    if rows:
        console().print(plain_table(header, rows[:MOST_SHOWN]))
    for log, _, message in list(problems(logs))[:MOST_SHOWN]:
        say(f"{log}: {message}", stderr=True)
    for note in _notes(summary):
        say(note, "dim")
    if others := [f"{name} ({reason})" for name, reason in summary["not_logs"].items()]:
        more = f", and {len(others) - MOST_SHOWN:,} more in check.json" if len(others) > MOST_SHOWN else ""
        say(f"Not taken as logs: {', '.join(others[:MOST_SHOWN])}{more}.")
    say(_headline(summary), "bold")
    say(f"Saved check.csv, junit.xml and report.html in {folder}")
