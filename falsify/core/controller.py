"""What a system needs of a controller."""

import dataclasses
from typing import Any, Protocol, TypeVar, dataclass_transform, runtime_checkable

import jax

Observation = dict[str, Any]
"""Named arrays. Every system gives `time`, `step` and `key`, a fresh JAX random key, and more of its own."""

Class = TypeVar("Class")


class Controller(Protocol):
    def reset(self, observation: Observation) -> Any:
        """The controller's memory at the start of a scenario."""

    def step(self, memory: Any, observation: Observation) -> tuple[Any, Any]:
        """The action, and the memory for the next step."""


@runtime_checkable
class Planner(Protocol):
    """A controller that optimises in `reset`."""

    def unconverged(self, memory: Any) -> Any:
        """Whether it gave up, so that the scenario has no verdict."""


@runtime_checkable
class Taped(Protocol):
    taped: bool
    """Whether this controller's steps are stored for the gradient, since they cost far more to run again."""


@runtime_checkable
class Signature(Protocol):
    """A setup that states the form of its controllers. With any other, a class returns two numbers."""

    action_shape: tuple[int, ...]
    inputs: tuple[str, ...]
    """A plain function of these observations may stand in for a class."""


def static() -> Any:
    """Marks a field of a `pytree` that shapes the compiled code, such as a size."""
    return dataclasses.field(metadata={"static": True})


@dataclass_transform(frozen_default=True)
def pytree(cls: type[Class]) -> type[Class]:
    """A frozen dataclass that is passed to compiled code as an argument, so new values need no compilation."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))
