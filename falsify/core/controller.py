"""What a system needs of a controller."""

import dataclasses
from typing import Any, Protocol, TypeVar, dataclass_transform

import jax

Observation = dict[str, Any]
"""Named arrays. Every system gives `time`, `step` and `key`, a fresh JAX random key, and more of its own."""

Class = TypeVar("Class")


class Controller(Protocol):
    def reset(self, observation: Observation) -> Any:
        """The controller's memory at the start of a scenario."""

    def step(self, memory: Any, observation: Observation) -> tuple[Any, Any]:
        """The action, and the memory for the next step."""


def static() -> Any:
    """Marks a field of a `pytree` that shapes the compiled code, such as a size."""
    return dataclasses.field(metadata={"static": True})


@dataclass_transform(frozen_default=True)
def pytree(cls: type[Class]) -> type[Class]:
    """A frozen dataclass that is passed to compiled code as an argument, so new values need no compilation."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))
