"""The Gaussian process against its textbook formulas, and the network on a known function."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from falsify.search.surrogates import Adam, GaussianProcess, Network

RNG = np.random.default_rng(0)
X, NEW = RNG.standard_normal((40, 3)), RNG.standard_normal((9, 3))
Y = np.sin(2 * X[:, 0]) + X[:, 1] - np.mean(np.sin(2 * X[:, 0]) + X[:, 1])


def kernel(model, a, b):
    r = cdist(model.embed(a), model.embed(b))
    return (1 + r) * np.exp(-r) + 1 + a @ b.T / 3


def covariance(model, x):
    return kernel(model, x, x) + np.exp(model._theta[3]) * np.eye(len(x))


def test_predictions_and_leave_one_out_residuals():
    model = GaussianProcess(3, np.random.default_rng(0))
    model.fit(X, Y)
    inverse, cross = np.linalg.inv(covariance(model, X)), kernel(model, NEW, X)
    variance = np.diag(covariance(model, NEW) - cross @ inverse @ cross.T) * (Y @ inverse @ Y) / len(Y)
    np.testing.assert_allclose(model.mean(NEW), cross @ inverse @ Y, atol=1e-3)
    np.testing.assert_allclose(model.predict(NEW)[0], cross @ inverse @ Y, atol=1e-3)
    np.testing.assert_allclose(model.predict(NEW)[1], np.sqrt(variance), rtol=1e-2)
    without = kernel(model, X[:1], X[1:]) @ np.linalg.solve(covariance(model, X[1:]), Y[1:])
    assert model.residual[0] == pytest.approx(Y[0] - without[0], abs=1e-5)


def test_the_slope_of_the_likelihood_matches_finite_differences():
    model = GaussianProcess(3, np.random.default_rng(0))
    theta, slope = model._theta.copy(), model._gradient(X, Y)

    def likelihood(theta):
        model._theta = theta
        matrix = covariance(model, X)
        return -len(Y) / 2 * np.log(Y @ np.linalg.solve(matrix, Y)) - np.linalg.slogdet(matrix)[1] / 2

    np.testing.assert_allclose(slope, approx_fprime(theta, likelihood, 1e-6), rtol=1e-3, atol=1e-3)


def test_it_learns_which_input_matters():
    x, model = (
        np.random.default_rng(1).standard_normal((150, 6)),
        GaussianProcess(6, np.random.default_rng(0)),
    )
    model.learn(x, np.sin(3 * x[:, 4]), 60)
    assert model.relevance[4] > 5 * np.delete(model.relevance, 4).max()


def test_the_network_learns_a_corner_among_inputs_that_do_not_matter():
    rng = np.random.default_rng(0)
    x, network = rng.standard_normal((4000, 8)), Network(8, rng)
    y = x[:, :2].min(axis=1)
    network.learn(x[:3000], y[:3000])
    assert np.std(network.mean(x[3000:]) - y[3000:]) < 0.05


def test_ctrl_c_during_training_is_not_swallowed(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Adam, "step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Network(3, np.random.default_rng(0)).learn(X, Y)
