"""A comparison of runs as tables: for the terminal, the CSV files and the page."""

import math
from collections.abc import Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np
from rich import box
from rich.table import Table as TerminalTable

from falsify.analysis.comparison import Mean, Row
from falsify.report import tables
from falsify.report.sheet import Table
from falsify.report.terminal import console

FIGURES = {
    "errors": "Errored",
    "probability": "Probability of failure",
    "distinct_failures": "Distinct failures",
    "failure_rate": "Failure rate",
    "seconds": "Search, s",
    "first_failure": "First failure",
    "max_cost": "Max cost",
    "mean_cost": "Mean cost",
    "dispersion": "Dispersion",
    "simulations": "Simulations",
    "failures": "Failures",
}
"""The most important first: a narrow terminal drops the last."""
KEY = "Each figure is a mean over seeds, ± its 95% interval (Student's t)."
_BARS, _BAR_COUNT = "▁▂▃▄▅▆▇█", 20
_SETTINGS_WIDTH = 34
"""Longer settings are folded sooner than a column is dropped."""


def by_problem(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return {problem: list(same) for problem, same in groupby(rows, key=lambda row: row.problem)}


def title(rows: Sequence[Row]) -> str:
    runs, problems = sum(len(row.runs) for row in rows), len(by_problem(rows))
    subject = rows[0].problem if problems == 1 else f"{problems} problems"
    return f"{runs:,} runs of {subject}" if runs > 1 else f"1 run of {subject}"


def table(rows: Sequence[Row]) -> Table:
    means = {figure: [row.mean(figure) for row in rows] for figure in FIGURES}
    if not any(mean and mean.mean for mean in means["errors"]):
        del means["errors"]
    means = {figure: column for figure, column in means.items() if any(column)}
    several = len(by_problem(rows)) > 1
    lines = [
        [f"{row.problem} {row.method}" if several else row.method, str(len(row.runs))]
        + [_cell(column[index], len(row.runs)) for column in means.values()]
        for index, row in enumerate(rows)
    ]
    return ["Settings", "Runs", *(FIGURES[figure] for figure in means)], lines


def csv_tables(rows: Sequence[Row]) -> dict[str, tuple[list[str], list[list[Any]]]]:
    """By file name, with all digits."""
    means: list[list[Any]] = []
    runs: list[list[Any]] = []
    curves: list[list[Any]] = []
    for row in rows:
        name, failing = [row.problem, row.method], sum(bool(run.figures["failures"]) for run in row.runs)
        intervals = (
            _interval(mean.mean, mean.margin) if mean else [None] * 3 for mean in map(row.mean, FIGURES)
        )
        means.append([*name, len(row.runs), failing, *chain.from_iterable(intervals)])
        runs += [[*name, run.seed, str(run.path), *map(run.figures.get, FIGURES)] for run in row.runs]
        for axis, (spent, found) in row.curves.items():
            points = zip(spent.tolist(), found.mean, found.margin, strict=True)
            curves += [[*name, axis, at, *_interval(mean, margin)] for at, mean, margin in points]
    names, ends = ["problem", "method"], ("", "_low", "_high")
    figures = [figure + end for figure in FIGURES for end in ends]
    return {
        "comparison.csv": ([*names, "runs", "runs_with_failures", *figures], means),
        "runs.csv": ([*names, "seed", "folder", *FIGURES], runs),
        "curves.csv": ([*names, "by", "spent", *(f"distinct_failures{end}" for end in ends)], curves),
    }


def show(rows: Sequence[Row], notes: Sequence[str]) -> None:
    out, (header, lines) = console(), table(rows)
    out.print(title(rows), style="bold", soft_wrap=True)
    widths = [max(len(word) for word in label.split()) for label in header]
    widths = [max(least, *(len(line[i]) for line in lines)) + 2 for i, least in enumerate(widths)]
    widths[0] = min(widths[0], _SETTINGS_WIDTH)
    if not out.is_terminal:  # A log has room for every column, with the settings unfolded.
        out.width = sum(widths) + 200
    fitting = max(3, int(np.searchsorted(np.cumsum(widths), out.width - 2, side="right")))
    grid = TerminalTable(box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    grid.add_column(header[0], overflow="fold")
    for label, width in list(zip(header, widths, strict=True))[1:fitting]:
        grid.add_column(label, justify="right", width=width - 2)
    for line in lines:
        grid.add_row(*line[:fitting])
    out.print(grid)
    for problem, same in by_problem(rows).items():
        if len(same) > 1 or len(rows) == 1:
            _show_curves(problem, [row for row in same if row.curves])
    for note in notes:
        out.print(note, soft_wrap=True)


def _show_curves(problem: str, rows: Sequence[Row]) -> None:
    """On one scale for all rows."""
    if not (top := max((row.curves["simulations"][1].mean[-1] for row in rows), default=0)):
        return
    ends = {axis: max(row.curves[axis][0][-1] for row in rows) for axis in ("simulations", "seconds")}
    grid = TerminalTable(box=None, padding=(0, 1), header_style="dim")
    grid.add_column(overflow="fold")
    for label in (f"0 to {ends['simulations']:,.0f} simulations", f"0 to {ends['seconds']:.3g} s"):
        grid.add_column(label, no_wrap=True)
    for row in rows:
        bars = []
        for axis, (spent, found) in row.curves.items():
            heights = np.interp(np.linspace(0, ends[axis], _BAR_COUNT + 1)[1:], spent, found.mean) / top
            bars.append("".join(_BARS[round((len(_BARS) - 1) * height)] for height in heights.clip(0, 1)))
        grid.add_row(row.method, *bars)
    heading = f"Distinct failures of {problem} as the search went on, up to {top:,.0f}:"
    console().print(heading, grid, "", sep="\n")


def _interval(mean: Any, margin: Any) -> list[float | None]:
    if not math.isfinite(margin):
        return [float(mean), None, None]
    return [float(mean), float(mean - margin), float(mean + margin)]


def _cell(figure: Mean | None, runs: int) -> str:
    """The mean is rounded to the two digits of its margin."""
    if figure is None:
        return "-"
    mean, margin = float(figure.mean), float(figure.margin)
    if not margin > 1e-9 * abs(mean):
        text = tables.number(int(mean) if mean.is_integer() and abs(mean) < 1e9 else mean)
    elif 1e-4 <= margin < 1e6:
        digits = max(0, 1 - math.floor(math.log10(margin)))
        text = f"{mean:,.{digits}f} ± {margin:,.{digits}f}"
    else:
        text = f"{mean:.3g} ± {margin:.2g}"
    return f"{text} (in {figure.runs})" if figure.runs < runs else text
