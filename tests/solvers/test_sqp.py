import jax
import jax.numpy as jnp
import numpy as np

from falsify.solvers import sqp


def nearest_outside_the_unit_circle(target):
    def evaluate(x):
        return jnp.sum((x - target) ** 2), (1 - x @ x)[None]

    def differentiate(x, multipliers):
        return 2 * (x - target), -2 * x[None], 2 * (1 - multipliers[0]) * jnp.eye(2)

    return sqp.Program(evaluate, differentiate, jnp.full(2, -2.0), jnp.full(2, 2.0), jnp.eye(2))


def test_solutions_and_their_derivatives_match_the_closed_form():
    def solve(target):
        starts = [lambda _: (jnp.array([1.5, -0.5]), jnp.array(0.5))]
        solution = sqp.minimise(nearest_outside_the_unit_circle, target, starts, 1e-10, 50)
        return solution.x, solution

    targets = np.array([[0.3, 0.4], [1.2, 0.5], [3.0, 1.0]])  # on the circle, free, and on a bound
    with jax.enable_x64(True):
        slopes, solutions = jax.jit(jax.vmap(jax.jacfwd(solve, has_aux=True)))(targets)
    assert solutions.converged.all()
    np.testing.assert_allclose(solutions.x, [[0.6, 0.8], [1.2, 0.5], [2, 1]], atol=1e-9)
    on_circle = (np.eye(2) - np.outer([0.6, 0.8], [0.6, 0.8])) / 0.5
    np.testing.assert_allclose(slopes, [on_circle, np.eye(2), np.diag([0, 1])], atol=1e-8)
