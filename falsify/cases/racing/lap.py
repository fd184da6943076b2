"""A lap without obstacles, whose states are the starts of scenarios."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.geometry.course import Course
from falsify.vehicles.single_track import Vehicle


class Lap(NamedTuple):
    starts: Array
    """For each of the track's points, the car's state (7,) as it passed there."""
    incidents: list[tuple[float, bool]]
    """The stations [m] at which it was put back on the line, and whether it had stopped, not left the track."""
    speed: float = 0.0
    """The median over the time that it drove on the track [m/s]."""
    error: str = ""
    """What the controller raised, if it did. The lap was then given up."""

    def __str__(self) -> str:
        if self.error:
            return "errored"
        stations = ", ".join(f"{station:.0f} m" for station, _ in self.incidents[:10])
        return f"incidents at {stations}" if stations else "clean"


def drive_lap(course: Course, car: Vehicle, run: Callable[[Array, float], Mapping[str, Array]]) -> Lap:
    """`run` drives one window from a state and its index. Where the controller cannot, starts are on the line."""
    count = len(course.line)
    heading = np.arctan2(-course.normal[:, 0], course.normal[:, 1])
    steer = np.clip(np.arctan((car.front + car.rear) * course.curvature), -car.max_steer, car.max_steer)
    on_line = np.column_stack(
        [course.line, heading, course.speed, 0 * steer, course.speed * course.curvature, steer]
    )
    starts, incidents, speeds = on_line.copy(), [], []
    one_width = course.track.width * count / course.track.length

    # It sets off two seconds early, so as to have settled at the start of the lap.
    index = float(np.floor(course.index_at(np.array(-min(2.0, course.lap_time / 2))))) - count
    state = on_line[int(index)]
    while index < count:
        window = run(state, index)
        states, indices = window["states"], window["indices"]
        if error := str(window.get("message", "")):
            break
        sound = (window["edge"] >= 0) & np.isfinite(states).all(axis=1)
        speeds += states[np.logical_and.accumulate(sound), 3].tolist()
        if sound.all() and indices[-1] > index + one_width / 2:
            passed = np.arange(max(int(np.ceil(index)), 0), min(int(np.ceil(indices[-1])), count))
            starts[passed] = states[np.searchsorted(np.maximum.accumulate(indices), passed)]
            state, index = states[-1], float(indices[-1])
        else:
            reached = max(index, float(indices[np.logical_and.accumulate(sound)].max(initial=index)))
            incidents.append((float(course.track.stations[int(reached) % count]), bool(sound.all())))
            index = float(np.ceil(reached + 2 * one_width))
            state = on_line[int(index) % count]
    starts[:, 2] = (starts[:, 2] + np.pi) % (2 * np.pi) - np.pi
    return Lap(starts, incidents, round(float(np.median(speeds or 0)), 2), error)
