import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from falsify.analysis.probability.interval import binomial, effective_size, weighted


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
