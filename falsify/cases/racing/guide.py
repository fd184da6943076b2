"""The smooth stand-in for a race's cost, which gradients follow."""

import jax
import jax.numpy as jnp
from jax import Array

from falsify.geometry.track import project

SOFTNESS = 0.05
"""Of its maximum. Like the lengths below, it is in widths of the car."""
TIGHT = 1.65
"""A gap a little wider than the narrowest that a racer must take, so that few steps stray below that."""
TOO_TIGHT = 3.0
"""Each metre by which a gap is narrower counts so many times, since a blocked track is no finding."""
NEAR_MISS = 0.1
"""Below this clearance the car is about to fail anyway, and the gap ceases to matter."""
FAR_MISS = 0.2
"""Beyond this the guide falls as a logarithm, so that pairs far apart do not set its scale."""


def nearest_approach(nearest: Array, edge: Array, width: float, pull_all: bool) -> Array:
    """From the least clearance to each obstacle (k,), and that to the edges in each step (steps,)."""
    soft = SOFTNESS * width
    if pull_all:  # Eq. 13's intent: the obstacle that is farthest from the car's path leads.
        return -jnp.minimum(soft * jax.nn.logsumexp(nearest / soft), jnp.where(edge.min() < 0, 0, jnp.inf))
    terms = -jnp.append(nearest, edge.min()) / soft
    # Terms below float32's rounding get no gradient at all, so that the steps up to them can be skipped.
    return soft * jax.nn.logsumexp(jnp.where(terms < terms.max() - 16, -jnp.inf, terms))


def towards_a_gap(approach: Array, centres: Array, radius: float, track: Array, width: float) -> Array:
    """The nearest approach, less how far the obstacles (k, 2) are from leaving only a tight gap.

    Both are measured from the threshold of failure. A good racer keeps its margin wherever there is room, so its
    clearance alone is flat and leads nowhere.
    """
    clearance = jnp.maximum(-approach, 0) / width
    distance = clearance + _from_tight(centres, radius, track, width) * jnp.tanh(clearance / NEAR_MISS)
    return jnp.where(approach < 0, -width * FAR_MISS * jnp.log1p(distance / FAR_MISS), approach)


def _from_tight(centres: Array, radius: float, track: Array, width: float) -> Array:
    """A pair leaves three ways: left of one, between them, and right of the other. The widest should be tight."""
    points, chords = track[:, :2], jnp.roll(track[:, :2], -1, axis=0) - track[:, :2]
    x, y = centres.T[..., None] - (points + chords / 2).T[:, None]
    row = (x * x + y * y).argmin(axis=1)
    offset = project(centres, points[row], chords[row])[1]
    left, right = track[row, 2] - offset - radius, track[row, 3] + offset - radius
    between = jnp.sqrt(jnp.sum((centres[:, None] - centres) ** 2, axis=-1) + 1e-12) - 2 * radius
    excess = jnp.stack(jnp.broadcast_arrays(left[:, None], between, right[None])) / width - TIGHT
    distance = jnp.maximum(excess, 0).sum(axis=0) + TOO_TIGHT * jnp.maximum(-excess.max(axis=0), 0)
    return jnp.where(jnp.eye(len(centres), dtype=bool), jnp.inf, distance).min()
