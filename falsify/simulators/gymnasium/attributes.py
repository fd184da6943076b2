"""Inputs that name an attribute of an environment, such as `force_mag` or `model.opt.gravity[2]`."""

import numbers
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from falsify.execution.workers import SimulationError
from falsify.simulators.gymnasium.env import EnvProxy, layers


def path(name: str) -> list[str]:
    return re.sub(r"\[(\d+)\]", r".\1", name).split(".")


def exists(env: Any, name: str) -> bool:
    """Whether it holds one number or text."""
    try:
        return isinstance(read(env, name), numbers.Real | np.bool_ | str)
    except (AttributeError, LookupError, TypeError):
        return False


def read(env: Any, name: str) -> Any:
    return _get(EnvProxy(env), path(name))


def assign(env: Any, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        *parents, last = path(name)
        owner = _get(EnvProxy(env), parents)
        if isinstance(owner, np.ndarray) and owner.dtype.kind in "biu" and value % 1:
            raise SimulationError(f"The input '{name}' is {value:g}, but its array holds only whole numbers.")
        if isinstance(owner, Mapping) or last.isdecimal():
            owner[last if isinstance(owner, Mapping) else int(last)] = value
        else:
            setattr(owner, last, value)
    _derive(layers(env)[-1], values)


def _get(owner: Any, parts: list[str]) -> Any:
    for part in parts:
        if isinstance(owner, Mapping):
            owner = owner[part]
        else:
            owner = owner[int(part)] if part.isdecimal() else getattr(owner, part)
    return owner


def _derive(base: Any, given: Mapping[str, Any]) -> None:
    """CartPole computes two constants from others when it is made, and takes none of them as an argument."""
    if type(base).__module__ == "gymnasium.envs.classic_control.cartpole":
        base.total_mass = given.get("total_mass", base.masspole + base.masscart)
        base.polemass_length = given.get("polemass_length", base.masspole * base.length)
