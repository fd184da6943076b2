"""Whether two versions can be compared: in their scenarios, and in each requirement."""

from collections.abc import Mapping

import numpy as np

from falsify.core.errors import InputError
from falsify.core.problem import COST, Problem
from falsify.core.section import Choice
from falsify.core.sizes import affordable
from falsify.core.space import Space
from falsify.core.system import System
from falsify.ev.composite import each_input, inputs_of, scene_of
from falsify.ev.inputs import Input, Inputs

SAME, ADDED, REMOVED, CHANGED = "same", "added", "removed", "changed"
DRAWS = 4000
"""Never simulated: both priors must turn one seed into the same ones."""
_ADVICE = (
    "Give both the same: an override such as 'system.inputs.NAME=[0,1]', disturbances.NAME=0 or prior=uniform "
    "applies to both."
)


def require_same_scenarios(old: Problem, new: Problem) -> None:
    """Only a fixed input may differ, as a gain would."""
    spaces = old.system.space, new.system.space
    if difference := _difference(*spaces):
        raise InputError(f"The versions cannot run the same scenarios: {difference}. {_ADVICE}")
    count = affordable(DRAWS, max(old.prior.dim, spaces[0].low.size))
    before, after = (x.prior.decode(x.prior.sample(np.random.default_rng(0), count)) for x in (old, new))
    if not np.allclose(before, after, 1e-6, 1e-6 * (spaces[0].high - spaces[0].low)):
        raise InputError(
            f"The versions draw different scenarios, so their priors, constraints or tracks differ. {_ADVICE}"
        )


def require_same_length(old: Choice, new: Choice, systems: tuple[System, System]) -> None:
    """Of two `system` settings, and what was built from them. A scenario that ends sooner passes more easily."""
    first, second = (getattr(system, "duration", None) for system in systems)
    if first and second and np.isclose(first, second):  # One may leave open what the other spells out.
        return
    for key in ("duration", "steps"):
        before, after = (getattr(system, key, None) for system in (old, new))
        if old.name == new.name and before != after:
            raise InputError(
                f"The versions cannot run the same scenarios: system.{key} is {before} in the old one and {after} in "
                f"the new. Type system.{key}=VALUE, which applies to both."
            )


def _difference(old: Space, new: Space) -> str:
    first, second = scene_of(old), scene_of(new)
    named = isinstance(first, Inputs) and isinstance(second, Inputs)
    if not named and (type(first) is not type(second) or first.low.shape != second.low.shape):
        return "they have different kinds or sizes of `ev`"
    before, after = ({item.name: item for item, _ in each_input(space)} for space in (old, new))
    if alone := before.keys() ^ after.keys():
        return f"only the {'old' if min(alone) in before else 'new'} one has the input {min(alone)}"
    if list(before) != list(after):
        return "they list their inputs in different orders"
    for name in before:
        if _meaning(before[name]) != _meaning(after[name]):
            return f"the input {name} has another range, other choices or other points"
    durations = {inputs.duration for inputs in map(inputs_of, (old, new)) if inputs}
    signals = any(item.interpolation for item in before.values())
    return "their signals last for different times" if signals and len(durations) > 1 else ""


def _meaning(item: Input) -> tuple[object, ...]:
    choices = item.variable.choices or []
    return item.points, item.interpolation, item.variable.box(), choices if len(choices) > 1 else None


def standings(old: System, new: System) -> dict[str, str]:
    """Each requirement of either version, and what became of it. Another threshold changes them all."""
    before, after = (_formulas(system) for system in (old, new))
    found = dict.fromkeys(before, REMOVED)
    for name, formula in after.items():
        same = before.get(name) == formula and old.threshold == new.threshold
        found[name] = SAME if same else CHANGED if name in before else ADDED
    return found


def _formulas(system: System) -> Mapping[str, str]:
    """Syntax trees, so that spacing and brackets make no difference."""
    return {name: repr(formula) for name, formula in system.requirements.items()} or {COST: ""}
