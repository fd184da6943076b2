"""Clearances between a rectangular body and circles or a track's edges. Negative means overlap."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from falsify.geometry.track import project

_CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))


def _from_box(x: Any, y: Any, length: float, width: float) -> Any:
    """The signed distance from a rectangle centred on the origin."""
    xp = x.__array_namespace__()
    x, y = xp.abs(x) - length / 2, xp.abs(y) - width / 2
    outside = xp.sqrt(xp.maximum(x, 0) ** 2 + xp.maximum(y, 0) ** 2 + 1e-12)
    return outside + xp.minimum(xp.maximum(x, y), 0)


def swept_distance(poses: Any, centres: Any, length: float, width: float) -> Any:
    """The least distance (T - 1, k) from the body to points (T, k, 2) between successive poses (T, 3).

    In the body's frame a point moves along a segment, and the nearest approach of a segment to a rectangle
    is at one of its ends or opposite one of the corners. Takes NumPy or JAX arrays.
    """
    x, y = _in_body_frame(poses, centres)
    return _from_polylines(x, y, length, width, _CORNERS)


def least_swept_distance(poses: Array, centres: Array, length: float, width: float) -> Array:
    """The least `swept_distance` of each point (k,), with a cheap gradient: that of its nearest segment alone."""
    nearest = swept_distance(*jax.lax.stop_gradient((poses, centres)), length, width).argmin(axis=0)
    ends = np.arange(len(poses))[:, None] == nearest + np.arange(2)[:, None, None]
    (x, next_x), (y, next_y) = (jnp.where(ends, a, 0).sum(axis=1) for a in _in_body_frame(poses, centres))
    dx, dy, (ahead, left) = next_x - x, next_y - y, np.array(_CORNERS).T[..., None]
    shares = _share(ahead * length / 2 - x, left * width / 2 - y, dx, dy)
    shares = jnp.vstack([jnp.zeros_like(x), jnp.ones_like(x), shares])
    return _from_box(x + shares * dx, y + shares * dy, length, width).min(axis=0)


def wall_clearance(poses: Any, segments: Any, length: float, width: float) -> Any:
    """The least distance from the body at any of the poses (T, 3) to any of the segments (k, 2, 2).

    A segment that cuts right across the body is deepest opposite its centre.
    """
    x, y = _in_body_frame(poses, segments.swapaxes(0, 1)[:, None])
    return _from_polylines(x, y, length, width, (*_CORNERS, (0, 0))).min()


def _in_body_frame(poses: Any, points: Any) -> tuple[Any, Any]:
    xp = poses.__array_namespace__()
    cos, sin = xp.cos(poses[:, 2:]), xp.sin(poses[:, 2:])
    east, north = points[..., 0] - poses[:, :1], points[..., 1] - poses[:, 1:2]
    return cos * east + sin * north, cos * north - sin * east


def _from_polylines(x: Any, y: Any, length: float, width: float, opposite: Any) -> Any:
    """Of each segment along the first axis, the least of `_from_box` at its ends and `opposite` these corners."""
    xp, ends = x.__array_namespace__(), _from_box(x, y, length, width)
    x, y, dx, dy = x[:-1], y[:-1], xp.diff(x, axis=0), xp.diff(y, axis=0)
    least = xp.minimum(ends[:-1], ends[1:])
    for ahead, left in opposite:
        share = _share(ahead * length / 2 - x, left * width / 2 - y, dx, dy)
        least = xp.minimum(least, _from_box(x + share * dx, y + share * dy, length, width))
    return least


def _share(x: Any, y: Any, dx: Any, dy: Any) -> Any:
    """How far along the segment from the origin to (dx, dy) it is nearest to (x, y), from 0 to 1."""
    return x.__array_namespace__().clip((x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0, 1)


def outline(poses: Any, length: float, width: float) -> Any:
    """The corners and the middles of the sides (..., 6, 2): the inside of a hairpin meets the side first."""
    xp = poses.__array_namespace__()
    ahead, left = xp.asarray([*_CORNERS, (0, 1), (0, -1)]).T
    ahead, left = ahead * length / 2, left * width / 2
    cos, sin = xp.cos(poses[..., 2:]), xp.sin(poses[..., 2:])
    x, y = poses[..., :1] + cos * ahead - sin * left, poses[..., 1:2] + sin * ahead + cos * left
    return xp.stack([x, y], axis=-1)


def edge_clearance(points: Array, rows: Array) -> Array:
    """Of points (m, 2), given consecutive rows (x, y, left, right) of the track around them."""
    steps = jnp.diff(rows, axis=0)
    share, offset = project(points, rows[:-1, None, :2], steps[:, None, :2])
    left, right = (rows[:-1, side, None] + share * steps[:, side, None] for side in (2, 3))
    distance = jnp.abs(offset)
    clearance = jnp.where(offset > 0, left, right) - distance
    # The slack keeps the nearest segment when fused code rounds its distance in two ways.
    return jnp.max(jnp.where(distance <= distance.min(axis=0) * 1.00001 + 1e-6, clearance, -jnp.inf), axis=0)
