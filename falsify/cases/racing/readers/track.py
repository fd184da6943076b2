"""A track from any of the file formats that `system.track` takes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from falsify.cases.racing.readers.maps import is_map, read_map
from falsify.cases.racing.settings import Direction, Yaw
from falsify.core.errors import InputError
from falsify.geometry.track import Track
from falsify.readers.centre_line import read_centre_line
from falsify.readers.files import given_by

IMAGES = (".png", ".pgm", ".bmp", ".jpg", ".jpeg")
WIDTHS = (0.05, 100.0)  # m, from edge to edge
LAP_IN_WIDTHS = (2.0, 10_000.0)
MAX_OFFSET_IN_WIDTHS = 10_000.0  # float32 then still resolves a thousandth of the width


class Reading(NamedTuple):
    track: Track
    """A closed loop in driving order."""
    facts: dict[str, str]
    """The grounds of what a map left open."""


def read_track(
    path: Path,
    width: float | None = None,
    direction: Direction | None = None,
    yaw: Yaw | None = None,
    divided: bool = False,
) -> Reading:
    """`width`, from edge to edge in metres, replaces the file's widths. The others are for maps."""
    if width is not None and not WIDTHS[0] <= width <= WIDTHS[1]:
        raise InputError(f"system.track_width must be from {WIDTHS[0]:g} to {WIDTHS[1]:g} m, got {width:g}.")
    with given_by("system.track"):
        if path.suffix.lower() in IMAGES:
            raise InputError(f"{path} is an image, which has no scale. Give the YAML file that names it.")
        track, facts = (
            read_map(path, direction, yaw, divided) if is_map(path) else (read_centre_line(path, width), {})
        )
        if width is not None:
            track = Track(track.points, *np.full((2, len(track.points)), width / 2))
        _check_size(path, track)
    return Reading(track, facts)


def _check_size(path: Path, track: Track) -> None:
    widths = track.left + track.right
    if track.width < WIDTHS[0] or widths.max() > WIDTHS[1]:
        raise InputError(
            f"{path} is {widths.min():.4g} to {widths.max():.4g} m wide, but a track must be "
            f"{WIDTHS[0]:g} to {WIDTHS[1]:g} m wide. Check that its lengths are in metres."
        )
    if not LAP_IN_WIDTHS[0] <= track.length / track.width <= LAP_IN_WIDTHS[1]:
        raise InputError(
            f"{path} has a lap of {track.length:.4g} m and a width of {track.width:.4g} m, but a lap must be "
            f"{LAP_IN_WIDTHS[0]:g} to {LAP_IN_WIDTHS[1]:,g} widths long. Check that both are in metres, "
            "not degrees, pixels or millimetres."
        )
    if (offset := np.abs(track.points).max()) > MAX_OFFSET_IN_WIDTHS * track.width:
        raise InputError(
            f"{path} lies {offset:,.0f} m from its origin, too far to simulate accurately. "
            "Subtract its first point from all points."
        )
