"""A team's own car: any of a vehicle's parameters, by our names or by the F1Tenth gym's."""

import difflib
import math
from collections.abc import Mapping
from typing import Any

from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.vehicles.single_track import GRAVITY, Vehicle

GYM_NAMES = {
    "mu": "friction",
    "C_Sf": "front_stiffness",
    "C_Sr": "rear_stiffness",
    "lf": "front",
    "lr": "rear",
    "h": "height",
    "m": "mass",
    "I": "inertia",
    "s_max": "max_steer",
    "sv_max": "max_steer_rate",
    "v_switch": "switch_speed",
    "a_max": "max_accel",
    "v_max": "max_speed",
}
NEGATED = {"s_min": "max_steer", "sv_min": "max_steer_rate", "v_min": "max_reverse"}
"""The gym's lower limits."""
NAMES = {name: name for name in Vehicle._fields} | GYM_NAMES | NEGATED
MOST_STEER = 1.2
"""More is likely to be in degrees [rad]."""


def with_parameters(car: Vehicle, given: Mapping[str, Any], where: str, strict: bool) -> Vehicle:
    """Unless it is `strict`, the mapping may be nested and hold other things too, as a simulator's file does."""
    values: dict[str, tuple[str, float]] = {}
    for (*_, key), value in leaves(dict(given)):
        if key in NAMES:
            number = _size(value, f"{where}: {key}", key)
            other, earlier = values.setdefault(NAMES[key], (key, number))
            if not math.isclose(earlier, number):
                raise InputError(
                    f"{where}: {other} and {key} both set the car's {NAMES[key]}, to {earlier:g} and {number:g}. "
                    "Give one. Limits are the same to the left and to the right."
                )
        elif strict:
            hint = "".join(f" Did you mean '{x}'?" for x in difflib.get_close_matches(str(key), NAMES, n=1))
            raise InputError(f"{where} has no parameter '{key}'.{hint} It has: {', '.join(NAMES)}.")
    if not values and not strict:
        raise InputError(f"{where} gives none of a car's parameters, which are: {', '.join(NAMES)}.")
    car = car._replace(**{name: number for name, (_, number) in values.items()})
    _check(car, where)
    return car


def in_gym_names(car: Vehicle) -> dict[str, float]:
    """The `params` of the gym's environment."""
    named = {key: getattr(car, name) for key, name in GYM_NAMES.items()}
    named |= {key: -getattr(car, name) for key, name in NEGATED.items()}
    return named | {"length": car.length, "width": car.width}


def _size(value: Any, where: str, key: str) -> float:
    sign = -1 if key in NEGATED else 1
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{where} must be a number, not {value!r}.")
    if not (0 < sign * value < math.inf or (value == 0 and NAMES[key] == "height")):
        raise InputError(f"{where} must be {'below' if sign < 0 else 'above'} 0 and finite, not {value}.")
    return float(sign * value)


def _check(car: Vehicle, where: str) -> None:
    if car.max_steer > MOST_STEER:
        raise InputError(
            f"{where}: the car steers by {car.max_steer:g} rad. Give it in radians, not degrees."
        )
    if car.wheelbase > car.length:
        raise InputError(
            f"{where}: the axles are {car.wheelbase:g} m apart, but the car is {car.length:g} m long. "
            "Give its length too, and all in metres."
        )
    if car.max_accel * car.height >= GRAVITY * min(car.front, car.rear):
        raise InputError(
            f"{where}: with its centre of mass {car.height:g} m high, the car would lift an axle at "
            f"{car.max_accel:g} m/s^2, which the model cannot show. Lower its height or its max_accel."
        )
