"""The user's own kind of system: a subclass of `falsify.System`, built as `Class(**params)`."""

import math
from dataclasses import fields, replace
from numbers import Real

import numpy as np

from falsify.core.abilities import Bounded
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Results
from falsify.core.settings import Settings
from falsify.core.space import Space
from falsify.core.system import System
from falsify.ev.inputs import Inputs
from falsify.execution.plugins import Loaded
from falsify.execution.randomness import seeded
from falsify.simulators.settings import CustomSystemConfig


def build(config: CustomSystemConfig, settings: Settings) -> System:
    plugin = Loaded(config, System)

    class Checked(plugin.guarded(System)):  # type: ignore[misc]
        runs_user_code = True

        def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
            return _checked(plugin, super().simulate(ev.copy(), noise_seed.copy(), gradient), ev, gradient)

    with plugin.running("__init__"):
        system = seeded(0, lambda: Checked(**config.params))
    if not isinstance(getattr(system, "space", None), Space):
        raise InputError(f"{config.source} needs a `space`, such as falsify.Inputs.declare(speed=[5, 30]).")
    if config.threshold is not None:
        system.threshold = config.threshold
    if not isinstance(system.threshold, Real) or not math.isfinite(system.threshold):
        raise InputError(f"The threshold of {config.source} must be a finite number, not {system.threshold}.")
    system.threshold = float(system.threshold)
    if isinstance(system.space, Inputs):
        listed = {item.name: item.variable.choices for item in system.space.inputs}
        system.declared = {name: {"choices": x and list(map(str, x))} for name, x in listed.items()}
        if not isinstance(system, Bounded):
            system.out_of_range = system.space.out_of_range
    return system


def _checked(plugin: Loaded, results: Results, ev: Array, gradient: bool) -> Results:
    if not isinstance(results, Results):
        raise InputError(f"{plugin.source}.simulate must return falsify.Results(cost).")
    cost = plugin.numbers("simulate", results.cost, len(ev))
    guide = None if results.guide is None else plugin.numbers("simulate's guide", results.guide, len(ev))
    slope = plugin.numbers("simulate's gradient", results.gradient, *ev.shape) if gradient else None
    details = {name: np.array(column) for name, column in results.details.items()}
    for name, column in details.items():
        if name in (field.name for field in fields(Evaluations)):
            raise InputError(
                f"{plugin.source}.simulate: rename the detail '{name}', which is falsify's own column."
            )
        if column.shape[:1] != cost.shape:
            raise InputError(f"{plugin.source}.simulate: the detail '{name}' needs a row for each scenario.")
    return replace(results, cost=cost, guide=guide, gradient=slope, details=details)
