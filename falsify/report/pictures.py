"""The page's pictures, in colours that colour-blind readers can tell apart (Okabe and Ito)."""

import base64
import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.space import Space

FAILED, DRIVEN, PASSED, INK = "#D55E00", "#0072B2", "#B8BEC4", "#30343A"
MOST_POINTS, MOST_PATHS, MOST_SIGNALS = 3000, 60, 6


def data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _axes(width: float, height: float, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0.7 / width, 0.5 / height, 1 - 0.8 / width, 1 - 0.85 / height))
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    return figure, axes


def _legend(axes: Axes) -> None:
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize=8, borderaxespad=0.2
    )


def _some(rows: Array, most: int) -> Array:
    ids = np.flatnonzero(rows)
    return ids[:: max(-(-len(ids) // most), 1)]


def _groups(evaluations: Evaluations, most: int) -> list[tuple[Array, str, str]]:
    passed = evaluations.judged & ~evaluations.failed
    return [(_some(passed, most), PASSED, "passed"), (_some(evaluations.failed, most), FAILED, "failed")]


def draw_track(axes: Axes, scene: Mapping[str, Array]) -> None:
    for edge in scene.get("edges", ()):
        axes.add_patch(Polygon(edge, fill=False, edgecolor=INK, linewidth=0.8))
    if "reference" in scene:
        axes.plot(*scene["reference"].T, color=INK, linestyle=":", linewidth=1)


def overview(evaluations: Evaluations, scene: Mapping[str, Array], marks: Mapping[int, int]) -> Figure:
    """All scenarios on the track, or all paths. `marks` gives the mode of the scenarios to label."""
    figure, axes = _axes(7.5, 5, "x [m]", "y [m]")
    draw_track(axes, scene)
    paths = bool(scene["paths"])
    for rows, colour, label in _groups(
        evaluations, MOST_PATHS if paths else MOST_POINTS // len(evaluations.ev[0])
    ):
        if paths:
            axes.add_collection(
                LineCollection(list(evaluations.ev[rows]), colors=colour, linewidths=0.8, label=label)
            )
        else:
            x, y = evaluations.ev[rows].reshape(-1, 2).T
            axes.scatter(x, y, s=8, color=colour, linewidths=0, label=label)
    for row, mode in marks.items():
        box = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": INK, "linewidth": 0.6}
        arrow = {"arrowstyle": "-", "linewidth": 0.6}
        point = evaluations.ev[row, -1 if paths else 0]
        axes.annotate(
            str(mode), point, (12, 12), textcoords="offset points", bbox=box, arrowprops=arrow, fontsize=8
        )
    axes.autoscale_view()
    axes.set_aspect("equal", adjustable="datalim")
    _legend(axes)
    return figure


def scenario(ev: Array, trace: Mapping[str, Array], scene: Mapping[str, Array]) -> Figure:
    """One scenario, with the vehicle drawn where it crashed, or came nearest to it."""
    figure, axes = _axes(4.2, 3.8, "x [m]", "y [m]")
    draw_scenario(axes, ev, trace, scene)
    _legend(axes)
    return figure


def draw_scenario(axes: Axes, ev: Array, trace: Mapping[str, Array], scene: Mapping[str, Array]) -> None:
    position, moment = trace["position"], int(trace["moment"])
    draw_track(axes, scene)
    shown, centres = position, ev
    if scene["paths"]:
        axes.plot(*ev.T, color=FAILED, linestyle="--", label="opponent" if "radius" in scene else "reference")
        shown, centres = (
            np.concatenate([position, ev]),
            ev[[round(moment / (len(position) - 1) * (len(ev) - 1))]],
        )
    if "radius" in scene:
        for number, centre in enumerate(centres):
            axes.add_patch(Circle(centre, float(scene["radius"]), color=FAILED, alpha=0.6, linewidth=0))
            if len(centres) > 1:
                axes.annotate(str(number), centre, (5, 5), textcoords="offset points", fontsize=8)
        if "body" in scene:  # What the car does long after a crash, or long before, is of no interest.
            shown = position[max(moment - len(position) // 3, 0) : moment + len(position) // 8]
    axes.plot(*position[: moment + 1].T, color=DRIVEN, label="driven")
    axes.plot(*position[moment:].T, color=DRIVEN, alpha=0.35 if "radius" in scene and "body" in scene else 1)
    axes.plot(*position[0], "o", color=DRIVEN, markersize=4)
    if "body" in scene:
        length, width = scene["body"] / 2
        nose = np.array([length, length, -length, -length]) + 1j * np.array([width, -width, -width, width])
        corners = position[moment] @ [1, 1j] + nose * np.exp(1j * trace["heading"][moment])
        axes.add_patch(Polygon(np.column_stack([corners.real, corners.imag]), color=DRIVEN, zorder=3))
    shown = shown[np.isfinite(shown).all(axis=1)]
    middle = (shown.min(axis=0) + shown.max(axis=0)) / 2
    half = 0.55 * np.ptp(shown, axis=0).max() + 3 * float(scene.get("radius", 0.1))
    axes.set(
        xlim=middle[0] + half * np.array([-1, 1]), ylim=middle[1] + half * np.array([-1, 1]), aspect="equal"
    )


def history(evaluations: Evaluations, threshold: float) -> Figure:
    figure, axes = _axes(7.5, 3, "simulation", "cost")
    for rows, colour, label in _groups(evaluations, MOST_POINTS):
        axes.scatter(rows + 1, evaluations.cost[rows], s=6, color=colour, linewidths=0, label=label)
    axes.axhline(threshold, color=INK, linewidth=0.8, linestyle="--", label="threshold")
    costs = evaluations.cost[evaluations.judged]
    if len(costs) and threshold > 0 and 0 < 100 * costs.min() < costs.max():
        axes.set_yscale("log")
    _legend(axes)
    return figure


def scatter(evaluations: Evaluations, points: Array, names: tuple[str, str]) -> Figure:
    """Two coordinates (n, 2) of each scenario."""
    figure, axes = _axes(5, 4, *names)
    for rows, colour, label in _groups(evaluations, MOST_POINTS):
        axes.scatter(points[rows, 0], points[rows, 1], s=6, color=colour, linewidths=0, label=label)
    _legend(axes)
    return figure


def _along(axis: Axis, values: Array) -> Array:
    """Numbers as they are. Text gets a labelled place each, and is never read as mathematics."""
    if values.dtype.kind not in "UO":
        return values
    labels, places = np.unique(values.astype(str), return_inverse=True)
    axis.set_ticks(range(len(labels)), labels, parse_math=False)
    return places


def inputs(evaluations: Evaluations, space: Space) -> Figure:
    """The two named inputs whose spread differs most between the worse scenarios and the others."""
    shown = evaluations[np.concatenate([rows for rows, _, _ in _groups(evaluations, MOST_POINTS)])]
    columns = space.table(shown.ev)
    names = list(columns)
    if len(names) > 2 and len(shown) > 1:
        worse = shown.failed if shown.failed.any() else shown.cost > np.median(shown.cost)
        if worse.any() and not worse.all():
            levels = np.linspace(0.1, 0.9, 9)
            a, b = (np.quantile(space.unit(shown.ev[rows]), levels, axis=0) for rows in (worse, ~worse))
            names = [names[i] for i in np.sort(np.argsort(-np.abs(a - b).sum(axis=0), kind="stable")[:2])]
    x, y = (columns[names[0]], columns[names[1]] if len(names) > 1 else shown.cost)
    figure, axes = _axes(6, 4, names[0], names[1] if len(names) > 1 else "cost")
    x, y = _along(axes.xaxis, x), _along(axes.yaxis, y)
    for rows, colour, label in _groups(shown, len(shown) + 1):
        axes.scatter(x[rows], y[rows], s=8, color=colour, linewidths=0, label=label)
    _legend(axes)
    return figure


def signals(recorded: Mapping[str, Array]) -> Figure:
    names = [name for name in recorded if name != "time"][:MOST_SIGNALS] or ["time"]
    figure = Figure(figsize=(4.2, 0.5 + 0.9 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        values = _along(axes.yaxis, recorded[name])
        axes.plot(recorded["time"], values, color=DRIVEN, linewidth=1, marker="." if len(values) < 50 else "")
        axes.set_ylabel(name, parse_math=False, fontsize=8)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    panels[-1].set_xlabel("time", fontsize=8)
    return figure
