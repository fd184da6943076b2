"""A lap without obstacles, whose states are the starts of scenarios."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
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
    pace: Array | None = None
    """The speed along the line at each point, for a controller that is not told one [m/s]."""
    controllers: Mapping[int, bytes] = MappingProxyType({})
    """For some of the points, the user's controller as it was there, pickled."""

    def __str__(self) -> str:
        if self.error:
            return "errored"
        stations = ", ".join(f"{station:.0f} m" for station, _ in self.incidents[:10])
        return f"incidents at {stations}" if stations else "clean"


def on_line(course: Course, car: Vehicle) -> Array:
    """For each point, the state (7,) of a car that keeps to the line and its speed."""
    heading = np.arctan2(-course.normal[:, 0], course.normal[:, 1])
    steer = np.clip(np.arctan(car.wheelbase * course.curvature), -car.max_steer, car.max_steer)
    return np.column_stack(
        [course.line, heading, course.speed, 0 * steer, course.speed * course.curvature, steer]
    )


def drive_lap(course: Course, car: Vehicle, run: Callable[[Array, float], Mapping[str, Array]]) -> Lap:
    """`run` drives one window from a state and its index. Where the controller cannot, starts are on the line."""
    count, planned = len(course.line), on_line(course, car)
    starts, incidents, speeds = planned.copy(), [], []
    one_width = course.track.width * count / course.track.length

    # It sets off two seconds early, so as to have settled at the start of the lap.
    index = float(np.floor(course.index_at(np.array(-min(2.0, course.lap_time / 2))))) - count
    state = planned[int(index)]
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
            state = planned[int(index) % count]
    starts[:, 2] = (starts[:, 2] + np.pi) % (2 * np.pi) - np.pi
    return Lap(starts, incidents, round(float(np.median(speeds or 0)), 2), error)
