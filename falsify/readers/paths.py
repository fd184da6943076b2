"""The user's own paths, on which a prior is trained."""

import logging
from pathlib import Path

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers.files import data_files, given_by, read_array
from falsify.readers.lines import FARTHEST, coordinates, moved, read_lines
from falsify.readers.recording import path_rows

SUFFIXES = (".csv", ".tsv", ".npy")
MAX_POINTS = 20_000_000
EXTENTS = (0.05, 100_000.0)  # m; outside them the unit is not the metre
JUMP_IN_STEPS, JUMP_IN_EXTENTS = 20, 0.5  # a step over both of these leads from one path to another
LANE, LANE_IN_EXTENTS = 1.5, 0.1  # m; a path has no width, so the less of these tells a mishap from a bend

log = logging.getLogger(__name__)


@given_by("prior.data")
def read_paths(path: Path) -> list[Array]:
    """Polylines (n, 2) in metres, with no repeated consecutive points, from a file or all below a folder."""
    paths: list[Array] = []
    points = dropped = 0
    for file in data_files(path, SUFFIXES, "paths"):
        lines = _from_array(file) if file.suffix.lower() == ".npy" else _from_table(file)
        for name, line in lines.items():
            recorded = _checked(name, line)
            width = min(LANE, LANE_IN_EXTENTS * np.ptp(recorded, axis=0).max())
            paths.append(recorded[path_rows(recorded, width)])
            dropped += len(recorded) - len(paths[-1])
        points += sum(map(len, lines.values()))
        if points > MAX_POINTS:
            raise InputError(f"{path} is over the limit of {MAX_POINTS:,} points. Thin the paths out.")
    if dropped:
        log.warning(
            "%s: dropped %s rows (waits, noise, jumps, reversing or loops).", path.name, f"{dropped:,}"
        )
    return paths


def _from_array(file: Path) -> dict[str, Array]:
    array = read_array(file)
    if array.ndim not in (2, 3) or array.shape[-1] != 2 or not array.size:
        raise InputError(f"{file} has shape {array.shape}. Save one path as (n, 2), or several as (m, n, 2).")
    if array.ndim == 2:
        return {str(file): array.astype(float)}
    return {f"{file}, path {index}": line for index, line in enumerate(array.astype(float))}


def _from_table(file: Path) -> dict[str, Array]:
    table = read_lines(file)
    points = coordinates(table)
    names = [name for name in ("path", "run", "lap") if name in table.found] or table.found.keys() & {"id"}
    lines = {}
    for key, rows in table.groups(names).items():
        if not all(key):
            raise table.error(rows[0], "the path's id is missing. Fill it in.")
        lines[f"{file}, path {'/'.join(key)[:40]!r}" if key else str(file)] = points[rows]
    return lines


def _checked(name: str, line: Array) -> Array:
    if not np.all(np.abs(line) < FARTHEST):
        raise InputError(f"{name} has a coordinate that is NaN or out of range. Remove the point.")
    line = line[moved(line)]
    if len(line) < 2:
        raise InputError(f"{name} has only one distinct point. Remove it.")
    extent = np.ptp(line, axis=0).max()
    if not EXTENTS[0] <= extent <= EXTENTS[1]:
        raise InputError(
            f"{name} is {extent:.3g} m across, but a path must be {EXTENTS[0]:g} to {EXTENTS[1]:,g} m. "
            "Check that it is in metres, not degrees or millimetres."
        )
    steps = np.linalg.norm(np.diff(line, axis=0), axis=1)
    if steps.max() > max(JUMP_IN_STEPS * np.quantile(steps, 0.9, method="lower"), JUMP_IN_EXTENTS * extent):
        raise InputError(
            f"{name} jumps by {steps.max():.3g} m between two points. If it holds several paths, "
            "tell them apart with a column named path_id."
        )
    return line
