"""The unicycle: a point that drives along its heading and turns on the spot."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from falsify.core.arrays import Array


class Planning(NamedTuple):
    """A controller's `setup`. Its action is a speed [m/s] and a turn rate [rad/s], each within `limit`."""

    dt: float
    limit: float
    reference: Array
    obstacle_radius: float


def rollout(start: jax.Array, controls: jax.Array, dt: jax.Array) -> jax.Array:
    """Explicit Euler steps of d(x, y, heading)/dt = (v cos heading, v sin heading, omega).

    Start (3,): x [m], y [m], heading [rad]. Controls (T, 2): v [m/s], omega [rad/s]. Returns the T + 1
    states. Headings do not depend on positions, so each is a running sum; as products with a triangular
    matrix, these and their derivatives are faster than a loop over a short horizon.
    """
    speed, turn_rate = controls.T
    integrate = dt * jnp.tri(len(controls) + 1, len(controls), -1, dtype=controls.dtype)
    heading = start[2] + integrate @ turn_rate
    x = start[0] + integrate @ (speed * jnp.cos(heading[:-1]))
    y = start[1] + integrate @ (speed * jnp.sin(heading[:-1]))
    return jnp.stack([x, y, heading], axis=1)


def position_jacobian(states: jax.Array, dt: jax.Array) -> jax.Array:
    """The derivative of a rollout's positions in its flattened controls, (T + 1, 2, 2T).

    For k < t, v_k moves p_t along heading k, and omega_k swings p_t about p_(k+1).
    """
    x, y, heading = states.T
    later = dt * jnp.tri(len(states), len(states) - 1, -1)
    by_speed = jnp.stack([jnp.cos(heading[:-1]) * later, jnp.sin(heading[:-1]) * later], axis=1)
    by_turn = jnp.stack([(y[1:] - y[:, None]) * later, (x[:, None] - x[1:]) * later], axis=1)
    return jnp.stack([by_speed, by_turn], axis=-1).reshape(len(states), 2, -1)


def position_hessian(states: jax.Array, dt: jax.Array, forces: jax.Array) -> jax.Array:
    """The second derivative of sum_t forces_t . p_t in a rollout's flattened controls, (2T, 2T).

    Step k is pulled by the sum F_k of the forces after it, and turned by every omega before it.
    """
    steps = len(states) - 1
    heading = states[:-1, 2]
    pulls = jnp.tri(steps).T @ forces[1:]
    sideways = jnp.sum(pulls * jnp.stack([-jnp.sin(heading), jnp.cos(heading)], axis=1), axis=1)
    work = jnp.sum(pulls * jnp.diff(states[:, :2], axis=0), axis=1)
    earlier = jnp.tri(steps, k=-1)
    mixed = sideways[:, None] * earlier
    work_after = work @ earlier
    turns = -jnp.where(earlier, work_after[:, None], work_after)
    blocks = [jnp.stack([jnp.zeros_like(mixed), mixed], axis=-1), jnp.stack([mixed.T, turns], axis=-1)]
    return dt**2 * jnp.stack(blocks, axis=1).reshape(2 * steps, 2 * steps)
