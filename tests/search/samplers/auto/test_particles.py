"""Particles against a truncated Gaussian, and the choice among them against the plain greedy rule."""

import numpy as np
import pytest
from scipy import stats
from toys import Identity

from falsify.search.mcmc import Points, PriorPCN
from falsify.search.samplers.auto.gap_filling import greedy
from falsify.search.samplers.auto.particles import Particles, PriorPool


class Exponential(Identity):
    def energy(self, latent):
        return latent.sum(axis=1), np.ones_like(latent)

    def contains(self, latent):
        return (latent > 0).all(axis=1)


def test_the_pool_keeps_a_prior_that_is_not_gaussian():
    rng = np.random.default_rng(0)
    draws = rng.exponential(size=(4000, 2))
    pool = PriorPool(PriorPCN(Exponential(2), draws, rng), draws, 4000)
    for _ in range(30):
        points = pool.take(4000)
    assert np.mean(points != draws) > 0.9
    assert stats.kstest(points[:, 0], "expon").pvalue > 1e-3


def test_seeds_keep_an_improbable_region_without_giving_it_weight():
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((1024, 2))
    kernel = PriorPCN(Identity(2), draws, rng)
    population = Particles(kernel, PriorPool(kernel, draws, 8192))

    def predict(z):
        return Points.predicted(z, np.maximum(z[:, 0] - 3, -z[:, 0] - 6), 0.0)

    for _ in range(8):
        particles, weights = population.draw(2048, predict, np.array([[-6.1, 0]]), np.ones(1))
    likely = particles[:, 0] > 0
    assert 0 < np.average(~likely, weights=weights) < 0.02
    assert particles[likely, 0].mean() == pytest.approx(stats.truncnorm(3, np.inf).mean(), abs=0.04)
    assert particles[likely, 1].std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_the_lazy_greedy_rule_picks_what_the_plain_one_does(seed):
    rng = np.random.default_rng(seed)
    losses, gaps, weights, chance = rng.random((30, 80)), rng.random(80), rng.random(80), rng.random(30)
    picks, left = [], gaps
    for _ in range(10):
        picks.append(np.argmax(chance * [weights @ (left - np.minimum(left, row)) for row in losses]))
        left = np.minimum(left, losses[picks[-1]])
    assert greedy(10, losses, gaps, weights, chance).tolist() == picks
