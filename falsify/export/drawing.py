"""A scenario seen from above with its dimensions, and a logged drive over the prediction."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon, Rectangle

from falsify.core.arrays import Array
from falsify.export.placement import stretch, things
from falsify.export.scenario import Export, Trajectory, at_times, positions
from falsify.export.scoring import poses_of
from falsify.report.pictures import DRIVEN, FAILED, INK, PASSED, framed, legend
from falsify.vehicles.single_track import VEHICLES

LOGGED = "#009E73"
WIDTH, HEIGHT, MOST_DIMENSIONED = 7.4, 4.3, 3


def draw(export: Export, log: tuple[Trajectory, float] | None = None) -> Figure:
    """`log` is a drive, and the time at which to show its car."""
    if export.scenario.kind == "following":
        return _following(export, log[0] if log else None)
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
    for label, table, style in (
        ("opponent", scenario.opponent, "--"),
        ("path", scenario.path, "--"),
        ("reference", scenario.reference * (scenario.kind == "plan"), ":"),
    ):
        if table:
            line = frame.local(np.array(table)[:, 1:])
            axes.plot(*line.T, style, color=INK if style == ":" else FAILED, linewidth=1, label=label)
            shown += [line] * (not export.track)
    circles = scenario.circles
    if scenario.opponent:
        centres = at_times(scenario.opponent, np.array([0, log[1] if log else scenario.expected.time]))
        circles = np.column_stack([centres, np.full(2, scenario.opponent_radius)])
    for number, (centre, radius) in enumerate(
        zip(frame.local(circles[:, :2]), circles[:, 2], strict=True), 1
    ):
        axes.add_patch(Circle(centre, radius, color=FAILED, alpha=0.6, linewidth=0))
        if scenario.obstacles:
            axes.annotate(str(number), centre, (4, 4), textcoords="offset points", fontsize=8, weight="bold")
    if frame.floor:
        axes.add_patch(
            Rectangle((0, 0), *frame.floor, fill=False, edgecolor=INK, linestyle="-.", label="floor")
        )
        shown.append(np.array([[0, 0], frame.floor]))

    _drive(axes, export, export.trajectory, scenario.expected.time, DRIVEN, "expected")
    if log:
        shown.append(_drive(axes, export, *log, LOGGED, "logged"))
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


def _drive(axes: Axes, export: Export, driven: Trajectory, moment: float, colour: str, label: str) -> Array:
    """Its line, with the car's outline at the start and at the moment."""
    frame, car = export.scenario.frame, VEHICLES[export.scenario.vehicle]
    line = frame.local(positions(driven))
    axes.plot(*line.T, color=colour, linewidth=1.3, label=label)
    body = np.array([1, 1, -1, -1]) * car.length / 2 + 1j * np.array([1, -1, -1, 1]) * car.width / 2
    for filled, (x, y, heading) in enumerate(poses_of(driven, np.array([0, moment]))):
        corners = x + 1j * y + body * np.exp(1j * heading)
        outline = frame.local(np.column_stack([corners.real, corners.imag]))
        axes.add_patch(Polygon(outline, color=colour, fill=bool(filled), alpha=0.8, zorder=3))
    return line


def _dimensions(axes: Axes, export: Export, low: Array, high: Array) -> tuple[Array, Array]:
    """Each thing's x below the drawing and its y beside it, and the overall size opposite. Returns the bounds."""
    points = [np.array(item[1:3]) for item in things(export)]
    points = [p for p in points if np.abs(p).max() > 0.005 and (low <= p).all() and (p <= high).all()]
    points, gap = points[:MOST_DIMENSIONED], 0.05 * ((high - low) * (HEIGHT / WIDTH, 1)).max()

    def measure(along: int, level: float, begins: float, ends: float) -> None:
        first, last = ((level, end) if along else (end, level) for end in (begins, ends))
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
                extension = ([value, value], [begins, level])[:: 1 - 2 * along]
                axes.plot(*extension, color=INK, linewidth=0.3)
    return low - gap * (1.2 * len(points) + 1), high + 2 * gap


def _following(export: Export, log: Trajectory | None) -> Figure:
    scenario, figure = export.scenario, Figure(figsize=(WIDTH, HEIGHT), layout="constrained")
    speeds, gaps = figure.subplots(2, sharex=True)
    speeds.plot([row[0] for row in scenario.opponent], scenario.lead_speed, "--", color=FAILED, label="lead")
    for driven, colour, label in ((export.trajectory, DRIVEN, "ego, expected"), (log, LOGGED, "ego, logged")):
        if driven:
            time, x = driven["time"], driven["x"]
            speeds.plot(time, driven.get("speed", np.gradient(x, time)), color=colour, label=label)
            gap = at_times(scenario.opponent, time)[:, 0] - x - VEHICLES[scenario.vehicle].length
            gaps.plot(time, gap, color=colour)
    gaps.axhline(-scenario.threshold, color=INK, linewidth=0.8, linestyle=":")
    speeds.set(ylabel="speed [m/s]")
    gaps.set(xlabel="time [s]", ylabel="gap [m]")
    legend(speeds)
    return figure
