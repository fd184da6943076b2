import numpy as np
import pytest
from scipy import stats

from falsify.analysis.probability.estimator import Estimator
from falsify.core.evaluations import Results
from falsify.core.prior import Prior
from falsify.core.problem import Problem
from falsify.core.space import Space
from falsify.core.system import System
from falsify.search.loop import Limits, search

tail = stats.norm.sf
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Normal(Prior):
    def __init__(self, dim, allowed=None):
        self.dim, self.allowed = dim, allowed or super().contains

    def decode(self, latent):
        return latent

    def pull_back(self, latent, gradient):
        return gradient

    def contains(self, latent):
        return self.allowed(latent)

    def sample(self, rng, count):
        draws = np.empty((0, self.dim))
        while len(draws) < count:
            x = super().sample(rng, count)
            draws = np.vstack([draws, x[self.contains(x)]])
        return draws[:count]


class Ring(Normal):
    """Flat on a thin support, far from the origin, as obstacles on a track are."""

    def __init__(self):
        super().__init__(2, lambda x: np.abs(np.linalg.norm(x, axis=1) - 30) < 0.5)

    def energy(self, latent):
        return np.zeros(len(latent)), np.zeros_like(latent)

    def sample(self, rng, count):
        radius, angle = np.sqrt(rng.uniform(29.5**2, 30.5**2, count)), rng.uniform(0, 2 * np.pi, count)
        return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


class Function(System):
    threshold, width = 0.0, 4096

    def __init__(self, prior, cost):
        self.space, self.prior, self.cost = Space(np.zeros(prior.dim), np.ones(prior.dim)), prior, cost

    def simulate(self, ev, noise_seed, gradient=False):
        assert self.prior.contains(ev).all()
        results = self.cost(ev, noise_seed)
        return results if isinstance(results, Results) else Results(results)


def simulate(prior, cost, budget, seed=0):
    estimator = Estimator(prior, budget, seed)
    evaluations, _ = search(Problem(Function(prior, cost), prior), estimator, Limits(budget))
    assert len(evaluations) == budget
    return estimator, evaluations


def estimate(prior, cost, budget=5000, seed=0):
    estimator, evaluations = simulate(prior, cost, budget, seed)
    return estimator.estimate(evaluations)


def assert_measures(result, exact, width):
    """The upper end is looser: on these small budgets it allows much for regions unseen."""
    assert (result.status, result.method) == ("estimated", "importance sampling")
    assert result.low <= exact <= result.high
    assert result.probability == pytest.approx(exact, rel=width / 3)
    assert result.low > (1 - 0.6 * width) * exact and result.high < 3 * exact


def test_one_in_ten_million_in_a_hundred_dimensions():
    result = estimate(Normal(100), lambda x, _: x.sum(axis=1) / 10 - 5.2, budget=10_000)
    assert_measures(result, tail(5.2), 0.4)


def test_a_region_that_the_cost_leads_away_from():
    def cost(x, _):
        return np.where(x[:, 0] > 4, 1.0, x[:, 1] - 5)

    assert_measures(estimate(Normal(2), cost, seed=2), tail(4) + tail(5), 0.3)


def test_every_one_of_several_regions_counts():
    result = estimate(Normal(8), lambda x, _: x.max(axis=1) - 4.5, budget=10_000)
    assert_measures(result, 1 - stats.norm.cdf(4.5) ** 8, 0.4)


def test_any_one_of_many_inputs_may_fail_alone():
    result = estimate(Normal(40), lambda x, _: np.abs(x).max(axis=1) - 4.5, budget=10_000)
    assert_measures(result, 1 - (1 - 2 * tail(4.5)) ** 40, 0.8)


@pytest.mark.parametrize("seed", range(3))
def test_failures_by_chance_are_not_hidden_by_a_rarer_region(seed):
    result = estimate(Normal(4), lambda x, noise: np.where(noise % 1000, x[:, 0] - 4.75, 1.0), seed=seed)
    assert result.low <= 1e-3 + tail(4.75) <= result.high
    assert result.status == "unreliable"


@pytest.mark.parametrize("seed", [5, 6, 7])
def test_a_thin_sheet_that_was_met_is_not_hidden_by_a_rarer_region(seed):
    def cost(x, _):
        return np.where(np.abs(x[:, 1] - 0.7) < 3e-4, 1.0, x[:, 0] - 4.5)

    estimator, evaluations = simulate(Normal(2), cost, 5000, seed)
    assert (evaluations.ev[evaluations.failed, 0] < 4.5).any()
    result = estimator.estimate(evaluations)
    assert result.status == "unreliable"
    assert result.low <= tail(4.5) + tail(0.6997) - tail(0.7003) <= result.high


@pytest.mark.parametrize("penalty", [0, 1e6])
def test_a_narrow_region_that_the_cost_leads_to_is_measured(penalty):
    def cost(x, _):
        margin = 0.01 - np.hypot(x[:, 0] - 2.5, x[:, 1])
        return margin + penalty * (margin > 0)

    assert_measures(estimate(Normal(2), cost), stats.ncx2(2, 2.5**2).cdf(0.01**2), 0.6)


def test_a_cost_of_zero_or_one():
    assert_measures(estimate(Normal(3), lambda x, _: 1.0 * (np.abs(x[:, 0]) > 4)), 2 * tail(4), 0.3)


def test_constraints_condition_the_prior():
    prior = Normal(2, lambda x: (x[:, 0] < 4.1) & (x[:, 1] > 1))
    assert_measures(estimate(prior, lambda x, _: x[:, 0] - 4), (tail(4) - tail(4.1)) / (1 - tail(4.1)), 0.3)


def test_noise_is_drawn_afresh_for_each_simulation():
    def cost(x, seed):
        return 0.96 * x[:, 0] + 0.28 * stats.norm.ppf((seed + 0.5) / 2**31) - 3.7

    estimator, evaluations = simulate(Normal(2), cost, 5000, seed=1)
    assert len(np.unique(evaluations.noise_seed)) > 4995
    assert_measures(estimator.estimate(evaluations), tail(3.7), 0.6)


def test_common_failures_get_plain_monte_carlo():
    estimator, evaluations = simulate(Normal(2), lambda x, _: x[:, 0] - 0.5, 5000)
    result, exact = estimator.estimate(evaluations), stats.binomtest(int(evaluations.failed.sum()), 5000)
    assert stats.kstest(evaluations.ev[:, 0], "norm").pvalue > 1e-3
    assert (result.method, result.probability) == ("monte carlo", exact.statistic)
    assert (result.low, result.high) == pytest.approx(exact.proportion_ci())


def test_a_small_budget_is_not_spent_on_searching_for_what_plain_draws_find():
    result = estimate(Normal(20), lambda x, _: x[:, 0] - stats.norm.isf(0.05), budget=1000)
    assert (result.status, result.draws, result.method_reason) == ("estimated", 1000, "the budget is small")
    assert result.low <= 0.05 <= result.high


def test_a_prior_that_is_not_normal_is_only_drawn_from():
    result = estimate(Ring(), lambda x, _: x[:, 0] / np.linalg.norm(x, axis=1) - np.cos(0.01 * np.pi))
    assert (result.method, result.draws) == ("monte carlo", 5000)
    assert result.low <= 0.01 <= result.high


def test_no_failure_gives_a_bound_from_the_plain_draws_alone():
    result = estimate(Normal(2), lambda x, _: -1 - x[:, 0] ** 2)
    assert (result.status, result.probability, result.low) == ("upper bound", None, 0)
    assert 2000 < result.draws < 4000
    assert result.high == pytest.approx(1 - 0.025 ** (1 / result.draws))


@pytest.mark.parametrize("kind", ["errored", "unconverged"])
def test_a_rare_region_without_verdicts_widens_the_interval_by_its_probability(kind):
    def cost(x, _):
        lost = x[:, 1] < -3.8
        if kind == "errored":
            return np.where(lost, np.nan, x[:, 0] - 4.5)
        return Results(x[:, 0] - 4.5, unconverged=lost)

    result = estimate(Normal(2), cost)
    assert 0.8 * tail(4.5) < result.low < tail(4.5)
    assert tail(4.5) + tail(3.8) < result.high < 2 * tail(3.8)


def test_random_crashes_widen_the_interval():
    result = estimate(Normal(2), lambda x, seed: np.where(seed % 50 == 0, np.nan, x[:, 0] - 4))
    assert result.low <= 0.98 * tail(4) and result.high >= 0.02
    assert result.probability == pytest.approx(0.98 * tail(4), rel=0.15)


def test_unavoidable_scenarios_are_reported_apart():
    result = estimate(Normal(2), lambda x, _: Results(x[:, 0] - 4, unavoidable=x[:, 1] > 0))
    assert_measures(result, tail(4) / 2, 0.3)
    assert result.unavoidable_probability == pytest.approx(0.5, abs=0.15)


def test_a_run_cut_short_anywhere_keeps_its_promise():
    estimator, evaluations = simulate(Normal(2), lambda x, _: x[:, 0] - 3.5, 5000)
    results = [estimator.estimate(evaluations[:count]) for count in range(1, 5000, 37)]
    assert all(result.low <= tail(3.5) <= result.high for result in results)
    assert {result.status for result in results} == {"upper bound", "unreliable", "estimated"}


def test_the_seed_decides_everything():
    first, again, other = (estimate(Normal(1), lambda x, _: x[:, 0] - 4, 1000, seed) for seed in (3, 3, 4))
    assert first == again != other


@pytest.mark.parametrize("budget", [1, 999, 1001])
def test_small_budgets(budget):
    result = estimate(Normal(30), lambda x, _: x[:, 0] - 3, budget)
    assert result.low <= tail(3) <= result.high


@pytest.mark.parametrize(
    "cost",
    [
        lambda x, _: np.where(x[:, 0] > 3, 1e308, -1e308),
        lambda x, _: 1e-300 * (x[:, 0] - 3),
        lambda x, _: np.floor(x[:, 0]) - 2.5,
        lambda x, _: Results(x[:, 0] - 3, guide=np.full(len(x), np.nan)),
        lambda x, _: Results(x[:, 0] - 3, guide=-x[:, 0]),
    ],
    ids=["huge", "tiny", "stairs", "no guide", "wrong guide"],
)
def test_awkward_costs(cost):
    assert_measures(estimate(Normal(2), cost), tail(3), 0.6)
