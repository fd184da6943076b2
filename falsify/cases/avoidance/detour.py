"""A coarse way round obstacles for a unicycle: the guess of a trajectory optimiser that got wedged."""

import jax
import jax.numpy as jnp

from falsify.cases.avoidance.unicycle import rollout

_TOLL = 1e3  # per metre inside an obstacle or beyond a step's reach
_MARGIN = 1.2  # radii are padded, so that the path does not thread gaps which it cannot then follow


def lattice_path(
    start: jax.Array, reference: jax.Array, obstacles: jax.Array, radius: jax.Array, reach: jax.Array
) -> jax.Array:
    """Positions 1 to T of the best path over sideways offsets from the reference, by dynamic programming.

    It costs its squared offsets and step lengths, and tolls. `reach` [m] is the longest step.
    """
    tangents = jnp.diff(reference, axis=0)
    bearings = jnp.arctan2(tangents[:, 1], tangents[:, 0])
    normals = jnp.stack([-jnp.sin(bearings), jnp.cos(bearings)], axis=1)
    offsets = jnp.linspace(-4, 4, 33) * jnp.max(radius, initial=0)
    nodes = reference[1:, None] + offsets[:, None] * normals[:, None]

    def distances(points: jax.Array, others: jax.Array) -> jax.Array:
        return jnp.sqrt((points[..., :1] - others[:, 0]) ** 2 + (points[..., 1:] - others[:, 1]) ** 2)

    def step_costs(heads: jax.Array, tails: jax.Array) -> jax.Array:
        lengths = distances(heads, tails)
        return lengths**2 + _TOLL * jnp.maximum(lengths - reach, 0)

    def cost_to_go(later: jax.Array, stage: tuple) -> tuple[jax.Array, jax.Array]:
        before, here, toll = stage
        return jnp.min(step_costs(before, here) + toll + later, axis=1), toll + later

    def choose(position: jax.Array, stage: tuple) -> tuple[jax.Array, jax.Array]:
        here, costs = stage
        best = here[jnp.argmin(step_costs(position, here) + costs)]
        return best, best

    tolls = offsets**2 + _TOLL * jnp.maximum(_MARGIN * radius - distances(nodes, obstacles), 0).sum(axis=-1)
    stages = jnp.roll(nodes, 1, axis=0), nodes, tolls
    _, costs = jax.lax.scan(cost_to_go, jnp.zeros_like(offsets), stages, reverse=True)
    return jax.lax.scan(choose, start[:2], (nodes, costs))[1]


def chase(start: jax.Array, path: jax.Array, dt: jax.Array, limit: jax.Array) -> jax.Array:
    """Controls (T, 2) within `limit` that drive towards each point of a path and turn to face the next."""

    def advance(state: jax.Array, targets: tuple) -> tuple[jax.Array, jax.Array]:
        target, following = targets
        ahead = jnp.array([jnp.cos(state[2]), jnp.sin(state[2])])
        speed = jnp.clip((target - state[:2]) @ ahead / dt, -limit[0], limit[0])
        gap = following - state[:2] - dt * speed * ahead
        turn = jnp.arctan2(ahead[0] * gap[1] - ahead[1] * gap[0], ahead @ gap)
        control = jnp.array([speed, jnp.clip(turn / dt, -limit[1], limit[1])])
        return rollout(state, control[None], dt)[1], control

    return jax.lax.scan(advance, start, (path, jnp.concatenate([path[1:], path[-1:]])))[1]
