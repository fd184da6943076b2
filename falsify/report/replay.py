"""A replay's cases as JUnit XML, as CSV rows and in the terminal."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from falsify.report import tables
from falsify.report.terminal import console, plain_table

NEW, STILL, FIXED = "newly failing", "still failing", "fixed"
MOST_SHOWN = 20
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
    detail: str
    tolerated: bool
    """Whether it may fail without tripping the gate."""

    @property
    def trips(self) -> bool:
        return self.outcome == "failed" and not self.tolerated


def change(outcome: str, failed_before: bool) -> str:
    changes = {"failed": (NEW, STILL), "passed": ("still passing", FIXED)}
    return changes[outcome][failed_before] if outcome in changes else outcome


def csv_table(cases: Sequence[Case]) -> tuple[list[str], list[list[Any]]]:
    """Without the details, which may hold tracebacks: the file is fit to commit as a baseline."""
    header = ["id", "cost", "failed", "outcome", "change", "marginal", "stored_cost", "checksum"]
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
        ]
        for c in cases
    ]


def junit(cases: Sequence[Case], name: str, threshold: float, seconds: float) -> str:
    root, name = ElementTree.Element("testsuites"), _NOT_XML.sub("?", name)
    suite, kinds = ElementTree.SubElement(root, "testsuite", name=name), Counter[str]()
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname=name, name=f"scenario {case.id}")
        if case.outcome == "passed":
            continue
        kind = "error" if case.outcome == "errored" else "failure" if case.trips else "skipped"
        kinds[kind] += 1
        detail = _NOT_XML.sub("?", case.detail)
        if kind == "error":
            message = (detail.strip().splitlines() or [""])[-1]
        else:
            message = f"{_label(case)}: cost {case.cost:.6g}, threshold {threshold:g}" + f"; {detail}" * bool(
                detail
            )
        ElementTree.SubElement(element, kind, message=message).text = detail if kind == "error" else message
    counts = {
        "tests": len(cases),
        "failures": kinds["failure"],
        "errors": kinds["error"],
        "skipped": kinds["skipped"],
    }
    for element in (root, suite):
        element.attrib |= {key: str(count) for key, count in counts.items()} | {"time": f"{seconds:.3f}"}
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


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
    out.print(closing, soft_wrap=True)


def _label(case: Case) -> str:
    return case.change + " (marginal)" * case.marginal
