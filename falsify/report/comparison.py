"""A comparison of runs as tables: for the terminal, the CSV files and the page."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from typing import Any

from falsify.analysis.comparison import Mean, Row
from falsify.report import tables
from falsify.report.terminal import console, plain_table, say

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
_COLUMN_WIDTH = 15
"""Of a mean with its margin."""


def by_problem(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return {problem: list(same) for problem, same in groupby(rows, key=lambda row: row.problem)}


def title(rows: Sequence[Row]) -> str:
    runs, problems = sum(len(row.runs) for row in rows), len(by_problem(rows))
    subject = rows[0].problem if problems == 1 else f"{problems} problems"
    return f"{runs:,} runs of {subject}" if runs > 1 else f"1 run of {subject}"


def table(rows: Sequence[Row]) -> tables.Table:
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
    if not out.is_terminal:  # A log has room for every column, with the settings unfolded.
        out.width = 1000
    fitting = max(3, out.width // _COLUMN_WIDTH)
    say(title(rows), "bold")
    out.print(plain_table(header[:fitting], [line[:fitting] for line in lines]))
    say("\n".join(notes))


def markdown(rows: Sequence[Row], notes: Sequence[str], captions: Mapping[str, str]) -> str:
    """`captions` are of the pictures beside the file, by their names."""
    header, cells = table(rows)
    first, *lines = (f"| {' | '.join(map(_escaped, line))} |" for line in (header, *cells))
    rule = "|:--" + "|--:" * (len(header) - 1) + "|"
    parts = [f"# {_escaped(title(rows))}", *map(_escaped, notes), "\n".join([first, rule, *lines])]
    parts += [f"![Chart]({name})\n\n{_escaped(caption)}" for name, caption in captions.items()]
    return "\n\n".join(parts) + "\n"


def _escaped(text: str) -> str:
    """An underscore inside a word is no emphasis, and stays as it is."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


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
