"""What a timed path asks of the vehicle that follows it."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

DEVIATION_SIGNALS = ("total_error", "error", "x", "y", "heading")


def wrap(angle: Array) -> Array:
    return (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi


def demands(path: Array, dt: float) -> Array:
    """Rows of x, y, heading, speed, curvature and acceleration (N, 6), by differences of points (N, 2).

    Curvature and acceleration are those of the step that starts at each point.
    """
    dx, dy = jnp.diff(path, axis=0).T
    lengths = jnp.sqrt(dx**2 + dy**2 + 1e-12)
    bearings = jnp.arctan2(dy, jnp.where(lengths > 1e-5, dx, 1.0))
    bearings = bearings[0] + jnp.concatenate([jnp.zeros(1), jnp.cumsum(wrap(jnp.diff(bearings)))])
    heading, speed = _at_points(bearings), _at_points(lengths / dt)
    curvature, accel = jnp.diff(heading) / jnp.maximum(lengths, 1e-3), jnp.diff(speed) / dt
    return jnp.column_stack([path, heading, speed, jnp.append(curvature, 0), jnp.append(accel, 0)])


def _at_points(on_steps: Array) -> Array:
    padded = jnp.concatenate(
        [2 * on_steps[:1] - on_steps[1:2], on_steps, 2 * on_steps[-1:] - on_steps[-2:-1]]
    )
    return (padded[1:] + padded[:-1]) / 2


def tracking_error(position: Array, heading: Array, speed: Array, reference: Array) -> Array:
    """How far the vehicle is ahead of, left of, turned from and faster than one row of `demands`."""
    x, y = position - reference[:2]
    cos, sin = jnp.cos(reference[2]), jnp.sin(reference[2])
    return jnp.stack(
        [cos * x + sin * y, cos * y - sin * x, wrap(heading - reference[2]), speed - reference[3]]
    )


def judge_deviation(states: Array, reference: ArrayLike) -> dict[str, Any]:
    """Eq. 11 of Parashar et al. (2024): the sum, not the mean, of the squared distances from the reference."""
    squares = _squared_errors(states, reference)
    outputs = {"position": states[:, :2], "heading": states[:, 2], "moment": squares.argmax()}
    return outputs | {"cost": squares.sum(), "guide": squares.sum()}


def deviation_signals(states: Array, reference: ArrayLike) -> dict[str, Array]:
    squares = _squared_errors(states, reference)
    values = (jnp.cumsum(squares), jnp.sqrt(squares + 1e-18), *states.T[:3])
    return dict(zip(DEVIATION_SIGNALS, values, strict=True))


def _squared_errors(states: Array, reference: ArrayLike) -> Array:
    return jnp.sum((states[:, :2] - reference) ** 2, axis=1)
