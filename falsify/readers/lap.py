"""One lap from a table's points, which may be a clean loop or all that a waypoint logger recorded."""

import logging
from collections.abc import Callable

import numpy as np
import shapely
from scipy.spatial import KDTree

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.readers import recording
from falsify.readers.lines import SAME_POINT, moved
from falsify.readers.recording import MAX_TURN, angles, step_lengths, turns
from falsify.readers.table import Table

MIN_POINTS = 4
MAX_POINTS = 1_000_000
# A recorded lap may stop a little short. Beyond these, the closing straight would be our invention.
GAP_IN_LONGEST_STEPS, GAP_IN_USUAL_STEPS, GAP_IN_LAPS = 1.5, 15, 0.1
SMOOTH = np.radians(20)
"""The largest turn with which the ends of a lap meet as if they were one line."""
RETURN_IN_WIDTHS, RETURN_TURN = 0.75, np.radians(100)
"""How near to an earlier place, and to its heading there, a car has come round."""
NEARLY_TWO = 1.9
MOST_ELSEWHERE, MOST_BRIDGED = 0.4, 0.25
"""In laps: how much may be driven away from the lap, as from the pits, and how much of it may be replaced."""
ONE_LAP = "Give one lap, in driving order, of a track with no bridge."

Place = Callable[[int], str]
"""Names a point by its line in the file and its coordinates."""

log = logging.getLogger(__name__)


def lap_rows(table: Table, points: Array, width: float) -> Array:
    """The rows of one lap that does not cross itself, in driving order. A clean lap keeps all its points."""
    rows = np.flatnonzero(moved(points))
    if np.linalg.norm(points[rows[-1]] - points[0]) <= SAME_POINT:
        rows = rows[:-1]
    if not MIN_POINTS <= len(rows) <= MAX_POINTS:
        raise InputError(
            f"{table.path} has {len(rows):,} distinct points. "
            f"Give from {MIN_POINTS} to {MAX_POINTS:,}, once round the lap."
        )

    def place(index: int) -> str:
        x, y = points[rows[index]]
        return f"line {table.rows[rows[index]][0]} (x {x:.2f}, y {y:.2f})"

    if _is_clean(points[rows], width):
        # A line that was drawn may mean its long steps.
        if len(gaps := recording.gaps(points[rows], width)):
            log.warning("%s: the lane cuts straight across a gap after %s.", table.path.name, place(gaps[0]))
        return rows
    try:
        lap = rows[_recorded_lap(points[rows], width, place)]
    except InputError as error:
        raise InputError(f"{table.path}: {error}") from error
    log.warning("%s: %s", table.path.name, _summary(table, points, lap))
    return lap


def _is_clean(points: Array, width: float) -> bool:
    turn = turns(points)
    sidesteps = recording.long_steps(points, width) & (turn * np.roll(turn, -1) < -(recording.KINK**2))
    return bool(
        _is_closed(points, width)
        and np.abs(turn).max() <= MAX_TURN
        and not sidesteps.any()
        and shapely.LinearRing(points).is_simple
    )


def _is_closed(points: Array, width: float) -> bool:
    lengths = step_lengths(points)
    steps, gap = lengths[:-1], lengths[-1]
    short = GAP_IN_LAPS * steps.sum()
    if recording.strays(points)[-1] > recording.STRAY_IN_WIDTHS * width:
        short = min(short, GAP_IN_USUAL_STEPS * np.median(steps))
    return bool(gap <= max(GAP_IN_LONGEST_STEPS * steps.max(), width, short))


def _recorded_lap(points: Array, width: float, place: Place) -> Array:
    onward = recording.progress(points, width)
    if len(onward) < MIN_POINTS:
        farthest = int(np.linalg.norm(points - points[0], axis=1).argmax())
        raise InputError(f"the line doubles back at {place(farthest)}, and makes no lap. {ONE_LAP}")
    lap = onward[_first_lap(points[onward], width)]
    if not _is_closed(points[lap], width):
        # Driving back along the lap after its end erases it, so try the recording up to where the car turned.
        back = np.linalg.norm(points[onward[-2] :] - points[-1], axis=1)
        if back.max() > back[0] + width:
            return _recorded_lap(points[: onward[-2] + back.argmax() + 1], width, place)
        lengths = step_lengths(points[lap])
        raise InputError(
            f"the line is not a closed loop. After {lengths[:-1].sum():.4g} m it gets to {place(lap[-1])}, "
            f"{lengths[-1]:.3g} m from its start. Add the points that complete the lap."
        )
    ring = shapely.LinearRing(points[lap])
    shapely.prepare(ring)
    if np.sum(~shapely.dwithin(ring, shapely.points(points[onward]), width)) > MOST_ELSEWHERE * len(lap):
        raise InputError(
            f"the line crosses itself or forks at {place(lap[0])}, so it is unclear which loop is the lap. {ONE_LAP}"
        )
    if len(gaps := recording.gaps(points[lap], width)):
        raise InputError(
            f"the line jumps after {place(lap[gaps[0]])}, too far to tell where the track goes. "
            "Keep only the rows of a lap that has no such gap, or record the lap again."
        )
    lap = _smoothed(points, lap, width, place)
    lap = recording.filled(points, np.append(lap, lap[0]))[:-1]
    if (crossing := _crossing(points[lap])) is not None:
        raise InputError(f"the line crosses itself at {place(lap[crossing])}. {ONE_LAP}")
    # The race starts where the recording did, or as near to it as the lap comes.
    return np.roll(lap, -np.linalg.norm(points[lap] - points[0], axis=1).argmin())


def _first_lap(points: Array, width: float) -> slice:
    """From an early point to where the car passes it again most exactly. All of them, if it never does."""
    steps = np.diff(points, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    stations = np.append(0, np.cumsum(lengths))
    headings = np.vstack([steps, steps[-1]]) / np.append(lengths, lengths[-1])[:, None]
    near, shortest = max(RETURN_IN_WIDTHS * width, np.median(lengths)), recording.longest_loop(points, width)

    def returns(count: int) -> Array:
        start, end = pairs = KDTree(points[:count]).query_pairs(near, output_type="ndarray").T
        alike = np.abs(angles(headings[start], headings[end])) < RETURN_TURN
        far = stations[end] - stations[start] > max(shortest, MIN_POINTS * near)
        return pairs[:, alike & far & (end - start >= MIN_POINTS)]

    # Pairs grow with the square of the number of laps, so only the first few are searched.
    count = MIN_POINTS
    while count < len(points) and not returns(count).size:
        count *= 2
    starts, ends = returns(2 * count)
    if not len(starts):
        return slice(None)
    laps, gaps = stations[ends] - stations[starts], points[ends] - points[starts]
    ahead = np.sum(gaps * headings[starts], axis=1)
    aside = np.linalg.norm(gaps - ahead[:, None] * headings[starts], axis=1)
    costs = (aside + np.abs(ahead) / 4) / width + np.abs(angles(headings[starts], headings[ends]))
    best = np.where(laps < NEARLY_TWO * laps.min(), costs + stations[starts] / laps, np.inf).argmin()
    return slice(starts[best], ends[best] + (ahead[best] < -lengths[starts[best]] / 2))


def _smoothed(points: Array, lap: Array, width: float, place: Place) -> Array:
    """Without kinks, be they within the lap or where its ends meet."""
    faults = recording.kinks(points[lap], width)
    turn = turns(points[lap])
    faults[[0, -1]] |= turn[0] * turn[-1] < 0 and np.abs(turn[[0, -1]]).max() > SMOOTH
    if not faults.any():
        return lap
    # No bridge spans the cut that opens the loop, so it goes in the middle of the longest sound stretch.
    rows = np.flatnonzero(faults)
    sound = np.diff(rows, append=rows[0] + len(lap))
    cut = rows[sound.argmax()] + sound.max() // 2
    lap, faults = np.roll(lap, -cut), np.roll(faults, -cut)
    kept = recording.bridged(points[lap], faults, width)
    lengths = step_lengths(points[lap[kept]])
    if lengths[np.diff(kept, append=len(lap)) > 1].sum() > MOST_BRIDGED * lengths.sum():
        raise InputError(f"the line zigzags for much of the lap, as at {place(lap[faults].min())}. {ONE_LAP}")
    lap = lap[kept]
    if len(left := lap[recording.kinks(points[lap], width) & faults[kept]]):
        raise InputError(
            f"the line jumps or doubles back at {place(left.min())}, too far to tell where the track goes. "
            "Correct the rows there, or record the lap again."
        )
    return lap


def _crossing(points: Array) -> int | None:
    """A point at which a closed loop crosses itself."""
    ring = shapely.LinearRing(points)
    if ring.is_simple:
        return None
    # Noding cuts the ring at its crossings, and at its start.
    cuts = shapely.get_coordinates(shapely.get_point(shapely.get_parts(shapely.node(ring)), 0))
    nearest = KDTree(points).query(cuts)[1]
    return int(min(nearest[nearest > 0], default=0))


def _summary(table: Table, points: Array, lap: Array) -> str:
    first, last = lap.min(), lap.max()
    dropped = {
        "before it": first,
        "within it (waits, noise, jumps, reversing or loops)": last - first + 1 - len(lap),
        "after it": len(points) - 1 - last,
    }
    counts = ", ".join(f"{count:,} {where}" for where, count in dropped.items() if count)
    return (
        f"took a lap of {step_lengths(points[lap]).sum():.1f} m from lines {table.rows[first][0]} to "
        f"{table.rows[last][0]}. Rows dropped: {counts or 'none'}."
    )
