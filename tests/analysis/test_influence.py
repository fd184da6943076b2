import numpy as np
import pytest

from falsify.analysis.influence import extents, rank_inputs
from falsify.core.evaluations import Evaluations, Results


def ranked(inputs, cost, noise_seed=None):
    empty, seeds = np.empty((len(cost), 0)), np.arange(len(cost)) if noise_seed is None else noise_seed
    return rank_inputs(inputs, Evaluations(empty, empty, seeds, cost, Results(cost).outcome(0), cost, empty))


def marked(*arguments):
    return {influence.name for influence in ranked(*arguments) if influence.clear}


def test_strengths_are_the_shares_of_the_variance():
    large, small, idle = np.random.default_rng(0).standard_normal((3, 2000))
    found = ranked({"idle": idle, "small": small, "large": large}, 2 * large + small - 20)
    assert [(i.name, i.clear) for i in found] == [("large", True), ("small", True), ("idle", False)]
    assert [i.strength for i in found] == pytest.approx([0.8, 0.2, 0], abs=0.06)


def test_inputs_that_matter_only_together_are_found():
    rng = np.random.default_rng(0)
    road, (side, idle) = rng.choice(["dry", "ice"], 400), rng.uniform(-1, 1, (2, 400))
    cost = np.where(road == "ice", side, -side)
    assert marked({"road": road, "side": side, "idle": idle}, cost) == {"road", "side"}


def test_an_input_that_decides_failure_and_not_the_usual_cost_is_found():
    slope, switch, idle = np.random.default_rng(0).random((3, 1000))
    cost = np.where(switch > 0.96, 1.0, slope - 2)
    assert marked({"slope": slope, "switch": switch, "idle": idle}, cost) == {"slope", "switch"}


@pytest.mark.parametrize("seed", range(3))
def test_an_unread_input_that_follows_a_read_one_is_not_marked(seed):
    """As a constraint or a correlated prior makes it, and as a search does that crowds around a failure."""
    speed, scatter = np.random.default_rng(seed).standard_normal((2, 500))
    assert marked({"speed": speed, "follower": speed + 0.5 * scatter}, speed - 1) == {"speed"}


@pytest.mark.parametrize("seed", range(3))
def test_an_input_that_only_tells_chains_apart_is_not_marked(seed):
    rng, chain = np.random.default_rng(seed), np.repeat(np.arange(20), 25)
    place, luck = rng.standard_normal((2, 20))
    inputs = {"place": place[chain] + 0.01 * rng.standard_normal(500), "idle": rng.random(500)}
    assert marked(inputs, luck[chain], chain) == set()


def test_nothing_is_ranked_without_evidence():
    x = np.random.default_rng(0).random(100)
    assert ranked({"x": x}, np.full(100, -1.0)) == ranked({"x": x[:5]}, x[:5]) == ranked({}, x) == []


def test_extents_are_ranges_or_the_category_that_is_most_too_common():
    assert extents(np.arange(101), 2 * np.arange(101)) == ((5, 95), (10, 190))
    found, usual = np.repeat(["dry", "ice"], [6, 4]), np.repeat(["dry", "ice"], [9, 1])
    assert extents(found, usual) == (("ice", 0.4), ("ice", 0.1))
