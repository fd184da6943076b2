"""The settings of `system=mppi`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from falsify.cases.racing.kinds import KINDS
from falsify.core.section import AbsolutePath, SystemChoice, setting
from falsify.requirements.settings import BuiltInRequirements, requirements_over

Direction = Literal["clockwise", "counter-clockwise"]
Yaw = Literal["applied", "ignored"]
_COUNTER_CLOCKWISE = ("counterclockwise", "counter_clockwise", "anticlockwise", "anti-clockwise")
_Spelling = BeforeValidator(lambda value: "counter-clockwise" if value in _COUNTER_CLOCKWISE else value)


class RaceConfig(SystemChoice):
    """A car races on a track with obstacles, or with an opponent (`ev=sequence`)."""

    factory = "falsify.cases.racing.system:Race.build"
    exporter = "falsify.cases.racing.export"
    controllers = ("mppi", "follow_the_gap", "custom", "program")
    disturbable = KINDS
    priors = {"static": ("npo", "uniform"), "sequence": ("vae", "fourier", "parametric")}
    run_defaults = {"budget": 500, "analysis": {"budget": 4000}}
    former_defaults = {"steps": 100, "dt": 0.05, "guide": "nearest"}

    name: str = "mppi"
    track: AbsolutePath | None = setting(
        None, "A centre line, AutoRally costmap or map YAML. The default is an oval."
    )
    track_width: float | None = setting(
        None, "From edge to edge, for a line without widths [m].", ge=0.05, le=100
    )
    direction: Annotated[Direction | None, _Spelling] = setting(
        None, "clockwise or counter-clockwise. The default is that of the table, or of a line beside the map."
    )
    reverse: bool = setting(False, "Whether to drive the other way round.")
    origin_yaw: Yaw | None = setting(
        None,
        "Whether a map's yaw is applied or ignored. It is applied unless a line beside the map shows otherwise.",
    )
    vehicle: Literal["f1tenth", "autorally", "full_size"] | None = setting(
        None,
        "f1tenth, autorally or full_size. The default follows from the file's format or the track's width.",
    )
    car: dict[str, Any] | AbsolutePath | None = setting(
        None, "Any of the vehicle's parameters, by our names or the gym's, or a YAML file with them."
    )
    model: Literal["pacejka", "gym"] | None = setting(
        None,
        "Of the car: pacejka, or gym for the F1Tenth gym's. That is the default for a racer for the gym.",
    )
    contact: Literal["body", "axles"] | None = setting(
        None,
        "What hits walls and obstacles: the body, or with model=gym by default only its part between the axles.",
    )
    start: tuple[float, float, float] | AbsolutePath | None = setting(
        None, "Where a lap from rest begins: [x, y, heading], or a raceline's file for its first point."
    )
    section: tuple[float, float] | None = setting(None, "[from, to] along the lap, for the scenarios [m].")
    opponent: bool = setting(False, "Whether a second car races too. Its ways are searched as disturbances.")
    speed: float | None = setting(
        None,
        "On the straights [m/s]. The default is the vehicle's, or the own pace of a racer for the gym.",
        ge=0.5,
        le=100,
    )
    steps: int | None = setting(
        None,
        "The controller's steps in one scenario. The default is 100, or 5 s of a racer for the gym.",
        ge=2,
        le=10_000,
    )
    dt: float | None = setting(
        None,
        "The time between them [s]. The default is 0.05, or 0.01 for a racer for the gym.",
        ge=0.005,
        le=0.1,
    )
    threshold: float = setting(0.0, "At -0.1, passing within 0.1 m of anything is a failure.", le=0)
    guide: Literal["gap", "nearest", "all"] = setting(
        "gap", "Gradients close a pair of obstacles to a tight gap, or move only the nearest, or all."
    )
    gradient: Literal["auto", "exact"] = setting(
        "auto",
        "With auto they hold the car's path fixed, unless ev.count=0 or you have your own requirements.",
    )
    requirements: BuiltInRequirements = requirements_over(
        no_collision="always clearance >= -threshold",
        on_track="always edge_clearance >= -threshold",
        progress="always eventually[0,1] speed > 0.2 * planned_speed",
    )

    def as_found(self, stored: Mapping[str, Any], facts: Mapping[str, Any]) -> "RaceConfig":
        from falsify.cases.racing.circuit import as_found

        return as_found(self, stored, facts)


OPTIONS = {"system": [RaceConfig]}
