"""The page's pictures of a unicycle among obstacles."""

from functools import partial
from typing import Any

from matplotlib.axes import Axes

from falsify.core.arrays import Array
from falsify.report import top_view
from falsify.report.illustration import Illustration, Subject
from falsify.report.pictures import DRIVEN, INK
from falsify.report.scenario import Shape


def illustrate(subject: Subject) -> Illustration:
    system: Any = subject.problem.system
    overviews = []
    if subject.overview:
        draw_track(system, axes := top_view.map_axes())
        overviews.append(top_view.obstacle_map(axes, subject, system.edges, system.radius))
    return Illustration(
        overviews=overviews,
        drawings=top_view.replays(subject, partial(_draw_scenario, system)),
        scene={"paths": False, "radius": system.radius, "edges": system.edges, "reference": system.reference},
    )


def draw_track(system: Any, axes: Axes) -> None:
    top_view.draw_edges(axes, system.edges)
    axes.plot(*system.reference.T, color=INK, linestyle=":", linewidth=1)


def _draw_scenario(system: Any, axes: Axes, centres: Array, trace: top_view.Trace) -> list[Shape]:
    draw_track(system, axes)
    top_view.draw_obstacles(axes, centres, system.radius, trace.get("present"))
    top_view.draw_driven(axes, trace)
    top_view.zoom(axes, trace["position"], 3 * system.radius)
    return [Shape.disc(trace["position"], 0.0, DRIVEN)]
