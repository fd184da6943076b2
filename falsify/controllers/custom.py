"""The user's own controller: a class built as `Class(setup, **params)`, with `reset` and `step`."""

import inspect
from functools import partial
from typing import Any, Literal

import numpy as np

from falsify.controllers.lidar import LidarConfig
from falsify.core.controller import Observation, pytree, static
from falsify.core.errors import InputError
from falsify.core.nested import KeyPath, replaced
from falsify.core.user_code import Reference, describe, load

_STEP = "step must return (action, memory)"


class Config(LidarConfig):
    source: Reference
    backend: Literal["python", "jax"]
    params: dict[str, Any]

    def defaults(self) -> dict[str, Any]:
        """Of the keyword arguments that `params` may set."""
        try:
            parameters = inspect.signature(load(self.source)).parameters.values()
        except (
            TypeError,
            ValueError,
        ):  # It has no signature. If it cannot be called either, `build` says so.
            return {}
        return {
            p.name: p.default for p in parameters if p.default is not p.empty and p.kind != p.POSITIONAL_ONLY
        }


@pytree
class Custom:
    tuned: dict[KeyPath, float]
    """In place of these `params`. Compiled code takes them as arguments, and the others as constants."""
    factory: Any = static()
    compiled: bool = static()
    action_shape: tuple[int, ...] = static()

    def make(self) -> Any:
        """The user's object. Each scenario gets a new one, so nothing that it keeps on `self` leaks."""
        return self.factory(self.tuned)


def _fits(action: Any, shape: tuple[int, ...]) -> bool:
    if isinstance(action, tuple | list):
        return (len(action),) == shape and all(np.ndim(part) == 0 for part in action)
    return getattr(action, "shape", () if isinstance(action, int | float) else None) == shape


class Plain:
    """A function without memory, of the observations that the setup names as its `inputs`."""

    def __init__(self, function: Any, setup: Any, /, **params: Any) -> None:
        inspect.signature(function).bind(*setup.inputs, **params)
        self.function, self.inputs = partial(function, **params), setup.inputs

    def reset(self, observation: Observation) -> None:
        return None

    def step(self, memory: None, observation: Observation) -> tuple[Any, None]:
        return self.function(*(observation[name] for name in self.inputs)), None


class Checked:
    def __init__(self, inner: Any, shape: tuple[int, ...]) -> None:
        self.inner, self.shape = inner, shape

    def reset(self, observation: Observation) -> Any:
        return self.inner.reset(observation)

    def step(self, memory: Any, observation: Observation) -> tuple[Any, Any]:
        try:
            result = self.inner.step(memory, observation)
        except KeyError as error:
            if error.args in (("scan",), ("scan_angles",)) and "scan" not in observation:
                raise ValueError(
                    "there is no scan: on system=mppi, ask for one with controller.beams=108"
                ) from error
            raise
        if not (isinstance(result, tuple | list) and len(result) == 2 and _fits(result[0], self.shape)):
            size = "two numbers" if self.shape else "one number"
            form = "the function must return an action" if isinstance(self.inner, Plain) else _STEP
            raise ValueError(f"{form}, where the action is {size}")
        return result[0], result[1]


def build(config: Config, setup: Any) -> Custom:
    factory, arguments = load(config.source), "setup"
    if hasattr(setup, "inputs") and callable(factory) and not inspect.isclass(factory):
        factory, arguments = partial(Plain, factory), ", ".join(setup.inputs)
    try:
        first = factory(setup, **config.params)
    except Exception as error:
        known = ", ".join(config.defaults()) if "unexpected keyword" in str(error) else ""
        offer = f". Its parameters include: {known}." if known else ""
        raise InputError(
            f"Cannot build {config.source}({arguments}, **params): {describe(error)}{offer}"
        ) from error
    for method in ("reset", "step"):
        if not callable(getattr(first, method, None)):
            raise InputError(f"{config.source} needs a `{method}` method: see docs/controllers.md.")
    shape = getattr(setup, "action_shape", (2,))

    def make(tuned: dict[KeyPath, float]) -> Checked:
        return Checked(factory(setup, **replaced(config.params, tuned)), shape)

    return Custom({}, make, config.backend == "jax", shape)
