"""Sequential quadratic programming for small dense problems, with derivatives of the solution.

The method is elastic SQP with an exact l1 penalty, the exact Hessian and a line search. It needs float64.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from falsify.solvers import qp
from falsify.solvers.inverse import invert

_PENALTY_RANGE = 4000  # still infeasible at this multiple of its first penalty, an attempt is given up
_AUGMENTATION = 100  # the weight of the held constraints' squares, per unit of the largest multiplier
_MIN_SHIFT, _MAX_SHIFT = 1e-2, 1e12  # of the Hessian, in multiples of the metric
_ARMIJO = 1e-4  # the share of the predicted fall that a step must give
_MIN_LENGTH = 1e-6  # of a step, as a share of the subproblem's


class Program(NamedTuple):
    """min_x f(x) such that c(x) <= 0 and lower <= x <= upper."""

    evaluate: Callable[[jax.Array], tuple[jax.Array, jax.Array]]  # x -> f, c
    # x, multipliers -> the gradient of f, the Jacobian of c and the Hessian of f + multipliers . c
    differentiate: Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array, jax.Array]]
    lower: jax.Array
    upper: jax.Array
    metric: jax.Array  # positive definite M: where the problem is not convex, d'Md measures a step

    def values(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """`evaluate`, with the bounds as the last 2n constraints."""
        objective, constraints = self.evaluate(x)
        return objective, jnp.concatenate([constraints, x - self.upper, self.lower - x])

    def derivatives(self, x: jax.Array, multipliers: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """`differentiate`, with the bounds as the last 2n constraints."""
        gradient, rows, hessian = self.differentiate(x, multipliers[: -2 * len(x)])
        return gradient, jnp.concatenate([rows, jnp.eye(len(x)), -jnp.eye(len(x))]), hessian

    def stationarity(self, x: jax.Array, multipliers: jax.Array) -> jax.Array:
        """The Lagrangian's gradient, from `evaluate` alone: a slip in `differentiate` cannot hide in it."""
        return jax.vjp(self.values, x)[1]((jnp.ones(()), multipliers))[0]


class Solution(NamedTuple):
    x: jax.Array
    converged: jax.Array
    iterations: jax.Array  # over all attempts


class _Iterate(NamedTuple):
    x: jax.Array
    multipliers: jax.Array
    slots: jax.Array  # the constraints that the last subproblem held at zero
    penalty: jax.Array
    shift: jax.Array  # the multiple of the metric that last made the Hessian positive definite
    error: jax.Array  # the largest residual of the optimality conditions
    stuck: jax.Array
    iterations: jax.Array


def minimise(
    build: Callable[[Any], Program],
    parameters: Any,
    starts: Sequence[Callable[[Any], tuple[jax.Array, jax.Array]]],
    tolerance: float,
    max_iterations: int,
) -> Solution:
    """Solve `build(parameters)` from each start in turn, until an attempt converges.

    A start maps the parameters to a guess and the first penalty on violations. Converged means that the
    Lagrangian's gradient (relative to the objective's), every violation and every min(slack, multiplier) are
    within `tolerance`, and that the Hessian is positive along the active constraints.
    `x` is differentiable once in the parameters; its derivative is zero if no attempt converged.
    """

    # Under vmap, lanes in lockstep would each pay for the slowest in every one of the nested loops.
    @jax.custom_batching.sequential_vmap
    def search(parameters: Any) -> tuple[_Iterate, jax.Array]:
        program = build(parameters)

        def attempt(carry: tuple) -> tuple:
            _, iterations, index = carry
            guess, penalty = jax.lax.switch(index, starts, parameters)

            def unfinished(at: _Iterate) -> jax.Array:
                hopeful = ~at.stuck & (at.penalty < _PENALTY_RANGE * penalty)
                return (at.error > tolerance) & hopeful & (at.iterations < max_iterations)

            advance = partial(_iterate, program, tolerance)
            last = jax.lax.while_loop(unfinished, advance, _begin(program, guess, penalty))
            return last, iterations + last.iterations, index + 1

        return jax.lax.while_loop(
            lambda carry: ~(carry[0].error <= tolerance) & (carry[2] < len(starts)),
            attempt,
            (_begin(program, program.lower, jnp.zeros(())), jnp.array(0), 0),
        )[:2]

    last, iterations = search(jax.lax.stop_gradient(parameters))
    converged = last.error <= tolerance
    x = _implicit(build, parameters, last.x, last.multipliers, last.slots, converged)
    return Solution(x, converged, iterations)


def _begin(program: Program, guess: jax.Array, penalty: jax.Array) -> _Iterate:
    m = len(jax.eval_shape(program.values, guess)[1])
    return _Iterate(
        x=jnp.clip(guess, program.lower, program.upper),
        multipliers=jnp.zeros(m),
        slots=jnp.full(len(guess), m),
        penalty=penalty,
        shift=jnp.zeros(()),
        error=jnp.array(jnp.inf),
        stuck=jnp.array(False),
        iterations=jnp.array(0),
    )


def _iterate(program: Program, tolerance: float, at: _Iterate) -> _Iterate:
    """Solve one quadratic subproblem and search along its step."""
    n, m = len(at.x), len(at.multipliers)
    objective, values = program.values(at.x)
    gradient, rows, hessian = program.derivatives(at.x, at.multipliers)

    held_rows = qp.take(rows, at.slots)
    weighted = _augmentation(held_rows, at.multipliers)
    hessian, inverse, shift = _convexify(hessian + weighted @ held_rows, program.metric, at.shift)
    penalties = jnp.where(jnp.arange(m) < m - 2 * n, at.penalty, jnp.inf)
    subproblem = qp.Program(hessian, gradient + weighted @ qp.take(values, at.slots), rows, values, penalties)
    vertex = qp.solve(subproblem, inverse, tolerance / 100)

    merit = _merit(objective, values, at.penalty)
    predicted = merit - _merit(objective + gradient @ vertex.step, values + rows @ vertex.step, at.penalty)
    x, moved = _line_search(program, at, vertex, merit, predicted)
    complementarity = jnp.minimum(-program.values(x)[1], vertex.multipliers)
    stationarity = program.stationarity(x, vertex.multipliers) / jnp.maximum(1, jnp.abs(gradient).max())
    residuals = jnp.concatenate([stationarity, complementarity])
    return _Iterate(
        x=x,
        multipliers=vertex.multipliers,
        # Augmentation can spoil descent far from a minimum, so a failed search is retried without it.
        slots=jnp.where(moved, vertex.slots, m),
        stuck=~moved & (at.slots.min() == m),
        penalty=_next_penalty(at.penalty, vertex.multipliers[: -2 * n].max(initial=0)),
        shift=shift,
        # A Hessian that needed a shift may be a saddle's, where the residuals vanish too.
        error=jnp.where(jnp.isfinite(residuals) & (shift == 0), jnp.abs(residuals), jnp.inf).max(),
        iterations=at.iterations + 1,
    )


def _next_penalty(penalty: jax.Array, multiplier: jax.Array) -> jax.Array:
    """Double a penalty that the largest multiplier reached. Halve one far above it: it stunts the steps."""
    excessive = (multiplier > 0) & (penalty > 8 * multiplier)
    return jnp.select([multiplier >= penalty, excessive], [2 * penalty, penalty / 2], penalty)


def _augmentation(held_rows: jax.Array, multipliers: jax.Array) -> jax.Array:
    """k A', for the augmented Lagrangian's term k |c + A d|^2 / 2 on the held constraints A.

    At a minimum the Hessian need only be positive along them. The term makes it positive across them too
    and, while they stay held, leaves the Newton step as it is.
    """
    return _AUGMENTATION * (1 + multipliers.max()) * held_rows.T


def _convexify(
    hessian: jax.Array, metric: jax.Array, last_shift: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """H + shift M, its inverse and the shift: zero, or else raised until the sum is positive definite."""

    def attempt(carry: tuple) -> tuple:
        shift = carry[0]
        following = jnp.maximum(3 * shift, jnp.maximum(last_shift / 3, _MIN_SHIFT))
        return following, shift, *invert(hessian + shift * metric)

    _, shift, inverse, _ = jax.lax.while_loop(
        lambda carry: ~carry[3] & (carry[0] < _MAX_SHIFT),
        attempt,
        (jnp.zeros(()), jnp.zeros(()), hessian, False),
    )
    return hessian + shift * metric, inverse, shift


def _merit(objective: jax.Array, constraints: jax.Array, penalty: jax.Array) -> jax.Array:
    return objective + penalty * jnp.sum(jnp.maximum(constraints, 0))


def _line_search(
    program: Program, at: _Iterate, vertex: qp.Vertex, merit: jax.Array, predicted: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Halve t along x + t d + t^2 e until the merit falls by a share of what was predicted (Armijo).

    The second-order correction e bends the step back to the held constraints, whose curvature would
    otherwise get good steps rejected. Returns the new point, and whether one was found.
    """
    bend = vertex.correction(program.values(at.x + vertex.step)[1])
    bend = jnp.where(bend @ bend < vertex.step @ vertex.step, bend, 0)
    rounding = 1e-12 * (1 + jnp.abs(merit))

    def point(length: jax.Array) -> jax.Array:
        return jnp.clip(at.x + length * vertex.step + length**2 * bend, program.lower, program.upper)

    def rejected(length: jax.Array) -> jax.Array:
        gain = merit - _merit(*program.evaluate(point(length)), at.penalty)
        return ~(gain + rounding >= _ARMIJO * length * predicted) & (length >= _MIN_LENGTH)

    length = jax.lax.while_loop(rejected, lambda length: length / 2, jnp.ones(()))
    return jnp.where(length >= _MIN_LENGTH, point(length), at.x), length >= _MIN_LENGTH


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _implicit(build: Callable[[Any], Program], parameters: Any, x: jax.Array, *_: jax.Array) -> jax.Array:
    """The solution x, as a function of the parameters."""
    return x


@_implicit.defjvp
def _implicit_jvp(build: Callable[[Any], Program], primals: tuple, tangents: tuple) -> tuple:
    """Differentiate the optimality conditions, with the held constraints A kept at zero.

    [H A'; A 0] [dx; d multipliers] = -d/d parameters [grad_x Lagrangian; c_held]
    """
    parameters, x, multipliers, slots, converged = primals

    def conditions(parameters: Any) -> jax.Array:
        program = build(parameters)
        return jnp.concatenate([program.stationarity(x, multipliers), qp.take(program.values(x)[1], slots)])

    @jax.custom_batching.sequential_vmap
    def response(parameters: Any, x: jax.Array, multipliers: jax.Array, slots: jax.Array) -> jax.Array:
        """The first n rows of the matrix's inverse, by its Schur complement."""
        _, rows, hessian = build(parameters).derivatives(x, multipliers)
        rows = qp.take(rows, slots)
        # Unlike a shift by the metric, an augmentation of any weight leaves dx exact.
        augmented = _augmentation(rows, multipliers) @ rows
        _, inverse, _ = _convexify(hessian + augmented, augmented, jnp.array(3.0))
        across = inverse @ rows.T
        restoring = across @ invert(rows @ across + jnp.diag(slots == len(multipliers)))[0]
        return jnp.concatenate([inverse - restoring @ across.T, restoring], axis=1)

    change = jax.jvp(conditions, (parameters,), (tangents[0],))[1]
    return x, -jnp.where(converged, response(parameters, x, multipliers, slots), 0) @ change
