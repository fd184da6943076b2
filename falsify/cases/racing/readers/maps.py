"""A map or costmap as its users drive it: in which frame, and which way round."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from falsify.cases.racing.readers.beside import files_beside, lines_beside, way_round
from falsify.cases.racing.settings import Direction, Yaw
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.track import Track

VEHICLES = {".yaml": "f1tenth", ".yml": "f1tenth", ".npz": "autorally"}
"""Whose format each is."""
MOST_TRACED = 3
"""Of the maps beside a table. Each takes seconds."""
ALIGNED = np.cos(np.radians(30))


class Lane(NamedTuple):
    track: Track
    """Counter-clockwise."""
    origin: tuple[float, float, float]


def is_map(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in VEHICLES


def read_lane(path: Path) -> Lane:
    # These readers are imported late, as their libraries are slow to load.
    from falsify.cases.racing.readers.costmap import read_costmap
    from falsify.cases.racing.readers.ros_map import read_ros_map

    return Lane(read_costmap(path), (0, 0, 0)) if path.suffix.lower() == ".npz" else Lane(*read_ros_map(path))


def read_map(path: Path, direction: Direction | None, yaw: Yaw | None) -> tuple[Track, dict[str, str]]:
    """The track in driving order, and the ground of each choice that the arguments left open."""
    frames, angle = _frames(lane := read_lane(path), yaw), lane.origin[2]
    laps = _laps(path, frames) if direction is None or len(frames) > 1 else {}
    facts = {}
    if len(frames) == 1:
        yaw, ground = next(iter(frames)), "system.origin_yaw"
    else:
        yaw, ground = _frame_of(path, laps, angle)
    if angle:
        facts = {"origin_yaw": yaw, "origin_yaw_from": f"{ground} (it is {angle:g} rad)"}
    track = frames[yaw]
    if direction is None:
        ways = {name: each[yaw] for name, each in laps.items() if yaw in each}
        direction, facts["direction_from"] = _direction_of(path, ways) if ways else guess(path, track)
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
    named, others = files_beside(path, tuple(suffix for suffix in VEHICLES if VEHICLES[suffix] != unlike))
    traced = 0
    for file in named + others:
        try:
            frames = _frames(read_lane(file), None)
        except InputError:  # Nobody said that it is a map.
            continue
        if any(way_round(track, line) for track in frames.values()):
            return file
        if (traced := traced + 1) == MOST_TRACED:
            break
    return None


def _frames(lane: Lane, yaw: Yaw | None) -> dict[Yaw, Track]:
    """ROS turns a map by its origin's yaw, but many planners do not."""
    track, (x, y, angle) = lane
    if not angle or yaw == "applied":
        return {"applied": track}
    back = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    points = (track.points - [x, y]) @ back + [x, y]
    order = np.roll(np.arange(len(points)), -np.argmin(np.linalg.norm(points, axis=1)))
    upright = Track(points[order], track.right[order], track.left[order])
    return {"ignored": upright} if yaw else {"applied": track, "ignored": upright}


def _laps(path: Path, frames: dict[Yaw, Track]) -> dict[str, dict[Yaw, int]]:
    """Of each line beside the map that laps its lane: in which frames, and which way round."""
    for lines in lines_beside(path):
        laps = {
            name: {yaw: way for yaw, track in frames.items() if (way := way_round(track, line))}
            for name, line in lines.items()
        }
        if any(laps.values()):
            return {name: ways for name, ways in laps.items() if ways}
    return {}


def _frame_of(path: Path, laps: dict[str, dict[Yaw, int]], angle: float) -> tuple[Yaw, str]:
    telling = {yaw: name for name, ways in reversed(laps.items()) for yaw in ways if len(ways) == 1}
    if len(telling) > 1:
        raise InputError(
            f"{path} has an origin with a yaw of {angle:g} rad. {telling['applied']} lies on its lane if the map "
            f"is turned by that, and {telling['ignored']} if it is not. Give system.origin_yaw=applied or ignored."
        )
    default: tuple[Yaw, str] = "applied", "ROS's rule; set system.origin_yaw=ignored if your stack ignores it"
    return next(iter(telling.items()), default)


def _direction_of(path: Path, ways: dict[str, int]) -> tuple[Direction, str]:
    names = {way: name for name, way in reversed(ways.items())}
    if len(names) > 1:
        raise InputError(
            f"{path} records no direction, and beside it {names[-1]} runs clockwise but {names[1]} "
            "counter-clockwise. Give system.direction=clockwise or counter-clockwise."
        )
    return ("clockwise", names[-1]) if -1 in names else ("counter-clockwise", names[1])
