"""What `falsify repair` prints."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from falsify.analysis.repair.nominal import Allowance
from falsify.analysis.repair.parameters import Parameter
from falsify.analysis.repair.validation import SIDES
from falsify.report.diff import requirement_table
from falsify.report.tables import number
from falsify.report.terminal import console, plain_table, say

_VERDICTS = {
    "better": "It fails less on fresh scenarios{kept}. Where many remain, loosen keep or tune other parameters.",
    "not shown": "The fresh scenarios do not show that it fails less. Raise effort or fresh, or widen the bounds.",
    "not kept": "Do not use this as it is: on fresh scenarios it gives up more nominal performance than allowed.",
    "worse": "Do not use this: it breaks more fresh scenarios than it fixes, in all or for one requirement.",
    "unchanged": "No setting that was tried did better{kept}. Raise effort, change tune, or loosen keep.",
    "unchecked": "Interrupted. This is the best setting so far, and it was not checked on fresh scenarios.",
}
_APART = {
    "stalls": "stopped short",
    "errors": "errored, not judged",
    "unconverged": "unconverged, not judged",
}


def plan(parameters: Sequence[Parameter], allowances: Mapping[str, Allowance], simulations: int) -> str:
    text = f"Tuning {', '.join(p.key for p in parameters)}, in up to about {simulations:,} simulations."
    if kept := ", ".join(f"{name} {allowance}" for name, allowance in allowances.items()):
        return f"{text}\nWhere it passes today, the means may move by at most: {kept}."
    return f"{text}\nOnly passing is kept. To keep speed or comfort too, name an output: keep.NAME=+10%."


def show_repair(result: Mapping[str, Any], folder: Path) -> None:
    out = console()
    rows = [[key, *_cells(p), _range(p)] for key, p in result["parameters"].items()]
    out.print(plain_table(["Parameter", "Before", "After", "Bounds"], rows))
    if "prior" in result:
        out.print(plain_table(["On fresh scenarios", "Before", "After"], _comparison(result)))
    if len(result.get("requirements", ())) > 1:
        out.print(plain_table(*requirement_table(result["requirements"])))
    if nominal := result.get("nominal"):
        rows = [[name, *_cells(m), m["allowed"], "yes" if m["kept"] else "NO"] for name, m in nominal.items()]
        out.print(plain_table(["Mean where both pass", "Before", "After", "Allowed", "Kept"], rows))
    if "error" in result:
        say(f"Some fresh simulations erred, and prove nothing. One error:\n{result['error']}", stderr=True)
    kept = ", and keeps nominal performance" if nominal else ""
    say(_VERDICTS[result["verdict"]].format(kept=kept), "bold")
    if overrides := [f"{key}={value}" for key, value in result["overrides"].items()]:
        say(f"Overrides: {shlex.join(overrides)}")
        config = shlex.quote(f"config={folder / 'repaired.yaml'}")
        say(f"Next: see what still fails with `falsify run {config}`.")


def _comparison(result: Mapping[str, Any]) -> list[list[str]]:
    rows = []
    for key, label in (("prior", "draws from the prior"), ("failures", "new failures of the old setting")):
        if part := result[key]:
            total = part["scenarios"]
            rows.append([f"Failures in {total:,} {label}", *(_rate(part[side]) for side in SIDES)])
            if avoidable := part["avoidable"]:
                among = f", in the first {avoidable['scenarios']:,}" if avoidable["scenarios"] < total else ""
                rows.append([f"  shown to be avoidable{among}", *_cells(avoidable)])
            rows.append(["  passed before, but not after", "", number(part["broken"])])
            rows += _apart(part)
    search = result["search"]
    found = (f"{search[side]['failures']:,} in {search[side]['simulations']:,}" for side in SIDES)
    distinct = (number(search[side]["distinct_failures"]) for side in SIDES)
    return [*rows, ["Failures that a new search finds", *found], ["  distinct", *distinct], *_apart(search)]


def _apart(part: Mapping[str, Any]) -> list[list[str]]:
    counts = {label: [part[side].get(name, 0) for side in SIDES] for name, label in _APART.items()}
    return [[f"  {label}", *map(number, pair)] for label, pair in counts.items() if any(pair)]


def _rate(side: Mapping[str, Any]) -> str:
    rate = side["rate"]
    return f"{side['failures']:,} ({100 * rate['low']:.3g} to {100 * rate['high']:.3g}%)" if rate else "-"


def _cells(pair: Mapping[str, Any]) -> list[str]:
    return [number(pair[side]) for side in SIDES]


def _range(parameter: Mapping[str, Any]) -> str:
    low, high, after = parameter["low"], parameter["high"], parameter["after"]
    reached = after != parameter["before"] and after in (low, high)
    return f"{number(low)} to {number(high)}{', reached' if reached else ''}"
