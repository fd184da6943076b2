"""The settings of `system=acc`, its controllers and its priors."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from falsify.core.section import AbsolutePath, Choice, Section, SystemChoice, setting
from falsify.game.settings import NU
from falsify.requirements.settings import BuiltInRequirements, requirements_over

LEAST_START_GAP = 1.0
MOST_SPEED, MOST_ACCEL = 75.0, 10.0
"""Of the lead car [m/s, m/s^2]."""
_UNITS = {"m/s": "si metric m metres meters mps", "ft/s": "ft feet fps", "km/h": "kmh kph"}


class FollowingConfig(SystemChoice):
    """A car follows another in one lane."""

    factory = "falsify.cases.following.system:CarFollowing.build"
    exporter = "falsify.cases.following.export"
    controllers = ("acc", "idm", "custom", "program")
    priors = {"signal": ("svdd", "bounds")}

    name: str = "acc"
    threshold: float = setting(0.0, "At -2, a gap of under 2 m is a failure.", le=0)
    accel: tuple[Annotated[float, Field(ge=-50, le=-0.1)], Annotated[float, Field(ge=0, le=50)]] = setting(
        [-8.0, 2.0], "The ego's hardest braking and most acceleration [m/s^2]."
    )
    delay: float = setting(
        0.3, "From a command to its effect [s]. Until the first, speed is kept.", ge=0, le=5
    )
    dt: float = setting(0.1, "The time step [s].", ge=0.005, le=0.1)
    top_speed: float = setting(35.0, "Of the lead, and of the ego at the start [m/s].", ge=1, le=MOST_SPEED)
    max_gap: float = setting(100.0, "At the start [m].", gt=LEAST_START_GAP, le=10_000)
    nodes: int = setting(161, "Of the game's grid along each speed.", ge=9)
    requirements: BuiltInRequirements = requirements_over(no_collision="always gap >= -threshold")

    @property
    def delay_steps(self) -> int:
        return round(self.delay / self.dt)

    @model_validator(mode="after")
    def _whole_steps(self) -> Self:
        if abs(self.delay_steps * self.dt - self.delay) > 1e-9:
            raise ValueError(
                f"delay={self.delay} is not a whole number of steps of dt={self.dt}. "
                "Round it, or set a system.dt that divides it"
            )
        return self


class AccConfig(Choice):
    """Adaptive cruise control with emergency braking, for `system=acc`. Decelerations are positive."""

    factory = "falsify.cases.following.acc:build"
    tuned_only_by_name = ("set_speed", "comfort_brake")

    name: str = "acc"
    set_speed: PositiveFloat = setting(35.0, "On a free road [m/s].")
    time_gap: PositiveFloat = setting(1.5, "To the lead [s].")
    standstill_gap: NonNegativeFloat = setting(3.0, "To the lead at rest [m].")
    gap_gain: NonNegativeFloat = setting(0.2, "On the error in the gap [1/s^2].")
    speed_gain: NonNegativeFloat = setting(0.7, "On the difference in speed [1/s].")
    comfort_brake: PositiveFloat = setting(3.5, "The most that cruise control brakes [m/s^2].")
    partial_trigger: PositiveFloat = setting(4.0, "Partial braking starts when this is needed [m/s^2].")
    partial_brake: PositiveFloat = setting(5.5, "The deceleration of partial braking [m/s^2].")
    full_trigger: PositiveFloat = setting(6.0, "Full braking starts when this is needed [m/s^2].")

    @model_validator(mode="after")
    def _stages_in_order(self) -> Self:
        if self.partial_trigger > self.full_trigger:
            raise ValueError("partial_trigger is above full_trigger. Lower the one or raise the other")
        return self


class IdmConfig(Choice):
    """The intelligent driver model, for `system=acc`."""

    factory = "falsify.cases.following.idm:build"
    tuned_only_by_name = ("set_speed", "comfort_brake")

    name: str = "idm"
    set_speed: PositiveFloat = setting(35.0, "On a free road [m/s].")
    time_gap: PositiveFloat = setting(1.5, "To the lead [s].")
    standstill_gap: NonNegativeFloat = setting(2.0, "To the lead at rest [m].")
    accel: PositiveFloat = setting(1.4, "Its most acceleration [m/s^2].")
    comfort_brake: PositiveFloat = setting(2.0, "It brakes harder than this only when it must [m/s^2].")


def _unit(text: Any) -> Any:
    plain = text.lower() if isinstance(text, str) else text
    return next((unit for unit, names in _UNITS.items() if plain in names.split()), plain)


class Columns(Section):
    time: str | None = setting(None, "The heading of the time. `none` takes the acceleration as it is.")
    speed: str | None = setting(None, "The heading of the speed.")
    accel: str | None = setting(None, "That of the acceleration, which checks the clock and the units.")
    id: str | None = setting(None, "That of the column which tells cars or trips apart.")
    rate: PositiveFloat | None = setting(None, "The time's counts in a second, if it counts frames.")


class SvddConfig(Choice):
    """For `system=acc`: the accelerations open to the lead at each speed, learned from driving data."""

    factory = "falsify.cases.following.svdd:build"

    name: str = "svdd"
    data: AbsolutePath | None = setting(
        None, "A file or folder of logs. Without one, a built-in set is used."
    )
    units: Annotated[Literal["m/s", "km/h", "mph", "ft/s"] | None, BeforeValidator(_unit)] = setting(
        None, "Of your speeds, if their heading does not say: m/s, km/h, mph or ft/s."
    )
    columns: Columns = Field(default_factory=Columns)
    plain: bool = setting(False, "Whether to use the paper's set, which misses emergency braking.")
    nu: float = setting(NU, "The share of the data that the SVDD may leave out.", ge=1e-4, le=0.2)

    @model_validator(mode="after")
    def _about_data(self) -> Self:
        if self.data is None and (self.units or self.nu != NU or any(self.columns.model_dump().values())):
            raise ValueError(
                "units, columns and nu are about your own data. Give prior.data, or leave them out"
            )
        return self


class BoundsConfig(Choice):
    """For `system=acc`: the lead's acceleration lies between two fixed numbers."""

    factory = "falsify.cases.following.prior:bounded"

    name: str = "bounds"
    accel: tuple[
        Annotated[float, Field(ge=-MOST_ACCEL, le=0)], Annotated[float, Field(ge=0, le=MOST_ACCEL)]
    ] = setting([-7.0, 3.0], "The lead's hardest braking and most acceleration [m/s^2].")


OPTIONS = {
    "system": [FollowingConfig],
    "controller": [AccConfig, IdmConfig],
    "prior": [SvddConfig, BoundsConfig],
}
