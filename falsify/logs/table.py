"""A log that is a table, with a row for each time stamp.

NumPy reads a clean one at once. Any other is read cell by cell, as far as it is sound.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import compress, islice
from pathlib import Path
from statistics import median_low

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
_FLAGS = dict.fromkeys(("true", "yes", "on"), 1.0) | dict.fromkeys(("false", "no", "off"), 0.0)
_NO_TEXT = ("nan", "#n/a")
_CLOSING = re.compile(r"\W*end\b.*", re.IGNORECASE)
"""Any other words after the last row may be those of a program that crashed."""
_COMPARED = range(10, 200)
"""How many rows before the last are needed, and looked at, to tell how its last cell should look."""
_NO_ROWS = "It has no rows below a header that names the time and the signals."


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
        log = self._clean(lines[below:], layout, places) or self._by_cells(path, lines, layout, places)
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

    def _clean(self, body: list[str], layout: Layout, places: Places) -> Log | None:
        """None unless every row is whole, and has finite numbers wherever they are read."""
        first, last = (next(filter(str.strip, rows), "") for rows in (body, reversed(body)))
        joined = "".join(body)
        if not first or '"' in joined or "#" in joined or table.SUMMARY.search(last):
            return None
        if self._has_decimal_commas(body, layout, places) and "." not in joined:
            body = "\n".join(body).replace(",", ".").split("\n")
        kinds: list[type | str] = ["U1"] * len(layout.header)
        for name, index in [*places.signals.items(), ("time", places.time)]:
            kinds[index] = object if name in self._texts else float
        try:
            delimiter = layout.separator.strip(" ") or None
            fields = [(str(index), kind) for index, kind in enumerate(kinds)]
            rows = np.loadtxt(body, fields, comments=None, delimiter=delimiter, ndmin=1)
        except ValueError:
            return None
        time = stamps.from_numbers(rows[str(places.time)].copy(), self._factor(places.unit))
        if not np.isfinite(time).all() or (time[1:] < time[:-1]).any():
            return None
        signals = {}
        for name, index in places.signals.items():
            values = rows[str(index)]
            values = np.strings.strip(values.astype(str)) if name in self._texts else values.copy()
            if _unknown(values).any():
                return None
            signals[name] = Series(time, values, np.zeros(len(time), dtype=bool), layout.header[index])
        return Log(signals, places.missing, time[0], time[-1])

    def _has_decimal_commas(self, body: list[str], layout: Layout, places: Places) -> bool:
        """Whether the first rows show that, and no text is read that may have commas of its own."""
        if layout.separator == "," or self._texts:
            return False
        read = {places.time, *places.signals.values()}
        rows = (table.cells_of(line, layout.separator) for line in body[: _COMPARED.start])
        return table.decimal_mark(cell for row in rows for n, cell in enumerate(row) if n in read) == ","

    def _by_cells(self, path: Path, lines: list[str], layout: Layout, places: Places) -> Log:
        rows = table.rows_in(path, list(table.numbered(lines))[layout.start :], layout.separator)
        cells, numbers, unit, damage = _gather(rows, layout, places)
        if not numbers:
            raise InputError(damage or _NO_ROWS)
        stamped = cells[places.time]
        numeric = [index for name, index in places.signals.items() if name not in self._texts]
        decimal = table.decimal_mark(cell for index in (places.time, *numeric) for cell in cells[index])
        factor = None if stamps.is_written_out(stamped[0]) else self._factor(places.unit or unit)
        time = stamps.from_cells(stamped, decimal, factor)
        if not (sound := np.isfinite(time) & np.append(True, time[1:] >= time[:-1])).all():
            bad = int(np.argmin(sound))
            damage = f"Line {numbers[bad]}: {_bad_stamp(stamped, bad, bool(np.isfinite(time[bad])))}"
            if not bad:
                raise InputError(damage)
            time = time[:bad]
        signals = {
            name: self._series(name, layout.header[index], time, cells[index][: len(time)], numbers, decimal)
            for name, index in places.signals.items()
        }
        return Log(signals, places.missing, time[0], time[-1], damage)

    def _series(
        self, name: str, heading: str, time: Array, cells: list[str], numbers: list[int], decimal: str
    ) -> Series:
        """An empty cell is no sample, unless one was due there."""
        kept = np.fromiter(map(bool, cells), bool, len(cells))
        if self._options.max_gap is None and name not in self._options.on_change:
            kept |= dropped_samples(time, kept)
        written = list(compress(cells, kept.tolist()))
        values = np.array(written, dtype=str) if name in self._texts else _numbers(written, decimal)
        unknown, fault = _unknown(values), ""
        if unknown.any():
            row = np.flatnonzero(kept)[np.argmax(unknown)]
            problem = table.not_a_number(heading, cells[row])
            if name in self._texts:
                problem = f"column {quoted(heading)} has no value."
            fault = f"Line {numbers[row]}: {problem}"
        return Series(time if kept.all() else time[kept], values, unknown, heading, fault)


def _gather(
    rows: Iterable[table.Row], layout: Layout, places: Places
) -> tuple[dict[int, list[str]], list[int], str, str]:
    """The cells that are read by column, the rows' line numbers, the time's unit in a row of units, and any damage."""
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
        return columns, numbers, unit, ""
    damage = f"Line {numbers[bad]} has {lengths[bad]} of {width} values, so it is cut short or out of step."
    return {index: column[:bad] for index, column in columns.items()}, numbers[:bad], unit, damage


def _starts_as_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+.,]?\d[^/]*|[-+]?(nan|inf)", cell, re.IGNORECASE))


def _closes(cells: list[str], time: int) -> bool:
    """Whether a row without a time stamp is a total, or says that the table ends."""
    first = next(filter(None, cells))
    return not _starts_as_number(cells[time]) and bool(
        table.SUMMARY.fullmatch(first) or _CLOSING.fullmatch(first)
    )


def _bad_stamp(cells: list[str], row: int, readable: bool) -> str:
    if readable:
        return f"the time goes back from {cells[row - 1]} to {cells[row]}. Give each log a file, in order."
    return (
        f"the time is {quoted(cells[row]) if cells[row] else 'missing'}. Write each as a number with a decimal "
        "point, or each as in 2025-03-01T12:00:00.5."
    )


def _numbers(cells: list[str], decimal: str) -> Array:
    if cells and cells[0].lower() in _FLAGS:
        return np.array([_FLAGS.get(cell.lower(), np.nan) for cell in cells])
    return table.as_numbers(cells, decimal)


def _unknown(values: Array) -> Array:
    if values.dtype.kind != "U":
        return ~np.isfinite(values)
    return np.isin(values, [text for text in set(values.tolist()) if text.lower() in ("", *_NO_TEXT)])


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
