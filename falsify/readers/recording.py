"""The line that a car meant to drive, among the positions that a logger recorded on the way.

Points are (n, 2), and no point repeats the one before. The functions choose rows and never move a point, so the
other columns stay true. `width` is the lane's, and tells a mishap from a bend.
"""

import math
from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter

from falsify.core.arrays import Array
from falsify.geometry.track import project

MAX_TURN = np.radians(150)
"""A line that turns by more at one point doubles back."""
SPACING_IN_WIDTHS, SPACING_IN_EXTENTS = 1 / 6, 1 / 100
"""Movement below both of these may be noise."""
LOOP_IN_WIDTHS = 10
"""The longest loop that is a mishap and not a part of the track."""
JUMP_IN_STEPS, NEARBY_STEPS = 3, 11
KINK, CUSP = np.radians(60), np.radians(120)
"""No car turns by the first within half a lane's width, nor by the second between any two rows."""
BRIDGE_IN_WIDTHS, BRIDGE_IN_STEPS = 3, 4
"""A straight line may replace rows if it is within either length."""
BRIDGE_TURN = np.radians(45)
BRIDGE_REACH, SAME_MISHAP = 40, 6
"""In points: how far from a kink a bridge may start or end, and how near two kinks share one."""
STRAY_IN_WIDTHS = 1 / 4
"""How far a straight line across missing rows may be from the bend that they would have made."""
FORWARD = np.radians(30)


def angles(first: Array, second: Array) -> Array:
    """From vectors (..., 2) to others, positive to the left."""
    return np.angle((second @ [1, 1j]) * (first @ [1, -1j]))


def turns(points: Array) -> Array:
    """At each point of a closed loop."""
    steps = np.roll(points, -1, axis=0) - points
    return angles(np.roll(steps, 1, axis=0), steps)


def step_lengths(points: Array) -> Array:
    """From each point of a closed loop to the next."""
    return np.linalg.norm(np.roll(points, -1, axis=0) - points, axis=1)


def extent(points: Array) -> float:
    return float(np.linalg.norm(np.ptp(points, axis=0)))


def spacing(points: Array, width: float) -> float:
    return min(SPACING_IN_WIDTHS * width, SPACING_IN_EXTENTS * extent(points))


def longest_loop(points: Array, width: float) -> float:
    """A lap is at least twice as long as it is across, so it never passes for a mishap."""
    return min(LOOP_IN_WIDTHS * width, extent(points))


def spaced(points: Array, least: float) -> Array:
    """The first row, and each that lies over `least` from the last one taken."""
    rows, last = [0], points[0].tolist()
    for row, point in enumerate(points.tolist()):
        if math.dist(point, last) > least:
            rows.append(row)
            last = point
    return np.array(rows)


def long_steps(points: Array, width: float) -> Array:
    """Which steps of a closed loop are far longer than those around them."""
    lengths = step_lengths(points)
    usual = median_filter(lengths, NEARBY_STEPS, mode="wrap")
    return lengths > np.maximum(JUMP_IN_STEPS * usual, SPACING_IN_WIDTHS * width)


def strays(points: Array) -> Array:
    """About how far from each step of a closed loop an arc would pass that keeps the heading at its ends."""
    turn = np.abs(turns(points))
    return step_lengths(points) * np.maximum(turn, np.roll(turn, -1)) / 4


def gaps(points: Array, width: float) -> Array:
    """The points of a closed loop after which rows are missing in a bend, as when a logger drops out."""
    long = long_steps(points, width) & (step_lengths(points) > width)
    return np.flatnonzero(long & (strays(points) > STRAY_IN_WIDTHS * width))


def path_rows(points: Array, width: float) -> Array:
    """The rows of an open path without its mishaps. One that never doubles back keeps them all."""
    if np.abs(turns(points)[1:-1]).max(initial=0) <= MAX_TURN or len(rows := progress(points, width)) < 2:
        return np.arange(len(points))
    return filled(points, rows[bridged(points[rows], kinks(points[rows], width), width)])


def progress(points: Array, width: float) -> Array:
    """Spaced rows that lead onwards: without waits, jumps that come back, reversing and small loops."""
    rows = _without_jumps(points, width)
    least, longest = spacing(points[rows], width), longest_loop(points[rows], width)
    rows = rows[spaced(points[rows], least)]
    return rows[_without_loops(points[rows], least, longest, width)]


def _without_jumps(points: Array, width: float) -> Array:
    """Localisation that jumps away, and soon back again, leaves two long steps that cancel."""
    sharp = np.abs(turns(points)) > KINK
    steps, keep = np.diff(points, axis=0), np.ones(len(points), bool)
    for away, back in pairwise(np.flatnonzero(long_steps(points, width)[:-1])):
        cancel = math.hypot(*steps[away] + steps[back]) < min(map(np.linalg.norm, steps[[away, back]]))
        soon = math.dist(points[away], points[back + 1]) < BRIDGE_IN_WIDTHS * width
        # The straights to and from a hairpin cancel too, but join it smoothly.
        if keep[away] and cancel and soon and sharp[[away, away + 1, back, back + 1]].any():
            keep[away + 1 : back + 1] = False
    return np.flatnonzero(keep)


def _without_loops(points: Array, least: float, longest: float, width: float) -> Array:
    """Loop erasure (Lawler, 1980): coming back to the recent line forgets all that was driven since."""
    rows, stations, last = np.zeros(len(points), int), np.zeros(len(points)), 0
    for row, point in enumerate(points):
        step = math.dist(point, points[rows[last]])
        first = int(np.searchsorted(stations[:last], stations[last] + step - longest))
        recent = points[rows[first : last + 1]]
        distances = np.abs(project(point, recent[:-1], recent[1:] - recent[:-1])[1])
        # Sparse rows may cross the line without coming as near to it.
        if len(met := np.flatnonzero(distances < max(least, min(step, width) / 2))):
            last = first + met[0]
            step = math.dist(point, points[rows[last]])
        if step > least:
            last += 1
            rows[last], stations[last] = row, stations[last - 1] + step
    return rows[: last + 1]


def kinks(points: Array, width: float) -> Array:
    """At which points a closed loop turns as no car does."""
    turn, lengths = np.abs(turns(points)), step_lengths(points)
    return (turn > CUSP) | ((turn > KINK) & (np.minimum(lengths, np.roll(lengths, 1)) < width / 2))


def bridged(points: Array, faults: Array, width: float) -> Array:
    """The rows left when straight lines replace those around the `faults`, wherever one fits."""
    keep, done = np.ones(len(points), bool), 0
    longest = max(BRIDGE_IN_WIDTHS * width, BRIDGE_IN_STEPS * float(np.median(step_lengths(points))))

    def cross(first: int, last: int) -> bool:
        nonlocal done
        if ends := _bridge(points, max(done, first - BRIDGE_REACH, 1), first, last, width, longest):
            keep[ends[0] + 1 : ends[1]] = False
            done = ends[1] + 1
        return bool(ends)

    rows = 1 + np.flatnonzero(faults[1:-1])
    for group in np.split(rows, np.flatnonzero(np.diff(rows) > SAME_MISHAP) + 1):
        if len(group := group[group >= done]) and not cross(group[0], group[-1]):
            for row in group:
                cross(row, row)
    return np.flatnonzero(keep)


def _bridge(
    points: Array, earliest: int, first: int, last: int, width: float, longest: float
) -> tuple[int, int] | None:
    """The ends of a short line from before `first` to after `last` that keeps the heading at both."""
    starts = np.arange(earliest, first + 1)[:, None]
    ends = np.arange(last, min(last + BRIDGE_REACH, len(points) - 1))[None, :]
    chords = points[ends] - points[starts]
    leaving = np.abs(angles(points[starts] - points[starts - 1], chords))
    joining = np.abs(angles(chords, points[ends + 1] - points[ends]))
    lengths = np.linalg.norm(chords, axis=-1)
    fits = (np.maximum(leaving, joining) < BRIDGE_TURN) & (lengths > 0) & (lengths < longest)
    if not fits.any():
        return None
    # With these weights a sidestep of a third of the lane is spread over about one width.
    costs = lengths / width + 4 * (leaving**2 + joining**2) + (ends - starts) / BRIDGE_REACH
    start, end = np.unravel_index(np.where(fits, costs, np.inf).argmin(), costs.shape)
    return earliest + int(start), last + int(end)


def filled(points: Array, rows: Array) -> Array:
    """These rows, and all those between two of them where every step leads straight on."""
    result = [rows[:1]]
    for start, end in pairwise(rows):
        steps = np.diff(points[start : end + 1], axis=0)
        straight = end > start and np.abs(angles(steps, points[end] - points[start])).max() < FORWARD
        result.append(np.arange(start + 1 if straight else end, end + 1))
    return np.concatenate(result)
