"""A replay's cases as JUnit XML, as CSV rows and in the terminal."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from falsify.analysis.replay import FIXED, NEW, STILL, TestCase
from falsify.report import junit, tables
from falsify.report.terminal import console, plain_table, say
from falsify.requirements.gate import Decision

MOST_SHOWN = 20
DETAIL_WIDTH = 80


def csv_table(cases: Sequence[TestCase]) -> tuple[list[str], list[list[Any]]]:
    """Without the details, which may hold tracebacks: the file is fit to commit as a baseline."""
    header = ["id", "cost", "failed", "outcome", "change", "marginal", "stored_cost", "checksum", "trials"]
    rows = []
    for case in cases:
        today = [case.cost, int(case.outcome == "failed"), case.outcome, case.change]
        rows.append([case.id, *today, int(case.marginal), case.stored_cost, case.checksum, case.trials])
    return header, rows


def junit_xml(
    cases: Sequence[TestCase], decision: Decision, name: str, threshold: float, seconds: float
) -> str:
    tests = (junit.Case(f"scenario {case.id}", case.gate, _description(case, threshold)) for case in cases)
    return junit.xml(tests, decision, name, seconds)


def _description(case: TestCase, threshold: float) -> str:
    if case.outcome == "errored":
        return case.detail
    cost = f"cost {case.cost:.6g}, threshold {threshold:g}" if math.isfinite(case.cost) else ""
    return f"{_label(case)}: {'; '.join(filter(None, [cost, case.detail]))}"


def show(cases: Sequence[TestCase], threshold: float, closing: str) -> None:
    ranks = {"errored": 0, NEW: 1, STILL: 2, FIXED: 3}
    ordered = sorted(cases, key=lambda c: (ranks.get(c.change, 4), -c.cost if math.isfinite(c.cost) else 0))
    header, rows = ["Id", "Result", "Cost", "Stored cost", "Detail"], []
    for case in ordered[:MOST_SHOWN]:
        costs = map(tables.number, (case.cost, case.stored_cost))
        rows.append([str(case.id), _label(case), *costs, _short(case.detail)])
    if not any(row[-1] for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    console().print(plain_table(header, rows))
    if (first := ordered[0]).outcome == "errored" and _short(first.detail) != first.detail:
        say(f"The error in scenario {first.id}:\n{first.detail}", stderr=True)
    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(c.change for c in ordered).items())
    total = f"{len(cases):,} scenarios" if len(cases) > 1 else "1 scenario"
    say(f"Replayed {total}, with a threshold of {threshold:g}: {counts}.", "bold")
    if (trials := max(case.trials for case in cases)) > 1:
        say(f"The system does not repeat its results, so each was tried up to {trials} times.")
    if seeds := max(case.seeds for case in cases):
        say(f"The seed matters, so each failure that passed was also tried on up to {seeds} fresh seeds.")
    if recurred := sum(case.recurred for case in cases):
        tried = sum(case.seeds for case in cases)
        say(f"Of {tried:,} tries on fresh seeds, {recurred:,} did not pass. seeds=0 leaves them out.")
    say(closing)


def _short(detail: str) -> str:
    line = detail.rpartition("\n")[2]
    return line if len(line) <= DETAIL_WIDTH else f"{line[: DETAIL_WIDTH - 3]}..."


def _label(case: TestCase) -> str:
    return f"{case.change} (marginal)" if case.marginal else case.change
