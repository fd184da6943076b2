"""Which settings a repair may change, and between which bounds."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from falsify.core.errors import InputError
from falsify.core.nested import KeyPath, leaves, replaced
from falsify.core.section import Choice, Plugin
from falsify.core.settings import Settings
from falsify.execution.executor import choose_executor

Values = dict[KeyPath, float]
"""Settings by their paths from the top of the config."""

REACH = 4.0
"""Without bounds a parameter may change by this factor, and the weight of a square by its square."""
MOST_PARAMETERS = 100
_FORM = "Write 'tune.NAME=[LOW,HIGH]', or for whole numbers 'tune.NAME={low:LOW,high:HIGH,integer:true}'."


@dataclass(frozen=True)
class Parameter:
    path: KeyPath
    original: float
    low: float
    high: float
    integer: bool

    @property
    def key(self) -> str:
        return ".".join(self.path)

    def unit(self, value: float) -> float:
        """From 0 at the lower bound to 1 at the upper; by ratios, if the bounds are positive and far apart."""
        points = np.array([self.low, self.high, min(max(value, self.low), self.high)])
        low, high, place = np.log(points) if self._by_ratios else points
        return float((place - low) / (high - low))

    def value(self, unit: float) -> float:
        """Rounded as it will be printed, so that the overrides are exactly what was tested."""
        if self._by_ratios:
            value = self.low * (self.high / self.low) ** unit
        else:
            value = self.low + (self.high - self.low) * unit
        if self.integer:
            return round(value)
        digits = 2 - math.floor(math.log10(value if self._by_ratios else self.high - self.low))
        return min(max(round(float(value), digits), self.low), self.high)

    @property
    def _by_ratios(self) -> bool:
        return self.high >= 4 * self.low > 0


def with_values(settings: Settings, values: Values) -> Settings:
    """Raises `ValidationError` if the controller does not take them."""
    group, section = _tuned_section(settings)
    own = {path[1:]: value for path, value in values.items()}
    return settings.model_copy(update={group: type(section)(**replaced(section.model_dump(), own))})


def choose_parameters(settings: Settings, tune: Any) -> list[Parameter]:
    known = _numbers(settings)
    asked = list(_requests(tune)) if tune else [(".".join(path), None) for path in _usual(settings, known)]
    if not asked:
        raise InputError(f"Name the parameters to tune: 'tune.NAME=[LOW,HIGH]'. {_offer(known)}")
    if len(asked) > MOST_PARAMETERS:
        raise InputError(
            f"{len(asked)} parameters are over the limit of {MOST_PARAMETERS}. Name some in tune."
        )
    chosen: dict[KeyPath, Parameter] = {}
    for name, bounds in asked:
        path = _find(name, known)
        if path in chosen:
            raise InputError(f"tune names {'.'.join(path)} twice. Keep one.")
        chosen[path] = _bounded(settings, path, known[path], bounds)
    return list(chosen.values())


def _tuned_section(settings: Settings) -> tuple[str, Choice]:
    """A system of the user's own has its controller inside it."""
    return ("controller", settings.controller) if settings.controller else ("system", settings.system)


def _numbers(settings: Settings) -> Values:
    """The controller's numbers or, in a black box, its keyword arguments and fixed inputs."""
    group, section = _tuned_section(settings)
    values = section.model_dump()
    if group == "system":
        inputs = (values.get("inputs") or {}).items()
        fixed = {name: form["choices"][0] for name, form in inputs if len(form.get("choices", ())) == 1}
        values = {"kwargs": values.get("kwargs"), "inputs": fixed}
    elif isinstance(section, Plugin):  # Its other settings describe its sensor.
        executor = choose_executor(group, settings, [section.source], None)
        values = {"params": executor.call(_default_numbers, [section.source]) | values["params"]}
    return {path: value for path, value in leaves({group: values}) if _is_number(value)}


def _default_numbers(source: str) -> dict[str, Any]:
    from falsify.closed_loop.custom import defaults  # It imports JAX, which a black box does not need.

    return replaced({}, {path: value for path, value in leaves(defaults(source)) if _is_number(value)})


def _is_number(value: Any) -> bool:
    """True and False are none."""
    return type(value) in (int, float)


def _usual(settings: Settings, known: Values) -> list[KeyPath]:
    """Whole numbers are often sizes, and 0 gives no scale."""
    apart = _tuned_section(settings)[1].tuned_only_by_name
    return [
        path for path, value in known.items() if isinstance(value, float) and value and path[1] not in apart
    ]


def _offer(known: Values) -> str:
    if known:
        return f"These can be tuned: {', '.join(map('.'.join, known))}."
    return "There are none yet. Pass your code today's values, in controller.params, system.kwargs or system.inputs."


def _requests(tune: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(tune, Mapping):
        names = tune if isinstance(tune, list) else [tune]
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"tune={tune} names no parameter. {_FORM}")
        yield from ((name, None) for name in names)
        return
    for name, value in tune.items():
        if isinstance(value, Mapping) and not (_is_number(value.get("low")) or _is_number(value.get("high"))):
            yield from _requests(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _find(name: str, known: Values) -> KeyPath:
    """The end of a key will do, if no other ends so."""
    keys = {".".join(path): path for path in known}
    found = [key for key in keys if f".{key}".endswith(f".{name}")]
    if len(found) > 1:
        raise InputError(f"tune: '{name}' could be {' or '.join(found)}. Write it in full.")
    if not found:
        raise InputError(f"tune: '{name}' is no parameter of the controller. {_offer(known)}")
    return keys[found[0]]


def _bounded(settings: Settings, path: KeyPath, original: float, bounds: Any) -> Parameter:
    key, integer = ".".join(path), path[0] == "controller" and len(path) == 2 and isinstance(original, int)
    if bounds is None:
        if not original:
            raise InputError(f"{key} is 0, which gives no scale. Give it bounds: 'tune.{key}=[LOW,HIGH]'.")
        bounds = _reach(settings, path, original, integer)
    if isinstance(bounds, Mapping) and bounds.keys() <= {"low", "high", "integer"}:
        integer, bounds = integer or bounds.get("integer") is True, [bounds.get("low"), bounds.get("high")]
    if not _is_range(bounds):
        raise InputError(f"tune.{key}={bounds} is no range from a lower number to a higher. {_FORM}")
    if integer and any(end % 1 for end in bounds):
        raise InputError(f"tune.{key}={bounds}: it is a whole number, and so must its bounds be.")
    low, high = map(int if integer else float, bounds)
    for end in (low, high):
        if reason := _objection(settings, path, end):
            raise InputError(f"tune.{key}={bounds}: {key} cannot be {end:g}. It {reason}.")
    return Parameter(path, original, low, high, integer)


def _is_range(bounds: Any) -> bool:
    numbers = isinstance(bounds, Sequence) and all(map(_is_number, bounds))
    return numbers and len(bounds) == 2 and 0 < bounds[1] - bounds[0] < math.inf


def _reach(settings: Settings, path: KeyPath, original: float, integer: bool) -> list[float]:
    """As far either way as the setting itself allows."""
    factor, ends = REACH ** (2 if path[-1].endswith("_weight") else 1), []
    for sign in (-1, 1):
        steps = (float(f"{original * factor ** (sign * share / 16):.3g}") for share in range(16, 0, -1))
        tries = map(round, steps) if integer else steps
        ends.append(next((end for end in tries if not _objection(settings, path, end)), original))
    return sorted(ends)


def _objection(settings: Settings, path: KeyPath, value: float) -> str | None:
    """To this value whatever the others are. Rules between parameters are left to each candidate."""
    try:
        with_values(settings, {path: value})
    except ValidationError as error:
        return next((item["msg"].removeprefix("Input ") for item in error.errors() if item["loc"]), None)
    return None
