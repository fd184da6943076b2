"""A table of earlier results: a column for each input, and `cost`."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.inputs import Input, Inputs
from falsify.readers.headings import matching
from falsify.readers.table import Column, Table, plain_heading, read_table

_NAMED = 4  # The inputs by which the header is told from a title.
_NO_NUMBER = re.compile(r"|[-+]?(nan|inf(inity)?)|#?n/?a|null|none|-", re.IGNORECASE)


def read_results(path: Path, space: Inputs, optional: Sequence[str]) -> tuple[Array, dict[str, Array]]:
    """The EVs, and `cost` with those of the `optional` columns that are there. Rows without a cost are left out.

    A choice that is not among today's is NaN.
    """
    names = [(item, name) for item in space.inputs for name in _headings(item)]
    plain = Counter(plain_heading(name) for _, name in names if "[" not in name)
    unique = islice((name for name, count in plain.items() if count == 1), _NAMED)
    # failures.csv may have a result of the same name beside `input.NAME`.
    known = [prefix + name for name in unique for prefix in ("", "input_")]
    table = read_table(path, {name: Column(name) for name in (*known, "cost")})
    taken = {"cost", *optional, *(prefix + name for _, name in names for prefix in ("", "input."))}
    if (cost := _place(table, taken, "cost")) is None:
        raise InputError(
            f"{path} needs a header with a column `cost`, which is above the threshold for a failure."
        )
    if not (table := _with_numbers(table, cost)).rows:
        raise InputError(f"{path} has no row with a number in the column `cost`.")
    ev = np.empty((len(table.rows), len(names)))
    for column, (item, name) in enumerate(names):
        if space.low[column] == space.high[column]:
            ev[:, column] = space.low[column]
        elif (place := _place(table, taken, f"input.{name}", name)) is None:
            raise InputError(
                f"{path} has no column for the input '{name}'. It has: {', '.join(table.header[:30])}."
            )
        elif item.variable.choices:
            places = {_plain(str(choice)): k for k, choice in enumerate(item.variable.choices)}
            places |= {str(choice): k for k, choice in enumerate(item.variable.choices)}
            cells = (cell if cell in places else _plain(cell) for cell in table.text_at(place))
            ev[:, column] = [places.get(cell, np.nan) for cell in cells]
        else:
            ev[:, column] = table.numbers_at(place)
    columns = {"cost": table.numbers_at(cost)}
    for name in optional:
        if (place := _place(table, taken, name)) is not None:
            columns[name] = np.full(len(ev), np.nan)
            columns[name][_filled(table, place)] = _with_numbers(table, place).numbers_at(place)
    return ev, columns


def _headings(item: Input) -> list[str]:
    """As failures.csv has them."""
    if not (item.interpolation or item.times_of):
        return [item.name]
    return [f"{item.name}[{k + bool(item.times_of)}]" for k in range(item.points)]


def _place(table: Table, taken: Collection[str], *spellings: str) -> int | None:
    for spelling in spellings:
        if len(found := matching(table.header, spelling, taken)) > 1:
            first, second = (table.header[k] for k in found[:2])
            raise InputError(f"{table.path}: both {first!r} and {second!r} could be {spelling}. Rename one.")
        if found:
            return found[0]
    return None


def _plain(choice: str) -> str:
    """The same for 2, 2.0 and 2,0, and for True and TRUE."""
    try:
        return str(float(choice.replace(",", ".")))
    except ValueError:
        return choice.casefold()


def _filled(table: Table, place: int) -> list[int]:
    return [row for row, cell in enumerate(table.text_at(place)) if not _NO_NUMBER.fullmatch(cell)]


def _with_numbers(table: Table, place: int) -> Table:
    return replace(table, rows=[table.rows[row] for row in _filled(table, place)])
