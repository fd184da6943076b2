"""What a run prints."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from falsify.report import tables

MOST_FINDINGS = 20


def console(stderr: bool = False) -> Console:
    """Markup is off, so that users' names and messages stay text."""
    plain = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not plain.is_terminal:
        plain.width = max(plain.width, 120)
    return plain


def activity(text: str) -> AbstractContextManager[object]:
    errors = console(stderr=True)
    return errors.status(text) if errors.is_terminal else nullcontext()


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields a function of the simulations done and, optionally, the failures found."""
    errors = console(stderr=True)
    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"))
    with Progress(
        *columns, TimeRemainingColumn(), console=errors, transient=True, disable=not errors.is_terminal
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, failures=None: bar.update(
            task, completed=done, description="" if failures is None else f"{failures:,} failures"
        )


def metric_table(rows: Iterable[tuple[str, Any]]) -> Table:
    table = Table("Metric", "Value", box=box.SIMPLE_HEAD)
    table.columns[1].justify = "right"
    for label, value in rows:
        table.add_row(label, tables.number(value))
    return table


def show_run(summary: Mapping[str, Any], folder: Path) -> None:
    out = console()
    out.print(tables.title(summary), style="bold", soft_wrap=True)
    for label, key in (("System", "system"), ("Prior, held out", "prior_quality")):
        if summary.get(key):
            out.print(f"{label}: {tables.facts(summary[key])}", style="dim")
    out.print(metric_table((label, value) for _, label, value in tables.metric_rows(summary)))

    for header, rows in (tables.requirement_table(summary), tables.difficulty_table(summary)):
        if rows:
            out.print(plain_table(header, rows))
    header, rows = tables.finding_table(summary)
    if rows:
        others = ", then others" if len(rows) > summary["modes"] else ""
        out.print(f"A typical failure of each mode{others}:")
        out.print(plain_table(header, rows[:MOST_FINDINGS]))
    if quantiles := summary.get("cost_quantiles"):
        listed = ", ".join(f"{100 * q['level']:g}% {tables.number(q['cost'])}" for q in quantiles)
        out.print(f"Cost under the prior, by quantile: {listed}")
    out.print(tables.verdict(summary), style="bold", soft_wrap=True)
    if avoidable := tables.avoidability(summary):
        out.print(avoidable, soft_wrap=True)
    out.print(f"Next: {_advice(summary, folder)}", soft_wrap=True)


def plain_table(header: list[str], rows: list[list[str]]) -> Table:
    table = Table(*header, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    return table


def short_path(path: Path) -> Path:
    with suppress(ValueError):
        return path.absolute().relative_to(Path.cwd())
    return path


def _advice(summary: Mapping[str, Any], folder: Path) -> str:
    folder = short_path(folder)
    if summary["failures"]:
        return f"open {folder / 'report.html'} to see how it fails."
    if summary["errors"]:
        return f"fix the simulator; the inputs that broke it are in {folder / 'errors.csv'}."
    config = shlex.quote(f"config={folder / 'config.yaml'}")
    return f"search for longer with `falsify run {config} budget={10 * summary['simulations']}`."
