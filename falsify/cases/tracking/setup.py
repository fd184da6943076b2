"""What the system tells a controller when it is built."""

from typing import NamedTuple

from falsify.cases.tracking.bicycle import Bicycle


class Tracking(NamedTuple):
    """For `system=lqr`. The action is a steering angle [rad] and an acceleration [m/s^2]."""

    dt: float
    vehicle: Bicycle
