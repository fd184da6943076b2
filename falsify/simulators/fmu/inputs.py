"""From the settings' inputs, signals and fixed values to the elements of an FMU that they set."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.ev.inputs import Input, Inputs
from falsify.ev.variable import Variable
from falsify.simulators.fmu.settings import FmuConfig
from falsify.simulators.fmu.variables import REAL, Element, Sizes, Variables, encode, items, outline, sizes_in
from falsify.simulators.inputs import build_space

_TAIL = 1e-15
"""A distribution may put this much beyond a limit, as any normal one does with a mass that must be positive."""
_LISTED = 30


def size_range(config: FmuConfig, variables: Variables) -> tuple[Sizes, Sizes]:
    """The least and the greatest values of the structural parameters that are set."""
    given = {name: [value] for name, value in _flat(config.kwargs or {})}
    ends = {}
    for name, form in (given | (config.inputs or {})).items():
        if (x := variables.find(name)) and x.variable.causality == "structuralParameter" and x.exists({}):
            ends[x] = [
                encode(x.variable, end) for end in (form if isinstance(form, list) else _extremes(form, x))
            ]
    least, greatest = (sizes_in({x: pick(values) for x, values in ends.items()}) for pick in (min, max))
    return least, greatest


def space_of(
    config: FmuConfig, settings: Settings, duration: float, variables: Variables, sizes: Sizes
) -> Inputs:
    """A whole array becomes an input for each of its elements, but for those that are named on their own."""
    signals = (settings.ev.signals or {}) if settings.ev.name == "signal" else {}
    names = [*(name for name, _ in _flat(config.kwargs or {})), *(config.inputs or {}), *signals]
    taken: dict[Element | str, str] = {}
    for name in names:
        if (key := variables.find(name) or name) in taken:
            both = (
                f"'{name}' is given twice"
                if taken[key] == name
                else f"'{taken[key]}' is the same as '{name}'"
            )
            raise InputError(f"The FMU's {both}. Keep one, in system.inputs, system.kwargs or ev.signals.")
        taken[key] = name

    def expanded(forms: Mapping[str, Any]) -> dict[str, Any]:
        each: dict[str, Any] = {}
        for name, form in forms.items():
            members = variables.members(name, sizes)
            own = [name] if members is None else [x for x in members.flat if variables[x] not in taken]
            each |= dict.fromkeys(own, form)
        return each

    if config.inputs:
        config = config.model_copy(update={"inputs": expanded(config.inputs)})
    if signals:
        settings = settings.model_copy(
            update={"ev": settings.ev.model_copy(update={"signals": expanded(signals)})}
        )
    space = build_space(config, settings, duration, named=True)
    for item in space.inputs:
        if not item.times_of:
            _check(item, variables, sizes)
    return space


def fixed_values(kwargs: Mapping[str, Any], variables: Variables, sizes: Sizes) -> dict[Element, Any]:
    """An array takes a list of its shape, or one value for all its elements."""
    arrays, singles = dict[str, Any](), dict[str, Any]()
    for name, value in _flat(kwargs):
        if (members := variables.members(name, sizes)) is None:
            singles[name] = value
            continue
        given = np.array(value, dtype=object)
        if given.shape not in ((), members.shape):
            raise InputError(
                f"system.kwargs.{name} has shape {given.shape}, but the FMU's has {members.shape}."
            )
        arrays |= dict(zip(members.flat, np.broadcast_to(given, members.shape).flat, strict=True))
    elements = (
        (_settable(name, variables, sizes), value) for name, value in [*arrays.items(), *singles.items()]
    )
    return {element: encode(element.variable, value) for element, value in elements}


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A mapping holds the parts of a bus or a record."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _settable(name: str, variables: Variables, sizes: Sizes, signal: bool = False) -> Element:
    def fits(variable: Any) -> bool:
        if variable.causality == "input":
            return True
        if signal:
            return bool(variable.causality == "parameter" and variable.variability == "tunable")
        return variable.variability != "constant" and variable.initial in ("exact", "approx")

    element = variables.find(name)
    if element is None or not fits(element.variable):
        known = [outline(variable, sizes) for variable in variables.declared.values() if fits(variable)]
        listed = ", ".join(difflib.get_close_matches(name, known, n=_LISTED, cutoff=0)) or "none"
        how = "driven by a signal" if signal else "set"
        raise InputError(f"The FMU has no variable '{name}' that can be {how}. It has: {listed}.")
    if not element.exists(sizes):
        raise InputError(f"The FMU has no element '{name}', only {outline(element.variable, sizes)}.")
    return element


def _check(item: Input, variables: Variables, sizes: Sizes) -> None:
    element = _settable(item.name, variables, sizes, signal=bool(item.interpolation))
    if element.variable.variability != "continuous" and item.interpolation not in (None, "hold"):
        raise InputError(f"The FMU's '{item.name}' changes only in steps, so its interpolation must be hold.")
    for value in _extremes(item.variable, element):
        encode(element.variable, value)


def _extremes(form: Variable, element: Element) -> list[Any]:
    if form.choices is not None:
        return form.choices
    name, kind = element.variable.name, element.variable.type
    if kind not in REAL and not form.discrete:
        raise InputError(f"The FMU's '{name}' is of type {kind}. Give it `integer: true`, or choices.")
    if (count := len(items(element.variable))) and form.low is not None:
        # Its numbers need not follow each other.
        return list(range(int(form.low), int(min(form.box()[1], form.low + count)) + 1))
    if not form.distribution:
        return [form.low, form.high]
    tails = np.array([_TAIL, 1 - _TAIL])
    return list(form.quantile(tails, tails[::-1]).tolist())
