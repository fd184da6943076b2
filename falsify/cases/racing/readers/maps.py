"""A map or costmap as its users drive it: in which frame, and which way round."""

from pathlib import Path

import numpy as np

from falsify.cases.racing.readers.siblings import lap_direction, sibling_files, sibling_lines
from falsify.cases.racing.settings import Direction, Yaw
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.track import Track

VEHICLES = {".yaml": "f1tenth", ".yml": "f1tenth", ".npz": "autorally"}
"""Whose format each is."""
MOST_MAPS = 3
"""Of the maps beside a table. Each takes seconds."""
ALIGNED = np.cos(np.radians(30))
"""How nearly a lane must run along x, at the origin, for the car to have started there."""

Laps = dict[str, dict[Yaw, Direction]]
"""Of each line that laps a map's lane, by its file's name: in which frames, and which way round."""


def is_map(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in VEHICLES


def read_map(
    path: Path, direction: Direction | None, yaw: Yaw | None, divided: bool = False
) -> tuple[Track, dict[str, str]]:
    """The track in driving order, and the ground of each choice that the arguments left open.

    With `divided`, the car meets the map's own walls, so it may pass on either side of an island in the lane.
    """
    frames, angle = _frames(path, yaw, divided)
    laps = _laps(path, frames) if direction is None or len(frames) > 1 else {}
    if len(frames) > 1:
        yaw, ground = _frame_of(path, laps, angle)
    else:
        yaw, ground = next(iter(frames)), "system.origin_yaw"
    facts = {"origin_yaw": yaw, "origin_yaw_from": f"{ground} (it is {angle:g} rad)"} if angle else {}
    track = frames[yaw]
    if direction is None:
        direction, facts["direction_from"] = _direction_of(path, laps, yaw) or guess(path, track)
    return track.reversed() if direction == "clockwise" else track, facts


def guess(path: Path, track: Track) -> tuple[Direction, str]:
    """SLAM puts the origin where the car started, facing +x. `track` is counter-clockwise from nearest there."""
    x, y = track.points[0]
    dx, dy = track.chords[0] / np.linalg.norm(track.chords[0])
    side = track.left[0] if dy * x - dx * y > 0 else track.right[0]
    advice = "(no line beside the map records it; set system.direction)"
    if path.suffix.lower() != ".npz" and np.hypot(x, y) <= side and abs(dx) > ALIGNED:
        way: Direction = "clockwise" if dx < 0 else "counter-clockwise"
        return way, f"a guess that the car faced +x at the origin {advice}"
    return "counter-clockwise", f"a guess {advice}"


def map_under(path: Path, line: Array, unlike: str) -> Path | None:
    """A map beside the table `path` whose lane the line laps, in the format of another vehicle than `unlike`."""
    named, others = sibling_files(path, tuple(suffix for suffix in VEHICLES if VEHICLES[suffix] != unlike))
    tried = 0
    for file in named + others:
        try:
            frames, _ = _frames(file, None)
        except InputError:  # Nobody said that it is a map.
            continue
        if any(lap_direction(track, line) for track in frames.values()):
            return file
        if (tried := tried + 1) == MOST_MAPS:
            break
    return None


def _frames(path: Path, yaw: Yaw | None, divided: bool = False) -> tuple[dict[Yaw, Track], float]:
    """The lane, counter-clockwise, in each frame that `yaw` leaves open, and the yaw of the map's origin."""
    # Imported late, as their libraries are slow to load.
    from falsify.cases.racing.readers.costmap import read_costmap
    from falsify.cases.racing.readers.medial_axis import track_of, without_yaw
    from falsify.cases.racing.readers.ros_map import read_ros_map

    grid = read_costmap(path) if path.suffix.lower() == ".npz" else read_ros_map(path)
    track, angle = track_of(grid, divided), grid.origin[2]
    if not angle:
        return {"applied": track}, angle
    frames: dict[Yaw, Track] = {"applied": track, "ignored": without_yaw(track, grid)}
    return {yaw: frames[yaw]} if yaw else frames, angle


def _laps(path: Path, frames: dict[Yaw, Track]) -> Laps:
    for lines in sibling_lines(path):
        laps = {
            name: {yaw: way for yaw, track in frames.items() if (way := lap_direction(track, line))}
            for name, line in lines.items()
        }
        if any(laps.values()):
            return laps
    return {}


def _frame_of(path: Path, laps: Laps, angle: float) -> tuple[Yaw, str]:
    telling = {yaw: name for name, ways in reversed(laps.items()) for yaw in ways if len(ways) == 1}
    if len(telling) > 1:
        raise InputError(
            f"{path} has an origin with a yaw of {angle:g} rad. {telling['applied']} lies on its lane if the map "
            f"is turned by that, and {telling['ignored']} if it is not. Give system.origin_yaw=applied or ignored."
        )
    default: tuple[Yaw, str] = "applied", "ROS's rule; set system.origin_yaw=ignored if your stack ignores it"
    return next(iter(telling.items()), default)


def _direction_of(path: Path, laps: Laps, yaw: Yaw) -> tuple[Direction, str] | None:
    names = {ways[yaw]: name for name, ways in reversed(laps.items()) if yaw in ways}
    if len(names) > 1:
        raise InputError(
            f"{path} records no direction, and beside it {names['clockwise']} runs clockwise but "
            f"{names['counter-clockwise']} counter-clockwise. Give system.direction=clockwise or counter-clockwise."
        )
    return next(iter(names.items()), None)
