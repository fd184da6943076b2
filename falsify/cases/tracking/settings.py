"""The settings of `system=lqr` and its controllers."""

from pydantic import NonNegativeFloat, PositiveFloat

from falsify.core.section import Choice, SystemChoice, setting
from falsify.ev.disturbances import CHANNELS, START
from falsify.requirements.settings import BuiltInRequirements, requirements_over


class TrackingConfig(SystemChoice):
    """A bicycle follows a timed reference path."""

    factory = "falsify.cases.tracking.system:PathTracking.build"
    exporter = "falsify.cases.tracking.export"
    disturbable = CHANNELS | START
    controllers = ("lqr", "pure_pursuit", "custom", "program")
    priors = {"sequence": ("vae", "fourier", "parametric")}
    run_defaults = {"analysis": {"budget": 2000}}

    name: str = "lqr"
    threshold: PositiveFloat = setting(200.0, "On the sum of the squared distances from the path [m^2].")
    dt: float = setting(0.1, "The time between the path's points [s].", ge=0.001, le=1)
    wheelbase: PositiveFloat = setting(2.7, "Of the bicycle [m].")
    max_steer: float = setting(0.45, "Its largest steering angle [rad].", gt=0, le=1.2)
    max_accel: PositiveFloat = setting(2.0, "Its largest acceleration [m/s^2].")
    requirements: BuiltInRequirements = requirements_over(tracking="always total_error <= threshold")


class LqrConfig(Choice):
    """Speed and steering LQR, for `system=lqr`. Each weight is on a square in SI units."""

    factory = "falsify.cases.tracking.lqr:build"

    name: str = "lqr"
    lateral_weight: PositiveFloat = setting(1.0, "On the sideways error.")
    heading_weight: PositiveFloat = setting(1.0, "On the heading error.")
    steer_weight: PositiveFloat = setting(1.0, "On the steering angle.")
    lag_weight: PositiveFloat = setting(1.0, "On the distance behind or ahead of the reference.")
    speed_weight: PositiveFloat = setting(1.0, "On the speed error.")
    accel_weight: PositiveFloat = setting(1.0, "On the acceleration.")


class PurePursuitConfig(Choice):
    """Pure pursuit of a point later on the path, for `system=lqr`."""

    factory = "falsify.cases.tracking.pure_pursuit:build"

    name: str = "pure_pursuit"
    preview: PositiveFloat = setting(0.4, "How much later the pursued point is [s].")
    lag_gain: NonNegativeFloat = setting(1.0, "Acceleration for each metre behind the reference.")
    speed_gain: NonNegativeFloat = setting(1.7, "Acceleration for each m/s below the reference.")


OPTIONS = {"system": [TrackingConfig], "controller": [LqrConfig, PurePursuitConfig]}
