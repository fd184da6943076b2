"""The one rule by which a search, a replay or a check of logs passes: the system must have been seen to pass."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple


class Gate(IntEnum):
    """Each has the value of its exit status."""

    PASSED = 0
    FAILED = 1
    UNDECIDED = 3


class Decision(NamedTuple):
    gate: Gate
    reason: str = ""
    """One sentence, unless it passed."""
    errored: bool = False
    """An error counts even where nobody asked for a gate."""


def decide(errored: str, failed: str, untested: str) -> Decision:
    """Each argument says why that is so, or is empty. An error outranks a failure, and a failure the rest."""
    if errored:
        return Decision(Gate.UNDECIDED, errored, errored=True)
    if failed:
        return Decision(Gate.FAILED, failed)
    return Decision(Gate.UNDECIDED, untested) if untested else Decision(Gate.PASSED)


def of_search(summary: Mapping[str, Any]) -> Decision:
    """From the `summary.json` of a run or an estimate."""
    total, checks = summary["simulations"], summary.get("checks", {})
    errored = _some(summary["errors"], total, "errored")
    if not errored and summary.get("analysis_errors"):
        analysis = _some(
            summary["analysis_errors"], summary["analysis_simulations"], "of the analysis errored"
        )
        errored = f"{analysis} {summary.get('analysis_error', '')}".strip()
    failed = _some(summary["failures"], total, "failed") or checks.get("failed", "")
    return decide(errored or checks.get("errored", ""), failed, _untested_in_search(summary))


def _untested_in_search(summary: Mapping[str, Any]) -> str:
    total = summary["simulations"]
    if summary["stopped"] in ("running", "interrupted"):
        return "The search is unfinished."
    if given_up := summary.get("study", {}).get("given_up"):
        return _some(given_up, total + given_up, "were given up, and have no verdict")
    if summary["unconverged"]:
        return _some(summary["unconverged"], total, "ended unconverged, with no verdict")
    if summary["unavoidable"] == total:
        return "Every scenario was unavoidable, so none tested the controller."
    return _never_tested(summary)


def _never_tested(summary: Mapping[str, Any]) -> str:
    names = untested_requirements(summary)
    return f"Requirement '{names[0]}' was never tested in full: a premise in it never held." if names else ""


def untested_requirements(summary: Mapping[str, Any]) -> list[str]:
    """A summary without `tested` tells only whether any one scenario met all of the premises."""
    requirements = summary.get("requirements", {}).items()
    return [name for name, x in requirements if not x.get("tested", x["passed"] or not x["vacuous"])]


def of_case(outcome: str, failed_before: bool, tolerated: bool) -> Gate | None:
    """What one replayed scenario shows. None if it is left out: a tolerated failure, or no test at all."""
    if outcome == "passed":
        return Gate.PASSED
    if outcome == "failed":
        return None if tolerated else Gate.FAILED
    no_test = outcome in ("unavoidable", "vacuous", "out of range") and not failed_before
    return None if no_test else Gate.UNDECIDED


def of_replay(cases: Sequence[tuple[str, Gate | None]], errored: str = "", failed: str = "") -> Decision:
    """From each scenario's outcome with what `of_case` made of it, and any error or failure outside the scenarios."""
    total, outcomes = len(cases), Counter(outcome for outcome, _ in cases)
    undecided = Counter(outcome for outcome, gate in cases if gate == Gate.UNDECIDED)
    if not outcomes["passed"] + outcomes["failed"]:
        undecided = outcomes
    listed = ", ".join(f"{count:,} {outcome}" for outcome, count in undecided.items())
    return decide(
        _some(outcomes["errored"], total, "errored") or errored,
        _some(sum(gate == Gate.FAILED for _, gate in cases), total, "failed") or failed,
        _some(undecided.total(), total, f"got no verdict: {listed}"),
    )


def of_check(summary: Mapping[str, Any]) -> Decision:
    """From the counts in `check.json`. A log that is damaged or short counts as an errored scenario does."""
    total = summary["logs"]
    errored = _some(summary["errored"], total, "could not be judged", "logs")
    return decide(
        "The check was interrupted." if summary["interrupted"] else errored,
        _some(summary["failed"], total, "failed", "logs"),
        _never_tested(summary),
    )


def _some(count: int, total: int, what: str, things: str = "scenarios") -> str:
    return f"{count:,} of {total:,} {things} {what}." if count else ""
