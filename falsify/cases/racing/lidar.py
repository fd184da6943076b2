"""A planar range scan."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from falsify.vehicles.trig import sincos

SLACK = 4e-7
"""Segments overlap by this angle, so that no beam slips between two by rounding [rad]."""


def scan(pose: Array, angles: Array, walls: Array, centres: Array, radius: float, reach: float) -> Array:
    """Ranges along `angles` from the heading, to polylines (m, n, 2) and to circles, and at most `reach`."""
    dx, dy = _unit(*sincos(pose[2] + angles)[::-1])

    def nearness_of_wall(row: Array) -> Array:
        """One over the range, which is linear in the beam's direction."""
        normal_x, normal_y, middle_x, middle_y, half_angle = row
        within = jnp.abs(middle_x * dy - middle_y * dx) <= half_angle
        return jnp.where(within, normal_x * dx + normal_y * dy, 0)

    def nearness_of_circle(centre: Array) -> Array:
        x, y = centre
        along, depth = x * dx + y * dy, radius**2 - (x * dy - y * dx) ** 2
        distance = jnp.maximum(along - jnp.sqrt(jnp.maximum(depth, 1e-12)), 1e-6)
        return jnp.where((depth > 0) & (along > 0), 1 / distance, 0)

    nearness = _greatest(nearness_of_wall, _as_seen(walls - pose[:2]), jnp.zeros_like(dx))
    nearness = _greatest(nearness_of_circle, centres - pose[:2], nearness)
    return jnp.where(nearness * reach > 1, 1 / jnp.maximum(nearness, 1 / reach), reach)


def _as_seen(walls: Array) -> Array:
    """For each segment its normal over its distance, the direction that halves it, and the sine of half its angle."""
    (x, y), (ex, ey) = walls[:, :-1].reshape(-1, 2).T, jnp.diff(walls, axis=1).reshape(-1, 2).T
    (ux, uy), (vx, vy) = _unit(x, y), _unit(*walls[:, 1:].reshape(-1, 2).T)
    half = jax.lax.stop_gradient(jnp.sqrt((ux - vx) ** 2 + (uy - vy) ** 2) / 2)
    area = x * ey - y * ex
    edge_on = (half < SLACK) | (area == 0)
    scale = jnp.where(edge_on, 0, 1 / jnp.where(edge_on, 1, area))
    return jnp.stack([ey * scale, -ex * scale, *_unit(ux + vx, uy + vy), half + SLACK], axis=1)


def _unit(x: Array, y: Array) -> tuple[Array, Array]:
    length = jnp.sqrt(x * x + y * y + 1e-20)
    return x / length, y / length


def _greatest(function: Callable[[Array], Array], rows: Array, least: Array) -> Array:
    """A CPU runs the loop 25 times as fast as the reduction. On a GPU each turn of a loop launches kernels."""
    if jax.default_backend() != "cpu":
        return jnp.maximum(jax.vmap(function)(rows).max(axis=0), least)

    def keep(best: Array, row: Array) -> tuple[Array, None]:
        return jnp.where((value := function(row)) > best, value, best), None

    return jax.lax.scan(keep, least, rows)[0]
