"""A log that is a table, with a row for each time stamp.

NumPy splits one whose rows are all alike. Any other is split row by row, as far as it is sound.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import compress, islice
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.logs import stamps
from falsify.logs.alignment import dropped_samples
from falsify.logs.headings import Places, columns_for, place
from falsify.logs.log import Log, Series
from falsify.logs.settings import CheckOptions
from falsify.readers import table
from falsify.readers.files import read_text
from falsify.readers.table import Layout, quoted

MAX_BYTES = 1_000_000_000
_FLAGS = dict.fromkeys(("true", "yes", "on"), "1") | dict.fromkeys(("false", "no", "off"), "0")
_NO_TEXT = ("", "nan", "#n/a", "na", "<na>")
_CLOSING = re.compile(r"\W*end( of( the)? \w+)?\W*", re.IGNORECASE)
"""Any other words after the last row may be those of a program that crashed."""
_COMPARED = range(10, 200)
"""How many rows before the last are needed, and looked at, to tell how its last cell should look."""
_NO_ROWS = "It has no rows below a header that names the time and the signals."


class _Columns(NamedTuple):
    """Those that are read."""

    cells: Mapping[int, list[str] | Array]
    """By their places. An array has numbers."""
    lines: Sequence[int]
    """The number of each row's line."""
    unit: str = ""
    """Of the time, if there is a row of units."""
    damage: str = ""


class TableReader:
    def __init__(self, sources: Mapping[str, str], texts: Collection[str], options: CheckOptions) -> None:
        """`sources` has the column of each signal. Those among `texts` are read as text."""
        self._sources, self._texts, self._options = sources, texts, options
        self._columns = columns_for(sources)
        self._last: tuple[str, Layout, Places] | None = None
        """The last header's line, and what was made of it. That takes longer than reading a short log."""

    def read(self, path: Path) -> Log:
        lines = table.lines_of(path, read_text(path, MAX_BYTES))
        layout, places, below = self._header(lines)
        damage = _cut_short(lines, below, layout.separator)
        if damage:
            lines[-1] = ""
        columns = self._at_once(lines, below, layout, places)
        log = columns and self._log(columns, layout, places)
        if not log or log.damage:  # What NumPy took for a row may be a total, or the header again.
            rows = table.rows_in(path, list(table.numbered(lines))[layout.start :], layout.separator)
            log = self._log(_row_by_row(rows, layout, places), layout, places)
        return log._replace(damage=log.damage or damage)

    def _header(self, lines: list[str]) -> tuple[Layout, Places, int]:
        """Also the number of lines down to the header."""
        if self._last:
            known, layout, places = self._last
            head = list(islice(table.numbered(lines), layout.start + 1))
            fits = len(head) > layout.start and head[-2][1] == known
            if fits and len(table.cells_of(head[-1][1], layout.separator)) == len(layout.header):
                return layout, places, head[-2][0]
        head = list(islice(table.numbered(lines), table.HEAD_LINES))
        layout = table.find_layout([line for _, line in head], self._columns)
        if not layout.header:
            raise InputError(_NO_ROWS if head else "The file is empty.")
        below, known = head[layout.start - 1]
        self._last = known, layout, place(layout.header, self._sources)
        return layout, self._last[2], below

    def _factor(self, unit: str) -> float | None:
        if unit and unit not in stamps.UNITS and not self._options.time_unit:
            raise InputError(
                f"The time is in {quoted(unit)}. Convert it, or say what that is with time_unit."
            )
        return stamps.UNITS.get(unit) or stamps.UNITS.get(self._options.time_unit or "")

    def _at_once(self, lines: list[str], below: int, layout: Layout, places: Places) -> _Columns | None:
        """None unless every line is a whole row."""
        body = lines[below : None if lines[-1] else -1]
        numbers: Sequence[int] = range(below + 1, below + 1 + len(body))
        if not all(body):
            numbers, body = list(compress(numbers, body)), list(filter(None, body))
        if not (joined := "\n".join(body)).strip() or "#" in joined:
            return None
        read = {places.time, *places.signals.values()}
        if layout.separator != "," and not self._texts and "," in joined and "." not in joined:
            head = (table.cells_of(line, layout.separator) for line in body[: _COMPARED.start])
            if table.decimal_mark(cell for row in head for n, cell in enumerate(row) if n in read) == ",":
                body = joined.replace(",", ".").split("\n")
        texts = {index for name, index in places.signals.items() if name in self._texts}
        cells = _loaded(body, layout, read, texts, places.time)
        if not cells or len(cells[places.time]) != len(body):
            return None
        for index, column in cells.items():
            # NumPy leaves the quotes that follow a space, and a comma casts doubt on the points of all columns.
            written = "".join(column) if isinstance(column, list) else ""
            if '"' in written or ("," in written and index not in texts):
                return None
        return _Columns(cells, numbers)

    def _log(self, columns: _Columns, layout: Layout, places: Places) -> Log:
        cells, lines, unit, damage = columns
        if not lines:
            raise InputError(damage or _NO_ROWS)
        numeric = {places.time, *(index for name, index in places.signals.items() if name not in self._texts)}
        written = (cells[index] for index in numeric if isinstance(cells[index], list))
        decimal = table.decimal_mark(cell for column in written if "," in "".join(column) for cell in column)
        stamped = cells[places.time]
        if isinstance(stamped, list) and stamps.is_written_out(stamped[0]):
            time, has_unit = stamps.from_text(stamped), True
        else:
            factor = self._factor(places.unit or unit)
            counts = table.as_numbers(stamped, decimal) if isinstance(stamped, list) else stamped
            time, has_unit = stamps.from_numbers(counts, factor)
        sound = np.isfinite(time)
        sound[1:] &= time[1:] >= time[:-1]
        if not sound.all():
            bad = int(np.argmin(sound))
            damage = f"Line {lines[bad]}: {_bad_stamp(stamped, bad, bool(np.isfinite(time[bad])))}"
            if not bad:
                raise InputError(damage)
            time = time[:bad]
        signals = {
            name: self._series(name, layout.header[index], time, cells[index][: len(time)], lines, decimal)
            for name, index in places.signals.items()
        }
        return Log(signals, places.missing, time[0], time[-1], damage, has_unit=has_unit)

    def _series(
        self,
        name: str,
        heading: str,
        time: Array,
        cells: list[str] | Array,
        lines: Sequence[int],
        decimal: str,
    ) -> Series:
        """An empty cell is no sample, unless one was due there."""
        if isinstance(cells, list) and not all(cells):
            kept = np.fromiter(map(bool, cells), bool, len(cells))
            if self._options.max_gap is None and name not in self._options.on_change:
                kept |= dropped_samples(time, kept)
            chosen = kept.tolist()
            time, cells, lines = time[kept], list(compress(cells, chosen)), list(compress(lines, chosen))
        if name in self._texts:
            values = np.array(cells, dtype=str)
            unknown = np.isin(values, [text for text in set(cells) if text.lower() in _NO_TEXT])
        else:
            values = _numbers(cells, decimal) if isinstance(cells, list) else cells
            unknown = ~np.isfinite(values)
        if not unknown.any():
            return Series(time, values, unknown, heading)
        row = int(np.argmax(unknown))
        problem = f"column {quoted(heading)} has no value."
        if not (cell := str(cells[row])):
            problem += f" If it need not have one in each row, set max_gap or on_change=[{name}]."
        elif name not in self._texts:
            problem = table.not_a_number(heading, cell)
        return Series(time, values, unknown, heading, f"Line {lines[row]}: {problem}")


def _loaded(
    body: list[str], layout: Layout, read: set[int], texts: set[int], time: int
) -> dict[int, list[str] | Array] | None:
    """Numbers are far quicker to load than text, so the columns that begin with them are tried as such."""
    head = [table.cells_of(line, layout.separator) for line in body[:2]]
    numeric = {n for n in read - texts if all(n < len(row) and _is_float(row[n]) for row in head)}
    if time not in numeric and not (time < len(head[0]) and stamps.is_written_out(head[0][time])):
        return None
    for floats in (numeric, numeric & {time}):
        kinds = [float if n in floats else object if n in read else "U1" for n in range(len(layout.header))]
        with suppress(ValueError):
            rows = np.loadtxt(
                body,
                [(str(n), kind) for n, kind in enumerate(kinds)],
                comments=None,
                delimiter=layout.separator.strip(" ") or None,
                quotechar='"',
                ndmin=1,
            )
            return {
                n: rows[str(n)].copy() if n in floats else list(map(str.strip, rows[str(n)].tolist()))
                for n in read
            }
    return None


def _is_float(cell: str) -> bool:
    return not np.isnan(table.to_float(cell))


def _row_by_row(rows: Iterable[table.Row], layout: Layout, places: Places) -> _Columns:
    header, width = layout.header, len(layout.header)
    columns: dict[int, list[str]] = {index: [] for index in (places.time, *places.signals.values())}
    numbers, lengths, unit = list[int](), list[int](), ""
    for number, cells in rows:
        if not any(cells) or cells[:width] == header:
            continue
        length = len(table.trimmed(cells)) if any(cells[width:]) else min(len(cells), width)
        cells += [""] * (width - len(cells))
        if not cells[places.time][:1].isdigit():
            if not numbers and length == width and not any(map(_starts_as_number, cells)):
                unit = table.plain_heading(cells[places.time])
                continue
            if _closes(cells, places.time):
                continue
        numbers.append(number)
        lengths.append(length)
        for index, column in columns.items():
            column.append(cells[index])
    # Some programs leave out the empty cells that end a row, but spaces cannot mark an empty cell.
    least = width if layout.separator == " " else min(width, median_low(lengths or [width]))
    bad = next((row for row, length in enumerate(lengths) if not least <= length <= width), None)
    if bad is None:
        return _Columns(columns, numbers, unit)
    damage = f"Line {numbers[bad]} has {lengths[bad]} of {width} values, so it is cut short or out of step."
    return _Columns({index: column[:bad] for index, column in columns.items()}, numbers[:bad], unit, damage)


def _starts_as_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+.,]?\d[^/]*|[-+]?(nan|inf)", cell, re.IGNORECASE))


def _closes(cells: list[str], time: int) -> bool:
    """Whether a row without a time stamp is a total, or says that the table ends."""
    first = next(filter(None, cells))
    return not _starts_as_number(cells[time]) and bool(
        table.SUMMARY.fullmatch(first) or _CLOSING.fullmatch(first)
    )


def _bad_stamp(cells: list[str] | Array, row: int, readable: bool) -> str:
    if readable:
        return f"the time goes back from {cells[row - 1]} to {cells[row]}. Give each log a file, in order."
    return (
        f"the time is {quoted(str(cells[row])) if cells[row] else 'missing'}. Write each as a number with a decimal "
        "point, or each as in 2025-03-01T12:00:00.5."
    )


def _numbers(cells: list[str], decimal: str) -> Array:
    """A column of flags may hold 0 and 1 too."""
    if cells and _FLAGS.get(cells[0].lower(), cells[0]) in ("0", "1"):
        digits = {cell: _FLAGS.get(cell.lower(), cell) for cell in set(cells)}
        if any(cell != digit for cell, digit in digits.items()):
            flags = {cell: float(digit) if digit in ("0", "1") else np.nan for cell, digit in digits.items()}
            return np.fromiter(map(flags.get, cells), float, len(cells))
    return table.as_numbers(cells, decimal)


def _cut_short(lines: list[str], below: int, separator: str) -> str:
    """Many whole files lack the last line's end, so that counts only if the row is unlike those above it."""
    if not lines[-1].strip() or lines[-1].startswith("#") or len(lines) <= below:
        return ""
    tail = [line for line in lines[max(below, len(lines) - _COMPARED.stop) :] if line.strip()]
    *earlier, last = (table.cells_of(line, separator) for line in tail)
    cut = [line.count('"') % 2 for line in tail] == [0] * len(earlier) + [1]
    if len(earlier) >= _COMPARED.start and last and not _closes(last, 0):
        above = [cells[-1] for cells in earlier if len(cells) == len(last)]
        cut |= len(last) < min(map(len, earlier))
        cut |= len(above) >= _COMPARED.start and _is_shortened(last[-1], above)
    advice = "If it is whole, end it with a new line."
    return f"Line {len(lines)} has no line end and looks cut short. {advice}" if cut else ""


def _is_shortened(cell: str, above: list[str]) -> bool:
    if not _starts_as_number(cell):
        return cell not in above and any(other.startswith(cell) for other in above)
    return _decimals(cell) < min(map(_decimals, above))


def _decimals(cell: str) -> int:
    """The characters from the decimal mark on."""
    return len(re.sub(r"^[^.,]*", "", cell))
