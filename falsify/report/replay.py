"""A replay's cases as JUnit XML, as CSV rows and in the terminal."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from falsify.report import tables
from falsify.report.terminal import console, plain_table
from falsify.requirements.gate import Decision, Gate

NEW, STILL, FIXED = "newly failing", "still failing", "fixed"
MOST_SHOWN = 20
_ELEMENTS = {Gate.FAILED: "failure", Gate.UNDECIDED: "error", None: "skipped"}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Case(NamedTuple):
    id: int
    cost: float
    outcome: str
    change: str
    """Against the baseline, or else the stored verdict. Without a verdict today, the outcome."""
    marginal: bool
    stored_cost: float
    checksum: int
    trials: int
    detail: str
    gate: Gate | None
    """What it means to the gate; None if it is left out."""


def change(outcome: str, failed_before: bool) -> str:
    changes = {"failed": (NEW, STILL), "passed": ("still passing", FIXED)}
    return changes[outcome][failed_before] if outcome in changes else outcome


def csv_table(cases: Sequence[Case]) -> tuple[list[str], list[list[Any]]]:
    """Without the details, which may hold tracebacks: the file is fit to commit as a baseline."""
    header = ["id", "cost", "failed", "outcome", "change", "marginal", "stored_cost", "checksum", "trials"]
    return header, [
        [
            c.id,
            c.cost,
            int(c.outcome == "failed"),
            c.outcome,
            c.change,
            int(c.marginal),
            c.stored_cost,
            c.checksum,
            c.trials,
        ]
        for c in cases
    ]


def junit(cases: Sequence[Case], decision: Decision, name: str, threshold: float, seconds: float) -> str:
    """A CI server that reads only this file comes to the gate's own conclusion."""
    root, name = ElementTree.Element("testsuites"), _NOT_XML.sub("?", name)
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    tests = [(f"scenario {case.id}", case.gate, _description(case, threshold)) for case in cases]
    if decision.gate != Gate.PASSED and all(case.gate != decision.gate for case in cases):
        tests.append(("gate", decision.gate, decision.reason))
    for title, gate, text in tests:
        element = ElementTree.SubElement(suite, "testcase", classname=name, name=title)
        if gate != Gate.PASSED:
            text = _NOT_XML.sub("?", text)
            message = (text.strip().splitlines() or [""])[-1]
            ElementTree.SubElement(element, _ELEMENTS[gate], message=message).text = text
    gates = Counter(gate for _, gate, _ in tests)
    counts = {"tests": len(tests), "failures": gates[Gate.FAILED], "errors": gates[Gate.UNDECIDED]}
    for element in (root, suite):
        element.attrib |= {key: str(count) for key, count in counts.items()} | {"time": f"{seconds:.3f}"}
    suite.set("skipped", str(gates[None]))  # Jenkins's schema allows this on a suite only.
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _description(case: Case, threshold: float) -> str:
    if case.outcome == "errored":
        return case.detail
    cost = [f"cost {case.cost:.6g}, threshold {threshold:g}"] * math.isfinite(case.cost)
    return f"{_label(case)}: {'; '.join(filter(None, [*cost, case.detail]))}"


def show(cases: Sequence[Case], threshold: float, closing: str) -> None:
    out, ranks = console(), {"errored": 0, NEW: 1, STILL: 2, FIXED: 3}
    ordered = sorted(cases, key=lambda c: (ranks.get(c.change, 4), -c.cost if math.isfinite(c.cost) else 0))
    rows = [
        [
            str(c.id),
            _label(c),
            tables.number(c.cost),
            tables.number(c.stored_cost),
            c.detail.split("\n")[-1][:80],
        ]
        for c in ordered[:MOST_SHOWN]
    ]
    columns = 5 if any(row[-1] for row in rows) else 4
    out.print(
        plain_table(
            ["Id", "Result", "Cost", "Stored cost", "Detail"][:columns], [row[:columns] for row in rows]
        )
    )
    if ordered[0].outcome == "errored" and "\n" in ordered[0].detail:
        console(stderr=True).print(
            f"The error in scenario {ordered[0].id}:\n{ordered[0].detail}", soft_wrap=True
        )
    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(c.change for c in ordered).items())
    total = f"{len(cases):,} scenario{'s' * (len(cases) > 1)}"
    out.print(
        f"Replayed {total}, which fail above a cost of {threshold:g}: {counts}.", style="bold", soft_wrap=True
    )
    if (trials := max(case.trials for case in cases)) > 1:
        out.print(f"The system does not repeat its results, so each was tried up to {trials} times.")
    out.print(closing, soft_wrap=True)


def _label(case: Case) -> str:
    return case.change + " (marginal)" * case.marginal
