"""Delimited text as people save it: any common separator, titles, comments, units and decimal commas."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.files import read_text

SEPARATORS = "\t;|, "
HEAD_LINES = 200  # the header and the separator are looked for this far down
MAX_LINE_LENGTH = 100_000

# A spreadsheet's error value, such as #N/A, is a damaged row and not a comment.
_COMMENT = re.compile(r'\s*"?#(?!N/A|[A-Z/0]+[!?])')
_SUMMARY = re.compile(r"(total|sum|mean|average)s?:?", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?((\d+([.,]\d+|\.)?|[.,]\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' ])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_BRACKETS = re.compile(r"([^\[(]*)[\[(]([^\])]*)[\])]")


class Column(NamedTuple):
    """How to recognise a column. Headings are compared in lower case, with `_` for any punctuation."""

    pattern: str  # a regular expression for the heading, less its unit
    units: Mapping[str, float] = {}  # the factor to SI of each unit that may follow; none means SI


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  # empty if the file has none
    found: Mapping[str, tuple[int, float]]  # of each column that the header names: its index and factor to SI
    rows: list[Row]
    width: int
    decimal_comma: bool

    def text(self, name: str) -> list[str]:
        return self.cells(self.found[name][0])

    def numbers(self, name: str) -> Array:
        """A named column in SI units."""
        index, factor = self.found[name]
        return factor * self.numbers_at(index)

    def numbers_at(self, index: int) -> Array:
        """A column by position. Every cell must hold a finite number."""
        cells = self.cells(index)
        # Swapping the marks, not replacing one, makes a point in a file of decimal commas an error.
        marks = str.maketrans(",._", ".,," if self.decimal_comma else ",.,")
        values = np.array([_to_float(cell.translate(marks)) for cell in cells])
        if not np.isfinite(values).all():
            values = np.array([_to_float(cell.translate(marks)) for cell in self._ungrouped(cells)])
        for bad in np.flatnonzero(~np.isfinite(values))[:1]:
            column = _quote(self.header[index]) if self.header else index + 1
            fix = (
                "Write every number with a decimal point and no thousands separator."
                if re.fullmatch(r"[-+\d., ']*[., '][-+\d]*", cells[bad])
                else "Correct or remove the line."
            )
            raise InputError(
                f"{self.path}, line {self.rows[bad].line}: column {column} needs a finite number, "
                f"but has {_quote(cells[bad]) if cells[bad] else 'nothing'}. {fix}"
            )
        return values

    def _ungrouped(self, cells: list[str]) -> list[str]:
        """Without thousands separators, if a cell shows that they are no decimal marks: 1,234 alone does not."""
        decimal = "," if self.decimal_comma else "."
        groups = [_GROUPED.fullmatch(cell) for cell in cells]
        marks = {
            match[1]
            for match in groups
            if match and (match[2] == decimal or match[1] in "' " or match[0].count(match[1]) > 1)
        } - {decimal}
        return [
            cell.replace(match[1], "") if match and match[1] in marks else cell
            for cell, match in zip(cells, groups, strict=True)
        ]

    def cells(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]


def read_table(path: Path, columns: Mapping[str, Column], lean: bool = False) -> Table:
    """The table in a file, and which of `columns` its header names. The header may be a `#` comment.

    A `lean` table forgets the numbers in all other columns, which in a long log take most of the memory.
    """
    text = read_text(path).replace("\N{MINUS SIGN}", "-")
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{NARROW NO-BREAK SPACE}", " ")
    lines = [(n, line) for n, line in enumerate(io.StringIO(text, newline=None), 1) if line.strip()]
    if any(len(line) > MAX_LINE_LENGTH for _, line in lines):
        raise InputError(f"{path} has a line of over {MAX_LINE_LENGTH:,} characters. Write one row per line.")
    head = lines[:HEAD_LINES]
    separator = max(SEPARATORS, key=lambda s: sum(_digits(_split(line, s)) for _, line in _uncommented(head)))
    start, header = _find_header(head, separator, columns)
    body = (row for row in _rows(path, _uncommented(lines[start:]), separator) if _trim(row.cells) != header)
    rows = list(_only_named(body, header, columns) if lean else body)
    units = [""] * len(header)
    if header and rows and _is_units(rows[0].cells, columns):
        units = [cell.strip("[]()") for cell in rows.pop(0).cells] + units
    while rows and _is_remark(rows[-1].cells):
        rows.pop()
    if not any(_digits(row.cells) for row in rows):
        raise InputError(
            f"{path} has no rows of numbers. Write one row of two or more per line, with commas between them, "
            "no units in the cells, and any time in seconds."
        )
    return Table(
        path=path,
        header=header,
        found=_locate(path, header, units, columns),
        rows=rows,
        width=_common_width(path, rows, header, separator),
        decimal_comma=any("," in cell and _has_decimal_comma(cell) for row in rows for cell in row.cells),
    )


def _has_decimal_comma(cell: str) -> bool:
    if grouped := _GROUPED.fullmatch(cell):
        return grouped[2] == ","
    return bool(_DECIMAL_COMMA.fullmatch(cell))


def _uncommented(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    return [(n, line) for n, line in lines if not _COMMENT.match(line)]


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
        yield [cell.strip() for cell in cells]


def _split(line: str, separator: str) -> list[str]:
    return _trim(next(_reader([line], separator)))


def _rows(path: Path, lines: list[tuple[int, str]], separator: str) -> Iterator[Row]:
    # A quoted cell may span lines, so the reader and this loop share one iterator.
    taken: list[int] = []

    def feed() -> Iterator[str]:
        for number, line in lines:
            taken.append(number)
            yield line

    try:
        for cells in _reader(feed(), separator):
            if len(taken) > 1 and any(
                _digits(_split(part, separator)) for part in "".join(cells).split("\n")[1:]
            ):
                raise csv.Error
            if any(cells):
                yield Row(taken[0], cells)
            taken.clear()
    except csv.Error as error:
        raise InputError(f"{path}, line {taken[0]}: a quotation mark is not closed. Remove it.") from error


def _only_named(rows: Iterable[Row], header: list[str], columns: Mapping[str, Column]) -> Iterator[Row]:
    named = {n for n, text in enumerate(header) if any(_unit(text, c) is not None for c in columns.values())}
    for line, cells in rows:
        yield Row(line, ["0" if n not in named and c[-1:].isdigit() else c for n, c in enumerate(cells)])


def _trim(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _digits(cells: list[str]) -> int:
    """How many characters are in numbers, if the row has two or more. The right separator has most."""
    numbers = [len(cell) for cell in cells if _NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell)]
    return sum(numbers) if len(numbers) > 1 else 0


def _is_remark(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return bool(_SUMMARY.fullmatch(filled[0])) or (len(filled) == 1 and not re.match(r"[-+.\d]", filled[0]))


def _is_units(cells: list[str], columns: Mapping[str, Column]) -> bool:
    known = {unit for column in columns.values() for unit in column.units}
    units = set(map(_plain, cells))
    return not any(map(_NUMBER.fullmatch, cells)) and (units == {""} or bool(units & known))


def _find_header(
    head: list[tuple[int, str]], separator: str, columns: Mapping[str, Column]
) -> tuple[int, list[str]]:
    """The index of the first line below the header and any titles, and the headings."""
    data = {n for n, line in _uncommented(head) if _digits(_split(line, separator))}
    best: tuple[int, list[str]] = (0, [])
    most, run = 1, 0
    widths = {len(_split(line, separator)) for number, line in head if number in data}
    for index, (number, line) in enumerate(head):
        run = run + 1 if number in data else 0
        if run > 2:  # a line or two with numbers may still belong to the title
            break
        # numpy.savetxt writes a header as it was typed, often with another separator than the rows'.
        for mark in dict.fromkeys(separator + SEPARATORS):
            cells = _split(re.sub(r"(?<=\w) (?=[\[(])", "", line.lstrip(" ").removeprefix("#")), mark)
            if len(cells) not in widths and (mark != separator or (mark == " " and _COMMENT.match(line))):
                continue  # prose that happens to name columns
            named = sum(any(_unit(cell, column) is not None for cell in cells) for column in columns.values())
            if named > most or (named == most > 1 and mark == separator and cells != best[1]):
                best, most = (index + 1, cells), named
    if best[1]:
        return best
    for index, (number, line) in enumerate(head):
        cells = _split(line, separator)
        if number in data or (
            len(cells) > 1 and not _COMMENT.match(line) and any(map(_NUMBER.fullmatch, cells))
        ):
            above = head[index - 1][1].strip() if index else ""
            headings = _split(above.removeprefix("#"), separator) if above else []
            prose = separator == " " and above.startswith("#")
            return index, headings if len(headings) == len(cells) and not prose else []
    return len(head), []


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def named_column(heading: str, units: Mapping[str, float]) -> Column:
    """For a heading that the user names, with or without its unit in brackets."""
    plain = _plain(re.sub(r"[\[(].*", "", heading))
    # A unit at its end, as in `stamp_ms`, must be there but is still read as a unit.
    ending = re.search(rf"(?<=.)_(in_)?({'|'.join(filter(None, units))})$", plain)
    return Column(f"{plain[: ending.start()]}(?={ending[0]}$)" if ending else plain, units)


def _unit(heading: str, column: Column) -> str | None:
    """The heading's unit, which may be empty, or None if it heads another column."""
    if len(heading) > 200:
        return None
    if bracketed := _BRACKETS.fullmatch(heading):
        return _plain(bracketed[2]) if re.fullmatch(column.pattern, _plain(bracketed[1])) else None
    match = re.fullmatch(
        rf"(?:{column.pattern})(?:_(?:in_)?(?P<unit>{'|'.join(column.units)}))?", _plain(heading)
    )
    return (match["unit"] or "") if match else None


def _locate(
    path: Path, header: list[str], units: list[str], columns: Mapping[str, Column]
) -> dict[str, tuple[int, float]]:
    found: dict[str, tuple[int, float]] = {}
    for name, column in columns.items():
        for index, heading in enumerate(header):
            if (unit := _unit(heading, column)) is None:
                continue
            if name in found:
                first = _quote(header[found[name][0]])
                raise InputError(f"{path}: both {first} and {_quote(heading)} could be {name}. Rename one.")
            unit = unit or _plain(units[index])
            if unit and column.units and unit not in column.units:
                raise InputError(
                    f"{path}: column {_quote(heading)} is in {_quote(unit)}. "
                    f"Convert it to one of: {', '.join(filter(None, column.units))}."
                )
            found[name] = index, column.units.get(unit, 1.0)
    return found


def _common_width(path: Path, rows: list[Row], header: list[str], separator: str) -> int:
    """The number of columns. A row with more or fewer has its values under the wrong headings."""
    usual = median_low(len(_trim(row.cells)) for row in rows)
    width = len(header) or usual
    least = width if separator == " " else min(usual, width)  # spaces cannot mark an empty cell
    for line, cells in rows:
        if len(cells) < least or any(cells[width:]):
            raise InputError(
                f"{path}, line {line}: {len(_trim(cells))} values, but the table has {width} columns. "
                "Give every row one value per column, with a point as the decimal mark."
            )
    return width


def _to_float(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _quote(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")
