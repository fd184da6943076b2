"""Priors over paths: a latent point becomes control signals, and those a path."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from scipy import special

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.prior import Prior
from falsify.ev.factors import Coordinates, signal
from falsify.ev.sequence import Generator, Paths
from falsify.execution.compiled import Compiled
from falsify.priors.settings import FourierConfig, ParametricConfig

Signals = Callable[[Any, jax.Array, jax.Array], jax.Array]
"""From parameters, a latent point and times (T,) to signals (T, 2), in control limits."""
CONTROLS = ("sideways_control", "forward_control")


class PathPrior(Prior):
    """The last latent coordinate of an anchored path says where it starts."""

    def __init__(self, space: Paths, dim: int, signals: Signals, parameters: Any) -> None:
        self.dim = dim + 1 if space.anchored else dim
        self._space = space

        def controls(parts: tuple[Any, ...], scenario: dict[str, jax.Array]) -> dict[str, jax.Array]:
            return {"signals": signals(parts[1], scenario["ev"][:dim], parts[2])}

        def render(parts: tuple[Any, ...], scenario: dict[str, jax.Array]) -> dict[str, jax.Array]:
            generator, parameters, times = parts
            path = generator(signals(parameters, scenario["ev"][:dim], times), ndtr(scenario["ev"][-1]))
            return {"path": path, "guide": jnp.sum(path * scenario.get("weights", 0.0))}

        parts = (space.generator, parameters, space.times())
        # Each is compiled for one form of scenario, and only the second takes weights.
        self._decode, self._pull_back = (Compiled(render, parts, 16, gpu_chunk=2048) for _ in range(2))
        self._controls = Compiled(controls, parts, 16)
        self._decode.prepare({"ev": np.zeros((1, self.dim))}, gradient=False)

    def coordinates(self, dim: int) -> Coordinates:
        """The two signals, in control limits, and then where the path starts. Without them it keeps its course."""
        space, times = self._space, self._space.times()
        steps = len(times)

        def encode(found: Evaluations) -> Array:
            signals = self._controls({"ev": found.latent}, ["signals"])["signals"].astype(float)
            return np.column_stack(
                [*signals.T.swapaxes(1, 2), special.ndtr(found.latent[:, -1]) * space.anchored]
            )

        def render(generator: Generator, scenario: dict[str, jax.Array]) -> dict[str, jax.Array]:
            return {"path": generator(scenario["ev"][:-1].reshape(2, steps).T, scenario["ev"][-1])}

        paths = Compiled(render, space.generator, 16)
        factors = [
            signal(name, k * steps + np.arange(steps), -1.0, 1.0, times, times + space.dt)
            for k, name in enumerate(CONTROLS)
        ]
        return Coordinates(
            factors, np.zeros(2 * steps + 1), encode, lambda x: paths({"ev": x}, ["path"])["path"]
        )

    def decode(self, latent: Array) -> Array:
        return self._decode({"ev": latent}, ["path"])["path"]

    def relocate(self, rng: np.random.Generator, latent: Array) -> Array | None:
        if not self._space.anchored:
            return None
        return np.column_stack([latent[:, :-1], rng.standard_normal(len(latent))])

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        outputs = self._pull_back({"ev": latent, "weights": gradient}, [], gradient=True)
        return outputs["gradient"].astype(float)


def series(coefficients: jax.Array, times: jax.Array) -> jax.Array:
    """sum_j A_j sin(omega_j t + phi_j), for coefficients (2, terms, 3): a signal (T, 2)."""
    amplitude, frequency, phase = jnp.moveaxis(coefficients, -1, 0)
    return jnp.sum(amplitude * jnp.sin(frequency * times[:, None, None] + phase), axis=-1)


def _sinusoids(bounds: jax.Array, latent: jax.Array, times: jax.Array) -> jax.Array:
    return series(bounds[0] + (bounds[1] - bounds[0]) * ndtr(latent).reshape(2, -1, 3), times)


def fourier(config: FourierConfig, space: Paths) -> Prior:
    """Sums of sinusoids with uniform coefficients: eq. 9 of Parashar et al. (2024)."""
    return PathPrior(space, 6 * config.terms, _sinusoids, config.bounds())


def _slalom(bounds: jax.Array, latent: jax.Array, times: jax.Array) -> jax.Array:
    bend, slalom, frequency, ramp = bounds[:, 0] + (bounds[:, 1] - bounds[:, 0]) * ndtr(latent)
    return jnp.stack([bend + slalom * jnp.sin(frequency * times), jnp.full_like(times, ramp)], axis=1)


def parametric(config: ParametricConfig, space: Paths) -> Prior:
    """Four parameters, to compare the learned prior with: a bend, a slalom on it, and a speed ramp."""
    bend, slalom, ramp = ((-size, size) for size in (config.bend, config.slalom, config.ramp))
    return PathPrior(space, 4, _slalom, np.array([bend, slalom, config.frequency, ramp]))
