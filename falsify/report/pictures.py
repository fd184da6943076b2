"""The page's pictures, in colours that colour-blind readers can tell apart (Okabe and Ito)."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from scipy.ndimage import gaussian_filter

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations

FAILED, DRIVEN, PASSED, INK = "#D55E00", "#0072B2", "#B8BEC4", "#30343A"
GREEN, PURPLE = "#009E73", "#CC79A7"
MOST_POINTS, MOST_PATHS, MOST_CHAINS, DPI = 3000, 60, 5, 130


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DPI, metadata={"Software": None})
    return buffer.getvalue()


def data_url(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(png(figure)).decode()


def framed(width: float, height: float, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), dpi=DPI)
    axes = figure.add_axes((0.7 / width, 0.5 / height, 1 - 0.8 / width, 1 - 0.85 / height))
    finish(axes, x, y)
    return figure, axes


def finish(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)


def legend(axes: Axes) -> None:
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


def overview(evaluations: Evaluations, scene: Mapping[str, Array], marks: Mapping[int, Array]) -> Figure:
    """All scenarios on the track, or all paths. `marks` gives the point at which to label each mode."""
    figure, axes = framed(6.5, 4.5, "x [m]", "y [m]")
    draw_track(axes, scene)
    paths = bool(scene["paths"])
    if not paths and evaluations.failed.any():
        _heat(axes, evaluations.ev[evaluations.failed].reshape(-1, 2), scene)
    for rows, colour, label in _groups(
        evaluations, MOST_PATHS if paths else MOST_POINTS // len(evaluations.ev[0])
    ):
        if paths:
            axes.add_collection(
                LineCollection(list(evaluations.ev[rows]), colors=colour, linewidths=0.8, label=label)
            )
        else:
            x, y = evaluations.ev[rows].reshape(-1, 2).T
            axes.scatter(x, y, s=5, color=colour, linewidths=0, label=label)
    for mode, point in marks.items():
        box = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": INK, "linewidth": 0.6}
        arrow = {"arrowstyle": "-", "linewidth": 0.6}
        axes.annotate(
            str(mode),
            tuple(point),
            (12, 12),
            textcoords="offset points",
            bbox=box,
            arrowprops=arrow,
            fontsize=8,
        )
    axes.autoscale_view()
    axes.set_aspect("equal", adjustable="datalim")
    legend(axes)
    return figure


def _heat(axes: Axes, centres: Array, scene: Mapping[str, Array]) -> None:
    corners = scene["edges"].reshape(-1, 2)
    blur = max(float(scene["radius"]), np.ptp(corners, axis=0).max() / 70)
    x, y = (np.arange(c.min() - 3 * blur, c.max() + 3 * blur, blur / 3) for c in corners.T)
    density = gaussian_filter(np.histogram2d(centres[:, 1], centres[:, 0], (y, x))[0], 3)
    if density.any():
        levels, middles = np.linspace(0.1, 1, 7) * density.max(), (x[1:] - blur / 6, y[1:] - blur / 6)
        axes.contourf(*middles, density, levels, cmap="YlOrBr", alpha=0.55, zorder=0)


def history(evaluations: Evaluations, threshold: float) -> Figure:
    figure, axes = framed(5, 3.2, "simulation", "cost")
    for rows, colour, label in _groups(evaluations, MOST_POINTS):
        axes.scatter(rows + 1, evaluations.cost[rows], s=6, color=colour, linewidths=0, label=label)
    _scale_costs(axes, evaluations, threshold)
    return figure


def chains(evaluations: Evaluations, members: Sequence[Array], threshold: float) -> Figure:
    """`members` are the rows of each chain."""
    figure, axes = framed(5, 3.2, "step", "cost")
    for rows, colour in zip(members[:MOST_CHAINS], (DRIVEN, FAILED, GREEN, PURPLE, INK), strict=False):
        steps = _some(evaluations.judged[rows], MOST_POINTS)
        axes.plot(steps + 1, evaluations.cost[rows[steps]], color=colour, linewidth=0.8)
    _scale_costs(axes, evaluations, threshold)
    return figure


def _scale_costs(axes: Axes, evaluations: Evaluations, threshold: float) -> None:
    axes.axhline(threshold, color=INK, linewidth=0.8, linestyle="--", label="threshold")
    costs = evaluations.cost[evaluations.judged]
    if len(costs) and threshold > 0 and 0 < 100 * costs.min() < costs.max():
        axes.set_yscale("log")
    legend(axes)


def shown(evaluations: Evaluations, most: int = MOST_POINTS) -> Evaluations:
    """Up to `most` passes and as many failures, evenly spread over the run."""
    return evaluations[np.concatenate([rows for rows, _, _ in _groups(evaluations, most)])]


def scatter(evaluations: Evaluations, columns: Mapping[str, Array]) -> Figure:
    """Two named columns, with a row for each of the evaluations."""
    figure, axes = framed(5, 3.8, *columns)
    x, y = map(along, (axes.xaxis, axes.yaxis), columns.values())
    for rows, colour, label in _groups(evaluations, len(evaluations) + 1):
        axes.scatter(x[rows], y[rows], s=7, color=colour, linewidths=0, label=label)
    legend(axes)
    return figure


def along(axis: Axis, values: Array) -> Array:
    """Numbers as they are. Text gets a labelled place each, and is never read as mathematics."""
    if values.dtype.kind not in "UO":
        return values
    labels, places = np.unique(values.astype(str), return_inverse=True)
    axis.set_ticks(range(len(labels)), labels, parse_math=False)
    return places
