"""The course that a race's settings give, and the space of obstacles on it."""

from typing import Any

import numpy as np

from falsify.cases.racing import opponent_path
from falsify.cases.racing.windows import RUN_OUT, RUN_UP, Stretch, WindowObstacles
from falsify.core.errors import InputError
from falsify.core.space import Space
from falsify.geometry.course import Course
from falsify.geometry.track import Track
from falsify.vehicles.single_track import GRAVITY, Vehicle

PASSABLE = 1.5
"""The narrowest gap that a racer must take rather than stop, in car widths. The witness seldom gets through less."""
ROOMY = 6.5
"""On a track of fewer car widths than this, the default speed is lower."""
CORNERING, BRAKING = 0.55, 0.4
"""The shares of the car's limits that the planned speeds use."""


def planned_course(track: Track, car: Vehicle, vehicle: str, speed: float | None) -> tuple[Course, float]:
    """With the speed on its straights [m/s]. `vehicle` is the car's name."""
    if (narrowest := (track.left + track.right).min()) < PASSABLE * car.width:
        raise InputError(
            f"The track narrows to {narrowest:.2f} m, too little for system.vehicle={vehicle}, which is "
            f"{car.width} m wide. Choose a smaller vehicle, or check that the track is in metres."
        )
    speed = speed or car.cruise * min(1.0, np.sqrt(track.width / (ROOMY * car.width)))
    grip = car.friction * GRAVITY
    return Course.plan(track, speed, CORNERING * grip, BRAKING * min(grip, car.max_accel)), speed


def scene(
    ev: Any, course: Course, stretch: Stretch, car: Vehicle, speed: float, duration: float
) -> tuple[Space, float]:
    """The space that the settings of the `ev` describe, and the radius of its obstacles [m]."""
    if (latest := min(duration - RUN_OUT, course.lap_time - 0.5)) < RUN_UP + 0.1:
        raise InputError(
            f"A scenario needs {RUN_UP + RUN_OUT + 0.1:.1f} s, and a lap {RUN_UP + 0.6:.1f} s, but they last "
            f"{duration:.1f} and {course.lap_time:.1f} s. Raise system.steps or lower system.speed."
        )
    moving, width = ev.name == "sequence", course.track.width
    radius = ev.radius or (0.6 * car.length if moving else 0.2 * width)
    if radius >= width:
        raise InputError(f"ev.radius={radius} blocks the track, {width:.1f} m wide, wherever it lies.")
    if moving:
        return opponent_path.paths(stretch, ev.points, duration, ev.speed or speed / 2, radius), radius
    if not ev.count:
        return stretch.stations(), radius
    low, high = np.tile(stretch.low, (ev.count, 1)), np.tile(stretch.high, (ev.count, 1))
    return WindowObstacles(low, high, stretch, radius, latest - RUN_UP), radius
