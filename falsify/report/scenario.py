"""One scenario as a picture, with the motion that the page plays over it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from falsify.core.abilities import Monitored
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.system import System
from falsify.report.pictures import DPI, DRIVEN, FAILED, GREEN, INK, PASSED, along, data_url, finish
from falsify.requirements.stl import formula as stl
from falsify.requirements.stl.blame import Blame, blame
from falsify.requirements.stl.formula import Formula

MOST_FRAMES, MOST_SIGNALS = 120, 6
WIDTH, PANEL, FONT = 7.5, 1.4, 11
"""Of signals, in inches, and their text in points. It can be read at the width of a page, and still on a phone."""
LEAST_HEIGHT, SIDE, TOP, BOTTOM = 2.8, 0.75, 0.3, 0.55
FEW_SAMPLES = 50
"""With fewer, each is marked."""
STRETCHES = 3000
"""Of a long signal. With even steps, each is narrower than a pixel."""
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

    @property
    def square(self) -> bool:
        """Whether it is small enough for several to stand side by side."""
        return self.size[0] < WIDTH * DPI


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


def broken_formulas(system: System, one: Evaluations) -> list[Formula]:
    results = one.requirement_results()
    return [formula for name, formula in system.requirements.items() if results[name][0] == "failed"]


def tolerance(system: System) -> float:
    """How far below zero a robustness may lie. A built-in system has its threshold inside its requirements."""
    return system.judge.threshold if isinstance(system, Monitored) else system.threshold


def signals(
    recorded: Mapping[str, Array],
    witness: Mapping[str, Array],
    broken: Sequence[Formula] = (),
    threshold: float = 0.0,
    most: int = MOST_SIGNALS,
) -> Figure:
    """One under another. Those to blame come first, and are shaded at the instants that break a requirement."""
    blamed = [
        part
        for formula in broken
        if recorded.keys() >= set(formula.signals)
        for part in blame(formula, recorded, threshold)
    ]
    drawn, time = _worth_drawing(recorded, blamed)[:most] or ["time"], recorded["time"]
    height = max(TOP + BOTTOM + PANEL * len(drawn), LEAST_HEIGHT)
    # Fixed margins halve the time to draw. Only text on an axis may need more room.
    has_text = any(recorded[name].dtype.kind in "UO" for name in drawn)
    figure = Figure(figsize=(WIDTH, height), dpi=DPI, layout="constrained" if has_text else None)
    panels = figure.subplots(len(drawn), sharex=True, squeeze=False)[:, 0]
    if not has_text:
        figure.subplots_adjust(SIDE / WIDTH, BOTTOM / height, 1 - SIDE / WIDTH, 1 - TOP / height, hspace=0.3)
    for axes, name in zip(panels, drawn, strict=True):
        values = along(axes.yaxis, recorded[name])
        shown, marker = _extremes(values), "." if len(values) < FEW_SAMPLES else ""
        axes.plot(time[shown], values[shown], color=DRIVEN, marker=marker, label="controller")
        if name in witness:
            axes.plot(witness["time"], witness[name], "--", color=GREEN, label="witness")
        _mark(axes, time, name, [part for part in blamed if name in part.signals], recorded)
        finish(axes, "", "")
        axes.set_title(name, loc="left", y=1, pad=3, fontsize=FONT + 1, fontweight="bold", parse_math=False)
        axes.tick_params(labelsize=FONT)
        axes.yaxis.set_offset_position("right")  # The name stands on the left.
    if witness:
        panels[0].legend(
            loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0, borderpad=0
        )
    panels[-1].set_xlabel("time", fontsize=FONT)
    return figure


def _extremes(values: Array) -> Array | slice:
    """The samples that draw the same line as all would: the least and the greatest of each short stretch."""
    if (size := len(values) // STRETCHES) <= 2:
        return slice(None)
    stretches = values[: size * STRETCHES].reshape(STRETCHES, size)
    rows = size * np.arange(STRETCHES) + np.stack([stretches.argmin(axis=1), stretches.argmax(axis=1)])
    return np.unique(np.r_[0, rows.ravel(), size * STRETCHES - 1 : len(values)])


def _worth_drawing(recorded: Mapping[str, Array], blamed: Sequence[Blame]) -> list[str]:
    """A constant is left out, unless nothing that varies is to blame with it."""
    varying = [name for name, values in recorded.items() if name != "time" and np.any(values != values[:1])]
    parts = sorted(blamed, key=lambda part: part.premise)
    first = [name for x in parts for name in [name for name in x.signals if name in varying] or x.signals[:1]]
    return [name for name in dict.fromkeys([*first, *(varying or recorded)]) if name != "time"]


def _mark(axes: Axes, time: Array, name: str, blamed: Sequence[Blame], recorded: Mapping[str, Array]) -> None:
    edges = np.concatenate([time[:1], (time[1:] + time[:-1]) / 2, time[-1:]])
    for part in blamed:
        spans = edges[np.flatnonzero(np.diff(part.instants, prepend=False, append=False))].reshape(-1, 2)
        colour = PASSED if part.premise else FAILED
        bars = np.column_stack([spans[:, 0], np.diff(spans)]).tolist()
        # The outline keeps a stretch of one sample in sight.
        axes.broken_barh(
            bars, (0, 1), transform=axes.get_xaxis_transform(), color=colour, alpha=0.3, linewidth=2
        )
    for limit in sorted({x for part in blamed for x in limits(part.comparison, name, recorded)}):
        axes.axhline(limit, color=INK, linewidth=1, linestyle="--")
        place: dict[str, Any] = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points"}
        axes.annotate(f"{limit:g}", (1, limit), (3, 0), va="center", fontsize=FONT, color=INK, **place)


def limits(comparison: stl.Node, name: str, recorded: Mapping[str, Array]) -> list[float]:
    """The values of a signal at which it, or its magnitude, equals the constant that it is compared with."""
    match comparison.operands:
        case (stl.Apply(function="subtract", operands=(left, right)),):
            for side, other in ((left, right), (right, left)):
                if (value := _constant(other, recorded)) is not None:
                    match side:
                        case stl.Signal(name=own) if own == name:
                            return [value + 0.0]
                        case stl.Apply(function="abs", operands=(stl.Signal(name=own),)) if own == name:
                            return [0.0 - value, value]
    return []


def _constant(term: stl.Node, recorded: Mapping[str, Array]) -> float | None:
    match term:
        case stl.Number(value=value):
            return value
        case stl.Signal(name=name) if np.all(recorded[name] == recorded[name][0]):
            return float(recorded[name][0])
        case stl.Apply(function="negative", operands=(operand,)):
            return None if (inner := _constant(operand, recorded)) is None else -inner
    return None
