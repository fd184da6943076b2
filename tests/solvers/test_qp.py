import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from falsify.solvers import qp

solve = jax.jit(qp.solve)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(seed=st.integers(0, 10**6), penalty=st.sampled_from([0.1, 3.0, 1e3]), shift=st.floats(-2, 2))
def test_the_step_meets_the_optimality_conditions(seed, penalty, shift):
    # They are sufficient, since the problem is convex. Rows repeat, oppose and vanish; bounds are hard.
    rng = np.random.default_rng(seed)
    root, rows = rng.normal(size=(5, 5)), rng.normal(size=(8, 5))
    rows = np.vstack([rows, rows[:2], -rows[:2], np.zeros(5), np.eye(5), -np.eye(5)])
    offsets = np.r_[rng.normal(shift, size=13), -np.ones(10)]
    offsets[8] = offsets[0]
    penalties = np.r_[np.full(13, penalty), np.full(10, np.inf)]
    hessian, gradient = root @ root.T + 0.1 * np.eye(5), 3 * rng.normal(size=5)
    with jax.enable_x64(True):
        vertex = solve(qp.Program(hessian, gradient, rows, offsets, penalties), np.linalg.inv(hessian), 1e-10)
    step, multipliers = np.array(vertex.step), np.array(vertex.multipliers)
    np.testing.assert_allclose(hessian @ step + gradient + multipliers @ rows, 0, atol=1e-6)
    projected = np.clip(multipliers + offsets + rows @ step, 0, penalties)
    np.testing.assert_allclose(multipliers, projected, atol=1e-6)
