"""The user's own controller: a class built as `Class(setup, **params)`, with `reset` and `step`."""

from typing import Any, Literal

import numpy as np

from falsify.controllers.lidar import LidarConfig
from falsify.core.controller import Observation, pytree, static
from falsify.core.errors import InputError
from falsify.core.user_code import Reference, describe, load


class Config(LidarConfig):
    source: Reference
    backend: Literal["python", "jax"]
    params: dict[str, Any]


@pytree
class Custom:
    make: Any = static()
    """Builds the user's object. Each scenario gets a new one, so nothing that it keeps on `self` leaks."""
    compiled: bool = static()


def _is_pair(action: Any) -> bool:
    if isinstance(action, tuple | list):
        return len(action) == 2 and all(np.ndim(part) == 0 for part in action)
    return getattr(action, "shape", None) == (2,)


class Checked:
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def reset(self, observation: Observation) -> Any:
        return self.inner.reset(observation)

    def step(self, memory: Any, observation: Observation) -> tuple[Any, Any]:
        result = self.inner.step(memory, observation)
        if not (isinstance(result, tuple | list) and len(result) == 2 and _is_pair(result[0])):
            raise ValueError("step must return (action, memory), where the action is two numbers")
        return result[0], result[1]


def build(config: Config, setup: Any) -> Custom:
    factory = load(config.source)
    try:
        first = factory(setup, **config.params)
    except Exception as error:
        raise InputError(f"Cannot build {config.source}(setup, **params): {describe(error)}") from error
    for method in ("reset", "step"):
        if not callable(getattr(first, method, None)):
            raise InputError(f"{config.source} needs a `{method}` method: see docs/controllers.md.")
    return Custom(lambda: Checked(factory(setup, **config.params)), config.backend == "jax")
