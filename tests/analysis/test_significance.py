import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from falsify.analysis.significance import lower_bound, p_value, shown


def signs(up, down):
    return np.repeat([1.0, -1.0, 0.0], [up, down, 20])


@given(st.integers(1, 300), st.integers(0, 300))
def test_equal_weights_give_mcnemars_test_and_the_interval_of_clopper_and_pearson(up, down):
    exact = binomtest(up, up + down, alternative="greater")
    assert p_value(signs(up, down), -1) == pytest.approx(exact.pvalue, rel=1e-6)
    low = lower_bound(np.repeat([1.0, 0.0], [up, down]), 0, 0.05)
    assert low == pytest.approx(exact.proportion_ci(0.95).low, abs=1e-9)


def test_unequal_weights_agree_with_simulating_the_definition():
    values = np.repeat([1.5, 0.2, -0.2, -1.5], [2, 30, 12, 1])
    sums = np.random.default_rng(0).exponential(size=(40_000, 46)) @ np.append(values, -1.5)
    assert p_value(values, -1.5) == pytest.approx(np.mean(sums <= 0), abs=0.006)


def test_many_light_losses_against_a_few_heavy_gains_rarely_seem_worse():
    rng = np.random.default_rng(0)
    counts = zip(rng.poisson(30, 300), rng.poisson(3, 300), strict=True)
    assert np.mean([p_value(np.repeat([0.1, -1.0], pair), -1) < 0.05 for pair in counts]) <= 0.05


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([(4, 0)], [False]),
        ([(5, 0)], [True]),
        ([(5, 0), (9, 9)], [False, False]),
        ([(5, 0), (0, 0), (1, 2), (0, 30)], [True, False, False, False]),
        ([(5, 0), (20, 0)], [True, True]),
    ],
)
def test_only_requirements_that_could_also_seem_worse_raise_the_bar(counts, expected):
    values = [signs(*pair) for pair in counts]
    assert shown(values, [-each for each in values], -1).tolist() == expected
