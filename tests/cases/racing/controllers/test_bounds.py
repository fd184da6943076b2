import numpy as np

from falsify.cases.racing.controllers.bounds import within


def test_it_clips_as_numpy_does_and_hides_no_nan():
    values = np.array([-np.inf, -3, -2, 0.5, 2, 3, np.inf, np.nan])
    np.testing.assert_array_equal(within(values, 2.0), np.clip(values, -2, 2))
