"""The page's pictures of a race."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from falsify.core.arrays import Array
from falsify.report import top_view
from falsify.report.illustration import Illustration, Subject
from falsify.report.pictures import DRIVEN, FAILED
from falsify.report.scenario import Shape


def illustrate(subject: Subject) -> Illustration:
    race: Any = subject.problem.system
    edges, body = race.course.track.edges, np.array([race.car.length, race.car.width])
    scene = {"paths": race.moving, "edges": edges, "radius": race.radius, "body": body}
    draw = partial(draw_scenario, edges=edges, radius=race.radius, body=body, opponent=race.moving)
    own = Illustration(drawings=top_view.replays(subject, draw), scene=scene)
    top_view.draw_edges(axes := top_view.map_axes(), edges)
    if race.moving:
        scatter = top_view.latent_scatter(subject.evaluations)
        return own._replace(overviews=[top_view.path_map(axes, subject)], scatter=scatter)
    return own._replace(overviews=[top_view.obstacle_map(axes, subject, edges, race.radius)])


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
    top_view.draw_obstacles(axes, centres, radius)
    top_view.draw_driven(axes, trace, alpha_after=0.35)
    top_view.draw_body(axes, trace, body)
    top_view.zoom(axes, position[steps[0] : moment + len(position) // 8], 3 * radius)
    return shapes
