import numpy as np
import pytest

from falsify.analysis.mixing import split_r_hat


def test_r_hat_against_its_limit_for_long_chains():
    chains = np.random.default_rng(0).standard_normal((2, 20_000, 3))
    assert split_r_hat(list(chains)) == pytest.approx(1, abs=0.005)
    chains[1, :, 2] += 3  # The four halves' means are 0, 0, 3 and 3, whose sample variance is 3.
    assert split_r_hat(list(chains)) == pytest.approx(2, abs=0.03)
    assert split_r_hat([chains[0, :3]]) is None
