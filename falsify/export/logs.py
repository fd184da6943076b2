"""A logged drive, put on the scenario's clock and moved to the car's centre: most tools log the rear axle."""

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.export.scenario import Export, Scenario, Trajectory, at_times, positions
from falsify.export.settings import Point
from falsify.readers.log import Log

LONGEST_GAP = 0.25
"""Between rows [s]: a bend taken in that time is a few centimetres from its chord."""
PROMPT = 0.25
"""A car that seems to set off within this time of the log's first row is taken to have set off then [s]."""
LONGEST = 10.0
"""A log is read for this many times the scenario's duration."""
IN_PLACE = 0.05
"""A log that starts this near to where a point of the car should start is of that point [m]."""
LEAST_AGREEMENT = 0.9
"""The mean cosine between a logged heading and the direction of travel, in the right units and sense."""


def on_scenario_clock(log: Log, export: Export, began: float | None) -> tuple[Trajectory, float]:
    """The drive from time 0, and the log's own time of that moment."""
    scenario, car = export.scenario, export.scenario.car
    longest = max(LONGEST_GAP, 1.01 * scenario.dt)
    if (usual := np.median(np.diff(log.time))) > longest:
        raise InputError(
            f"{log.path} has a row every {usual:.3g} s. Log at 10 Hz or more; if the time is not in seconds, "
            "head it time_ms, time_us or time_ns."
        )
    if not scenario.run_up:
        log = _from_the_players_start(log, export, began)
    if began is None:
        began = _setting_off(log, export)
    elif not log.time[0] - LONGEST_GAP <= began < log.time[-1]:
        raise InputError(f"began={began:g} is not within {log.path}: {log.time[0]:g} to {log.time[-1]:g} s.")
    later = log.time[(log.time > began) & (log.time <= began + LONGEST * scenario.duration)]
    if not len(later):
        raise InputError(f"{log.path} has no row in the {scenario.duration:g} s after {began:g} s.")
    times = np.append(began, later)
    points = at_times(np.column_stack([log.time, log.points]), times)
    if (off := np.linalg.norm(points[0] - scenario.start[:2])) > 2 * car.length:
        raise InputError(
            f"{log.path} starts at ({points[0, 0]:.2f}, {points[0, 1]:.2f}), {off:.2f} m from the start of "
            f"{scenario.name}. Log the car's position in the map's frame, in metres; if it was driven to the "
            "start, give the time of setting off as began=SECONDS."
        )
    waits, steps = np.diff(times), _steps(points)
    holes = ((waits > longest) & (steps > car.length / 10)) | (steps > car.length + 4 * car.cruise * waits)
    if holes.any():
        row = holes.argmax()
        if times[row] < began + scenario.duration:
            raise InputError(
                f"{log.path} jumps {steps[row]:.2f} m in {waits[row]:.3g} s after {times[row]:.2f} s, which could "
                "hide a crash or feign one. Remove a false position, or end the log there."
            )
        times, points = times[: row + 1], points[: row + 1]
    heading = _headings(points, car.length / 4, scenario.start[2])
    if log.heading is not None:
        heading = _logged_headings(log, times, points, heading)
    return {"time": times - began, "x": points[:, 0], "y": points[:, 1], "heading": heading}, began


def possible_points(first: Array, scenario: Scenario) -> list[Point]:
    """Those that a log with this first position may hold, likeliest first. There is one if that settles it."""
    x, y, heading = scenario.start
    ahead = float((first[0] - x) * np.cos(heading) + (first[1] - y) * np.sin(heading))
    if abs(ahead) <= IN_PLACE:
        return ["centre"]
    from_axle = abs(ahead + scenario.car.rear)
    # A player puts the car exactly in its place. A car at rest is set down by hand, and may stand an axle back.
    if not scenario.run_up and from_axle <= IN_PLACE:
        return ["rear_axle"]
    usual: list[Point] = ["rear_axle", "centre"] if from_axle < abs(ahead) else ["centre", "rear_axle"]
    return [*usual, round(ahead, 2)]


def centred(driven: Trajectory, point: Point, scenario: Scenario) -> Trajectory:
    car, heading = scenario.car, driven["heading"]
    named = {"centre": 0.0, "rear_axle": -car.rear, "front_axle": car.front, "front_bumper": car.length / 2}
    ahead = named[point] if isinstance(point, str) else point
    return driven | {"x": driven["x"] - ahead * np.cos(heading), "y": driven["y"] - ahead * np.sin(heading)}


def _from_the_players_start(log: Log, export: Export, began: float | None) -> Log:
    """A player may write its first row after one step, in which a car at speed covers an axle's distance."""
    late = log.time[0] - (began or 0.0)
    if not 0 < late <= LONGEST_GAP:
        return log
    # The mean speed before the first row lies between the scenario's first speed and the first logged step's.
    step, start = log.time[1] - log.time[0], export.trajectory["speed"][0]
    speed = np.interp(late / 2, [0, late + step / 2], [start, (log.points[1, 0] - log.points[0, 0]) / step])
    first = log.points[0] - [late * speed, 0]
    if began is None and len(possible_points(first, export.scenario)) > 1:
        return log  # The clock just happens to start there.
    heading = None if log.heading is None else np.append(log.heading[0], log.heading)
    return Log(log.path, np.append(began or 0.0, log.time), np.vstack([first, log.points]), heading)


def _steps(points: Array) -> Array:
    return np.linalg.norm(np.diff(points, axis=0), axis=1)


def _setting_off(log: Log, export: Export) -> float:
    """The log and the prediction are matched where each has first gone half a car's length."""

    def reached(time: Array, points: Array) -> float | None:
        away = np.linalg.norm(points - points[0], axis=1) - export.scenario.car.length / 2
        row = int((away > 0).argmax())
        return float(np.interp(0, away[row - 1 : row + 1], time[row - 1 : row + 1])) if row else None

    logged = reached(log.time, log.points)
    expected = reached(export.trajectory["time"], positions(export.trajectory))
    if logged is None or expected is None or not export.scenario.run_up:
        return float(log.time[0])
    return logged - expected if logged - expected > log.time[0] + PROMPT else float(log.time[0])


def _headings(points: Array, reach: float, first: float) -> Array:
    """Of the chord between points about `reach` apart, so that the jitter of a standing car turns nothing."""
    kept, place = [0], points @ [1, 1j]
    for row, here in enumerate(place.tolist()):
        if abs(here - place[kept[-1]]) >= reach:
            kept.append(row)
    rows = np.array(kept)
    bearings = np.unwrap(np.append(first, np.angle(np.diff(place[rows]))))
    return np.interp(np.arange(len(points)), np.append(0, (rows[1:] + rows[:-1]) / 2), bearings)


def _logged_headings(log: Log, times: Array, points: Array, of_travel: Array) -> Array:
    assert log.heading is not None
    heading = np.interp(times, log.time, np.unwrap(log.heading))
    agreement = np.average(np.cos(heading - of_travel)[1:], weights=_steps(points) + 1e-9)
    if agreement < LEAST_AGREEMENT:
        raise InputError(
            f"{log.path}: the heading does not point the way that the car moves. Give it counter-clockwise from +x, "
            "in radians or under the name heading_deg, or remove the column."
        )
    # The F1Tenth gym sets the heading to 0 at a crash, and no car turns that fast.
    jumps = np.flatnonzero(np.abs(np.diff(heading)) > 0.05 + 10 * np.diff(times))
    if len(jumps):
        heading[jumps[0] + 1 :] = (of_travel + (heading - of_travel)[jumps[0]])[jumps[0] + 1 :]
    return heading
