"""Each chain sampler against distributions with known answers."""

import numpy as np
import pytest
from scipy import integrate, linalg, special, stats
from support import problem as built_in
from support import settings
from toys import first_coordinate, toy

from falsify.analysis.distinct import distinct
from falsify.search.loop import Limits, search
from falsify.search.samplers.langevin import Hinge, transition

CHAINS = ["ula1", "ula2", "mala"]


def sampler(name, problem, *words, seed=0):
    config = settings("system=lqr", f"sampler={name}", *(f"sampler.{word}" for word in words)).sampler
    return config.build(problem, np.random.default_rng(seed))


def count_distinct(problem, found):
    return len(distinct(problem.system.space.unit(found.ev[found.failed])))


def final_positions(name, problem, steps=400):
    """With beta and the scale at 1, and a cost below the threshold of 0, the energy is minus the cost."""
    size = {"ula1": 0.15, "ula2": 0.04, "mala": 0.6}[name]
    words = ["chains=3000", "beta=1", "scale=1", f"step_size={size}", "patience=null"]
    chains = sampler(name, problem, *words, *["friction=2"] * (name == "ula2"))
    for _ in range(steps):
        chains.tell(problem.evaluate(*chains.ask(), gradient=True))
    return chains.position


@pytest.mark.parametrize("name", CHAINS)
def test_the_mean_and_covariance_of_a_conjugate_gaussian(name):
    precision, centre = np.array([[2.0, 1.2], [1.2, 1.5]]), np.array([1.0, -0.5])

    def cost(z):
        return -0.5 * np.sum((z - centre) @ precision * (z - centre), axis=1), -(z - centre) @ precision

    draws, covariance = final_positions(name, toy(cost)), np.linalg.inv(np.eye(2) + precision)
    np.testing.assert_allclose(draws.mean(axis=0), covariance @ precision @ centre, atol=0.04)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.04)


@pytest.mark.parametrize("name", CHAINS)
def test_the_weights_of_a_mixture(name):
    centres, weights = np.array([-1.2, 1.2]), np.array([0.25, 0.75])

    def cost(z):
        logs = np.log(weights) - (z - centres) ** 2 / (2 * 0.36)
        slope = np.sum(special.softmax(logs, axis=1) * (centres - z) / 0.36, axis=1, keepdims=True)
        return special.logsumexp(logs, axis=1), slope

    def mass(low, high):
        return integrate.quad(lambda z: stats.norm.pdf(z) * np.exp(cost(np.array([[z]]))[0][0]), low, high)[0]

    draws = final_positions(name, toy(cost, dim=1), steps=900)
    assert np.mean(draws > 0) == pytest.approx(mass(0, 8) / mass(-8, 8), abs=0.03)


@pytest.mark.parametrize("name", CHAINS)
def test_inside_the_failure_set_chains_follow_the_prior(name):
    draws = final_positions(name, toy(first_coordinate, threshold=-100.0), steps=200)
    assert stats.kstest(draws[:, 0], "norm").pvalue > 1e-3


def test_random_draws_follow_the_prior():
    assert stats.kstest(sampler("random", toy(first_coordinate)).ask().latent.ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize(("step", "friction"), [(0.3, 2.0), (0.01, 0.5), (1.5, 10.0)])
def test_the_underdamped_step_is_the_exact_solution(step, friction):
    # Van Loan's matrix exponential, on the state (position, momentum, gradient).
    drift, noise = np.array([[0, 1, 0], [0, -friction, -1], [0, 0, 0]]), np.diag([0, 2 * friction, 0])
    block = linalg.expm(step * np.block([[-drift, noise], [np.zeros((3, 3)), drift.T]]))
    flow = block[3:, 3:].T
    mean, covariance = transition(step, friction)
    np.testing.assert_allclose(mean, flow[:2, 1:], rtol=1e-6)
    np.testing.assert_allclose(covariance, (flow @ block[:3, 3:])[:2, :2], rtol=1e-5)


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_defaults_find_a_rare_failure_in_any_unit(name, unit):
    problem = toy(lambda z: tuple(unit * part for part in first_coordinate(z)), dim=6, threshold=4 * unit)
    found = search(problem, sampler(name, problem), Limits(1000))[0]
    assert count_distinct(problem, found) > 50  # Under the prior, 3 draws in 100,000 fail.


@pytest.mark.parametrize("name", CHAINS)
def test_chains_move_on_so_that_few_failures_are_repeats(name):
    problem = toy(first_coordinate, dim=6, threshold=1.0)
    moving, staying = (
        search(problem, sampler(name, problem, "step_size=0.1", *words), Limits(400))[0]
        for words in ([], ["patience=null"])
    )
    assert count_distinct(problem, moving) > 0.7 * moving.failed.sum()
    assert count_distinct(problem, moving) > 2 * count_distinct(problem, staying)


def test_chains_move_on_where_distances_have_fewer_columns_than_a_scenario():
    problem = built_in("system=acc", "prior=bounds")
    assert count_distinct(problem, search(problem, sampler("ula2", problem), Limits(1000))[0]) > 0


def test_chains_go_on_when_no_new_failure_is_left():
    problem = toy(first_coordinate, dim=1, threshold=-100.0)
    found = search(problem, sampler("ula2", problem), Limits(500))[0]
    assert len(np.unique(found.latent)) == 500


@pytest.mark.parametrize(
    ("words", "adapts"), [([], True), (["patience=null"], False), (["step_size=0.1"], False)]
)
def test_steps_follow_the_slope_only_in_a_search_with_no_step_size(words, adapts):
    problem = toy(lambda z: (-np.log(1e-3 + z[:, 0] ** 2), -2 * z / (1e-3 + z**2)), dim=1, threshold=10.0)
    chains, sizes = sampler("ula1", problem, *words), set()
    for _ in range(10):
        chains.tell(problem.evaluate(*chains.ask(), gradient=True))
        sizes.add(chains.step_size)
    assert (len(sizes) > 1) == adapts


@pytest.mark.parametrize("name", CHAINS)
def test_nan_costs_and_gradients_do_not_poison_a_chain(name):
    def cost(z):
        value, slope = first_coordinate(z)
        return np.where(z[:, 1] > 0.5, np.nan, value), np.where(z[:, 1:] < -0.5, np.nan, slope)

    problem = toy(cost, threshold=2.0)
    found = search(problem, sampler(name, problem), Limits(1000))[0]
    assert np.isfinite(found.latent).all()
    assert found.failed[-500:].any()
    assert not found.failed[found.latent[:, 1] > 0.5].any()


@pytest.mark.parametrize("name", ["random", *CHAINS])
def test_the_seed_decides_the_result_and_a_larger_budget_extends_it(name):
    problem = toy(first_coordinate, threshold=2.0)
    short, long, other = (
        search(problem, sampler(name, problem, seed=seed), Limits(budget))[0].latent
        for seed, budget in [(1, 133), (1, 300), (2, 133)]
    )
    np.testing.assert_array_equal(short, long[:133])
    assert not np.array_equal(short, other)


def test_the_hinge_of_a_positive_cost_is_on_its_logarithm():
    costs = np.exp(2 * stats.norm.ppf(np.linspace(0.001, 0.999, 999)))
    energy, slope = Hinge(costs, 100.0, beta=3)(np.array([1.0, 500.0]), np.ones((2, 1)))
    np.testing.assert_allclose(energy, [3 * np.log(100) / 2, 0], rtol=0.02)
    np.testing.assert_allclose(slope[:, 0], [-3 / 2, 0], rtol=0.02)
