import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from falsify.analysis.probability.interval import binomial, bounded_sum, effective_size, weighted


@given(st.integers(1, 10**5), st.floats(0, 1))
def test_binomial_is_scipys_exact_interval(draws, share):
    hits = round(share * draws)
    assert binomial(hits, draws) == pytest.approx(stats.binomtest(hits, draws).proportion_ci(), abs=1e-9)


@pytest.mark.parametrize("hits", [1, 7, 300])
def test_equal_weights_give_the_exact_poisson_interval(hits):
    exact = stats.chi2.ppf([0.005, 0.995], [2 * hits, 2 * hits + 2]) / 2
    assert weighted(np.full(hits, 1e-200), 10**12, 0) == pytest.approx(1e-212 * exact, rel=1e-6, abs=0)


def test_it_holds_for_skewed_weights():
    rng = np.random.default_rng(0)
    intervals = np.array(
        [weighted(rng.lognormal(-2, 2, rng.binomial(5000, 0.1)), 5000, 0) for _ in range(1000)]
    )
    assert np.mean((intervals[:, 0] <= 0.1) & (intervals[:, 1] >= 0.1)) >= 0.95


def test_an_error_common_to_all_weights_does_not_average_out():
    assert weighted(np.ones(10**6), 10**6, 0.01) == pytest.approx(
        stats.norm.interval(0.99, 1, 0.01), rel=1e-3
    )


def test_effective_size():
    assert effective_size(np.array([1e-200, 1e-200, 2e-200])) == pytest.approx(16 / 6)
    assert effective_size(np.empty(0)) == 0


@given(st.integers(100, 10**4), st.floats(0, 1))
def test_a_bounded_sum_of_plain_draws_has_the_exact_binomial_interval(draws, share):
    hits = round(share * draws)
    exact = stats.binomtest(hits, draws).proportion_ci()
    found = bounded_sum((np.arange(draws) < hits) / draws, 0, 1 / draws)
    assert found == pytest.approx(exact, abs=0.015 * (exact.high - exact.low))


def test_a_bounded_sum_has_the_quantiles_of_the_bayesian_bootstrap():
    rng = np.random.default_rng(0)
    terms = np.r_[np.zeros(170), rng.uniform(-0.001, 0.001, 28), 0.005, 0.005]
    shares = rng.dirichlet(np.ones(201), 20_000)
    low = np.quantile(200 * shares @ np.r_[terms, -0.002], 0.025)
    high = np.quantile(200 * shares @ np.r_[terms, 0.006], 0.975)
    found = bounded_sum(terms, -0.002, 0.006, offset=0.1)
    assert found == pytest.approx((0.1 + low, 0.1 + high), abs=0.03 * (high - low))


@pytest.mark.parametrize("hidden", [0, 1, 3.6, 4, 8])
def test_a_bounded_sum_holds_when_heavy_terms_are_rare(hidden):
    """Light terms that are common, beside heavy ones of which `hidden` are expected."""
    rng, held = np.random.default_rng(1), 0
    for _ in range(300):
        terms = rng.choice([1e-3, 5e-5, 0], 1000, p=[hidden / 1000, 0.05, 0.95 - hidden / 1000])
        low, high = bounded_sum(terms, 0, 1e-3)
        held += low <= hidden / 1000 + 0.0025 <= high
    assert held >= 285
