"""The top-level group `disturbances`: what each name means, and the inputs that it adds to a scenario."""

import difflib
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import Field, PrivateAttr, StrictInt

from falsify.core.errors import InputError
from falsify.ev.variable import SignalVariable, Variable


class Disturbance(SignalVariable):
    """In any form of an input. With `points` it is a signal."""

    of: list[StrictInt | str] | None = Field(default=None, min_length=1)
    """The parts that it acts on. Without them it is the one after the dot in its name, or else all."""
    _kind: "Kind | None" = PrivateAttr(None)
    """Once it is `fitted` to a system."""

    @property
    def unit(self) -> str:
        return "".join(f" {x}" for x in re.findall(r"\[(.+)\]\.$", self._kind.help if self._kind else ""))

    def reach(self, name: str) -> tuple[float, float]:
        """The values that can be simulated. A channel remembers only as much as the longest delay needs."""
        least, most = (self._kind.least, self._kind.most) if self._kind else (-math.inf, math.inf)
        return least, greatest(self) if kind_of(name).endswith("_delay") else most

    @property
    def is_signal(self) -> bool:
        return (self.points, self.interpolation, self.timing) != (None, None, None)


class Kind(NamedTuple):
    help: str
    """It ends with the unit in brackets, if there is one."""
    neutral: float = 0.0
    """The value at which it changes nothing."""
    least: float = -math.inf
    most: float = math.inf
    has_parts: bool = False
    may_vary: bool = True
    """Whether it can be a signal."""


MOST_DELAY = 10.0

CHANNELS = {
    f"{channel}_{effect}": Kind(help.format(channel), least=least, most=most, has_parts=True)
    for channel in ("action", "observation")
    for effect, help, least, most in (
        ("delay", "How late the {} arrives [s].", 0.0, MOST_DELAY),
        ("noise", "The standard deviation of white noise on the {}, in its own units.", 0.0, math.inf),
        ("bias", "Added to the {}, in its own units.", -math.inf, math.inf),
        ("dropout", "The chance in each step that the {} is lost, and the last one is used.", 0.0, 1.0),
    )
}
"""Those on the way to and from a controller, which `falsify.ev.channel` applies."""
START = {
    "start_offset": Kind("Of the car to its left at the start [m].", may_vary=False),
    "start_heading": Kind("Added to its heading at the start [rad].", 0, -1.6, 1.6, may_vary=False),
    "start_speed": Kind("Added to its speed at the start [m/s].", may_vary=False),
}
"""Those of a car's first state."""


def kind_of(name: str) -> str:
    return re.split(r"[.\[]", name)[0]


def parts_of(name: str, disturbance: Variable) -> list[str]:
    """Empty if it acts on all. `observation_noise[2]` and `observation_noise.2` mean the same."""
    if isinstance(disturbance, Disturbance) and disturbance.of:
        return list(map(str, disturbance.of))
    part = re.sub(r"\[(\d+)\]", r".\1", name).partition(".")[2]
    return [part] if part else []


def fitted(
    given: Mapping[str, Disturbance], kinds: Mapping[str, Kind], system: str
) -> dict[str, Disturbance]:
    """Checked against the kinds that a system has, and nominal where they disturb least."""
    return {name: _fitted(name, form, _kind(name, kinds, system)) for name, form in given.items()}


def _kind(name: str, kinds: Mapping[str, Kind], system: str) -> Kind:
    if kind := kinds.get(kind_of(name)):
        return kind
    hint = "".join(f" Did you mean '{close}'?" for close in difflib.get_close_matches(name, kinds, n=1))
    raise InputError(f"{system} has no disturbance '{kind_of(name)}'.{hint} It has: {', '.join(kinds)}.")


def _fitted(name: str, form: Disturbance, kind: Kind) -> Disturbance:
    key = f"disturbances.{name}"
    if parts_of(name, form) and not kind.has_parts:
        raise InputError(f"{key}: {kind_of(name)} has no parts. Write disturbances.{kind_of(name)} alone.")
    if form.is_signal and not kind.may_vary:
        raise InputError(f"{key} holds for a whole scenario, so it cannot be a signal. Leave out its points.")
    if any(type(choice) not in (int, float) for choice in form.choices or ()):
        raise InputError(f"{key} must be a number, a range such as [0,0.2], or choices among numbers.")
    numbers = [float(choice) for choice in form.choices or ()]
    low, high = (min(numbers), max(numbers)) if numbers else _support(form)
    if low < kind.least or high > kind.most:
        limits = f"{kind.least:g} or more" if kind.most == math.inf else f"{kind.least:g} to {kind.most:g}"
        raise InputError(
            f"{key} goes from {low:g} to {high:g}, but must be {limits}. Give it a low and a high. "
            f"It means: {kind.help}"
        )
    nearest = min(form.choices or (), key=lambda choice: abs(float(choice) - kind.neutral), default=None)
    nominal = min(max(kind.neutral, low), high) if nearest is None else nearest
    form = form.model_copy(update={"nominal": nominal if form.nominal is None else form.nominal})
    form._kind = kind
    return form


def _support(form: Variable) -> tuple[float, float]:
    if not form.distribution:
        return form.box()
    low, high = map(float, form.law.support())
    return low if form.low is None else max(low, form.low), high if form.high is None else min(
        high, form.high
    )


def greatest(form: Variable) -> float:
    """The most that a checked disturbance can be."""
    return max(map(float, form.choices)) if form.choices else _support(form)[1]
