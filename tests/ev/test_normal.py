import numpy as np
import pytest
from scipy import stats

from falsify.ev.normal import Normal


@pytest.mark.parametrize("parameters", [{}, {"loc": 0.7, "scale": 0.1}, {"loc": -3, "scale": 40}])
def test_it_is_scipys_to_the_last_bit(parameters):
    ours, theirs, rng = Normal(**parameters), stats.norm(**parameters), np.random.default_rng(0)
    values = np.r_[-np.inf, np.inf, theirs.mean() + theirs.std() * rng.normal(0, 15, 200)]
    shares = np.r_[0, 1, rng.random(100), 10 ** rng.uniform(-300, 0, 100)]
    for method in ("cdf", "sf", "pdf", "logpdf", "ppf", "isf"):
        points = shares if method in ("ppf", "isf") else values
        np.testing.assert_array_equal(getattr(ours, method)(points), getattr(theirs, method)(points))
    assert (ours.median(), ours.support()) == (theirs.median(), theirs.support())
