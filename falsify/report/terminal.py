"""What a run prints."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from falsify.report import tables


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


def say(text: str, style: str | None = None, stderr: bool = False) -> None:
    """On one line, however long, so that a command or a path in it can be copied."""
    console(stderr).print(text, style=style, soft_wrap=True)


def show_figures(summary: Mapping[str, Any], folder: Path) -> None:
    """All of a run that follows its verdict and its causes."""
    say("")
    for heading, (header, rows) in tables.of_run(summary).items():
        if rows:
            console().print(f"{heading}:", plain_table(header, rows))
    if quantiles := summary.get("cost_quantiles"):
        listed = ", ".join(f"{100 * q['level']:g}% {tables.number(q['cost'])}" for q in quantiles)
        say(f"Cost under the prior, by quantile: {listed}")
    say(tables.title(summary), "dim")
    for label, key in (("System", "system"), ("Prior, held out", "prior_quality")):
        if summary.get(key):
            say(f"{label}: {tables.facts(summary[key])}", "dim")
    say(f"Next: {_advice(summary, folder)}")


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
    if "study" in summary:
        return f"run more scenarios from `falsify ask {shlex.quote(f'out={folder}')}`."
    config = shlex.quote(f"config={folder / 'config.yaml'}")
    return f"search for longer with `falsify run {config} budget={10 * summary['simulations']}`."
