"""The track that a race is on, its direction, and the vehicle that suits it."""

import logging
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from falsify.cases.racing.readers import maps
from falsify.cases.racing.readers.track import read_track
from falsify.cases.racing.settings import RaceConfig
from falsify.core.errors import InputError
from falsify.geometry.track import Track, oval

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


def choose(config: RaceConfig) -> Circuit:
    if config.origin_yaw and not maps.is_map(config.track):
        raise InputError("system.origin_yaw is about a map, and system.track names none. Leave it out.")
    if config.track:
        track, facts = read_track(config.track, config.track_width, config.direction, config.origin_yaw)
    else:
        track, facts = _oval(config.track_width), {}
    if config.reverse and "direction_from" in facts:
        facts["direction_from"] = f"system.reverse, against {facts['direction_from']}"
    against = config.direction == ("counter-clockwise" if track.clockwise else "clockwise")
    if against != config.reverse:
        track = track.reversed()
    track = track.resampled(track.width / POINTS_PER_WIDTH)
    vehicle, ground = (config.vehicle, None) if config.vehicle else _vehicle(config, track)
    return Circuit(track, vehicle, facts | ({"vehicle_from": ground} if ground else {}))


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
