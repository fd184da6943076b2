"""Mutation and crossover against the prior they should keep, and what is learned from their outcomes."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from toys import Identity

from falsify.search.mcmc import Points, PriorPCN
from falsify.search.samplers.auto import genetic


def kernel_of(dim):
    rng = np.random.default_rng(0)
    return PriorPCN(Identity(dim), rng.standard_normal((20_000, dim)), rng)


@pytest.mark.parametrize("dim", [1, 6])
@pytest.mark.parametrize("operator", genetic.OPERATORS)
def test_children_of_draws_from_the_prior_follow_it_and_are_new(operator, dim):
    kernel = kernel_of(dim)
    parents = kernel.rng.standard_normal((3, 2000, dim))
    children, accepted = genetic.offspring(kernel, parents, np.full(2000, operator))
    assert accepted.mean() > 0.9
    assert stats.kstest(children[accepted].ravel(), "norm").pvalue > 1e-3
    assert (children != parents).any(axis=2).all()


def test_a_difference_carries_a_repeating_pattern_to_cells_that_no_parent_is_in():
    kernel = kernel_of(1)
    quantiles = (np.array([4, 3, 1]) + 0.5) / 10
    parents = np.broadcast_to(special.ndtri(quantiles)[:, None, None], (3, 50, 1))
    children, _ = genetic.offspring(kernel, parents, np.full(50, genetic.DIFFERENTIAL))
    np.testing.assert_allclose(special.ndtr(children), 0.65, atol=0.02)


def test_the_chances_are_those_of_ridge_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 3))
    failed = rng.random(200) < special.expit(x @ [1, -2, 0])
    regression = genetic.LogisticRegression(3)
    regression.tell(x[:50], failed[:50])
    regression.tell(x[50:], failed[50:])
    best = optimize.minimize(
        lambda w: np.logaddexp(0, x @ w * (1 - 2 * failed)).sum() + w @ w / 2, np.zeros(3)
    )
    np.testing.assert_allclose(regression(x), special.expit(x @ best.x), atol=1e-3)


@pytest.mark.parametrize(
    ("picks_failing", "children_failing", "low", "high"),
    [(1, 8, 0.8, 0.9), (4, 0, 0, 0.1), (10, 10, 0, 0.05)],
)
def test_the_genetic_search_gets_the_batch_only_if_it_yields_and_the_picks_miss(
    picks_failing, children_failing, low, high
):
    share, bred = genetic.Allocation(), np.arange(20) >= 10
    failed = np.r_[np.arange(10) < picks_failing, np.arange(10) < children_failing]
    for _ in range(20):
        share.tell(1.0 * failed, failed, ~bred, bred)
    assert low < share.genetic <= high


@pytest.mark.parametrize("dim", [1, 150])
def test_one_failure_is_enough_to_breed_from_and_none_is_not(dim):
    kernel = kernel_of(dim)
    draws = kernel.rng.standard_normal((200, dim))
    search = genetic.GeneticSearch(kernel, special.ndtr, draws)
    for failed, expected in ((False, 0), (True, 10)):
        parent = Points.predicted(draws[:1], np.array([1.0 if failed else np.nan]), 0.0)
        search.add_parents(parent, special.ndtr(draws[:1]))
        assert len(np.unique(search.ask(10, lambda latent: np.zeros(len(latent))), axis=0)) == expected
