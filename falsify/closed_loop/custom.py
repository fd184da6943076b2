"""The user's own controller: a class built as `Class(setup, **params)`, with `reset` and `step`."""

import inspect
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from falsify.closed_loop.settings import CustomControllerConfig
from falsify.core.controller import Observation, Signature, pytree, static
from falsify.core.errors import InputError
from falsify.core.nested import KeyPath, replaced
from falsify.execution.user_code import blaming, load, require_file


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
    inputs: tuple[str, ...]
    """The observations that a plain function takes, if one may stand in for a class."""

    def __call__(self, tuned: dict[KeyPath, float]) -> Any:
        params = replaced(self.params, tuned)
        if self._is_function:
            return Plain(self._loaded, self.inputs, params)
        return self._loaded(self.setup, **params)

    @cached_property
    def _loaded(self) -> Any:
        return load(self.source)

    @property
    def _is_function(self) -> bool:
        return callable(self._loaded) and not inspect.isclass(self._loaded) and bool(self.inputs)

    def check(self) -> None:
        arguments = ", ".join(self.inputs) if self._is_function else "setup"
        if not hasattr(self._loaded, "step") and any(
            hasattr(self._loaded, x) for x in CustomControllerConfig.GYM_METHODS
        ):
            raise InputError(
                f"{self.source} is a racer for the F1Tenth gym. It needs system=mppi and controller.backend=python."
            )
        with blaming(f"Cannot build {self.source}({arguments}, **params):"):
            first = self({})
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

    def idle(self) -> "Custom":
        """One that does nothing, to compile a world or learn its shapes without running the user's code."""
        shape = self.action_shape
        return Custom({}, lambda tuned: Plain(lambda: np.zeros(shape), (), {}), False, shape)


def _fits(action: Any, shape: tuple[int, ...]) -> bool:
    if isinstance(action, tuple | list):
        return (len(action),) == shape and all(np.ndim(part) == 0 for part in action)
    return getattr(action, "shape", () if isinstance(action, int | float) else None) == shape


class Plain:
    """A function of some of the observations, as a controller without memory."""

    def __init__(self, function: Any, inputs: tuple[str, ...], params: dict[str, Any]) -> None:
        inspect.signature(function).bind(*inputs, **params)
        self.function, self.inputs = partial(function, **params), inputs

    def reset(self, observation: Observation) -> None:
        return None

    def step(self, memory: None, observation: Observation) -> tuple[Any, None]:
        return self.function(*(observation[name] for name in self.inputs)), None


@dataclass
class Checked:
    """Explains what is wrong with a step of the user's."""

    inner: Any
    shape: tuple[int, ...]

    def reset(self, observation: Observation) -> Any:
        return self.inner.reset(observation)

    def step(self, memory: Any, observation: Observation) -> tuple[Any, Any]:
        try:
            result = self.inner.step(memory, observation)
        except KeyError as error:
            if error.args in (("scan",), ("scan_angles",)) and "scan" not in observation:
                raise ValueError("there is no scan: in a race, controller.beams=108 gives one") from error
            raise
        if not (isinstance(result, tuple | list) and len(result) == 2 and _fits(result[0], self.shape)):
            size = {(): "one number", (2,): "two numbers"}.get(self.shape, f"of the shape {self.shape}")
            raise ValueError(
                f"step must return (action, memory), and a plain function the action, which is {size}"
            )
        return result[0], result[1]


def build(config: CustomControllerConfig, setup: Any) -> Custom:
    # Other mistakes show only once the code is loaded, after the prior is trained.
    require_file(config.source)
    usual = config.defaults()
    if unused := [key for key in config.FOR_THE_GYM if getattr(config, key) not in (usual[key], "step")]:
        raise InputError(
            f"controller.{unused[0]} is for a racer for the F1Tenth gym, which has process_lidar or plan, and needs "
            "system=mppi. See docs/racing.md."
        )
    action_shape, inputs = (setup.action_shape, setup.inputs) if isinstance(setup, Signature) else ((2,), ())
    return Custom(
        {}, Factory(config.source, config.params, setup, inputs), config.backend == "jax", action_shape
    )
