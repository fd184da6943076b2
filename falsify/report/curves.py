"""Discovery curves: distinct failures by simulations and by seconds."""

import textwrap
from collections.abc import Sequence

from matplotlib.figure import Figure

from falsify.analysis.comparison import Row
from falsify.report.pictures import DRIVEN, FAILED, GREEN, INK, PURPLE, png
from falsify.report.sheet import Picture

MOST_PROBLEMS, MOST_CURVES = 8, 14
_COLOURS = (DRIVEN, FAILED, GREEN, PURPLE, "#E69F00", "#56B4E9", INK)
"""Okabe and Ito's, which colour-blind readers can tell apart. The dashes differ too."""
_DASHES = ("-", "--", "-.", ":")


def draw(problems: dict[str, list[Row]]) -> list[Picture]:
    """A picture for each problem, since counts of different problems' failures do not compare."""
    drawn = [(name, rows) for name, same in problems.items() if (rows := [row for row in same if row.curves])]
    pictures = []
    for number, (problem, rows) in enumerate(drawn[:MOST_PROBLEMS], 1):
        caption = f"{problem}: distinct failures as the search went on. Bands are 95% intervals over seeds."
        if len(rows) > MOST_CURVES or (number == MOST_PROBLEMS < len(drawn)):
            caption += " More curves are in curves.csv."
        pictures.append(Picture(f"curves_{number}.png", _png(rows[:MOST_CURVES]), caption))
    return pictures


def _png(rows: Sequence[Row]) -> bytes:
    figure = Figure(figsize=(9, 3.6 + 0.1 * len(rows)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for index, row in enumerate(rows):
        colour, dashes = _COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)]
        label = textwrap.fill(row.method[:200], 60).replace("$", r"\$")  # Matplotlib reads $ as mathematics.
        for axes, (spent, (mean, margin, _)) in zip((left, right), row.curves.values(), strict=True):
            axes.plot(spent, mean, dashes, color=colour, label=label)
            axes.fill_between(spent, mean - margin, mean + margin, color=colour, alpha=0.15, linewidth=0)
    top = max(row.curves["simulations"][1].mean[-1] for row in rows)
    left.set(xlabel="Simulations", ylabel="Distinct failures", xlim=(0, None), ylim=(0, max(1.25 * top, 1)))
    longest = max(row.curves["seconds"][0][-1] for row in rows)
    right.set(xlabel="Seconds of searching", xscale="log", xlim=(longest / 1000, 1.1 * longest))
    right.xaxis.set_major_formatter("{x:g}")
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#E4E7EA")
    columns = 4 if max(len(row.method) for row in rows) < 20 else 2
    figure.legend(
        handles=list(left.lines), loc="outside upper center", ncols=columns, frameon=False, fontsize=9
    )
    return png(figure)
