"""A track from a table of points, with or without widths."""

from pathlib import Path

import numpy as np
import shapely

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.track import Track
from falsify.readers.lines import SAME_POINT, coordinates, moved, read_lines
from falsify.readers.table import Table

MIN_POINTS = 4
MAX_POINTS = 1_000_000
MAX_TURN = np.radians(150)
# A recorded lap may stop a little short. Beyond these, the closing straight would be our invention.
GAP_IN_LONGEST_STEPS, GAP_IN_USUAL_STEPS, GAP_IN_LAPS = 1.5, 15, 0.1


def read_centre_line(path: Path, width: float | None) -> Track:
    table = read_lines(path)
    points = coordinates(table)
    right, left = _widths(table) if width is None else np.full((2, len(points)), width / 2)
    keep = np.flatnonzero(moved(points))
    if np.linalg.norm(points[keep[-1]] - points[0]) <= SAME_POINT:
        keep = keep[:-1]
    if not MIN_POINTS <= len(keep) <= MAX_POINTS:
        raise InputError(
            f"{path} has {len(keep):,} distinct points. "
            f"Give from {MIN_POINTS} to {MAX_POINTS:,}, once round the lap."
        )
    track = Track(points[keep], right[keep], left[keep])
    _check_loop(table, track, keep)
    return track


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


def _check_loop(table: Table, track: Track, rows: Array) -> None:
    lengths = np.linalg.norm(track.chords, axis=1)
    steps, gap = lengths[:-1], lengths[-1]
    short = min(GAP_IN_USUAL_STEPS * np.median(steps), GAP_IN_LAPS * steps.sum())
    if gap > max(GAP_IN_LONGEST_STEPS * steps.max(), track.width, short):
        raise InputError(
            f"{table.path} is not a closed loop: its ends are {gap:.3g} m apart, after {steps.sum():.4g} m. "
            "Add the points that complete the lap."
        )
    ahead = track.chords / lengths[:, None]
    reversals = rows[np.sum(ahead * np.roll(ahead, 1, axis=0), axis=1) < np.cos(MAX_TURN)]
    if len(reversals):
        raise table.error(reversals[0], "the line doubles back. Give exactly one lap, in driving order.")
    if not shapely.LinearRing(track.points).is_simple:
        raise InputError(
            f"{table.path}: the line crosses itself. "
            "Give exactly one lap, in driving order, of a track with no bridge."
        )
