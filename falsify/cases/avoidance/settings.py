"""The settings of `system=sqp` and its controller."""

from pydantic import PositiveFloat

from falsify.core.section import Choice, SystemChoice, setting
from falsify.requirements.settings import BuiltInRequirements, requirements_over

GRAZE = 0.001
"""An optimal path touches the obstacles, so a collision is an overlap of more than this [m]."""


class AvoidanceConfig(SystemChoice):
    """A unicycle follows a semicircle among obstacles."""

    factory = "falsify.cases.avoidance.system:Avoidance.build"
    exporter = "falsify.cases.avoidance.export"
    controllers = ("sqp", "custom", "program")
    priors = {"static": ("npo", "uniform")}
    run_defaults = {"budget": 600, "analysis": {"budget": 1000}}

    name: str = "sqp"
    threshold: PositiveFloat = setting(1.5, "On the sum of the squared distances from the reference [m^2].")
    radius: PositiveFloat = setting(3.0, "Of the semicircle [m].")
    width: PositiveFloat = setting(1.4, "Of the track on which obstacles lie [m].")
    steps: int = setting(40, "In one scenario.", ge=4, le=200)
    dt: PositiveFloat = setting(0.2, "The time between them [s].")
    control_limit: PositiveFloat = setting(2.0, "On the speed [m/s] and on the turn rate [rad/s].")
    requirements: BuiltInRequirements = requirements_over(
        tracking="always total_error <= threshold", no_collision=f"always clearance >= -{GRAZE}"
    )


class SqpConfig(Choice):
    """A trajectory optimiser, for `system=sqp`."""

    factory = "falsify.cases.avoidance.sqp:build"
    tuned_only_by_name = ("tolerance",)

    name: str = "sqp"
    control_weight: PositiveFloat = setting(0.05, "On the squared controls, against 1 for the distance.")
    tolerance: float = setting(1e-8, "On a converged plan's violations and residual.", ge=1e-9, le=1e-2)
    max_iterations: int = setting(200, "From each of the three starting guesses.", ge=1, le=10_000)


OPTIONS = {"system": [AvoidanceConfig], "controller": [SqpConfig]}
