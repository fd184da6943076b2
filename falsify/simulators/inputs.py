"""The space of inputs that the settings of a user's system describe."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from falsify.core.errors import InputError
from falsify.core.reference import is_live
from falsify.core.settings import Settings
from falsify.ev.disturbances import Disturbance
from falsify.ev.inputs import Input, Inputs, disturbance_inputs, signal_inputs
from falsify.ev.variable import Variable
from falsify.execution.executor import Executor
from falsify.execution.user_code import load
from falsify.simulators.constraints import build_constraint, confine
from falsify.simulators.settings import BlackBoxConfig, is_reference


def build_space(
    config: BlackBoxConfig,
    settings: Settings,
    duration: float | None = None,
    named: bool = False,
    disturbances: Mapping[str, Disturbance] | None = None,
) -> Inputs:
    """`duration` is the default of `ev.duration`. `named` says that the system cannot take a plain vector."""
    inputs = _constants(config, settings.prior)
    vector = bool(inputs) and config.inputs is None
    if vector and (named or settings.ev.name == "signal"):
        raise InputError(
            f"system={config.name} ev={settings.ev.name} needs inputs with names, in place of system.low, "
            "system.high or prior=normal: 'system.inputs={speed:[5,30]}'."
        )
    if settings.ev.name == "signal":
        duration = settings.ev.duration or duration
        if not settings.ev.signals or not duration:
            raise InputError(
                "ev=signal needs ev.signals and ev.duration: 'ev.signals={u:[0,1]}' ev.duration=10."
            )
        if twice := settings.ev.signals.keys() & (config.inputs or {}):
            raise InputError(f"'{twice.pop()}' is in both system.inputs and ev.signals. Keep one.")
        inputs += signal_inputs(settings.ev, duration)
    if disturbances:
        if twice := disturbances.keys() & {item.name for item in inputs}:
            raise InputError(f"'{min(twice)}' is both an input and a disturbance. Keep one.")
        inputs += disturbance_inputs(disturbances, duration or 0.0)
    if not inputs:
        raise InputError(
            "There is nothing to search over. Give 'system.low=[0,0]' 'system.high=[1,1]', or names, as in "
            "'system.inputs={speed:[5,30]}', or prior=normal 'prior.mean=[0,0]'."
        )
    space = Inputs.of(inputs, duration or 0.0, named=not vector)
    _try_loading(config)
    constraints = tuple(build_constraint(text, space) for text in config.constraints or ())
    space = replace(space, constraints=constraints, bounded=settings.prior.name != "normal")
    return confine(space, config.region) if config.region else space


def _try_loading(config: BlackBoxConfig) -> None:
    """Constraints and regions are asked in this process, which a file that exits on import must not end."""
    references = list(filter(is_reference, config.constraints or ()))
    references += [config.region] if isinstance(config.region, str) else []
    if config.isolate and (files := [reference for reference in references if not is_live(reference)]):
        Executor(workers=1).call(_load_all, files)


def _load_all(*references: str) -> None:
    for reference in references:
        load(reference)


def _constants(config: BlackBoxConfig, prior: Any) -> list[Input]:
    low: Any = config.low
    high: Any = config.high
    boxed = low is not None or high is not None
    if config.inputs is not None and boxed:
        raise InputError("Give either system.inputs, or system.low and system.high, but not both.")
    if prior.name == "normal":
        if config.inputs is not None or boxed:
            raise InputError(
                "prior=normal has no bounds and no names: drop system.low, system.high and system.inputs. "
                "For a named or bounded Gaussian, drop prior=normal and give the input "
                "{distribution:norm,loc:0,scale:1}."
            )
        low, high = prior.box()
    elif config.inputs is not None:
        return [Input(name, variable) for name, variable in config.inputs.items()]
    elif not boxed:
        if not isinstance(config.region, list):
            return []
        low, high = np.min(config.region, axis=0), np.max(config.region, axis=0)
    if low is None or high is None or len(low) != len(high):
        raise InputError("system.low and system.high need one number each for every input.")
    for i, (bottom, top) in enumerate(zip(low, high, strict=True)):
        if bottom > top:
            raise InputError(f"system.low[{i}]={bottom:g} is above system.high[{i}]={top:g}. Swap them.")
    return [Input(f"x[{i}]", Variable(low=a, high=b)) for i, (a, b) in enumerate(zip(low, high, strict=True))]
