"""A planar range scan."""

import jax.numpy as jnp
from jax import Array


def scan(pose: Array, angles: Array, walls: Array, centres: Array, radius: float, reach: float) -> Array:
    """Ranges along `angles` from the heading, to polylines (m, n, 2) and to circles, and at most `reach`."""
    dx, dy = jnp.cos(pose[2] + angles), jnp.sin(pose[2] + angles)

    x, y = (walls[:, :-1] - pose[:2]).reshape(-1, 2).T[..., None]
    ex, ey = jnp.diff(walls, axis=1).reshape(-1, 2).T[..., None]
    cross = dx * ey - dy * ex
    crosses = jnp.abs(cross) > 1e-9
    cross = jnp.where(crosses, cross, 1.0)
    distance, share = (x * ey - y * ex) / cross, (x * dy - y * dx) / cross
    # Segments overlap a little, so that no beam slips between two by rounding.
    to_wall = jnp.where(crosses & (distance > 0) & (jnp.abs(share - 0.5) <= 0.501), distance, reach)

    x, y = (centres - pose[:2]).T[..., None]
    along, depth = x * dx + y * dy, radius**2 - (x * dy - y * dx) ** 2
    to_circle = jnp.where((depth > 0) & (along > 0), along - jnp.sqrt(jnp.maximum(depth, 1e-12)), reach)
    return jnp.clip(jnp.minimum(to_wall.min(axis=0), to_circle.min(axis=0)), 0, reach)
