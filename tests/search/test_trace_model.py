"""The model of traces, against refitting, finite differences and a known response."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from falsify.search import trace_model
from falsify.search.trace_model import TraceModel


def test_three_traces_are_enough_for_a_linear_response_that_does_not_change_with_time():
    rng = np.random.default_rng(0)
    x, response, drift = (
        rng.standard_normal((30, 23, 6)),
        rng.standard_normal((6, 1)),
        np.arange(30.0)[:, None, None],
    )
    y, model = x @ response + drift, TraceModel(6, 0, rng)
    model.fit(x[:, :3], y[:, :3], steps=3)
    assert np.std(model.predict(x[:, 3:])[0] - y[:, 3:]) < 0.2 * np.std(x @ response)


def test_its_errors_have_the_size_that_it_states_and_leaving_out_shows_them():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 260, 5))
    y, model = np.sin(2 * x[..., :1]) + x[..., 1:2] ** 2 / 4, TraceModel(5, 0, rng)
    guess = model.fit(x[:, :60], y[:, :60], steps=60)
    mean, deviation = model.predict(x[:, 60:])
    error = mean - y[:, 60:]
    assert error.std() < 0.3 * y.std()
    assert 0.4 < np.std(error / deviation) < 2
    assert 0.4 < np.std(guess - y[:, :60]) / error.std() < 2.5


def test_it_climbs_the_gradient_of_the_likelihood(monkeypatch):
    monkeypatch.setattr(trace_model, "SCALE_PRIOR", 0)
    monkeypatch.setattr(trace_model, "NOISE_PRIOR", 0)
    rng = np.random.default_rng(0)
    x, y, model = rng.standard_normal((3, 12, 4)), rng.standard_normal((3, 12, 1)), TraceModel(4, 1, rng)

    def likelihood(theta):
        total = 0
        for inputs, outputs in zip(x * np.exp(theta[:-1]), y[..., 0], strict=True):
            r = np.linalg.norm(inputs[:, None, :3] - inputs[:, :3], axis=2)
            covariance = (1 + r) * np.exp(-r) + 1 + inputs @ inputs.T + np.exp(theta[-1]) * np.eye(12)
            total -= (
                6 * np.log(outputs @ np.linalg.solve(covariance, outputs))
                + np.linalg.slogdet(covariance)[1] / 2
            )
        return total

    assert model._gradient(x, y) == pytest.approx(approx_fprime(model._theta, likelihood), rel=1e-3, abs=1e-4)
