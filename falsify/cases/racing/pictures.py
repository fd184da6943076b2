"""The page's pictures of a race."""

from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from falsify.cases.racing.conditions import grip
from falsify.cases.racing.corners import Corners
from falsify.closed_loop.world import FAR
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.ev.composite import inputs_of, scenes
from falsify.geometry.track import Track, at_index, left_normals
from falsify.report import top_view
from falsify.report.illustration import Captioned, Illustration, Subject
from falsify.report.pictures import DRIVEN, FAILED, INK, PASSED, PURPLE
from falsify.report.scenario import Shape

LABEL_GAP = 0.045
"""From the edge of a corner to its number, as a share of the track's extent."""
PATCH = "#56B4E9"
ARROW = 24
"""The length of the one at the start, in points."""


def illustrate(subject: Subject) -> Illustration:
    race: Any = subject.problem.system
    edges, body = race.course.track.edges, np.array([race.car.length, race.car.width])
    scene = {"paths": race.moving, "edges": edges, "radius": race.radius, "body": body}

    def draw(axes: Axes, ev: Array, trace: top_view.Trace) -> list[Shape]:
        _draw_patches(axes, race, ev)
        _draw_place(axes, race.course.track, trace["position"][trace["moment"]])
        centres = np.empty((0, 2)) if race.empty else scenes(race.space, ev[None])[0]
        return draw_scenario(axes, centres, trace, edges, race.radius, body, race.moving)

    own = Illustration(drawings=top_view.replays(subject, draw), scene=scene)
    return own._replace(overviews=[_lap(subject, race)]) if subject.overview else own


def _lap(subject: Subject, race: Any) -> Captioned:
    track = race.course.track
    top_view.draw_edges(axes := top_view.map_axes(), track.edges)
    mark_corners(axes, track, race.corners)
    if race.moving:
        url, caption = top_view.path_map(axes, subject)
    elif race.empty:
        index = np.interp(subject.evaluations.details["station"], track.stations, range(len(track.stations)))
        points, what = at_index(track.points, index[:, None]), "Where the car failed, or came nearest to it"
        url, caption = top_view.point_map(axes, subject, points, track.edges, race.radius, what)
    else:
        url, caption = top_view.obstacle_map(axes, subject, track.edges, race.radius)
    return Captioned(url, f"{caption} Numbers mark the corners, and the arrow the start, at 0 m.")


def mark_corners(axes: Axes, track: Track, corners: Corners) -> None:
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


def _draw_place(axes: Axes, track: Track, position: Array) -> None:
    """A small map of the lap in the upper right corner, with a dot."""
    inset = axes.inset_axes((0.84, 0.9, 0.2, 0.2), aspect="equal")
    inset.add_patch(Polygon(track.points, facecolor="white", edgecolor=PASSED, linewidth=1.5, clip_on=False))
    inset.plot(*position, "o", color=FAILED, markersize=4, clip_on=False)
    inset.set_axis_off()


def _draw_patches(axes: Axes, race: Any, ev: Array) -> None:
    """Wherever the grip is not that of the rest of the track."""
    values = inputs.scenario(ev) if (inputs := inputs_of(race.space)) else {}
    if not (patches := {name: value for name, value in values.items() if name.startswith("patch")}):
        return
    track, count = race.course.track, len(race.course.track.points)
    steps = np.arange(-count // 2, count // 2, 0.25)
    factor = np.asarray(
        jax.vmap(lambda at: grip(patches, at, track.width, 1e-3))(steps * track.length / count)
    )
    index = race.situation(ev[None], Variation())["place"][0] + steps
    for rows in np.split(np.arange(len(steps)), 1 + np.flatnonzero(np.diff(factor))):
        if len(rows) > 1 and not np.isclose(level := factor[rows[0]], 1):
            left, right = (at_index(edge, index[rows]) for edge in track.edges)
            outline, label = np.vstack([left, right[::-1]]), f"grip {level:.2f}"
            axes.add_patch(Polygon(outline, color=PATCH, alpha=0.4, linewidth=0, label=label))


def _draw_opponent(axes: Axes, trace: top_view.Trace, steps: Array, body: Array) -> list[Shape]:
    """One that was taken away is far off."""
    poses = trace.get("opponent")
    if poses is None or np.abs(poses[0, :2] - trace["position"][0]).max() > FAR / 2:
        return []
    axes.plot(*poses[: steps[-1] + 1, :2].T, color=PURPLE, linestyle="--", label="opponent")
    top_view.draw_body(axes, {**trace, "position": poses[:, :2], "heading": poses[:, 2]}, body, PURPLE)
    return [Shape(poses[steps, :2], poses[steps, 2], body, PURPLE)]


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
    shapes = _draw_opponent(axes, trace, steps, body) + shapes
    top_view.draw_obstacles(axes, centres, radius, trace.get("present"))
    top_view.draw_driven(axes, trace, alpha_after=0.35)
    top_view.draw_body(axes, trace, body)
    top_view.zoom(axes, position[steps[0] : moment + len(position) // 8], 3 * radius)
    return shapes
