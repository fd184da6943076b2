"""Lines in the plane from tables: centre lines, racelines and waypoints."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.recording import extent, spaced
from falsify.readers.table import Column, Table, as_numbers, read_table

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048} | dict.fromkeys(
    ["metres", "meters", "metre", "meter"], 1.0
)
_AXIS = r"((\w+_)?position_|pos_?|p_?|(ref|map|world|pose|center|centre)_)?{0}(_?(ref|pos|position|coord))?"
_SIDE = r"(w_?tr_|w_|(track_)?width_)?{0}|{0}_width"
_ID = r"(_?(id|no|number|name))?"
COLUMNS = {
    "x": Column(_AXIS.format("x") + "|east(ing)?", METRES),
    "y": Column(_AXIS.format("y") + "|north(ing)?", METRES),
    "right": Column(_SIDE.format("right"), METRES),
    "left": Column(_SIDE.format("left"), METRES),
    "width": Column("(track_)?width", METRES),
    "path": Column("(path|traj|trajectory|track)" + _ID),
    "run": Column("(run|episode|trial|vehicle|agent)" + _ID),
    "lap": Column("lap" + _ID),
    "id": Column("id"),
}
FARTHEST = 1e9  # m
SAME_POINT = 1e-6  # m
HEADING_STEP = 1 / 200  # of a line's extent
MOST_LOGGED = 12  # columns
IN_STEP = 0.8  # the least mean resultant length of the differences between two angles that go together


def read_lines(path: Path, guess: bool = False) -> Table:
    """A table in which `x` and `y` are found, and whichever other COLUMNS it has.

    `guess` is for a caller that checks the points: it takes any table with no header.
    """
    table = read_table(path, COLUMNS)
    if not table.header:
        return replace(table, found={name: (index, 1.0) for name, index in _layout(table, guess).items()})
    if missing := [name for name in "xy" if name not in table.found]:
        raise InputError(
            f"{path} has no {' or '.join(missing)} column among {', '.join(table.header)[:200]!r}. "
            "Name the coordinates x_m and y_m, in metres."
        )
    return table


def coordinates(table: Table) -> Array:
    points = np.column_stack([table.numbers("x"), table.numbers("y")])
    table.require(np.abs(points).max(axis=1) < FARTHEST, "the point is out of range. Remove it.")
    return points


def moved(points: Array) -> Array:
    """Which points (n, 2) differ from the one before. The first does."""
    return np.append(True, np.linalg.norm(np.diff(points, axis=0), axis=1) > SAME_POINT)


def _layout(table: Table, guess: bool) -> dict[str, int]:
    """The columns of a file with no header, where it fits one of the usual layouts."""
    if table.width == 2:
        return {"x": 0, "y": 1}
    # A first column that never falls is a distance, a time or an id, not the x of a lap.
    counts_up = bool(np.all(np.diff(table.numbers_at(0)) >= 0))
    if counts_up and (guess or table.width == 7):
        return {"x": 1, "y": 2}
    if not counts_up and (guess or table.width == 3):
        return {"x": 0, "y": 1}
    if not counts_up and 4 <= table.width <= MOST_LOGGED and _holds_heading(table):
        return {"x": 0, "y": 1}
    if not counts_up and table.width == 4:
        return {"x": 0, "y": 1, "right": 2, "left": 3}
    raise InputError(
        f"{table.path} has {table.width} columns and no header, so it is unclear which are x and y. "
        "Add a first line that names the columns, with x_m and y_m among them."
    )


def _holds_heading(table: Table) -> bool:
    """Waypoint loggers write x and y, then such columns as the speed and a yaw or its quaternion's z and w."""
    points = coordinates(replace(table, found={"x": (0, 1.0), "y": (1, 1.0)}))
    rows = spaced(points, extent(points) * HEADING_STEP)  # At rest, the steps point anywhere.
    others = [as_numbers(table.text_at(index), table.decimal)[rows[:-1]] for index in range(2, table.width)]
    yaws = [*others, *map(np.radians, others), *(2 * np.arctan2(z, w) for z, w in pairwise(others))]
    heading = np.angle(np.diff(points[rows], axis=0) @ [1, 1j])
    # The resultant's length ignores a constant offset, as for headings counted from north.
    return len(rows) > 1 and any(
        np.ptp(yaw) > np.pi and abs(np.mean(np.exp(1j * (yaw - sign * heading)))) > IN_STEP
        for yaw in yaws
        for sign in (1, -1)
    )
