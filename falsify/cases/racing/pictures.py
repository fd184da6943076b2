"""The page's pictures of a race."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from falsify.cases.racing.corners import Corners
from falsify.core.arrays import Array
from falsify.geometry.track import Track, left_normals
from falsify.report import top_view
from falsify.report.illustration import Captioned, Illustration, Subject
from falsify.report.pictures import DRIVEN, FAILED, INK
from falsify.report.scenario import Shape

LABEL_GAP = 0.045
"""From the edge of a corner to its number, as a share of the track's extent."""
ARROW = 24
"""The length of the one at the start, in points."""


def illustrate(subject: Subject) -> Illustration:
    race: Any = subject.problem.system
    edges, body = race.course.track.edges, np.array([race.car.length, race.car.width])
    scene = {"paths": race.moving, "edges": edges, "radius": race.radius, "body": body}
    draw = partial(draw_scenario, edges=edges, radius=race.radius, body=body, opponent=race.moving)
    own = Illustration(drawings=top_view.replays(subject, draw), scene=scene)
    return own._replace(overviews=[_lap(subject, race)]) if subject.overview else own


def _lap(subject: Subject, race: Any) -> Captioned:
    track = race.course.track
    top_view.draw_edges(axes := top_view.map_axes(), track.edges)
    _mark_corners(axes, track, race.corners)
    if race.moving:
        url, caption = top_view.path_map(axes, subject)
    else:
        url, caption = top_view.obstacle_map(axes, subject, track.edges, race.radius)
    return Captioned(url, f"{caption} Numbers mark the corners, and the arrow the start, at 0 m.")


def _mark_corners(axes: Axes, track: Track, corners: Corners) -> None:
    """Each number lies on the side of its corner that has more room, and on the outside if both have enough."""
    normals, taken = left_normals(track.points), track.edges.reshape(-1, 2)
    gap = LABEL_GAP * np.ptp(track.points, axis=0).max()
    style: dict[str, Any] = {
        "bbox": {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": INK, "linewidth": 0.6},
        "arrowprops": {"arrowstyle": "-", "linewidth": 0.6, "shrinkA": 0, "shrinkB": 0},
    }
    for number, corner in enumerate(corners.corners, 1):
        index = np.searchsorted(track.stations, corner.apex) % len(normals)
        edges = track.edges[:, index]
        places = edges + gap * np.outer([1, -1], normals[index])
        room = np.linalg.norm(places[:, None] - taken, axis=-1).min(axis=1).clip(max=0.8 * gap)
        side = int(corner.turn > 0) if room[0] == room[1] else int(room.argmax())
        axes.annotate(str(number), tuple(edges[side]), tuple(places[side]), ha="center", va="center", **style)
        taken = np.vstack([taken, places[side]])
    axes.update_datalim(taken)
    behind = tuple(-ARROW * track.chords[0] / np.linalg.norm(track.chords[0]))
    arrow = {"arrowstyle": "-|>", "color": DRIVEN, "linewidth": 2, "shrinkB": 0}
    axes.annotate("", tuple(track.points[0]), behind, textcoords="offset points", arrowprops=arrow)


def draw_scenario(
    axes: Axes, ev: Array, trace: top_view.Trace, edges: Array, radius: float, body: Array, opponent: bool
) -> list[Shape]:
    """What the car does long before a crash, or after it, is of no interest. The replay ends there."""
    position, moment = trace["position"], int(trace["moment"])
    steps = np.arange(max(moment - len(position) // 3, 0), moment + 1)
    shapes, centres = [Shape(position[steps], trace["heading"][steps], body, DRIVEN)], ev
    top_view.draw_edges(axes, edges)
    if opponent:
        axes.plot(*ev.T, color=FAILED, linestyle="--", label="opponent")
        times = np.linspace(0, len(position) - 1, len(ev))
        path = np.column_stack([np.interp(steps, times, column) for column in ev.T])
        shapes.insert(0, Shape.disc(path, radius, FAILED))
        centres = ev[[round(moment / (len(position) - 1) * (len(ev) - 1))]]
    top_view.draw_obstacles(axes, centres, radius, trace.get("present"))
    top_view.draw_driven(axes, trace, alpha_after=0.35)
    top_view.draw_body(axes, trace, body)
    top_view.zoom(axes, position[steps[0] : moment + len(position) // 8], 3 * radius)
    return shapes
