import jax
import numpy as np
import pytest
from scipy.stats import ortho_group

from falsify.solvers.inverse import invert


def with_eigenvalues(values):
    basis = ortho_group.rvs(len(values), random_state=0)
    return basis * values @ basis.T


def test_an_ill_conditioned_inverse_matches_numpy():
    matrix = with_eigenvalues(np.logspace(-1, 5, 30))
    with jax.enable_x64(True):
        inverse, positive = invert(matrix)
    assert positive
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-9)


@pytest.mark.parametrize("least", [-100.0, -1e-3, 0.0, np.nan])
def test_a_matrix_that_is_not_positive_definite_is_reported(least):
    with jax.enable_x64(True):
        assert not invert(with_eigenvalues(np.r_[least, np.ones(29)]))[1]
