"""JUnit XML, from which a CI server comes to the gate's own conclusion."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree import ElementTree

from falsify.requirements.gate import Decision, Gate

_ELEMENTS = {Gate.FAILED: "failure", Gate.UNDECIDED: "error", None: "skipped"}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Case(NamedTuple):
    name: str
    gate: Gate | None
    """None if it is skipped."""
    text: str
    """Why it did not pass. Its last line is the message."""
    group: str = ""
    """JUnit's `classname`. The default is the suite's name."""


def xml(cases: Iterable[Case], decision: Decision, name: str, seconds: float) -> str:
    """A case named `gate` is added where the others do not show the decision."""
    root, tests = ElementTree.Element("testsuites"), list(cases)
    suite = ElementTree.SubElement(root, "testsuite", name=_allowed(name))
    if decision.gate != Gate.PASSED and all(case.gate != decision.gate for case in tests):
        tests.append(Case("gate", decision.gate, decision.reason))
    for case in tests:
        element = ElementTree.SubElement(
            suite, "testcase", classname=_allowed(case.group or name), name=_allowed(case.name)
        )
        if case.gate != Gate.PASSED:
            text = _allowed(case.text)
            message = (text.strip().splitlines() or [""])[-1]
            ElementTree.SubElement(element, _ELEMENTS[case.gate], message=message).text = text
    gates = Counter(case.gate for case in tests)
    counts = {"tests": len(tests), "failures": gates[Gate.FAILED], "errors": gates[Gate.UNDECIDED]}
    for element in (root, suite):
        element.attrib |= {key: str(count) for key, count in counts.items()} | {"time": f"{seconds:.3f}"}
    suite.set("skipped", str(gates[None]))  # Jenkins's schema allows this on a suite only.
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _allowed(text: str) -> str:
    return _NOT_XML.sub("?", text)
