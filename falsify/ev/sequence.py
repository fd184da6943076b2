"""Sequence EVs: paths that a dynamic system follows under two control signals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from falsify.core.arrays import Array
from falsify.core.space import Space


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

    def features(self, ev: Array) -> Mapping[str, Array]:
        velocity = np.diff(ev @ [1, 1j], axis=1) / self.dt
        speed = np.abs(velocity)
        turning = np.abs(np.angle(velocity[:, 1:] * velocity[:, :-1].conj())) / self.dt
        return {
            "top speed [m/s]": speed.max(axis=1),
            "least speed [m/s]": speed.min(axis=1),
            "hardest acceleration [m/s²]": np.diff(speed, axis=1).max(axis=1) / self.dt,
            "hardest braking [m/s²]": -np.diff(speed, axis=1).min(axis=1) / self.dt,
            "sharpest curvature [1/m]": (turning / np.maximum(speed[:, 1:], 1e-6)).max(axis=1),
            "hardest cornering [m/s²]": (turning * speed[:, 1:]).max(axis=1),
        }

    def times(self) -> Array:
        """At which the signals are taken."""
        return self.dt * np.arange(self.points - 1)
