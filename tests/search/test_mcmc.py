import numpy as np
import pytest
from scipy import stats
from toys import Identity

from falsify.search.mcmc import PCN, Points, evaluate, subset_simulation


def test_subset_simulation_measures_and_samples_a_normal_tail():
    def beyond(latent):
        return Points.predicted(latent, latent[:, 0], 4.0)

    rng = np.random.default_rng(0)
    rising = subset_simulation(PCN(Identity(3).contains, rng), beyond(rng.normal(size=(5000, 3))), 500, 10, 8)
    probability, population = evaluate(rising, beyond)
    assert probability == pytest.approx(stats.norm.sf(4), rel=0.4)
    failures = population.latent[population.failed]
    assert failures[:, 0].mean() == pytest.approx(stats.truncnorm(4, np.inf).mean(), abs=0.06)
