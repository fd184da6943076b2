"""What to put where, measured from the scenario's frame."""

import math
from typing import NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.export.lines import Line
from falsify.export.scenario import Export, positions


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
    side = "left" if turned >= 0 else "right"
    items = [
        Item(
            "car",
            *frame.local(np.array(scenario.start[:2])),
            f"its centre, at rest, facing {abs(turned):.0f}° {side} of +x",
        )
    ]
    for number, (x, y, radius) in enumerate(scenario.obstacles, 1):
        note = f"diameter {2 * radius:.2f} m"
        if export.track:
            left, right = (np.linalg.norm(_dense(edge) - [x, y], axis=1).min() for edge in export.track.edges)
            clearance = export.track.locate(np.array([x, y])).clearance
            if clearance > 0:
                note += f"; centre {left:.2f} m from the left edge, {right:.2f} m from the right"
            else:
                note += f"; centre {-clearance:.2f} m outside the track" + ", so not needed" * bool(
                    clearance < -radius
                )
        items.append(Item(f"obstacle {number}", *frame.local(np.array([x, y])), note))
    if scenario.kind == "opponent":
        note = f"a disc of diameter {2 * scenario.opponent_radius:.2f} m, at rest; it sets off with the car"
        items.append(Item("opponent", *frame.local(np.array(scenario.opponent[0][1:])), note))
    return items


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
        for point in scenario.frame.local(Line(line, np.zeros(len(line))).spaced(0.5).points)
    ]


def _dense(loop: Array) -> Array:
    return np.vstack([loop, (loop + np.roll(loop, 1, axis=0)) / 2])
