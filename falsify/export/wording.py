"""Outcomes in words, for the sheet and the terminal."""

from collections.abc import Mapping

from falsify.export.scenario import Layout

_HIT = {
    "obstacles": "an obstacle",
    "plan": "an obstacle",
    "opponent": "the opponent",
    "following": "the lead",
}


def what_happens(layout: Layout, outcome: str, cause: str, time: float, cost: float) -> str:
    if outcome == "undecided":
        return f"No verdict: {cause}"
    if cause == "deviation" or (layout.reference and outcome == "passed"):
        error, limit = ((sum_ / len(layout.reference)) ** 0.5 for sum_ in (cost, layout.threshold))
        verb = "Fails: it strays from" if outcome == "failed" else "Passes: it keeps to"
        return f"{verb} the reference, with an RMS error of {error:.2f} m against a limit of {limit:.2f} m"
    if outcome == "passed":
        return f"Passes, with {-cost:.2f} m to spare after {time:.1f} s"
    if cause == "stall":
        return f"Fails: it stops or turns back short of an obstacle after {time:.1f} s"
    what = "the track's edge" if cause == "off_track" else _HIT[layout.kind]
    verb = f"comes within {-layout.threshold:.2f} m of" if layout.threshold < 0 else "hits"
    return f"Fails: it {verb} {what} after {time:.1f} s"


def chance(likelihood: Mapping[str, float]) -> str:
    return f"{likelihood['share']:.0%} ({100 * likelihood['low']:.0f}-{100 * likelihood['high']:.0f})"
