"""Sequence EVs: paths that a dynamic system traces under two control signals."""

from dataclasses import dataclass
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import Field, PositiveFloat

from falsify.core.arrays import Array
from falsify.core.section import Choice
from falsify.core.space import Space


class Config(Choice):
    points: Annotated[int, Field(ge=10, le=10_000)]
    speed: PositiveFloat | None
    radius: PositiveFloat | None


class Generator(Protocol):
    """A pytree that turns signals into a path, in JAX."""

    def __call__(self, signals: Any, anchor: Any) -> Any:
        """Signals (N - 1, 2), sideways and forwards, in control limits, give a path (N, 2).

        `anchor`, from 0 to 1, says where it starts.
        """


@dataclass(frozen=True)
class Paths(Space):
    """EVs (N, 2): a point every `dt` seconds."""

    generator: Generator
    dt: float
    anchored: bool
    """Whether paths start in different places, which takes one more latent coordinate."""
    speed: float
    """At which a path goes when its signals are zero [m/s]."""

    @property
    def points(self) -> int:
        return len(self.low)

    def times(self) -> Array:
        """At which the signals are taken."""
        return self.dt * np.arange(self.points - 1)
