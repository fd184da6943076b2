"""A track from a table of points, with or without widths."""

from pathlib import Path

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.track import Track
from falsify.readers.lap import lap_rows
from falsify.readers.lines import coordinates, read_lines
from falsify.readers.table import Table


def read_centre_line(path: Path, width: float | None) -> Track:
    table = read_lines(path)
    points = coordinates(table)
    right, left = _widths(table) if width is None else np.full((2, len(points)), width / 2)
    rows = lap_rows(table, points, float(np.median(right + left)))
    return Track(points[rows], right[rows], left[rows])


def _widths(table: Table) -> Array:
    if "right" in table.found and "left" in table.found:
        widths = np.array([table.numbers("right"), table.numbers("left")])
    elif "width" in table.found:
        widths = np.array([table.numbers("width") / 2] * 2)
    else:
        raise InputError(
            f"{table.path} gives no width to each side (columns w_tr_right_m and w_tr_left_m). "
            "To use it as the centre line, give the width from edge to edge in metres, "
            "such as system.track_width=2.2."
        )
    positive = widths.min(axis=0) > 0
    table.require(positive, "a width must be above 0. Correct it, or replace all with system.track_width.")
    return widths
