"""The page's pictures of a bicycle beside its path."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from falsify.core.arrays import Array
from falsify.ev.composite import scenes
from falsify.report import top_view
from falsify.report.illustration import Illustration, Subject
from falsify.report.pictures import DRIVEN, FAILED
from falsify.report.scenario import Shape

BODY = np.array([1.75, 0.95])
"""The length and width with which the bicycle is drawn, in wheelbases."""


def illustrate(subject: Subject) -> Illustration:
    system: Any = subject.problem.system
    body = system.car.wheelbase * BODY

    def draw(axes: Axes, ev: Array, trace: top_view.Trace) -> list[Shape]:
        return draw_scenario(axes, scenes(system.space, ev[None])[0], trace, body)

    return Illustration(
        overviews=[top_view.path_map(top_view.map_axes(), subject)] if subject.overview else [],
        drawings=top_view.replays(subject, draw),
        scene={"paths": True, "body": body},
    )


def draw_scenario(axes: Axes, path: Array, trace: top_view.Trace, body: Array) -> list[Shape]:
    axes.plot(*path.T, color=FAILED, linestyle="--", label="reference")
    top_view.draw_driven(axes, trace)
    top_view.draw_body(axes, trace, body)
    top_view.zoom(axes, np.concatenate([trace["position"], path]), margin=0.3)
    return [Shape.disc(path, 0.0, FAILED), Shape(trace["position"], trace["heading"], body, DRIVEN)]
