"""What the priors over paths share: a latent point becomes control signals, and those a path."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

from falsify.core.arrays import Array
from falsify.core.prior import Prior
from falsify.ev.sequence import Paths
from falsify.execution.compiled import Compiled

Signals = Callable[[Any, jax.Array, jax.Array], jax.Array]
"""From parameters, a latent point and times (T,) to signals (T, 2), in control limits."""


class PathPrior(Prior):
    """The last latent coordinate of an anchored path says where it starts."""

    def __init__(self, space: Paths, dim: int, signals: Signals, parameters: Any) -> None:
        self.dim = dim + 1 if space.anchored else dim

        def render(parts: tuple[Any, ...], scenario: dict[str, jax.Array]) -> dict[str, jax.Array]:
            generator, parameters, times = parts
            path = generator(signals(parameters, scenario["ev"][:dim], times), ndtr(scenario["ev"][-1]))
            return {"path": path, "guide": jnp.sum(path * scenario.get("weights", 0.0))}

        parts = (space.generator, parameters, space.times())
        # Each is compiled for one form of scenario, and only the second takes weights.
        self._decode, self._pull_back = (Compiled(render, parts, 16, gpu_chunk=2048) for _ in range(2))
        self._decode.prepare({"ev": np.zeros((1, self.dim))}, gradient=False)

    def decode(self, latent: Array) -> Array:
        return self._decode({"ev": latent}, ["path"])["path"]

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        outputs = self._pull_back({"ev": latent, "weights": gradient}, [], gradient=True)
        return outputs["gradient"].astype(float)
