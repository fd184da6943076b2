"""The user's own controller: a class built as `Class(setup, **params)`, with `reset` and `step`."""

import inspect
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from falsify.closed_loop.settings import CustomControllerConfig
from falsify.core.controller import Observation, pytree, static
from falsify.core.errors import InputError
from falsify.core.nested import KeyPath, replaced
from falsify.execution.user_code import describe, load, require_file

_STEP = "step must return (action, memory)"


def defaults(source: str) -> dict[str, Any]:
    """Of the keyword arguments that `params` may set. This runs the user's code."""
    try:
        parameters = inspect.signature(load(source)).parameters.values()
    except (TypeError, ValueError):  # It has no signature. If it cannot be called either, `check` says so.
        return {}
    return {p.name: p.default for p in parameters if p.default is not p.empty and p.kind != p.POSITIONAL_ONLY}


@dataclass(eq=False)
class Factory:
    """Makes the user's object. It loads their code only where it is first used, which is usually a worker."""

    source: str
    params: dict[str, Any]
    setup: Any

    def __call__(self, tuned: dict[KeyPath, float]) -> Any:
        return self._maker(self.setup, **replaced(self.params, tuned))

    @cached_property
    def _maker(self) -> Any:
        loaded = load(self.source)
        is_function = hasattr(self.setup, "inputs") and callable(loaded) and not inspect.isclass(loaded)
        return partial(Plain, loaded) if is_function else loaded

    def check(self) -> None:
        is_function = getattr(self._maker, "func", None) is Plain
        try:
            first = self({})
        except Exception as error:
            known = ", ".join(defaults(self.source)) if "unexpected keyword" in str(error) else ""
            offer = f". Its parameters include: {known}." if known else ""
            arguments = ", ".join(self.setup.inputs) if is_function else "setup"
            raise InputError(
                f"Cannot build {self.source}({arguments}, **params): {describe(error)}{offer}"
            ) from error
        for method in ("reset", "step"):
            if not callable(getattr(first, method, None)):
                raise InputError(f"{self.source} needs a `{method}` method: see docs/controllers.md.")


@pytree
class Custom:
    tuned: dict[KeyPath, float]
    """In place of these `params`. Compiled code takes them as arguments, and the others as constants."""
    factory: Any = static()
    compiled: bool = static()
    action_shape: tuple[int, ...] = static()

    def make(self) -> Any:
        """The user's object. Each scenario gets a new one, so nothing that it keeps on `self` leaks."""
        return Checked(self.factory(self.tuned), self.action_shape)

    @classmethod
    def idle(cls, action_shape: tuple[int, ...]) -> "Custom":
        """One that does nothing, to compile a world or learn its shapes without running the user's code."""
        return cls({}, lambda tuned: _Idle(action_shape), False, action_shape)


class _Idle(NamedTuple):
    shape: tuple[int, ...]

    def reset(self, observation: Observation) -> None:
        return None

    def step(self, memory: None, observation: Observation) -> tuple[Any, None]:
        return np.zeros(self.shape), None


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


def build(config: CustomControllerConfig, setup: Any) -> Custom:
    require_file(
        config.source
    )  # Other mistakes show only once the code is loaded, after the prior is trained.
    factory = Factory(config.source, config.params, setup)
    return Custom({}, factory, config.backend == "jax", getattr(setup, "action_shape", (2,)))
