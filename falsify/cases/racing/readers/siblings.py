"""The other files in a map's folder. A map has no direction, but a line round its lane has."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from falsify.cases.racing.settings import Direction
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.track import Track
from falsify.readers.lines import coordinates, read_lines

TABLES = (".csv", ".tsv", ".txt", "")
MOST_BYTES = 5_000_000
"""Of the tables that are read: a map may lie among long logs."""
ON_LANE, LEAST_LAP = 0.9, 0.5
"""The shares of a line's points that must lie on the lane, and of the lap that it must cover."""
EDGE = 0.05
"""In widths of the lane. A line that keeps this near an edge outlines a wall, in no particular order."""


def sibling_files(path: Path, suffixes: Collection[str]) -> list[Path]:
    """The most alike in name come first, as `Monza_raceline.csv` does for `Monza_map.yaml`."""
    files = (file for file in sorted(path.parent.glob("[!.]*")) if file.suffix.lower() in suffixes)
    return sorted(
        files, key=lambda file: -SequenceMatcher(a=file.stem, b=path.stem).find_longest_match().size
    )


def sibling_lines(path: Path) -> Iterator[tuple[str, Array]]:
    """The name and the points of each table."""
    room = MOST_BYTES
    for file in sibling_files(path, TABLES):
        with suppress(InputError, OSError):  # Nobody said that it holds a line.
            if (size := file.stat().st_size) <= room:
                room -= size
                yield file.name, coordinates(read_lines(file, guess=True))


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
