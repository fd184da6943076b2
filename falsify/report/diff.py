"""A comparison of two versions in the terminal, as a table, as JUnit XML and as a page."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from falsify.analysis.difference.conclusion import Conclusion
from falsify.analysis.difference.fit import SAME
from falsify.analysis.difference.pair import DIRECTIONS, Pair
from falsify.analysis.paired import BETTER, WORSE
from falsify.analysis.what_if import named_inputs
from falsify.report import junit, sheet
from falsify.report.illustration import Captioned
from falsify.report.tables import Table, number, percent
from falsify.report.terminal import console, plain_table, say
from falsify.requirements.gate import Decision, Gate

Summary = Mapping[str, Any]
MOST_DRAWN, MOST_INPUTS = 6, 12
"""The requirements that get a picture, and the inputs shown of an example."""
MOST_CELLS = 1_000_000
"""Of inputs in diff.csv. More are slow to write, and diff.npz has them all."""
_IDENTICAL = (
    "Both versions gave the very same results. If they should differ, check that each loads its own code, and not "
    "one installed copy."
)


def headline(summary: Summary) -> str:
    worse, better = (
        ", ".join(name for name, found in summary["requirements"].items() if found["verdict"] == verdict)
        for verdict in (WORSE, BETTER)
    )
    if said := [f"{word} on {names}" for word, names in ((WORSE, worse), (BETTER, better)) if names]:
        return f"The new version is {', and '.join(said)}."
    return "No requirement is shown to be better or worse."


def requirement_table(requirements: Summary, total: Summary | None = None) -> Table:
    rows, together = [], {"(any)": total} if total and len(requirements) > 1 else {}
    for name, found in {**requirements, **together}.items():
        rates = ["-" if found[key] is None else percent(found[key]) for key in ("old_rate", "new_rate")]
        if found.get("standing", SAME) == SAME:
            change, low, high = (f"{round(100 * found[key], 3):+.3g}" for key in ("change", "low", "high"))
            counts = number(found["mended"]), number(found["broken"])
            rows.append([name, found["verdict"], *rates, f"{change} ({low} to {high})", *counts])
        else:
            rows.append([name, found["standing"], *rates, "-", "-", "-"])
    return ["Requirement", "Verdict", "Old", "New", "Change in points (95%)", "Mended", "Broken"], rows


def places(summary: Summary) -> Iterator[str]:
    for name, found in summary["requirements"].items():
        for direction, inputs in found.get("where", {}).items():
            if inputs:
                yield f"{name} is {direction} {_where(inputs)}."


def _where(inputs: Summary) -> str:
    parts = []
    for name, extent in inputs.items():
        if "choices" in extent:
            parts.append(f"{name} is {' or '.join(extent['choices'])}")
        elif extent:
            ends = dict.fromkeys(f"{extent[end]:.3g}" for end in ("low", "high"))
            parts.append(f"{name} is {' to '.join(ends)}")
    return (
        f"mostly where {' and '.join(parts)}" if parts else f"in a scenario that needs {' and '.join(inputs)}"
    )


def notes(summary: Summary) -> list[str]:
    sets = summary["sets"]
    spent = (
        f"Of {summary['scenarios']:,} scenarios, {sets['draw']:,} were draws with known weights, which give the "
        "verdicts and the rates under the prior. The counts include scenarios that were sought out."
    )
    return [spent, *[_IDENTICAL] * summary["identical"]]


def show(summary: Summary, error: str, folder: Path) -> None:
    say(f"Old: {summary['old']}\nNew: {summary['new']}")
    console().print(plain_table(*requirement_table(summary["requirements"], summary["total"])))
    for note in notes(summary):
        say(note, "dim")
    for sentence in places(summary):
        say(sentence)
    if error:
        say(error, stderr=True)
    say(headline(summary), "bold")
    if summary["repeat"]:
        say(f"To see a broken scenario: {summary['repeat']}")
    say(f"Next: open {folder / 'report.html'}.")


def junit_xml(summary: Summary, decision: Decision) -> str:
    cases = []
    for name, found in summary["requirements"].items():
        if found["verdict"] == WORSE:
            old, new = percent(found["old_rate"]), percent(found["new_rate"])
            rates = f"{found['broken']:,} scenarios no longer pass. It fails in {new}, and did in {old}."
            cases.append(junit.Case(name, Gate.FAILED, f"{summary['repeat']}\n{rates}"))
        else:
            cases.append(junit.Case(name, Gate.UNDECIDED if found["doubt"] else Gate.PASSED, found["doubt"]))
    return junit.xml(cases, decision, "diff", summary["seconds"])


def changed_table(found: Conclusion, pair: Pair) -> dict[str, Any]:
    """A row for each scenario and each requirement that it mended or broke."""
    labels = ("id", "requirement", "change", "old_robustness", "new_robustness")
    columns: dict[str, Any] = {label: [] for label in labels}
    for direction in DIRECTIONS:
        for name in pair.names:
            ids = found.changed(name, direction)
            margins = (
                side[ids] - pair.versions[0].threshold for side in pair.margins(found.old, found.new, name)
            )
            for label, cells in zip(
                labels, (ids, [name] * len(ids), [direction] * len(ids), *margins), strict=True
            ):
                columns[label].extend(cells)
    ids = np.array(columns["id"], dtype=int)
    columns |= {
        "set": found.sets[ids],
        "weight": found.weights.each[ids],
        "noise_seed": found.new.noise_seed[ids],
    }
    ev = found.new.ev[ids]
    inputs = named_inputs(pair.versions[1].space, ev) if 0 < ev.size <= MOST_CELLS else {}
    return columns | {f"input.{name}": column for name, column in inputs.items()}


def page(summary: Summary, found: Conclusion, pair: Pair) -> str:
    changed = [name for name in pair.names if any(summary["requirements"][name][way] for way in DIRECTIONS)]
    changed.sort(key=lambda name: summary["requirements"][name]["p_worse"])
    return sheet.render(
        "diff.html",
        summary=summary,
        headline=headline(summary),
        requirements=requirement_table(summary["requirements"], summary["total"]),
        notes=notes(summary),
        places=list(places(summary)),
        pictures=[_picture(name, found, pair) for name in changed[:MOST_DRAWN]],
        examples=_examples(changed, found, pair),
    )


def _examples(names: list[str], found: Conclusion, pair: Pair) -> Table:
    """The inputs that the changes need come first."""
    cases = [(name, row) for name in names for row in found.requirements[name]["examples"]]
    if not cases:
        return [], []
    inputs = named_inputs(pair.versions[1].space, found.new.ev[[row for _, row in cases]])
    needed = {key for name in names for key in found.requirements[name]["where"]["broken"]}
    keys = sorted(inputs, key=lambda key: key.partition("[")[0] not in needed)[:MOST_INPUTS]
    rows = [
        [number(row), name, *(number(inputs[key].tolist()[place]) for key in keys)]
        for place, (name, row) in enumerate(cases)
    ]
    return ["Id", "Breaks", *keys], rows


def _picture(name: str, found: Conclusion, pair: Pair) -> Captioned:
    from falsify.report import pictures  # Matplotlib is slow to import.

    figure, axes = pictures.framed(4.6, 3.8, "old margin", "new margin")
    old, new = pair.margins(found.old, found.new, name)
    changes = found.changes[name]
    groups = {
        "unchanged": (~changes.broken & ~changes.mended, pictures.PASSED),
        "mended": (changes.mended, pictures.DRIVEN),
        "broken": (changes.broken, pictures.FAILED),
    }
    for label, (marked, colour) in groups.items():
        rows = pictures.thinned(marked, pictures.MOST_POINTS)
        axes.scatter(old[rows], new[rows], s=9, color=colour, linewidths=0, label=label)
    for line in (axes.axhline, axes.axvline):
        line(0, color=pictures.INK, linewidth=0.8, linestyle="--")
    pictures.legend(axes)
    return Captioned(pictures.data_url(figure), f"{name} in each scenario. A negative margin is a failure.")
