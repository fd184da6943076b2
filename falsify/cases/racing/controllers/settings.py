"""The settings of the built-in controllers of `system=mppi`."""

from pydantic import NonNegativeFloat, PositiveFloat

from falsify.closed_loop.settings import LidarConfig
from falsify.core.section import Choice, setting


class MppiConfig(Choice):
    """Model predictive path integral control, for `system=mppi`."""

    factory = "falsify.cases.racing.controllers.mppi:build"

    name: str = "mppi"
    samples: int = setting(256, "Rollouts in each step, rounded up to a multiple of four.", ge=2, le=16_384)
    horizon: int = setting(20, "Steps in each rollout. They grow from system.dt to 0.1 s.", ge=2, le=500)
    temperature: PositiveFloat = setting(5.0, "Rollouts are weighted by exp(-cost / temperature).")
    steer_noise: PositiveFloat = setting(0.8, "As a share of the angle that would saturate the tyres.")
    accel_noise: PositiveFloat = setting(0.3, "As a share of the vehicle's limit.")
    track_weight: NonNegativeFloat = setting(3.0, "On the squared offset from the line, in half-widths.")
    speed_weight: NonNegativeFloat = setting(300.0, "On the squared speed error, in top speeds.")
    slip_weight: NonNegativeFloat = setting(10.0, "On the squared sideways speed, in top speeds.")
    crash_weight: NonNegativeFloat = setting(30.0, "On the squared intrusion into the margin, in margins.")
    margin: PositiveFloat = setting(0.6, "The room to keep from edges and obstacles, in vehicle widths.")


class FollowTheGapConfig(LidarConfig):
    """Steers for the deepest opening in a lidar scan, for `system=mppi`."""

    factory = "falsify.cases.racing.controllers.follow_the_gap:build"

    name: str = "follow_the_gap"
    beams: int = setting(128, "Of the lidar scan.", ge=8, le=4096)
    field_of_view: float = setting(3.14, "Of the scan [rad].", gt=0, le=LidarConfig.WIDEST)
    bubble: PositiveFloat = setting(1.3, "The room kept to each side of the car's axis, in vehicle widths.")
    lookahead: PositiveFloat = setting(0.4, "The time in which it turns into the gap [s].")
    grip: float = setting(0.5, "The share of the tyres' friction that it plans to use.", gt=0, le=1)


OPTIONS = {"controller": [MppiConfig, FollowTheGapConfig]}
