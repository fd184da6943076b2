"""A replay's cases as JUnit XML, as CSV rows and in the terminal."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from falsify.analysis.replay import FIXED, NEW, STILL, TestCase
from falsify.report import tables
from falsify.report.terminal import console, plain_table, say
from falsify.requirements.gate import Decision, Gate

MOST_SHOWN = 20
_ELEMENTS = {Gate.FAILED: "failure", Gate.UNDECIDED: "error", None: "skipped"}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def csv_table(cases: Sequence[TestCase]) -> tuple[list[str], list[list[Any]]]:
    """Without the details, which may hold tracebacks: the file is fit to commit as a baseline."""
    header = ["id", "cost", "failed", "outcome", "change", "marginal", "stored_cost", "checksum", "trials"]
    rows = []
    for case in cases:
        today = [case.cost, int(case.outcome == "failed"), case.outcome, case.change]
        rows.append([case.id, *today, int(case.marginal), case.stored_cost, case.checksum, case.trials])
    return header, rows


def junit(cases: Sequence[TestCase], decision: Decision, name: str, threshold: float, seconds: float) -> str:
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
        rows.append([str(case.id), _label(case), *costs, case.detail.split("\n")[-1][:80]])
    if not any(row[-1] for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    console().print(plain_table(header, rows))
    if (first := ordered[0]).outcome == "errored" and "\n" in first.detail:
        say(f"The error in scenario {first.id}:\n{first.detail}", stderr=True)
    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(c.change for c in ordered).items())
    total = f"{len(cases):,} scenarios" if len(cases) > 1 else "1 scenario"
    say(f"Replayed {total}, with a threshold of {threshold:g}: {counts}.", "bold")
    if (trials := max(case.trials for case in cases)) > 1:
        say(f"The system does not repeat its results, so each was tried up to {trials} times.")
    say(closing)


def _label(case: TestCase) -> str:
    return f"{case.change} (marginal)" if case.marginal else case.change
