"""What to put where, measured from the scenario's frame."""

import math
from typing import NamedTuple

import numpy as np
import shapely

from falsify.core.arrays import Array
from falsify.export.lines import Line
from falsify.export.scenario import Export, positions
from falsify.geometry.track import Track

MARKS_APART = 0.5
"""Along the edges or the path [m]."""


class Item(NamedTuple):
    name: str
    x: float
    y: float
    note: str = ""


def stretch(export: Export) -> Array:
    """The track's left and right edge (2, m, 2), from behind the start to past the end of all that happens."""
    track, scenario = export.track, export.scenario
    assert track
    count = len(track.points)
    per_metre, index = count / track.length, track.locate(positions(export.trajectory)).position
    ahead = max(np.ptp(np.unwrap(index, period=count)), per_metre * scenario.finish)
    spare = per_metre * (0.3 if scenario.frame.floor else 1.0) * track.width
    return track.edges[:, np.arange(int(index[0] - spare), int(index[0] + ahead + spare))[:count] % count]


def things(export: Export) -> list[Item]:
    scenario, frame = export.scenario, export.scenario.frame
    turned = math.degrees(math.remainder(scenario.start[2] - frame.origin[2], math.tau))
    facing = f"facing {abs(turned):.0f}° {'left' if turned >= 0 else 'right'} of +x"
    notes = {"car": (scenario.start[:2], f"its centre, at rest, {facing}")}
    for number, (x, y, radius) in enumerate(scenario.obstacles, 1):
        where = f"; centre {_on_track(export.track, np.array([x, y]), radius)}" if export.track else ""
        notes[f"obstacle {number}"] = (x, y), f"diameter {2 * radius:.2f} m{where}"
    if scenario.opponent:
        disc = f"a disc of diameter {2 * scenario.opponent_radius:.2f} m"
        shape = "a second car that keeps to opponent.csv" if scenario.opponent_heading else disc
        notes["opponent"] = scenario.opponent[0][1:], f"{shape}, at rest; it sets off with the car"
    for number, patch in enumerate(scenario.patches, 1):
        note = f"across the track, a mat {patch.length:.2f} m long with {patch.friction:.0%} of the grip"
        notes |= {
            f"patch {number} begins": (patch.ends[0], note),
            f"patch {number} ends": (patch.ends[1], ""),
        }
    places = frame.local(np.array([point for point, _ in notes.values()]))
    return [Item(name, x, y, note) for (name, (_, note)), (x, y) in zip(notes.items(), places, strict=True)]


def _on_track(track: Track, centre: Array, radius: float) -> str:
    if (clearance := float(track.locate(centre).clearance)) < 0:
        outside = f"{-clearance:.2f} m outside the track"
        return f"{outside}, so not needed" if clearance < -radius else outside
    left, right = shapely.distance(shapely.linearrings(track.edges), shapely.points(centre))
    return f"{left:.2f} m from the left edge, {right:.2f} m from the right"


def marks(export: Export) -> list[Item]:
    """Points along the edges or the path, to tape on the floor."""
    scenario = export.scenario
    if export.track:
        lines = dict(zip(("left edge", "right edge"), stretch(export), strict=True))
    else:
        lines = {"path": np.array(scenario.path)[:, 1:]}
    return [
        Item(name, *point)
        for name, line in lines.items()
        for point in scenario.frame.local(Line(line, np.zeros(len(line))).spaced(MARKS_APART).points)
    ]
