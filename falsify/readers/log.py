"""Where a car was, and when: a table of time, x and y."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers import lines
from falsify.readers.table import Column, Table, read_table

SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ANGLE = dict.fromkeys(("rad", "radians"), 1.0) | dict.fromkeys(("deg", "degrees"), np.pi / 180)
# esmini's logger gives each car its own columns, from `#1 Entity_Name` on. An export lists the ego first.
_FIRST_CAR = r"(?!(?:[2-9]|\d\d+)_)"
COLUMNS = {
    "time": Column(r"(sim_?|elapsed_)?time|(time_?)?stamp", SECONDS),
    "t": Column("t", SECONDS),  # Beside a time, it is OpenDRIVE's distance across the road.
    **{
        axis: Column(f"{_FIRST_CAR}({lines.COLUMNS[axis].pattern}|poses_{axis})", lines.METRES)
        for axis in "xy"
    },
    "heading": Column("heading|yaw|(poses?_)?theta|psi|1_world_heading_angle", _ANGLE),
    "name": Column("name|(1_)?enti(ti)?ty(_name)?"),
}
EGO = "ego"


class Log(NamedTuple):
    path: Path
    time: Array
    points: Array
    heading: Array | None


def read_log(path: Path) -> Log:
    """Of rows with one time, the first is kept."""
    table = read_table(path, COLUMNS)
    if not table.header and table.width == 3:
        table = replace(table, found={name: (index, 1.0) for index, name in enumerate(("time", "x", "y"))})
    if "t" in table.found:
        table = replace(table, found={"time": table.found["t"], **table.found})
    if "name" in table.found:
        table = _of_ego(table)
    if missing := [name for name in ("time", "x", "y") if name not in table.found]:
        raise InputError(f"{path} has no {' or '.join(missing)} column. Head the columns time, x and y.")
    time, points = table.numbers("time"), lines.coordinates(table)
    if time[0] > 1e17:  # As `rostopic echo -p` writes it: nanoseconds since 1970, with no unit.
        time = time * 1e-9
    table.require(np.append(True, np.diff(time) >= 0), "the time goes back. Give one drive, in order.")
    kept = np.append(True, np.diff(time) > 0)
    if kept.sum() < 3:
        raise InputError(f"{path} has under 3 rows with different times. Give the whole drive.")
    heading = table.numbers("heading")[kept] if "heading" in table.found else None
    return Log(path, time[kept], points[kept], heading)


def _of_ego(table: Table) -> Table:
    """A player's recording has a row for each car at each time."""
    names = [name.lower() for name in table.text("name")]
    if EGO in names:
        return replace(table, rows=[row for row, name in zip(table.rows, names, strict=True) if name == EGO])
    if len(set(names)) > 1 or "lead" in names:
        raise InputError(
            f"{table.path} does not show which car is Ego. Keep only that car's rows and columns."
        )
    return table
