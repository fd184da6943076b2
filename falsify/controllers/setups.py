"""What each kind of system tells a controller when it is built."""

from typing import ClassVar, NamedTuple

from falsify.core.arrays import Array
from falsify.core.controller import pytree
from falsify.dynamics.bicycle import Bicycle
from falsify.dynamics.single_track import Vehicle
from falsify.geometry.course import Course


class Racing(NamedTuple):
    """For `system=mppi`. The action is a steering angle [rad] and an acceleration [m/s^2]."""

    dt: float
    vehicle: Vehicle
    course: Course
    obstacle_radius: float


class Tracking(NamedTuple):
    """For `system=lqr`. The action is a steering angle [rad] and an acceleration [m/s^2]."""

    dt: float
    vehicle: Bicycle


class Planning(NamedTuple):
    """For `system=sqp`. The action is a speed [m/s] and a turn rate [rad/s], each within `limit`."""

    dt: float
    limit: float
    reference: Array
    obstacle_radius: float


@pytree
class Following:
    """For `system=acc`. The action is one number: an acceleration [m/s^2], which acts after `delay`."""

    dt: float
    accel: tuple[float, float]
    delay: float

    action_shape: ClassVar[tuple[int, ...]] = ()
    inputs: ClassVar[tuple[str, ...]] = ("gap", "ego_speed", "lead_speed")
    """A plain function of these may stand in for a class."""
