"""What the system tells a controller when it is built."""

from typing import NamedTuple

from falsify.geometry.course import Course
from falsify.vehicles.single_track import Vehicle


class Racing(NamedTuple):
    """For `system=mppi`. The action is a steering angle [rad] and an acceleration [m/s^2]."""

    dt: float
    vehicle: Vehicle
    course: Course
    obstacle_radius: float
