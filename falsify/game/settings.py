"""The settings of `system=game`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, PositiveFloat, StringConstraints, model_validator

from falsify.core.errors import InputError
from falsify.core.reference import Reference
from falsify.core.section import REQUIRED, AbsolutePath, Choice, SystemChoice, setting
from falsify.requirements.settings import BuiltInRequirements, requirements_over

NU = 0.01
"""The usual share of the samples that an SVDD may leave out."""
MOST_STEPS = 10_000
_TAKEN = ("margin", "time", "threshold", "value", "error")
"""The names of other signals, and of other arrays in value.npz."""


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give the lower end first, and a higher one after it")
    return ends


Range = Annotated[tuple[float, float], AfterValidator(_rising)]
Ranges = dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")], Range]


class OwnGameConfig(SystemChoice):
    """Your own dynamics and safety margin, as a game between your controller and a disturbance."""

    factory = "falsify.game.system:OwnGame"
    controllers = ("custom", "program")
    priors = {"signal": ("piecewise",)}

    name: str = "game"
    dynamics: Reference = setting(
        REQUIRED, "FILE.py:FUNCTION in JAX: dx/dt = f(state, control, disturbance)."
    )
    margin: Reference = setting(REQUIRED, "FILE.py:FUNCTION in JAX, of the state. Zero or less is a failure.")
    states: Ranges = setting(
        REQUIRED, "Two to four, as NAME: [low, high]. This box holds the grid and the starts."
    )
    control: Ranges = setting(REQUIRED, "NAME: [low, high]. Actions are clipped.")
    disturbance: Ranges = setting(REQUIRED, "NAME: [low, high], at its widest.")
    horizon: PositiveFloat = setting(REQUIRED, "Of the game, and of a scenario [s].")
    dt: PositiveFloat = setting(0.05, "The time for which each action and disturbance is held [s].")
    periodic: tuple[str, ...] = setting([], "The states that wrap around, such as angles.")
    data: AbsolutePath | None = setting(
        None, "A table or a folder of them, to learn the disturbance set from."
    )
    nu: float = setting(NU, "The share of the data that the SVDD may leave out.", ge=1e-4, le=0.2)
    nodes: int | None = setting(
        None, "Along each state. The default is 81, 41 or 17, for 2 to 4 states.", ge=9
    )
    levels: int = setting(
        2, "Values tried of each input. Raise it unless inputs enter linearly.", ge=2, le=21
    )
    method: Literal["level_set", "semi_lagrangian"] = setting(
        "level_set", "level_set is the more accurate, and semi_lagrangian the faster."
    )
    requirements: BuiltInRequirements = requirements_over(safe="always margin > 0")

    @property
    def steps(self) -> int:
        return round(self.horizon / self.dt)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not 2 <= len(self.states) <= 4 or not self.control or not self.disturbance:
            raise ValueError(
                "give 2 to 4 states, since the game is solved on a grid, a control and a disturbance"
            )
        names = [*self.states, *self.control, *self.disturbance, *_TAKEN]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(
                f"the name '{twice[0]}' is taken, by another state or input or by falsify. Change it"
            )
        if not set(self.periodic) <= set(self.states):
            raise ValueError(
                f"periodic={list(self.periodic)} must be among the states {', '.join(self.states)}"
            )
        if self.horizon > MOST_STEPS * self.dt or abs(self.steps * self.dt / self.horizon - 1) > 1e-6:
            raise ValueError(f"horizon must be a whole number of steps of dt={self.dt}, up to {MOST_STEPS:,}")
        return self

    def as_found(self, stored: Mapping[str, Any], facts: Mapping[str, Any]) -> Self:
        """A stored scenario is only numbers, so each must still stand for the same thing."""
        for key, names in (("states", self.states), ("disturbance", self.disturbance)):
            if list(stored.get(key, ())) != list(names):
                raise InputError(f"system.{key} has other names than the stored scenarios, or another order.")
        today = self.model_dump(mode="json")
        for key in ("disturbance", "dt"):
            if stored.get(key, today[key]) != today[key]:
                raise InputError(
                    f"The stored scenarios were found with system.{key}={stored[key]}, and need it."
                )
        return self


class PiecewiseConfig(Choice):
    """For `system=game`: a uniform start, and a disturbance that is held at `ev.points` uniform places in its set."""

    factory = "falsify.game.scenarios:build"

    name: str = "piecewise"


OPTIONS = {"system": [OwnGameConfig], "prior": [PiecewiseConfig]}
