"""Tables of results, as columns, as rows and as CSV files."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.environment import hidden, reference_to
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.files import replacing
from falsify.core.space import Space
from falsify.ev.composite import each_input

Table = Mapping[str, Any]
"""Columns by name, each an array or a list."""
Rows = list[dict[str, Any]]
_FORMULA = tuple("=+-@\t\r")
"""A spreadsheet takes text that starts so for a formula."""
_BLOCK = 10_000
"""Rows that are turned into Python's numbers at once."""
_MOST_CELLS = 1_000_000
"""Of inputs in a CSV file. More are too slow to write, and evaluations.npz has them all."""


def table_of(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    return dict(zip(header, columns, strict=True))


def rows_of(table: Table) -> Rows:
    """An empty cell is None."""
    cells = ((None if cell == "" else cell for cell in row) for row in _lines(table, str))
    return [dict(zip(table, row, strict=True)) for row in cells]


def write_table(path: Path, table: Table) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_as_text, table))
        writer.writerows(_lines(table, _as_text))


def read_table(path: Path) -> Table:
    """One that `write_table` wrote."""
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = ([_value(cell) for cell in row] for row in csv.reader(file))
    return table_of(header, rows)


def failure_table(evaluations: Evaluations, space: Space, extra: Mapping[str, Array]) -> Table:
    """Worst first. `extra` has more columns, each with a row for every failure, in the order of simulation."""
    ids = evaluations.worst_failures()
    columns = {"id": ids, "cost": evaluations.cost[ids], "noise_seed": evaluations.noise_seed[ids]}
    columns |= {name: column[ids] for name, column in evaluations.details.items() if column.ndim == 1}
    columns.pop("message", None)
    rank = np.searchsorted(np.sort(ids), ids)
    columns |= {name: column[rank] for name, column in extra.items()}
    return columns | _inputs(space, evaluations.ev[ids])


def error_table(evaluations: Evaluations, space: Space) -> Table:
    ids = np.flatnonzero(evaluations.outcome == Outcome.ERRORED)
    columns = {"id": ids, "noise_seed": evaluations.noise_seed[ids]} | _inputs(space, evaluations.ev[ids])
    if "message" in evaluations.details:
        columns["message"] = evaluations.details["message"][ids]
    return columns


def _inputs(space: Space, ev: Array) -> dict[str, Array]:
    """A fixed input that was read from the environment is shown as that reference."""
    if ev.size > _MOST_CELLS:
        return {}
    columns = dict(space.table(ev))
    if len(ev):
        fixed = {item.name for item, _ in each_input(space) if len(item.variable.choices or ()) == 1}
        for name in fixed & columns.keys():
            if reference := reference_to(columns[name].item(0)):
                columns[name] = np.full(len(ev), reference)
    return {f"input.{name}": column for name, column in columns.items()}


def _lines(table: Table, change: Callable[[str], str]) -> Iterator[tuple[Any, ...]]:
    """The rows, with each text changed."""

    def cells(column: Any) -> Iterable[Any]:
        if isinstance(column, np.ndarray) and column.dtype.kind not in "UO":
            return column.tolist()
        plain = (cell.item() if isinstance(cell, np.generic) else cell for cell in column)
        return [change(cell) if isinstance(cell, str) else cell for cell in plain]

    for first in range(0, len(next(iter(table.values()), ())), _BLOCK):
        yield from zip(*(cells(column[first : first + _BLOCK]) for column in table.values()), strict=True)


def _as_text(text: str) -> str:
    return f"'{hidden(text)}" if text.startswith(_FORMULA) else hidden(text)


def _value(text: str) -> Any:
    """As it was before it became a cell."""
    if text in ("True", "False"):
        return text == "True"
    for kind in (int, float):
        with suppress(ValueError):
            if str(number := kind(text)) == text:
                return number
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA) else text
