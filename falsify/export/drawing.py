"""A scenario seen from above with its dimensions, and a logged drive over the prediction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon, Rectangle

from falsify.export.placement import stretch, things
from falsify.export.scenario import Export, Scenario, Trajectory, at_times, positions
from falsify.export.scoring import poses_of
from falsify.geometry.collision import outline
from falsify.geometry.track import at_index
from falsify.report.pictures import DRIVEN, FAILED, GREEN, INK, PASSED, framed, legend

WIDTH, HEIGHT = 7.4, 4.3
"""Of a drawing that leaves room for the rest of a printed sheet [inches]."""
MOST_DIMENSIONED = 4


def from_above(export: Export, log: Trajectory | None, moment: float) -> Figure:
    """The view holds every line and the floor. What is added as a plain artist may reach beyond it."""
    scenario, frame = export.scenario, export.scenario.frame
    origin = "the floor's corner" if frame.floor else "the car's start"
    figure, axes = framed(WIDTH, HEIGHT, f"x from {origin} [m]", "y [m]")
    if export.track:
        for edge, used in zip(frame.local(export.track.edges), frame.local(stretch(export)), strict=True):
            axes.add_artist(Polygon(edge, fill=False, edgecolor=PASSED, linewidth=0.6))
            axes.plot(*used.T, color=INK, linewidth=1)
    # A path that is its own reference is drawn once.
    reference = [] if scenario.path[-len(scenario.reference) :] == scenario.reference else scenario.reference
    for label, table, style, colour in (
        ("opponent", scenario.opponent, "--", FAILED),
        ("path", scenario.path, "--", FAILED),
        ("reference", reference, ":", INK),
    ):
        if table:
            axes.plot(*frame.local(np.array(table)[:, 1:]).T, style, color=colour, linewidth=1, label=label)
    _patches(axes, export)
    _obstacles(axes, scenario, moment if log else scenario.expected.time)
    if frame.floor:
        axes.add_patch(Rectangle((0, 0), *frame.floor, fill=False, ec=INK, linestyle="-.", label="floor"))
    _drive(axes, scenario, export.trajectory, scenario.expected.time, DRIVEN, "expected")
    if log:
        _drive(axes, scenario, log, moment, GREEN, "logged")
    else:
        _dimensions(axes, export)
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid(color="#ECEEF0", linewidth=0.6)
    axes.set_axisbelow(True)
    legend(axes)
    return figure


def _patches(axes: Axes, export: Export) -> None:
    track = export.track
    for patch in export.scenario.patches:
        assert track
        stations = patch.station + patch.length * np.linspace(-0.5, 0.5, 50)
        left, right = (at_index(edge, stations * len(edge) / track.length) for edge in track.edges)
        corners = export.scenario.frame.local(np.vstack([left, right[::-1]]))
        axes.add_patch(Polygon(corners, color=DRIVEN, alpha=0.2, lw=0, label=f"{patch.friction:.0%} grip"))


def _obstacles(axes: Axes, scenario: Scenario, moment: float) -> None:
    """With their numbers, or the opponent at the start and at the moment."""
    if scenario.opponent_heading:
        corners = outline(
            scenario.opponent_poses(np.array([0, moment])), scenario.car.length, scenario.car.width
        )
        for body, filled in zip(scenario.frame.local(corners[:, [0, 1, 3, 2]]), (False, True), strict=True):
            axes.add_artist(Polygon(body, color=FAILED, fill=filled, alpha=0.8))
    elif scenario.opponent:
        for centre in scenario.frame.local(at_times(scenario.opponent, np.array([0, moment]))):
            axes.add_artist(Circle(centre, scenario.opponent_radius, color=FAILED, alpha=0.6, linewidth=0))
    for number, (x, y, radius) in enumerate(scenario.obstacles, 1):
        centre = tuple(scenario.frame.local(np.array([x, y])))
        axes.add_artist(Circle(centre, radius, color=FAILED, alpha=0.6, linewidth=0))
        axes.annotate(str(number), centre, ha="center", va="center", fontsize=8, weight="bold")


def _drive(axes: Axes, scenario: Scenario, drive: Trajectory, moment: float, colour: str, label: str) -> None:
    """Its line, with the car's outline at the start and at the moment."""
    axes.plot(*scenario.frame.local(positions(drive)).T, color=colour, linewidth=1.3, label=label)
    corners = outline(poses_of(drive, np.array([0, moment])), scenario.car.length, scenario.car.width)
    for body, filled in zip(scenario.frame.local(corners[:, [0, 1, 3, 2]]), (False, True), strict=True):
        axes.add_patch(Polygon(body, color=colour, fill=filled, alpha=0.8, zorder=3))


def _dimensions(axes: Axes, export: Export) -> None:
    """The overall size, and the places of the first few things, each on a leader of its own length."""
    axes.set_title(f"{axes.dataLim.width:.2f} by {axes.dataLim.height:.2f} m", loc="right", fontsize=8)
    style: dict[str, Any] = {
        "arrowprops": {"arrowstyle": "-", "linewidth": 0.4},
        "fontsize": 7,
        "ha": "center",
        "bbox": {"color": "white", "alpha": 0.8, "pad": 0.5},
    }
    for place, (_, x, y, _) in enumerate(things(export)[:MOST_DIMENSIONED]):
        offset = 0, (-1) ** place * (22 + 6 * place)
        axes.annotate(f"({x:z.2f}, {y:z.2f})", (x, y), offset, textcoords="offset points", **style)
