"""The track that a race is on, its direction, and the vehicle that suits it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from falsify.cases.racing.readers import maps
from falsify.cases.racing.readers.track import read_track
from falsify.cases.racing.settings import RaceConfig
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.geometry.track import Track, oval
from falsify.readers.files import given_by
from falsify.readers.lines import coordinates, read_lines

POINTS_PER_WIDTH = 12
AUTORALLY_LANE, FULL_SIZE_LANE = 2.8, 7.0
"""The least widths that suggest these vehicles [m]."""
_OPPOSITE = {"clockwise": "counter-clockwise", "counter-clockwise": "clockwise"}

log = logging.getLogger(__name__)


class Circuit(NamedTuple):
    track: Track
    vehicle: str
    facts: Mapping[str, str] = MappingProxyType({})
    """What the run's summary should say of how these were chosen."""
    walls: Sequence[Array] = ()
    """A map's own, as closed outlines, if they count rather than the lane's edges."""
    start: Array | None = None
    """The pose from which a lap from rest begins."""


def choose(config: RaceConfig) -> Circuit:
    if config.origin_yaw and not maps.is_map(config.track):
        raise InputError("system.origin_yaw is about a map, and system.track names none. Leave it out.")
    is_ros_map = config.track is not None and maps.VEHICLES.get(config.track.suffix.lower()) == "f1tenth"
    own_walls = is_ros_map and config.model == "gym" and not config.track_width
    if config.track:
        track, facts = read_track(
            config.track, config.track_width, config.direction, config.origin_yaw, own_walls
        )
    else:
        track, facts = _oval(config.track_width), {}
    if config.reverse and "direction_from" in facts:
        facts["direction_from"] = f"system.reverse, against {facts['direction_from']}"
    against = config.direction == ("counter-clockwise" if track.clockwise else "clockwise")
    if against != config.reverse:
        track = track.reversed()
    start = _start(config, track.width)
    if start is not None and _faces_backwards(config, start, track.resampled(track.width / POINTS_PER_WIDTH)):
        track, facts["direction_from"] = track.reversed(), "system.start"
    elif start is not None and facts.get("direction_from", "").startswith("a guess"):
        facts["direction_from"] = "system.start"
    track = track.resampled(track.width / POINTS_PER_WIDTH)
    vehicle, ground = (config.vehicle, None) if config.vehicle else _vehicle(config, track)
    circuit = Circuit(track, vehicle, facts | ({"vehicle_from": ground} if ground else {}), start=start)
    return _with_walls(circuit, config) if own_walls else circuit


def _with_walls(circuit: Circuit, config: RaceConfig) -> Circuit:
    """The gym's lidar and its test of contact use a map's cells, and know nothing of a lane."""
    from falsify.cases.racing.readers.ros_map import read_ros_map
    from falsify.cases.racing.walls import map_outlines, widened

    assert config.track
    grid = read_ros_map(config.track)
    if circuit.facts.get("origin_yaw") == "ignored":
        grid = replace(grid, origin=(*grid.origin[:2], 0.0))
    walls = map_outlines(grid, circuit.track)
    return circuit._replace(track=widened(circuit.track, walls, grid.resolution), walls=walls)


def _start(config: RaceConfig, width: float) -> Array | None:
    if not isinstance(config.start, Path):
        return None if config.start is None else np.array(config.start)
    with given_by("system.start"):
        line = coordinates(read_lines(config.start, guess=True))
        away = line[np.linalg.norm(line - line[0], axis=1) > width / POINTS_PER_WIDTH] - line[0]
        if not len(away):
            raise InputError(f"{config.start} never leaves its first point, so it shows no heading.")
    return np.append(line[0], np.arctan2(away[0, 1], away[0, 0]))


def _faces_backwards(config: RaceConfig, start: Array, track: Track) -> bool:
    """Refuses a start off the track, or against a direction that the settings give."""
    place, pose = track.locate(start[:2]), "x={:.2f}, y={:.2f}, heading={:.2f}".format(*start)
    if place.clearance < 0:
        raise InputError(
            f"system.start ({pose}) is {-place.clearance:.2f} m off the track. Give it in the track's frame."
        )
    backwards = (
        track.chords[int(place.position) % len(track.points)] @ [np.cos(start[2]), np.sin(start[2])] < 0
    )
    if backwards and (config.direction or config.reverse):
        key = "system.reverse" if config.reverse else f"system.direction={config.direction}"
        raise InputError(
            f"system.start ({pose}) faces against {key}. Its heading is in radians from the x axis."
        )
    return bool(backwards)


def as_found(config: RaceConfig, stored: Mapping[str, Any], facts: Mapping[str, Any]) -> RaceConfig:
    """Obstacles are only places, so in another frame, direction or car they test something else, and may pass."""
    if Path(stored.get("track") or "").name != Path(config.track or "").name:
        return config
    found = {key: facts.get(key) or stored.get(key) for key in ("vehicle", "direction", "origin_yaw")}
    if facts.get("direction") and stored.get("reverse"):  # The summary has the way that was driven.
        found["direction"] = _OPPOSITE[facts["direction"]]
    if "direction" not in stored:
        first = {"origin_yaw": "applied"} | ({} if facts else _first_format(config, stored))
        found = first | {key: value for key, value in found.items() if value}
    # A setting that the run was given and that is gone today was removed on purpose.
    kept = {
        key: value
        for key, value in found.items()
        if value and getattr(config, key) is None and not (facts and stored.get(key))
    }
    if not maps.is_map(config.track):
        kept = {key: kept[key] for key in kept.keys() & {"vehicle"}}
    elif "direction" not in stored and kept:
        words = " ".join(f"system.{key}={value}" for key, value in kept.items())
        log.warning("These scenarios keep what they were found with: %s.", words)
    return config.model_copy(update=kept)


def _oval(width: float | None) -> Track:
    track = oval()
    return Track(track.points, *np.full((2, len(track.points)), width / 2)) if width else track


def _vehicle(config: RaceConfig, track: Track) -> tuple[str, str | None]:
    """The format tells more than the width: lanes of 3 m are usual for F1Tenth and AutoRally alike."""
    path, by_width = config.track, _by_width(track.width)
    if path is None:
        return by_width, None
    if maps.is_map(path):
        vehicle = maps.VEHICLES[path.suffix.lower()]
        if by_width == "full_size":
            raise InputError(
                f"{path} has the format of a track for {vehicle}, but its lane is {track.width:.1f} m wide, as "
                f"for a full-size car. Check its scale, and give system.vehicle={vehicle} or full_size."
            )
        return vehicle, "the map's format"
    if by_width != "full_size" and (under := maps.map_under(path, track.points, unlike=by_width)):
        return maps.VEHICLES[under.suffix.lower()], f"the format of {under.name}"
    return by_width, f"the width of {track.width:.1f} m (else set system.vehicle)"


def _by_width(width: float) -> str:
    if width < AUTORALLY_LANE:
        return "f1tenth"
    return "autorally" if width < FULL_SIZE_LANE else "full_size"


def _first_format(config: RaceConfig, stored: Mapping[str, Any]) -> dict[str, str]:
    """What a stored config with no `direction` key stands for: no format and no other file had a say."""
    path, width = config.track, stored.get("track_width")
    if path is None or not maps.is_map(path):
        track = read_track(path, width or config.track_width).track if path else _oval(width)
        return {"vehicle": _by_width(track.resampled(track.width / POINTS_PER_WIDTH).width)}
    track = read_track(path, None, "counter-clockwise", "applied").track
    return {
        "vehicle": _by_width(width or track.resampled(track.width / POINTS_PER_WIDTH).width),
        "direction": maps.guess(path, track)[0],
    }
