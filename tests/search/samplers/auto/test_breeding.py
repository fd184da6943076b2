"""Mutation and crossover against the prior they should keep, and what is learned from their outcomes."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from toys import Identity

from falsify.search.samplers.auto import breeding
from falsify.search.samplers.auto.features import Shapes
from falsify.search.samplers.auto.particles import Walk


def walk_of(dim):
    rng = np.random.default_rng(0)
    return Walk(Identity(dim), rng.standard_normal((20_000, dim)), rng)


@pytest.mark.parametrize("dim", [1, 6])
@pytest.mark.parametrize("move", breeding.MOVES)
def test_children_of_draws_from_the_prior_follow_it_and_are_new(move, dim):
    walk = walk_of(dim)
    parents = walk.rng.standard_normal((3, 2000, dim))
    children, accepted = breeding.vary(walk, parents, np.full(2000, move))
    assert accepted.mean() > 0.9
    assert stats.kstest(children[accepted].ravel(), "norm").pvalue > 1e-3
    assert (children != parents).any(axis=2).all()


def test_a_shift_carries_a_repeating_pattern_to_cells_that_no_parent_is_in():
    walk = walk_of(1)
    quantiles = (np.array([4, 3, 1]) + 0.5) / 10
    parents = np.broadcast_to(special.ndtri(quantiles)[:, None, None], (3, 50, 1))
    children, _ = breeding.vary(walk, parents, np.full(50, breeding.SHIFT))
    np.testing.assert_allclose(special.ndtr(children), 0.65, atol=0.02)


def test_the_odds_are_those_of_ridge_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 3))
    failed = rng.random(200) < special.expit(x @ [1, -2, 0])
    odds = breeding.Odds(3)
    odds.tell(x[:50], failed[:50])
    odds.tell(x[50:], failed[50:])
    best = optimize.minimize(
        lambda w: np.logaddexp(0, x @ w * (1 - 2 * failed)).sum() + w @ w / 2, np.zeros(3)
    )
    np.testing.assert_allclose(odds(x), special.expit(x @ best.x), atol=1e-3)


@pytest.mark.parametrize(
    ("picks_failing", "children_failing", "low", "high"),
    [(1, 8, 0.8, 0.9), (4, 0, 0, 0.1), (10, 10, 0, 0.05)],
)
def test_breeding_gets_the_batch_only_if_it_yields_and_the_picks_miss(
    picks_failing, children_failing, low, high
):
    share, bred = breeding.Share(), np.arange(20) >= 10
    failed = np.r_[np.arange(10) < picks_failing, np.arange(10) < children_failing]
    for _ in range(20):
        share.tell(1.0 * failed, failed, ~bred, bred)
    assert low < share.bred <= high


@pytest.mark.parametrize("dim", [1, 150])
def test_one_failure_is_enough_to_breed_from_and_none_is_not(dim):
    walk = walk_of(dim)
    draws = walk.rng.standard_normal((200, dim))
    breeder = breeding.Breeder(walk, special.ndtr, draws)
    for failed, expected in ((False, 0), (True, 10)):
        breeder.add(
            draws[:1], special.ndtr(draws[:1]), np.array([1.0 if failed else np.nan]), np.array([failed])
        )
        assert len(np.unique(breeder.ask(10, lambda latent, _: np.zeros(len(latent))), axis=0)) == expected


def test_shapes_whiten_the_directions_that_vary_and_leave_the_others_near_zero():
    rng = np.random.default_rng(0)
    paths = 5 + rng.standard_normal((500, 3)) * [3, 1, 0.5] @ rng.standard_normal((3, 40))
    np.testing.assert_allclose(np.cov(Shapes(paths)(paths).T), np.diag(1.0 * (np.arange(16) < 3)), atol=0.03)
