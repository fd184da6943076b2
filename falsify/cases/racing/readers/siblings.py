"""The other files in a map's folder. A map has no direction, but a line round its lane has."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from falsify.cases.racing.settings import Direction
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.track import Track
from falsify.readers.lines import coordinates, read_lines

TABLES = (".csv", ".tsv", ".txt", "")
MOST_BYTES = 5_000_000
"""Of the tables that are tried in one go, smallest first: a map may lie among long logs."""
ON_LANE, LEAST_LAP = 0.9, 0.5
"""The shares of a line's points that must lie on the lane, and of the lap that it must cover."""
EDGE = 0.05
"""In widths of the lane. A line that keeps this near an edge outlines a wall, in no particular order."""

_KIND = re.compile(r"[\W_]*(cost_?map|map|cent(er|re)_?line|race_?line|waypoints)$")


def sibling_files(path: Path, suffixes: tuple[str, ...]) -> tuple[list[Path], list[Path]]:
    """Those of the same track by name, as `Monza_raceline.csv` is for `Monza_map.yaml`, and the others."""
    name = re.escape(_KIND.sub("", path.stem.lower()))
    try:
        files = [
            file
            for file in sorted(path.parent.iterdir())
            if file.suffix.lower() in suffixes and not file.name.startswith(".") and file.is_file()
        ]
    except OSError:
        return [], []
    named = [file for file in files if re.match(rf"{name}([\W_]|$)", file.stem.lower())]
    return named, [file for file in files if file not in named]


def sibling_lines(path: Path) -> Iterator[dict[str, Array]]:
    """The points in each table, by its name: first of the map's namesakes, then of the others."""
    for files in sibling_files(path, TABLES):
        lines, room = {}, MOST_BYTES
        for size, file in sorted((file.stat().st_size, file) for file in files):
            if (room := room - size) < 0:
                break
            with suppress(InputError):  # Nobody said that it holds a line.
                lines[file.name] = coordinates(read_lines(file, guess=True))
        yield dict(sorted(lines.items()))


def lap_direction(lane: Track, line: Array) -> Direction | None:
    """The way in which the line laps a lane that is counter-clockwise, or None if it does not lap it."""
    place, count = lane.locate(line), len(lane.points)
    if np.mean(place.clearance > 0) < ON_LANE or np.median(place.clearance) < EDGE * lane.width:
        return None
    laps = np.diff(np.unwrap(place.position, period=count)) / count
    # Points in no order wander round too, but take most of their steps back again.
    if abs(laps.sum()) < max(LEAST_LAP, np.abs(laps).sum() / 2):
        return None
    return "counter-clockwise" if laps.sum() > 0 else "clockwise"
