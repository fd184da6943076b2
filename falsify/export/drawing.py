"""A scenario seen from above with its dimensions, and a logged drive over the prediction."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon, Rectangle

from falsify.core.arrays import Array
from falsify.export.placement import stretch, things
from falsify.export.scenario import Export, Scenario, Trajectory, at_times, positions
from falsify.export.scoring import outlines, poses_of
from falsify.report.pictures import DRIVEN, FAILED, GREEN, INK, PASSED, framed, legend

WIDTH, HEIGHT = 7.4, 4.3
"""Of a drawing that leaves room for the rest of a printed sheet [inches]."""
MOST_DIMENSIONED = 3


def from_above(export: Export, log: Trajectory | None, moment: float) -> Figure:
    scenario, frame = export.scenario, export.scenario.frame
    origin = "the floor's corner" if frame.floor else "the car's start"
    figure, axes = framed(WIDTH, HEIGHT, f"x from {origin} [m]", "y [m]")
    shown = [frame.local(positions(export.trajectory))]
    if export.track:
        shown += list(frame.local(stretch(export)))
        for edge in frame.local(export.track.edges):
            axes.add_patch(Polygon(edge, fill=False, edgecolor=PASSED, linewidth=0.6))
        for edge in shown[1:]:
            axes.plot(*edge.T, color=INK, linewidth=1)
    # A path that is its own reference is drawn once.
    reference = [] if scenario.path[-len(scenario.reference) :] == scenario.reference else scenario.reference
    for label, table, style, colour in (
        ("opponent", scenario.opponent, "--", FAILED),
        ("path", scenario.path, "--", FAILED),
        ("reference", reference, ":", INK),
    ):
        if table:
            line = frame.local(np.array(table)[:, 1:])
            axes.plot(*line.T, style, color=colour, linewidth=1, label=label)
            if not export.track:
                shown.append(line)
    _obstacles(axes, scenario, moment if log else scenario.expected.time)
    if frame.floor:
        axes.add_patch(Rectangle((0, 0), *frame.floor, fill=False, ec=INK, linestyle="-.", label="floor"))
        shown.append(np.array([[0, 0], frame.floor]))

    _drive(axes, scenario, export.trajectory, scenario.expected.time, DRIVEN, "expected")
    if log:
        shown.append(_drive(axes, scenario, log, moment, GREEN, "logged"))
    low, high = np.vstack(shown).min(axis=0), np.vstack(shown).max(axis=0)
    if not log:
        low, high = _dimensions(axes, export, low, high)
    room = np.multiply(axes.get_position().size, (WIDTH, HEIGHT))
    left, right = (low + high) / 2 + 0.53 * np.array([[-1], [1]]) * room * ((high - low) / room).max()
    axes.set(xlim=(left[0], right[0]), ylim=(left[1], right[1]))
    axes.grid(color="#ECEEF0", linewidth=0.6)
    axes.set_axisbelow(True)
    legend(axes)
    return figure


def _obstacles(axes: Axes, scenario: Scenario, moment: float) -> None:
    """With their numbers, or the opponent at the start and at the moment."""
    if scenario.opponent:
        for centre in scenario.frame.local(at_times(scenario.opponent, np.array([0, moment]))):
            axes.add_patch(Circle(centre, scenario.opponent_radius, color=FAILED, alpha=0.6, linewidth=0))
    for number, (x, y, radius) in enumerate(scenario.obstacles, 1):
        centre = tuple(scenario.frame.local(np.array([x, y])))
        axes.add_patch(Circle(centre, radius, color=FAILED, alpha=0.6, linewidth=0))
        axes.annotate(str(number), centre, (4, 4), textcoords="offset points", fontsize=8, weight="bold")


def _drive(
    axes: Axes, scenario: Scenario, driven: Trajectory, moment: float, colour: str, label: str
) -> Array:
    """Its line, with the car's outline at the start and at the moment."""
    line = scenario.frame.local(positions(driven))
    axes.plot(*line.T, color=colour, linewidth=1.3, label=label)
    corners = outlines(poses_of(driven, np.array([0, moment])), scenario.car)[:, [0, 1, 3, 2]]
    for body, filled in zip(scenario.frame.local(corners), (False, True), strict=True):
        axes.add_patch(Polygon(body, color=colour, fill=filled, alpha=0.8, zorder=3))
    return line


def _dimensions(axes: Axes, export: Export, low: Array, high: Array) -> tuple[Array, Array]:
    """Each thing's x below the drawing and its y beside it, and the overall size opposite. Returns the bounds."""
    points = [np.array(item[1:3]) for item in things(export)]
    points = [p for p in points if np.abs(p).max() > 0.005 and (low <= p).all() and (p <= high).all()]
    points, gap = points[:MOST_DIMENSIONED], 0.05 * ((high - low) * (HEIGHT / WIDTH, 1)).max()

    def xy(along: int, value: float, level: float) -> tuple[float, float]:
        return (level, value) if along else (value, level)

    def measure(along: int, level: float, begins: float, ends: float) -> None:
        first, last = xy(along, begins, level), xy(along, ends, level)
        arrow = {"arrowstyle": "<->", "linewidth": 0.6, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 7}
        axes.annotate("", first, last, arrowprops=arrow)
        x, y = np.add(first, last) / 2 + 0.45 * gap * np.array([-along, 1 - along])
        axes.text(
            x, y, f"{abs(ends - begins):.2f}", fontsize=7, ha="center", va="center", rotation=90 * along
        )

    for along, across in ((0, 1), (1, 0)):
        measure(along, high[across] + gap * (1 + along / 2), low[along], high[along])
        roomy = (point for point in points if abs(point[along]) > 2 * gap)
        for place, point in enumerate(sorted(roomy, key=lambda p: abs(p[along])), 1):
            level = low[across] - gap * (1.2 * place + 0.3)
            measure(along, level, 0, point[along])
            for value, begins in ((0, 0), (point[along], point[across])):
                extension = np.array([xy(along, value, begins), xy(along, value, level)])
                axes.plot(*extension.T, color=INK, linewidth=0.3)
    return low - gap * (1.2 * len(points) + 1), high + 2 * gap
