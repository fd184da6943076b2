"""The Gaussian process against its textbook formulas, and the map from costs to its heights."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from falsify.search.samplers.auto.surrogate import Surrogate
from falsify.search.samplers.auto.warping import USUAL, Heights

RNG = np.random.default_rng(0)
X, NEW = RNG.standard_normal((40, 3)), RNG.standard_normal((9, 3))
Y = np.sin(2 * X[:, 0]) + X[:, 1] - np.mean(np.sin(2 * X[:, 0]) + X[:, 1])


def kernel(model, a, b):
    r = cdist(model.embed(a), model.embed(b))
    return (1 + r) * np.exp(-r) + 1 + a @ b.T / 3


def covariance(model, x):
    return kernel(model, x, x) + np.exp(model._theta[3]) * np.eye(len(x))


def test_predictions_and_leave_one_out_residuals():
    model = Surrogate(3, np.random.default_rng(0))
    model.fit(X, Y)
    inverse, cross = np.linalg.inv(covariance(model, X)), kernel(model, NEW, X)
    variance = np.diag(covariance(model, NEW) - cross @ inverse @ cross.T) * (Y @ inverse @ Y) / len(Y)
    np.testing.assert_allclose(model.mean(NEW), cross @ inverse @ Y, atol=1e-3)
    np.testing.assert_allclose(model.predict(NEW).mean, cross @ inverse @ Y, atol=1e-3)
    np.testing.assert_allclose(model.predict(NEW).deviation, np.sqrt(variance), rtol=1e-2)
    without = kernel(model, X[:1], X[1:]) @ np.linalg.solve(covariance(model, X[1:]), Y[1:])
    assert model.residual[0] == pytest.approx(Y[0] - without[0], abs=1e-5)


def test_the_slope_of_the_likelihood_matches_finite_differences():
    model = Surrogate(3, np.random.default_rng(0))
    theta, slope = model._theta.copy(), model._slope(X, Y)

    def likelihood(theta):
        model._theta = theta
        matrix = covariance(model, X)
        return -len(Y) / 2 * np.log(Y @ np.linalg.solve(matrix, Y)) - np.linalg.slogdet(matrix)[1] / 2

    np.testing.assert_allclose(slope, approx_fprime(theta, likelihood, 1e-6), rtol=1e-3, atol=1e-3)


def test_it_learns_which_input_matters():
    x, model = np.random.default_rng(1).standard_normal((150, 6)), Surrogate(6, np.random.default_rng(0))
    model.learn(x, np.sin(3 * x[:, 4]), 60)
    assert model.relevance[4] > 5 * np.delete(model.relevance, 4).max()


@pytest.mark.parametrize("skew", [0.01, 1, 10])
def test_heights_rise_with_the_cost_from_the_usual_to_zero_at_the_threshold(skew):
    cost = np.sort(np.exp(skew * np.random.default_rng(0).standard_normal(1000)))
    heights = Heights(threshold := np.exp(4 * skew))
    heights.tell(cost, np.ones(1000, dtype=bool))
    assert (np.diff(heights(cost)) >= 0).all()
    np.testing.assert_allclose(heights(np.array([np.median(cost), threshold])), [USUAL, 0], atol=1e-9)
