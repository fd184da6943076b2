"""Discovery curves: distinct failures by simulations and by seconds."""

import textwrap
from collections.abc import Sequence

from matplotlib.figure import Figure

from falsify.analysis.comparison import Row
from falsify.report.pictures import COLOURS, finish, png

MOST_PROBLEMS, MOST_CURVES = 8, 14
_DASHES = ("-", "--", "-.", ":")


def draw(problems: dict[str, list[Row]]) -> dict[str, bytes]:
    """By caption, a picture for each problem, since counts of different problems' failures do not compare."""
    drawn = [(name, rows) for name, same in problems.items() if (rows := [row for row in same if row.curves])]
    caption = "distinct failures as the search went on, with 95% intervals over seeds. curves.csv has all the curves."
    return {f"{problem}: {caption}": _png(rows[:MOST_CURVES]) for problem, rows in drawn[:MOST_PROBLEMS]}


def _png(rows: Sequence[Row]) -> bytes:
    figure = Figure(figsize=(9, 3.6 + 0.1 * len(rows)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for index, row in enumerate(rows):
        colour, dashes = COLOURS[index % len(COLOURS)], _DASHES[index % len(_DASHES)]
        label = textwrap.fill(row.method[:200], 60).replace("$", r"\$")  # Matplotlib reads $ as mathematics.
        for axes, (spent, (mean, margin, _)) in zip((left, right), row.curves.values(), strict=True):
            axes.plot(spent, mean, dashes, color=colour, label=label)
            axes.fill_between(spent, mean - margin, mean + margin, color=colour, alpha=0.15, linewidth=0)
    top = max(row.curves["simulations"][1].mean[-1] for row in rows)
    left.set(xlim=(0, None), ylim=(0, max(1.25 * top, 1)))
    longest = max(row.curves["seconds"][0][-1] for row in rows)
    right.set(xscale="log", xlim=(longest / 1000, 1.1 * longest))
    right.xaxis.set_major_formatter("{x:g}")
    finish(left, "Simulations", "Distinct failures")
    finish(right, "Seconds of searching", "")
    columns = 4 if max(len(row.method) for row in rows) < 20 else 2
    figure.legend(handles=list(left.lines), loc="outside upper center", ncols=columns, frameon=False)
    return png(figure)
