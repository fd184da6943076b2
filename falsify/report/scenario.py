"""One scenario as a picture, with the motion that the page plays over it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon

from falsify.core.arrays import Array
from falsify.report.pictures import (
    DPI,
    DRIVEN,
    FAILED,
    INK,
    PASSED,
    along,
    data_url,
    draw_track,
    finish,
    framed,
    legend,
)
from falsify.requirements.stl.blame import blame
from falsify.requirements.stl.formula import Formula

MOST_FRAMES, MOST_SIGNALS = 120, 6
PAUSE = 0.8
"""At the end of each replay [s]."""


class Actor(NamedTuple):
    """A shape that moves over a picture, in its pixels."""

    places: str
    angles: str
    length: float
    width: float
    colour: str
    round: bool


class Drawing(NamedTuple):
    url: str
    size: tuple[int, int]
    actors: tuple[Actor, ...] = ()
    seconds: float = 0.0
    window: tuple[float, ...] = ()
    """The part of the picture in which actors are seen: left, top, width and height."""


def still(figure: Figure) -> Drawing:
    return Drawing(data_url(figure), (round(figure.bbox.width), round(figure.bbox.height)))


def animated(
    figure: Figure, axes: Axes, dt: float, *shapes: tuple[Array, Array, Array, str, bool]
) -> Drawing:
    """Each shape has positions (T, 2) and headings (T,) every `dt`, a length and width, a colour, and roundness."""
    drawing = still(figure)  # Drawing settles the layout.
    height, steps = drawing.size[1], len(shapes[0][0])
    frames = np.linspace(0, steps - 1, min(steps, MOST_FRAMES)).round().astype(int)
    seconds = float(np.clip(dt * (steps - 1), 0.5, 10))
    frames = np.append(frames, np.full(round(PAUSE * len(frames) / seconds), steps - 1))
    scale, actors = np.diag(axes.transData.get_affine().get_matrix())[:2], []
    for positions, headings, body, colour, is_round in shapes:
        pixels = np.nan_to_num(axes.transData.transform(positions[frames]), nan=-1e4).clip(-1e4, 1e4)
        places = ";".join(f"{x:.1f} {height - y:.1f}" for x, y in pixels)
        angles = ";".join(f"{a:.1f}" for a in -np.degrees(np.unwrap(np.nan_to_num(headings[frames]))))
        length, width = np.maximum(body * np.abs(scale), 9).round(1)
        actors.append(Actor(places, angles, length, width, colour, is_round))
    box = axes.bbox
    window = (box.x0, height - box.y1, box.width, box.height)
    return drawing._replace(actors=tuple(actors), seconds=round(seconds + PAUSE, 2), window=window)


def motion(ev: Array, trace: Mapping[str, Array], scene: Mapping[str, Array]) -> Drawing:
    """The vehicle is drawn where it crashed, or came nearest to it. A race's replay ends there."""
    figure, axes = framed(4.2, 3.8, "x [m]", "y [m]")
    draw_scenario(axes, ev, trace, scene)
    legend(axes)
    position, moment = trace["position"], int(trace["moment"])
    steps = np.arange(len(position))
    if "radius" in scene and "body" in scene:
        steps = steps[max(moment - len(steps) // 3, 0) : moment + 1]
    shapes = [
        (
            position[steps],
            trace["heading"][steps],
            scene.get("body", np.zeros(2)),
            DRIVEN,
            "body" not in scene,
        )
    ]
    if scene["paths"]:
        times = np.linspace(0, len(position) - 1, len(ev))
        other = np.column_stack([np.interp(steps, times, column) for column in ev.T])
        shapes.insert(0, (other, 0.0 * steps, np.full(2, 2 * scene.get("radius", 0.0)), FAILED, True))
    return animated(figure, axes, float(trace["dt"]), *shapes)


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
        axes.add_patch(
            Polygon(np.column_stack([corners.real, corners.imag]), color=DRIVEN, alpha=0.45, zorder=3)
        )
    shown = shown[np.isfinite(shown).all(axis=1)]
    middle = (shown.min(axis=0) + shown.max(axis=0)) / 2
    half = 0.55 * np.ptp(shown, axis=0).max() + 3 * float(scene.get("radius", 0.1))
    axes.set(
        xlim=middle[0] + half * np.array([-1, 1]), ylim=middle[1] + half * np.array([-1, 1]), aspect="equal"
    )


def signals(recorded: Mapping[str, Array], broken: Sequence[Formula], threshold: float) -> Drawing:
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
        axes.plot(time, values, color=DRIVEN, linewidth=1, marker="." if len(values) < 50 else "")
        for part in (part for part in blamed if name in part.signals):
            spans = edges[np.flatnonzero(np.diff(part.instants, prepend=False, append=False))].reshape(-1, 2)
            colour = PASSED if part.premise else FAILED
            bars = np.column_stack([spans[:, 0], np.diff(spans)]).tolist()
            axes.broken_barh(bars, (0, 1), transform=axes.get_xaxis_transform(), color=colour, alpha=0.35)
            if part.limit is not None:
                axes.axhline(part.limit, color=INK, linewidth=0.8, linestyle="--")
        finish(axes, "", name)
        axes.yaxis.label.set_fontsize(8)
    panels[-1].set_xlabel("time", fontsize=8)
    return still(figure)
