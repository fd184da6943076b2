"""What the files beside a map say of it. A map has no direction, but a line round its lane has."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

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
"""In widths of the lane. A line that keeps this near an edge traces a wall, in no particular order."""

_KIND = re.compile(r"[\W_]*(cost_?map|map|cent(er|re)_?line|race_?line|waypoints)$")


def files_beside(path: Path, suffixes: tuple[str, ...]) -> tuple[list[Path], list[Path]]:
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


def lines_beside(path: Path) -> Iterator[dict[str, Array]]:
    """The points in each table, by its name: first of the map's namesakes, then of the others."""
    for files in files_beside(path, TABLES):
        lines, room = {}, MOST_BYTES
        for size, file in sorted((file.stat().st_size, file) for file in files):
            if (room := room - size) < 0:
                break
            with suppress(InputError):  # Nobody said that it holds a line.
                lines[file.name] = coordinates(read_lines(file, guess=True))
        yield dict(sorted(lines.items()))


def way_round(lane: Track, line: Array) -> int:
    """1 if the line laps the lane in the lane's own order, -1 if the other way, and 0 if it does not lap it."""
    place, count = lane.locate(line), len(lane.points)
    if np.mean(place.clearance > 0) < ON_LANE or np.median(place.clearance) < EDGE * lane.width:
        return 0
    laps = np.diff(np.unwrap(place.position, period=count)) / count
    # Points in no order wander round too, but take most of their steps back again.
    lapped = abs(laps.sum()) >= max(LEAST_LAP, np.abs(laps).sum() / 2)
    return int(np.sign(laps.sum())) if lapped else 0
