"""The settings of `falsify deploy`, `falsify drive` and `falsify score`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from falsify.core.reference import reference_if
from falsify.core.section import REQUIRED, AbsolutePath, Section, setting
from falsify.core.settings import OUT

MOST_EXPORTS = 500
TargetName = Annotated[str, reference_if(lambda text: ":" in text or text.endswith(".py"))]
Point = Literal["centre", "rear_axle", "front_axle", "front_bumper"] | float
"""Of a car. A number is the distance ahead of the centre [m]."""
Side = Annotated[float, Field(ge=1, le=10_000)]
Ids = Annotated[
    list[NonNegativeInt],
    BeforeValidator(lambda value: [value] if type(value) is int else value),
    Field(min_length=1, max_length=MOST_EXPORTS),
]


class Request(Section):
    target: TargetName | None = setting(
        None,
        "f1tenth, autorally, openscenario, an installed one, or FILE.py:CLASS. The default suits the run.",
    )
    count: int = setting(5, "The failures to export, each with a control that passes.", ge=1, le=MOST_EXPORTS)
    select: Literal["likely", "worst"] = setting(
        "likely", "likely takes avoidable failures that recur, from all modes. worst goes by cost."
    )
    mode: NonNegativeInt | None = setting(None, "Take only failures of this mode.")
    type: Literal["Type-1", "Type-2"] | None = setting(None, "Take only Type-1 or Type-2 failures.")
    ids: Ids | None = setting(None, "Take these failures, such as [12,40], in place of count and select.")
    likelihood: float | None = setting(
        None, "The least share of noisy trials that must fail. With select=likely it is 0.5.", ge=0, le=1
    )
    trials: int | None = setting(
        None,
        "Noisy simulations behind each likelihood. The default is 40, or 6 to 20 for a controller in Python.",
        ge=10,
        le=100_000,
    )
    floor: tuple[Side, Side] | None = setting(
        None, "[length, width] of the lab [m]. Scenarios shrink to fit."
    )
    scale: float | None = setting(None, "Of all lengths. By default it suits the vehicle.", ge=0.001, le=1000)
    location: AbsolutePath | None = setting(None, "Where `out` will lie on the machine that runs ROS.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.ids and (self.mode is not None or self.type):
            raise ValueError(
                "ids names the failures, so mode and type have none to choose. Drop one or the other"
            )
        return self

    @property
    def likely(self) -> bool:
        return self.select == "likely" and not self.ids

    @property
    def wanted(self) -> int:
        return len(set(self.ids)) if self.ids else self.count


class ScoreOptions(Section):
    source: AbsolutePath = setting(REQUIRED, "One folder that `falsify deploy` wrote.")
    log: AbsolutePath = setting(REQUIRED, "A table of time, x and y in the map's frame, and perhaps heading.")
    began: float | None = setting(None, "The log's time at which the car set off. By default it is found.")
    point: Point | None = setting(
        None, "The logged point: centre, rear_axle, front_axle, front_bumper, or metres ahead of the centre."
    )
    tolerance: float = setting(0.02, "A miss by less than this is undecided [m].", ge=0, le=1)
    gate: bool = setting(False, "Whether to exit with status 1 if the log fails, and 3 if it is undecided.")
    out: AbsolutePath | None = setting(None, OUT)


class DriveOptions(Section):
    source: AbsolutePath = setting(
        REQUIRED, "What `falsify deploy target=f1tenth` wrote, or one folder of it."
    )
    controller: Any = setting(
        None,
        "In place of the run's, as for `run`. controller.KEY=VALUE alone changes a setting of the run's.",
    )
    dt: float | None = setting(
        None, "Between the controller's steps [s]. The default is the run's.", ge=0.01, le=0.1
    )
    branch: Literal["main", "v1.0.0"] | None = setting(None, "Of the gym, if both are installed.")
    seed: int = setting(0, "For the gym's lidar, the disturbances and the controller.", ge=0, lt=2**32)
    timeout: PositiveFloat = setting(120.0, "For one drive [s].")
    report: Literal["full", "brief"] = setting("full", "With brief, the drives get no pictures.")
    resume: bool = setting(True, "Whether to carry on where the same command was interrupted.")
    out: AbsolutePath | None = setting(None, OUT)
