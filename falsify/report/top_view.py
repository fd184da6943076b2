"""The parts of pictures in which a vehicle is seen from above. A case puts them together."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle, Polygon
from scipy.ndimage import gaussian_filter

from falsify.core.arrays import Array
from falsify.report import pictures
from falsify.report.illustration import Captioned, Subject
from falsify.report.pictures import DRIVEN, FAILED, INK
from falsify.report.scenario import Drawing, Shape, animated

Trace = Mapping[str, Array]
"""`position` and `heading` every `dt`, and the `moment` at which the vehicle failed or came nearest to it."""
MOST_PATHS = 60
_SAMPLED = "(a sample, if there are many)."


def replays(subject: Subject, draw: Callable[[Axes, Array, Trace], list[Shape]]) -> dict[int, Drawing]:
    """`draw` draws one EV and its trace, and returns what moves."""
    drawings = {}
    for scenario in subject.having("position"):
        figure, axes = pictures.framed(4.2, 3.8, "x [m]", "y [m]")
        shapes = draw(axes, subject.evaluations.ev[scenario], trace := subject.trace(scenario))
        pictures.legend(axes)
        drawings[scenario] = animated(figure, axes, float(trace["dt"]), shapes)
    return drawings


def draw_edges(axes: Axes, edges: Array) -> None:
    for edge in edges:
        axes.add_patch(Polygon(edge, fill=False, edgecolor=INK, linewidth=0.8))


def draw_obstacles(axes: Axes, centres: Array, radius: float, present: Array | None = None) -> None:
    """Those that are not `present` are left out, and the others keep their numbers."""
    for number in range(len(centres)) if present is None else np.flatnonzero(present).tolist():
        axes.add_patch(Circle(centre := centres[number], radius, color=FAILED, alpha=0.6, linewidth=0))
        if len(centres) > 1:
            axes.annotate(str(number), centre, (5, 5), textcoords="offset points", fontsize=8)


def draw_driven(axes: Axes, trace: Trace, alpha_after: float = 1.0) -> None:
    position, moment = trace["position"], trace["moment"]
    axes.plot(*position[: moment + 1].T, color=DRIVEN, label="driven")
    axes.plot(*position[moment:].T, color=DRIVEN, alpha=alpha_after)
    axes.plot(*position[0], "o", color=DRIVEN, markersize=4)


def draw_body(axes: Axes, trace: Trace, body: Array, colour: str = DRIVEN) -> None:
    """A rectangle of this length and width, where the vehicle is at the moment."""
    corners = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) * body / 2
    cos, sin = np.cos(trace["heading"][trace["moment"]]), np.sin(trace["heading"][trace["moment"]])
    outline = trace["position"][trace["moment"]] + corners @ [[cos, sin], [-sin, cos]]
    axes.add_patch(Polygon(outline, color=colour, alpha=0.45, zorder=3))


def zoom(axes: Axes, points: Array, margin: float) -> None:
    points = points[np.isfinite(points).all(axis=1)]
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    half = 0.55 * np.ptp(points, axis=0).max() + margin
    x, y = middle[:, None] + half * np.array([-1, 1])
    axes.set(xlim=x, ylim=y, aspect="equal")


def map_axes() -> Axes:
    return pictures.framed(7, 4.8, "x [m]", "y [m]")[1]


def path_map(axes: Axes, subject: Subject) -> Captioned:
    """Of EVs that are paths."""
    ev = subject.scenes
    for rows, colour, label in pictures.groups(subject.evaluations, MOST_PATHS):
        axes.add_collection(LineCollection(list(ev[rows]), colors=colour, linewidths=0.8, label=label))
    return _captioned(axes, f"The paths {_SAMPLED}")


def obstacle_map(axes: Axes, subject: Subject, edges: Array, radius: float) -> Captioned:
    """Of EVs that are the centres of obstacles between these edges."""
    return point_map(axes, subject, subject.scenes, edges, radius, "The obstacles' centres")


def point_map(axes: Axes, subject: Subject, ev: Array, edges: Array, radius: float, what: str) -> Captioned:
    """Of some points (n, k, 2) for each of the evaluations."""
    _draw_density(axes, ev[subject.evaluations.failed].reshape(-1, 2), edges.reshape(-1, 2), radius)
    for rows, colour, label in pictures.groups(subject.evaluations, pictures.MOST_POINTS // ev.shape[1]):
        x, y = ev[rows].reshape(-1, 2).T
        axes.scatter(x, y, s=5, color=colour, linewidths=0, label=label)
    glow = " The glow is darkest where the search found most failures." * bool(
        subject.evaluations.failed.any()
    )
    return _captioned(axes, f"{what} {_SAMPLED}{glow}")


def _captioned(axes: Axes, caption: str) -> Captioned:
    axes.autoscale_view()
    axes.set_aspect("equal", adjustable="datalim")
    pictures.legend(axes)
    figure = axes.get_figure(root=True)
    assert figure is not None
    return Captioned(pictures.data_url(figure), caption)


def _draw_density(axes: Axes, centres: Array, corners: Array, radius: float) -> None:
    blur = max(radius, np.ptp(corners, axis=0).max() / 70)
    x, y = (np.arange(c.min() - 3 * blur, c.max() + 3 * blur, blur / 3) for c in corners.T)
    density = gaussian_filter(np.histogram2d(centres[:, 1], centres[:, 0], (y, x))[0], 3)
    if density.any():
        levels, middles = np.linspace(0.1, 1, 7) * density.max(), (x[1:] - blur / 6, y[1:] - blur / 6)
        axes.contourf(*middles, density, levels, cmap="YlOrBr", alpha=0.55, zorder=0)
