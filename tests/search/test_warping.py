import numpy as np
import pytest
from scipy import stats

from falsify.search.warping import MEDIAN, OutputWarping, normal_scores


@pytest.mark.parametrize("skew", [0.01, 1, 10])
def test_it_rises_with_the_cost_from_the_median_to_zero_at_the_threshold(skew):
    cost = np.sort(np.exp(skew * np.random.default_rng(0).standard_normal(1000)))
    warping = OutputWarping(threshold := np.exp(4 * skew))
    warping.tell(cost, np.ones(1000, dtype=bool))
    assert (np.diff(warping(cost)) >= 0).all()
    np.testing.assert_allclose(warping(np.array([np.median(cost), threshold])), [MEDIAN, 0], atol=1e-9)


def test_normal_scores_are_the_quantiles_of_mean_ranks():
    values = np.array([3, -np.inf, 3, 1e300, 0, 3])
    np.testing.assert_allclose(normal_scores(values), stats.norm.ppf((stats.rankdata(values) - 0.5) / 6))
