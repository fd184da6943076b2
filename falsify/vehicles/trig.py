"""Trigonometry as polynomials, which a CPU runs many lanes at a time. Errors are below 2e-5."""

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_jvp
def arctan(x: Array) -> Array:
    """Abramowitz and Stegun (1964), 4.4.47, on [-1, 1], and arctan x = pi/2 - arctan(1/x) beyond."""
    size = jnp.abs(x)
    t = jnp.minimum(size, 1) / jnp.maximum(size, 1)
    s = t * t
    angle = t * (0.9998660 + s * (-0.3302995 + s * (0.1801410 + s * (-0.0851330 + s * 0.0208351))))
    angle = jnp.where(size > 1, jnp.pi / 2 - angle, angle)
    return jnp.where(x < 0, -angle, angle)


@arctan.defjvp
def _arctan_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return arctan(primals[0]), tangents[0] / (1 + primals[0] ** 2)


@jax.custom_jvp
def sincos(x: Array) -> tuple[Array, Array]:
    """Taylor series about the nearest multiple of pi."""
    turns = jnp.floor(x / jnp.pi + 0.5)
    sign = 1 - 2 * (turns - 2 * jnp.floor(turns / 2))
    sin, cos = small_sincos(x - turns * jnp.pi)
    return sign * sin, sign * cos


@sincos.defjvp
def _sincos_slope(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    sin, cos = sincos(primals[0])
    return (sin, cos), (cos * tangents[0], -sin * tangents[0])


def small_sincos(x: Array) -> tuple[Array, Array]:
    """For |x| up to pi/2. At 2.2, where a tyre curve ends, the sine's error is 2e-4."""
    s = x * x
    sin = x * (1 + s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880)))))
    return sin, 1 + s * (-1 / 2 + s * (1 / 24 + s * (-1 / 720 + s * (1 / 40320 - s * (1 / 3628800)))))
