"""The track that a race is on, its direction, and the vehicle that suits it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np
from pydantic import PositiveFloat

from falsify.core.errors import InputError
from falsify.core.section import AbsolutePath, Choice
from falsify.geometry.track import Track, oval
from falsify.readers.track import read_track

POINTS_PER_WIDTH = 12
MOST_WIDTHS = 10_000
"""The longest lap, and the farthest from the origin, in track widths: the simulation is in float32."""


class Config(Choice):
    track: AbsolutePath | None
    track_width: PositiveFloat | None
    reverse: bool
    vehicle: Literal["f1tenth", "autorally", "full_size"] | None


class Circuit(NamedTuple):
    track: Track
    vehicle: str
    facts: Mapping[str, str] = MappingProxyType({})
    """What the run's summary should say of how these were chosen."""


def choose(config: Config) -> Circuit:
    track = _track(config)
    return Circuit(track, config.vehicle or _fitting_vehicle(track))


def _track(config: Config) -> Track:
    if config.track:
        track = read_track(config.track, config.track_width)
    else:
        track = oval()
        if config.track_width:
            half = np.full(len(track.points), config.track_width / 2)
            track = Track(track.points, half, half)
    if track.length > MOST_WIDTHS * track.width:
        raise InputError(f"The track is over {MOST_WIDTHS} times as long as it is wide. Are both in metres?")
    if np.abs(track.points).max() > MOST_WIDTHS / 2 * track.width:
        raise InputError(
            "The track lies too far from the origin to simulate precisely. Subtract its first point."
        )
    return (track.reversed() if config.reverse else track).resampled(track.width / POINTS_PER_WIDTH)


def _fitting_vehicle(track: Track) -> str:
    return "f1tenth" if track.width < 2.8 else "autorally" if track.width < 7 else "full_size"
