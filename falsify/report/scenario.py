"""One scenario as a picture, with the motion that the page plays over it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from falsify.core.arrays import Array
from falsify.report.pictures import DPI, DRIVEN, FAILED, GREEN, INK, PASSED, along, data_url, finish, legend
from falsify.requirements.stl.blame import blame
from falsify.requirements.stl.formula import Formula

MOST_FRAMES, MOST_SIGNALS = 120, 6
PAUSE = 0.8
"""At the end of each replay [s]."""


class Shape(NamedTuple):
    """What moves over a picture, in the units of its axes."""

    positions: Array
    headings: Array
    size: Array
    """Length and width."""
    colour: str
    round: bool = False

    @classmethod
    def disc(cls, positions: Array, radius: float, colour: str) -> "Shape":
        return cls(positions, np.zeros(len(positions)), np.full(2, 2 * radius), colour, round=True)


class Drawing(NamedTuple):
    url: str
    size: tuple[int, int]
    actors: Sequence[Mapping[str, Any]] = ()
    """The shapes as the page plays them, in pixels."""
    seconds: float = 0.0
    window: tuple[float, ...] = ()
    """The part of the picture in which actors are seen: left, top, width and height."""
    caption: str = ""


def still(figure: Figure) -> Drawing:
    return Drawing(data_url(figure), (round(figure.bbox.width), round(figure.bbox.height)))


def animated(figure: Figure, axes: Axes, dt: float, shapes: Sequence[Shape]) -> Drawing:
    """The shapes have a position and a heading every `dt`."""
    drawing = still(figure)  # Drawing settles the layout.
    height, steps = drawing.size[1], len(shapes[0].positions)
    frames = np.linspace(0, steps - 1, min(steps, MOST_FRAMES)).round().astype(int)
    seconds = float(np.clip(dt * (steps - 1), 0.5, 10))
    frames = np.append(frames, np.full(round(PAUSE * len(frames) / seconds), steps - 1))
    scale, actors = np.diag(axes.transData.get_affine().get_matrix())[:2], []
    for shape in shapes:
        pixels = np.nan_to_num(axes.transData.transform(shape.positions[frames]), nan=-1e4).clip(-1e4, 1e4)
        places = ";".join(f"{x:.1f} {height - y:.1f}" for x, y in pixels)
        angles = ";".join(f"{a:.1f}" for a in -np.degrees(np.unwrap(np.nan_to_num(shape.headings[frames]))))
        length, width = np.maximum(shape.size * np.abs(scale), 9).round(1)
        actors.append(
            shape._asdict() | {"places": places, "angles": angles, "length": length, "width": width}
        )
    box = axes.bbox
    window = (box.x0, height - box.y1, box.width, box.height)
    return drawing._replace(actors=actors, seconds=round(seconds + PAUSE, 2), window=window)


def signals(
    recorded: Mapping[str, Array],
    witness: Mapping[str, Array],
    broken: Sequence[Formula] = (),
    threshold: float = 0.0,
) -> Figure:
    """The signals to blame come first, and are shaded at the instants that break a requirement."""
    blamed = [
        part
        for formula in broken
        if recorded.keys() >= set(formula.signals)
        for part in blame(formula, recorded, threshold)
    ]
    names = dict.fromkeys([*(name for part in blamed for name in part.signals), *recorded])
    drawn, time = [name for name in names if name != "time"][:MOST_SIGNALS] or ["time"], recorded["time"]
    edges = np.concatenate([time[:1], (time[1:] + time[:-1]) / 2, time[-1:]])
    figure = Figure(figsize=(4.2, 0.7 + 0.9 * len(drawn)), dpi=DPI, layout="constrained")
    panels = figure.subplots(len(drawn), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, drawn, strict=True):
        values = along(axes.yaxis, recorded[name])
        axes.plot(
            time,
            values,
            color=DRIVEN,
            linewidth=1,
            marker="." if len(values) < 50 else "",
            label="controller",
        )
        if name in witness:
            axes.plot(witness["time"], witness[name], "--", color=GREEN, linewidth=1, label="witness")
        for part in (part for part in blamed if name in part.signals):
            spans = edges[np.flatnonzero(np.diff(part.instants, prepend=False, append=False))].reshape(-1, 2)
            colour = PASSED if part.premise else FAILED
            bars = np.column_stack([spans[:, 0], np.diff(spans)]).tolist()
            axes.broken_barh(bars, (0, 1), transform=axes.get_xaxis_transform(), color=colour, alpha=0.35)
            if part.limit is not None:
                axes.axhline(part.limit, color=INK, linewidth=0.8, linestyle="--")
        finish(axes, "", name)
        axes.yaxis.label.set_fontsize(8)
    if witness:
        legend(panels[0])
    panels[-1].set_xlabel("time", fontsize=8)
    return figure
