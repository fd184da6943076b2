import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from falsify.analysis.probability.mixture import Gaussian, Mixture


def component(rng, dim, rank):
    axes = np.linalg.qr(rng.standard_normal((dim, dim)))[0][:, :rank]
    return Gaussian(3 * rng.standard_normal(dim), rng.uniform(0.3, 2, dim), axes, rng.uniform(0.1, 3, rank))


def covariance(c):
    return np.outer(c.scale, c.scale) * (np.eye(len(c.mean)) + c.axes * (c.stretch**2 - 1) @ c.axes.T)


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(0, 12))
def test_the_density_is_scipys(seed, dim, rank):
    rng = np.random.default_rng(seed)
    mixture = Mixture.of([component(rng, dim, min(rank, dim)) for _ in range(3)], np.array([1.0, 2.0, 5.0]))
    x = mixture.sample(rng, 20)
    densities = [stats.multivariate_normal(c.mean, covariance(c)).pdf(x) for c in mixture.components]
    np.testing.assert_allclose(mixture.log_density(x), np.log(np.dot([1, 2, 5], densities) / 8), atol=1e-5)


def test_draws_have_the_stated_covariance():
    rng = np.random.default_rng(0)
    c = component(rng, 4, 2)
    white = np.linalg.solve(np.linalg.cholesky(covariance(c)), (c.sample(rng, 50_000) - c.mean).T)
    np.testing.assert_allclose(white @ white.T / 50_000, np.eye(4), atol=0.03)


def test_the_start_of_a_batch_is_a_fair_sample():
    mixture = Mixture.of([Gaussian.round(np.array([side])) for side in (-9.0, 9.0)], np.array([3.0, 1.0]))
    first = mixture.sample(np.random.default_rng(0), 10_000)[:500]
    assert stats.binomtest(int(np.sum(first > 0)), 500, 0.25).pvalue > 1e-3
