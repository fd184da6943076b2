"""Delimited text as people save it: any common separator, titles, comments, units and decimal commas.

`csv.Sniffer` takes a title or a decimal comma for the separator, so the numbers themselves decide here.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.files import read_text

SEPARATORS = "\t;|, "
HEAD_LINES = 200  # the header and the separator are looked for this far down
MAX_LINE_LENGTH = 100_000
MAX_HEADING_LENGTH = 200  # anything longer is prose, on which the patterns would be slow

# A spreadsheet's error value, such as #N/A, is a damaged row and not a comment.
_COMMENT = re.compile(r'\s*"?#(?!N/A|NV\b|[A-Z/0]+[!?]|#+[,;\t]-?\d)')
SUMMARY = re.compile(r"(total|sum|mean|average)s?:?", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?((\d+([.,]\d+|\.)?|[.,]\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<thousands>[,.' ])\d{3}(\1\d{3})*((?!\1)(?P<decimal>[.,])\d+)?")
_BRACKETS = re.compile(r"(?P<name>[^\[(]*)[\[(](?P<unit>[^\])]*)[\])]")

Row = tuple[int, list[str]]
"""The number of a line, and its cells."""


class Column(NamedTuple):
    """How to recognise a column. Headings are compared in lower case, with `_` for any punctuation."""

    pattern: str  # a regular expression for the heading, less its unit
    units: Mapping[str, float] = {}  # the factor to SI of each unit that may follow; none means SI

    @classmethod
    def headed(cls, heading: str, units: Mapping[str, float]) -> "Column":
        """For a heading that the user names, with or without its unit in brackets."""
        plain = plain_heading(re.sub(r"[\[(].*", "", heading))
        # A unit at its end, as in `stamp_ms`, must be there but is still read as a unit.
        ending = re.search(rf"(?<=.)_(in_)?({'|'.join(filter(None, units))})$", plain)
        return cls(f"{plain[: ending.start()]}(?={ending[0]}$)" if ending else plain, units)

    def unit_in(self, heading: str) -> str | None:
        """The heading's unit, which may be empty, or None if it heads another column."""
        if len(heading) > MAX_HEADING_LENGTH:
            return None
        if parts := _BRACKETS.fullmatch(heading):
            return (
                plain_heading(parts["unit"])
                if re.fullmatch(self.pattern, plain_heading(parts["name"]))
                else None
            )
        units = "|".join(self.units)
        match = re.fullmatch(rf"(?:{self.pattern})(?:_(?:in_)?(?P<unit>{units}))?", plain_heading(heading))
        return (match["unit"] or "") if match else None


class Layout(NamedTuple):
    separator: str
    start: int  # the index of the first row among the lines that are not blank
    header: list[str]  # empty if the file has none


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  # empty if the file has none
    found: Mapping[str, tuple[int, float]]  # of each column that the header names: its index and factor to SI
    rows: list[Row]
    width: int
    decimal: str  # the decimal mark

    def heading(self, name: str) -> str:
        return self.header[self.found[name][0]]

    def factor(self, name: str) -> float:
        return self.found[name][1]

    def scaled(self, name: str, factor: float) -> "Table":
        """With another factor to SI for one column."""
        return replace(self, found={**self.found, name: (self.found[name][0], factor)})

    def text(self, name: str) -> list[str]:
        return self.text_at(self.found[name][0])

    def text_at(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]

    def numbers(self, name: str) -> Array:
        """A named column in SI units."""
        index, factor = self.found[name]
        return factor * self.numbers_at(index)

    def numbers_at(self, index: int, whole: bool = False) -> Array:
        """A column by position. Every cell must hold a finite number. If it is `whole`, 1,234 is no fraction."""
        cells = self.text_at(index)
        values = as_numbers(cells, self.decimal, whole)
        if np.isfinite(values).all():
            return values
        bad = int(np.argmin(np.isfinite(values)))
        raise self.error(bad, not_a_number(self.header[index] if self.header else index + 1, cells[bad]))

    def groups(self, names: Iterable[str]) -> dict[tuple[str, ...], list[int]]:
        """The rows that agree in these columns. One that is empty, or just numbers the rows, is passed over."""
        ids = [cells for cells in map(self.text, names) if any(cells) and len(set(cells)) < len(cells)]
        groups = defaultdict(list)
        for row, *key in zip(range(len(self.rows)), *ids, strict=True):
            groups[tuple(key)].append(row)
        return groups

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.rows[row][0]}: {problem}")

    def require(self, valid: Array, problem: str) -> None:
        """Refuse the first row that is not `valid`."""
        if not valid.all():
            raise self.error(int(np.argmin(valid)), problem)


def read_table(path: Path, columns: Mapping[str, Column], lean: bool = False) -> Table:
    """The table in a file, and which of `columns` its header names. The header may be a `#` comment.

    A `lean` table forgets the numbers in all other columns, which in a long log take most of the memory.
    """
    lines = list(numbered(lines_of(path, read_text(path))))
    separator, start, header = find_layout([line for _, line in lines[:HEAD_LINES]], columns)
    unused = {n for n, heading in enumerate(header) if lean and not _count_named([heading], columns)}
    rows: list[Row] = []
    for number, cells in rows_in(path, lines[start:], separator):
        if any(cells) and trimmed(cells) != header:
            if rows and unused:  # The first row may hold units, such as m/s2.
                cells = ["0" if n in unused and cell[-1:].isdigit() else cell for n, cell in enumerate(cells)]
            rows.append((number, cells))
    units = [""] * len(header)
    if header and rows and _is_units(rows[0][1], columns):
        units = rows.pop(0)[1] + units
    while rows and _is_remark(rows[-1][1]):
        rows.pop()
    if not any(_numbers_in(cells) for _, cells in rows):
        raise InputError(
            f"{path} has no rows of numbers. Write one row of two or more per line, with commas between them, "
            "no units in the cells, and any time in seconds."
        )
    found, width = _locate(path, header, units, columns), _common_width(path, rows, header, separator)
    return Table(path, header, found, rows, width, decimal_mark(cell for _, cells in rows for cell in cells))


def lines_of(path: Path, text: str) -> list[str]:
    """Without their ends. The last is empty if the text ends with one."""
    text = text.replace("\N{MINUS SIGN}", "-")
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{NARROW NO-BREAK SPACE}", " ")
    lines = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).split("\n")
    if len(text) > MAX_LINE_LENGTH and max(map(len, lines)) > MAX_LINE_LENGTH:
        raise InputError(f"{path} has a line of over {MAX_LINE_LENGTH:,} characters. Write one row per line.")
    return lines


def numbered(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Those that are not blank."""
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def find_layout(head: list[str], columns: Mapping[str, Column]) -> Layout:
    """From the first lines that are not blank. Where no line has two numbers, the headings tell the separator."""
    scores = {mark: sum(_digits(line, mark) for line in head) for mark in SEPARATORS}
    if head and not any(scores.values()):
        scores = {
            mark: max(_count_named(cells_of(line, mark), columns) for line in head) for mark in SEPARATORS
        }
    separator = max(scores, key=scores.__getitem__)
    return Layout(separator, *_find_header(head, separator, columns))


def _find_header(head: list[str], separator: str, columns: Mapping[str, Column]) -> tuple[int, list[str]]:
    """The index of the first row, and the headings if there are any.

    They are the line that names most of `columns`, and two at least, or else the one above the first number.
    Of lines that name as many, the last that is no comment wins.
    """
    is_data = [_digits(line, separator) > 0 for line in head]
    widths = {len(cells_of(line, separator)) for line in compress(head, is_data)}
    # One or two lines of numbers may still belong to the title.
    end = next((n for n in range(2, len(head)) if all(is_data[n - 2 : n + 1])), len(head))
    above = [_headings(line, separator, widths) for line in head[:end]]
    ranks = [(_count_named(above[n], columns), not _COMMENT.match(head[n]), n) for n in range(end)]
    named, _, best = max(ranks, default=(0, False, 0))
    if named >= 2:
        return above.index(above[best]) + 1, above[best]  # the first, if it is repeated among the rows
    for index, line in enumerate(head):
        cells = cells_of(line, separator)
        if is_data[index] or (cells[1:] and any(map(_NUMBER.fullmatch, cells)) and not _COMMENT.match(line)):
            headings = cells_of(head[index - 1].strip().removeprefix("#"), separator) if index else []
            prose = separator == " " and _COMMENT.match(head[index - 1])
            return index, headings if len(headings) == len(cells) and not prose else []
    return len(head), []


def _headings(line: str, separator: str, widths: set[int]) -> list[str]:
    """numpy.savetxt writes a header as it was typed, often with another separator than the rows'."""
    text = line.lstrip(" ").removeprefix("#").removeprefix("% ")
    joined = re.sub(r"(?<=\w) (?=[\[(])", "", text)  # `x [m]` is one heading.
    splits = [cells_of(joined if mark == " " else text, mark) for mark in separator + SEPARATORS]
    prose = separator == " " and _COMMENT.match(line)
    return next((cells for cells in splits if len(cells) in widths), [] if prose else splits[0])


def _count_named(headings: list[str], columns: Mapping[str, Column]) -> int:
    return sum(any(column.unit_in(text) is not None for text in headings) for column in columns.values())


def _locate(
    path: Path, header: list[str], units: list[str], columns: Mapping[str, Column]
) -> dict[str, tuple[int, float]]:
    found: dict[str, tuple[int, float]] = {}
    for name, column in columns.items():
        for index, heading in enumerate(header):
            if (unit := column.unit_in(heading)) is None:
                continue
            if name in found:
                first = quoted(header[found[name][0]])
                raise InputError(f"{path}: both {first} and {quoted(heading)} could be {name}. Rename one.")
            unit = unit or plain_heading(units[index])
            if unit and column.units and unit not in column.units:
                raise InputError(
                    f"{path}: column {quoted(heading)} is in {quoted(unit)}. "
                    f"Convert it to one of: {', '.join(filter(None, column.units))}."
                )
            found[name] = index, column.units.get(unit, 1.0)
    return found


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def cells_of(line: str, separator: str) -> list[str]:
    return trimmed([cell.strip() for cell in next(_reader([line], separator))])


def rows_in(path: Path, lines: list[tuple[int, str]], separator: str) -> Iterator[Row]:
    """A quoted cell may span lines, but one that holds a row of numbers was never closed."""
    lines = [(number, line) for number, line in lines if "#" not in line or not _COMMENT.match(line)]
    reader, first = _reader((line + "\n" for _, line in lines), separator), 0
    try:
        for cells in reader:
            if reader.line_num > first + 1 and any(
                _digits(line, separator) for line in "".join(cells).split("\n")[1:]
            ):
                raise csv.Error
            yield lines[first][0], list(map(str.strip, cells))
            first = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {lines[first][0]}: a quotation mark is not closed.") from error


def _common_width(path: Path, rows: list[Row], header: list[str], separator: str) -> int:
    """The number of columns. A row with more or fewer has its values under the wrong headings."""
    usual = median_low(len(trimmed(cells)) for _, cells in rows)
    width = len(header) or usual
    least = width if separator == " " else min(usual, width)  # spaces cannot mark an empty cell
    for line, cells in rows:
        if len(cells) < least or any(cells[width:]):
            raise InputError(
                f"{path}, line {line}: {len(trimmed(cells))} values, but the table has {width} columns. "
                "Give every row one value per column, with a point as the decimal mark."
            )
    return width


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _numbers_in(cells: list[str]) -> list[str]:
    """The cells that are numbers, if there are two or more. One alone may be part of a title."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell)]
    return numbers if len(numbers) > 1 else []


def _digits(line: str, separator: str) -> int:
    """How many of a line's characters are in numbers. The right separator gives most."""
    return 0 if _COMMENT.match(line) else sum(map(len, _numbers_in(cells_of(line, separator))))


def _is_remark(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return bool(SUMMARY.fullmatch(filled[0])) or (len(filled) == 1 and not re.match(r"[-+.\d]", filled[0]))


def _is_units(cells: list[str], columns: Mapping[str, Column]) -> bool:
    known = {unit for column in columns.values() for unit in column.units}
    units = set(map(plain_heading, cells))
    return not any(map(_NUMBER.fullmatch, cells)) and (units == {""} or bool(units & known))


def decimal_mark(cells: Iterable[str]) -> str:
    return "," if any("," in cell and _has_decimal_comma(cell) for cell in cells) else "."


def _has_decimal_comma(cell: str) -> bool:
    grouped = _GROUPED.fullmatch(cell)
    return grouped["decimal"] == "," if grouped else bool(_DECIMAL_COMMA.fullmatch(cell))


def as_numbers(cells: list[str], decimal: str, whole: bool = False) -> Array:
    """NaN for a cell that is no number. If they are `whole`, 1,234 is no fraction."""
    values = _floats(cells, decimal)
    return values if np.isfinite(values).all() else _floats(_ungrouped(cells, decimal, whole), decimal)


def not_a_number(column: str | int, cell: str) -> str:
    """What is wrong with a cell, and how to mend it. The column is given by its heading or its place."""
    fix = "Correct or remove the line."
    if re.fullmatch(r"[-+\d., ']*[., '][-+\d]*", cell):
        fix = "Write every number with a decimal point and no thousands separator."
    name = quoted(column) if isinstance(column, str) else column
    return f"column {name} needs a finite number, but has {quoted(cell) if cell else 'nothing'}. {fix}"


def _ungrouped(cells: list[str], decimal: str, whole: bool) -> list[str]:
    """Without thousands separators, if a cell shows that they are no decimal marks: 1,234 alone does not."""
    matches = [_GROUPED.fullmatch(cell) for cell in cells]
    shown = set()
    for match in filter(None, matches):
        mark = match["thousands"]
        if mark != decimal and (
            whole or match["decimal"] == decimal or mark in "' " or match[0].count(mark) > 1
        ):
            shown.add(mark)
    return [
        cell.replace(match["thousands"], "") if match and match["thousands"] in shown else cell
        for cell, match in zip(cells, matches, strict=True)
    ]


def _floats(cells: list[str], decimal: str) -> Array:
    """NaN for a cell that is no number. The other decimal mark, and the `_` that Python allows, make it none."""
    marks = str.maketrans(dict.fromkeys(",._", "?") | {decimal: "."})
    texts = "\0".join(cells).translate(marks).split("\0") if cells else []  # Far quicker than cell by cell.
    try:
        return np.array(texts, dtype=float)
    except ValueError:
        return np.array(list(map(to_float, texts)))


def to_float(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")
