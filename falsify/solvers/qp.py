"""Convex quadratic programs with elastic constraints, by a dual active-set method."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

_PIVOTS_PER_VARIABLE = 10
_LEAST_CURVATURE, _LEAST_RATE = 1e-10, 1e-12  # anything less is rounding


class Program(NamedTuple):
    """min_d  d'Hd / 2 + g'd + sum_i penalty_i max(0, c_i + a_i'd), with H positive definite.

    An infinite penalty makes a constraint hard. The hard ones must have a point in common.
    """

    hessian: jax.Array  # H, (n, n)
    gradient: jax.Array  # g, (n,)
    rows: jax.Array  # a_i, (m, n)
    offsets: jax.Array  # c_i, (m,)
    penalties: jax.Array  # (m,)


class Vertex(NamedTuple):
    """The minimum with one linearly independent set of constraints held at zero."""

    step: jax.Array  # d, (n,)
    multipliers: jax.Array  # (m,), each from 0 to its penalty
    slots: jax.Array  # (n,), the constraints that are held; m marks an empty slot
    # (2n, n): the inverse of H along the held constraints, above a row per slot: the change in d that
    # raises that constraint by one and keeps the others.
    operators: jax.Array

    @property
    def held(self) -> jax.Array:
        """Whether each constraint is held at zero."""
        return jnp.zeros(len(self.multipliers), bool).at[self.slots].set(True, mode="drop")

    def correction(self, errors: jax.Array) -> jax.Array:
        """The smallest change in d, in the norm of H, that lowers each held constraint by its error."""
        return -take(errors, self.slots) @ self.operators[len(self.step) :]


def take(array: jax.Array, slots: jax.Array) -> jax.Array:
    """The entries of the held constraints, with zeros for empty slots."""
    return array.at[slots].get(mode="fill", fill_value=0)


def solve(program: Program, inverse: jax.Array, tolerance: float) -> Vertex:
    """Goldfarb and Idnani's (1983) method, with each multiplier capped by its penalty; `inverse` is H^-1.

    From the unconstrained minimum it moves the multiplier of the worst constraint until that one is met,
    releasing any other whose multiplier reaches an end of its range. A pivot is one rank-one update.
    Pivots are limited, since rounding can make them cycle: callers judge the step by their own test.
    """
    m, n = program.rows.shape
    start = Vertex(
        -inverse @ program.gradient,
        jnp.zeros_like(program.offsets),
        jnp.full(n, m),
        jnp.concatenate([inverse, jnp.zeros_like(inverse)]),
    )

    def worst(vertex: Vertex) -> tuple[jax.Array, jax.Array]:
        values = program.offsets + program.rows @ vertex.step
        errors = jnp.where(vertex.held, 0, jnp.where(vertex.multipliers > 0, -values, values))
        return jnp.argmax(errors), jnp.max(errors) > tolerance

    def advance(carry: tuple) -> tuple:
        vertex, entering, _, pivots = carry
        vertex, settled = _pivot(program, vertex, entering)
        following, unsolved = worst(vertex)
        return vertex, jnp.where(settled, following, entering), unsolved | ~settled, pivots + 1

    def unfinished(carry: tuple) -> jax.Array:
        _, _, unsolved, pivots = carry
        return unsolved & (pivots < _PIVOTS_PER_VARIABLE * n)

    return jax.lax.while_loop(unfinished, advance, (start, *worst(start), 0))[0]


def _pivot(program: Program, vertex: Vertex, entering: jax.Array) -> tuple[Vertex, jax.Array]:
    """Move one multiplier as far as it may go. Also say if it is settled, or another blocked it first."""
    m, n = program.rows.shape
    step, multipliers, slots, operators = vertex
    row, cap = program.rows[entering], program.penalties[entering]
    value = program.offsets[entering] + row @ step
    sign = jnp.sign(value)
    response = operators @ row
    direction, rates = response[:n], -sign * response[n:]
    curvature = row @ direction

    # A row that depends on the held ones has no curvature but for rounding, and cannot join them.
    independent = (curvature > _LEAST_CURVATURE * (row @ row)) & (slots.max() == m)
    to_zero = jnp.where(independent, jnp.abs(value) / curvature, jnp.inf)
    own_end = jnp.where(sign > 0, cap, 0)
    to_end = jnp.abs(own_end - multipliers[entering])
    ends = jnp.where(rates > 0, program.penalties[slots], 0)
    room = jnp.where(
        (slots < m) & (jnp.abs(rates) > _LEAST_RATE), (ends - multipliers[slots]) / rates, jnp.inf
    )
    blocker = jnp.argmin(room)
    length = jnp.minimum(jnp.minimum(to_zero, to_end), room[blocker])
    joins = to_zero <= length
    capped = ~joins & (to_end <= length)
    blocked = ~joins & ~capped

    moved = multipliers.at[slots].add(length * rates, mode="drop").at[entering].add(sign * length)
    moved = moved.at[jnp.where(joins, m, jnp.where(capped, entering, slots[blocker]))].set(
        jnp.where(capped, own_end, ends[blocker]), mode="drop"
    )

    def join() -> tuple[jax.Array, jax.Array, jax.Array]:
        slot = jnp.argmax(slots)
        return slots.at[slot].set(entering), response.at[n + slot].set(-1), direction / curvature

    def release() -> tuple[jax.Array, jax.Array, jax.Array]:
        freed = operators[n + blocker]
        overlap = operators[n:] @ (program.hessian @ freed)
        column = jnp.concatenate([-freed, overlap]) / overlap[blocker]
        return slots.at[blocker].set(m), column, freed

    def keep() -> tuple[jax.Array, jax.Array, jax.Array]:
        return slots, jnp.zeros_like(response), direction

    slots, left, right = jax.lax.switch(blocked + 2 * capped, [join, release, keep])
    following = Vertex(step - sign * length * direction, moved, slots, operators - jnp.outer(left, right))
    return following, ~blocked
