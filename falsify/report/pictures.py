"""The page's pictures, in colours that colour-blind readers can tell apart (Okabe and Ito)."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations

FAILED, DRIVEN, PASSED, INK = "#D55E00", "#0072B2", "#B8BEC4", "#30343A"
GREEN, PURPLE = "#009E73", "#CC79A7"
COLOURS = (DRIVEN, FAILED, GREEN, PURPLE, "#E69F00", "#56B4E9", INK)
MOST_POINTS, DPI = 3000, 130
LARGEST = 1e300
"""Loggers write the largest double for "nothing ahead", and the span of such an axis would overflow."""


@rc_context({"agg.path.chunksize": 10_000})  # Agg refuses, or crawls through, a long noisy line in one piece.
def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DPI, metadata={"Software": None})
    return buffer.getvalue()


def data_url(picture: Figure | bytes) -> str:
    data = picture if isinstance(picture, bytes) else png(picture)
    return "data:image/png;base64," + base64.b64encode(data).decode()


def framed(width: float, height: float, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), dpi=DPI)
    axes = figure.add_axes((0.7 / width, 0.5 / height, 1 - 0.8 / width, 1 - 0.85 / height))
    finish(axes, x, y)
    return figure, axes


def finish(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)


def legend(axes: Axes) -> None:
    if not axes.get_legend_handles_labels()[0]:
        return
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize=9, borderaxespad=0.2
    )


def thinned(rows: Array, most: int) -> Array:
    """The numbers of up to `most` of the marked rows, evenly spread."""
    ids = np.flatnonzero(rows)
    return ids[:: max(-(-len(ids) // most), 1)]


def groups(evaluations: Evaluations, most: int) -> list[tuple[Array, str, str]]:
    """The rows, colour and label of the passes and of the failures."""
    passed = evaluations.judged & ~evaluations.failed
    both = [(thinned(passed, most), PASSED, "passed"), (thinned(evaluations.failed, most), FAILED, "failed")]
    return [(rows, colour, label if len(rows) else "") for rows, colour, label in both]


def history(evaluations: Evaluations, threshold: float) -> str:
    figure, axes = framed(5, 3.2, "simulation", "cost")
    for rows, colour, label in groups(evaluations, MOST_POINTS):
        axes.scatter(rows + 1, evaluations.cost[rows], s=6, color=colour, linewidths=0, label=label)
    _scale_costs(axes, evaluations, threshold)
    return data_url(figure)


def chains(evaluations: Evaluations, members: Sequence[Array], threshold: float) -> str:
    """`members` are the rows of each chain."""
    figure, axes = framed(5, 3.2, "step", "cost")
    for rows, colour in zip(members, COLOURS, strict=False):
        steps = thinned(evaluations.judged[rows], MOST_POINTS)
        axes.plot(steps + 1, evaluations.cost[rows[steps]], color=colour, linewidth=0.8)
    _scale_costs(axes, evaluations, threshold)
    return data_url(figure)


def _scale_costs(axes: Axes, evaluations: Evaluations, threshold: float) -> None:
    axes.axhline(threshold, color=INK, linewidth=0.8, linestyle="--", label="threshold")
    costs = evaluations.cost[evaluations.judged]
    if len(costs) and threshold > 0 and 0 < 100 * costs.min() < costs.max():
        axes.set_yscale("log")
    legend(axes)


def shown(evaluations: Evaluations, most: int = MOST_POINTS) -> Array:
    """The rows of up to `most` passes and as many failures, evenly spread over the run."""
    return np.concatenate([rows for rows, _, _ in groups(evaluations, most)])


def scatter(evaluations: Evaluations, columns: Mapping[str, Array]) -> str:
    """Two named columns, with a row for each of the evaluations."""
    figure, axes = framed(5, 3.8, *columns)
    x, y = map(along, (axes.xaxis, axes.yaxis), columns.values())
    for rows, colour, label in groups(evaluations, len(evaluations) + 1):
        axes.scatter(x[rows], y[rows], s=7, color=colour, linewidths=0, label=label)
    legend(axes)
    return data_url(figure)


def along(axis: Axis, values: Array) -> Array:
    """Numbers as they are. Text gets a labelled place each, and is never read as mathematics."""
    if values.dtype.kind not in "UO":
        return values.clip(-LARGEST, LARGEST) if values.dtype == np.float64 else values
    labels, places = np.unique(values.astype(str), return_inverse=True)
    axis.set_ticks(range(len(labels)), labels, parse_math=False)
    return places
