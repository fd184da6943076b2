import numpy as np
import pytest
from scipy import stats

from falsify.analysis.probability.estimator import Estimator
from falsify.core.evaluations import Outcome, Results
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
    problem = Problem(Function(prior, cost), prior)
    estimator = Estimator(problem, budget, seed)
    evaluations, _ = search(problem, estimator, Limits(budget))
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

    # Estimates scatter by a tenth, and another processor's rounding acts as another seed.
    results = sorted((estimate(Normal(2), cost, seed=seed) for seed in range(3)), key=lambda x: x.probability)
    assert all(result.status == "estimated" for result in results)
    assert_measures(results[1], tail(4) + tail(5), 0.6)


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
    assert result.covers == "everything"


@pytest.mark.parametrize("seed", [6, 7])
def test_a_thin_sheet_that_was_met_is_not_hidden_by_a_rarer_region(seed):
    def cost(x, _):
        return np.where(np.abs(x[:, 1] - 0.7) < 3e-4, 1.0, x[:, 0] - 4.5)

    estimator, evaluations = simulate(Normal(2), cost, 5000, seed)
    assert (evaluations.ev[evaluations.failed, 0] < 4.5).any()
    result = estimator.estimate(evaluations)
    assert result.covers == "everything"
    assert result.low <= tail(4.5) + tail(0.6997) - tail(0.7003) <= result.high


def test_one_plain_failure_after_the_count_contradicts_the_regions_found():
    estimator, evaluations = simulate(Normal(2), lambda x, _: x[:, 0] - 4.2, 20_000)
    assert estimator.estimate(evaluations).covers == "regions found"
    evaluations.outcome[-1] = Outcome.FAILED
    result = estimator.estimate(evaluations)
    assert (result.status, result.high) == ("unreliable", result.plain_high)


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

    estimator, evaluations = simulate(Normal(2), cost, 10_000, seed=1)
    assert len(np.unique(evaluations.noise_seed)) > 9990
    assert_measures(estimator.estimate(evaluations), tail(3.7), 0.6)


def test_a_prior_that_is_not_normal_is_only_drawn_from():
    result = estimate(Ring(), lambda x, _: x[:, 0] / np.linalg.norm(x, axis=1) - np.cos(0.01 * np.pi))
    assert (result.method, result.draws) == ("monte carlo", 5000)
    assert result.low <= 0.01 <= result.high


@pytest.mark.parametrize("budget", [5000, 20_000])
@pytest.mark.parametrize(
    "cost",
    [
        lambda x, _: -1e-3 - x[:, 0] ** 2,
        lambda x, _: -0.05 - np.sum((x - 1) ** 2, axis=1),
        lambda x, seed: np.tanh(x[:, :3]).sum(axis=1) + seed % 100 / 500 - 3.3,
    ],
    ids=["ridge", "hill", "noisy corner"],
)
def test_a_system_that_only_comes_close_to_failing_loses_a_tenth_of_its_plain_draws(cost, budget):
    result = estimate(Normal(6), cost, budget)
    assert (result.status, result.probability, result.low) == ("upper bound", None, 0)
    assert result.method_reason == "the searches reached no failure"
    assert 0.89 * budget < result.draws < budget
    assert result.high == pytest.approx(1 - 0.025 ** (1 / result.draws))


def test_a_failure_that_the_trial_is_still_approaching_is_measured():
    result = estimate(Normal(4), lambda x, _: 0.004 - np.linalg.norm(x - 0.3, axis=1), 10_000)
    assert_measures(result, stats.ncx2(4, 4 * 0.3**2).cdf(0.004**2), 0.6)


def test_a_large_budget_searches_for_one_failure_in_five_hundred():
    result = estimate(Normal(5), lambda x, _: 1.0 * (np.abs(x[:, 0]) > 3.1), 20_000)
    assert_measures(result, 2 * tail(3.1), 0.2)


def test_plain_failures_that_the_cost_does_not_lead_to_end_the_searches():
    result = estimate(Normal(3), lambda x, seed: np.where(seed % 500, x[:, 0] - 4.5, 1.0), 20_000)
    assert (result.status, result.method) == ("estimated", "monte carlo")
    assert result.low <= 0.002 <= result.high and result.draws > 18_000


@pytest.mark.parametrize("cost", [lambda x, _: -1 - x[:, 0] ** 2, lambda x, _: np.full(len(x), -1.0)])
def test_a_system_far_from_failing_is_not_searched(cost):
    result = estimate(Normal(2), cost)
    assert result.status == "upper bound" and result.high < 1.1 * monte_carlo_width(0, 5000)


@pytest.mark.parametrize("kind", ["errored", "unconverged"])
def test_a_rare_region_without_verdicts_widens_the_interval_by_its_probability(kind):
    def cost(x, _):
        lost = x[:, 1] < -3.8
        if kind == "errored":
            return np.where(lost, np.nan, x[:, 0] - 4.5)
        return Results(x[:, 0] - 4.5, unconverged=lost)

    result = estimate(Normal(2), cost, 8000)
    assert 0.8 * tail(4.5) < result.low < tail(4.5)
    assert tail(4.5) + tail(3.8) < result.high < 2 * tail(3.8)


def test_random_crashes_widen_the_interval():
    result = estimate(Normal(2), lambda x, seed: np.where(seed % 50 == 0, np.nan, x[:, 0] - 4), 10_000)
    assert result.low <= 0.98 * tail(4) and result.high >= 0.02
    assert result.probability == pytest.approx(0.98 * tail(4), rel=0.15)


def test_unavoidable_scenarios_are_reported_apart():
    result = estimate(Normal(2), lambda x, _: Results(x[:, 0] - 4, unavoidable=x[:, 1] > 0))
    assert_measures(result, tail(4) / 2, 0.3)
    assert result.unavoidable_probability == pytest.approx(0.5, abs=0.15)


def test_a_run_cut_short_anywhere_keeps_its_promise():
    estimator, evaluations = simulate(Normal(2), lambda x, _: x[:, 0] - 4.5, 5000, seed=1)
    results = [estimator.estimate(evaluations[:count]) for count in range(1, 5000, 37)]
    assert all(result.low <= tail(4.5) <= result.high for result in results)
    assert {result.status for result in results} == {"upper bound", "unreliable", "estimated"}


def monte_carlo_width(probability, budget):
    return np.ptp(stats.binomtest(round(probability * budget), budget).proportion_ci())


def with_requirements(**costs):
    details = {f"robustness.{name}": -cost for name, cost in costs.items()}
    details |= {f"result.{name}": np.where(cost > 0, "failed", "passed") for name, cost in costs.items()}
    return Results(np.max(list(costs.values()), axis=0), details=details)


@pytest.mark.parametrize("exact", [0.02, 0.3])
def test_a_smooth_problem_gets_half_of_monte_carlos_width(exact):
    result = estimate(Normal(15), lambda x, _: x[:, :4].sum(axis=1) / 2 - stats.norm.isf(exact), 2000)
    assert (result.status, result.covers, result.draws) == ("estimated", "everything", 2000)
    assert result.low <= exact <= result.high < result.low + monte_carlo_width(exact, 2000) / 2


def test_each_requirement_gets_its_own_probability():
    def cost(x, _):
        return with_requirements(one=x[:, 0] - 2, both=x[:, 1:3].min(axis=1) - 1.2, never=-50 - x[:, 3] ** 2)

    result = estimate(Normal(10), cost, 1000)
    for own, exact in zip(result.requirements.values(), [tail(2), tail(1.2) ** 2, 0], strict=True):
        assert own.low <= exact <= own.high < own.low + 1.1 * monte_carlo_width(exact, 1000)
    assert result.requirements["never"].probability is None
    assert result.low <= 1 - (1 - tail(2)) * (1 - tail(1.2) ** 2) <= result.high


def test_a_common_failure_without_a_model_loses_nothing_to_the_weights():
    def cost(x, seed):
        return with_requirements(smooth=x[:, 0], random=np.where(seed % 10 < 4, 1.0, -1.0))

    result = estimate(Normal(2), cost, 500)
    own = result.requirements["random"]
    assert result.method == "importance sampling"
    assert own.low <= 0.4 <= own.high < own.low + 1.1 * monte_carlo_width(0.4, 500)


@pytest.mark.exhaustive
def test_more_requirements_than_models():
    result = estimate(Normal(9), lambda x, _: with_requirements(**{f"r{k}": x[:, k] - 2.3 for k in range(9)}))
    assert sum(own.low <= tail(2.3) <= own.high for own in result.requirements.values()) >= 8
    assert result.low <= 1 - (1 - tail(2.3)) ** 9 <= result.high


def test_the_interval_leaves_room_for_failures_that_no_draw_met():
    result = estimate(Normal(3), lambda x, _: x[:, 0] - 3.6, 1000)
    assert result.probability == pytest.approx(tail(3.6), rel=0.6)
    assert monte_carlo_width(0, 1000) < result.high < 1.1 * monte_carlo_width(0, 1000) + result.probability


def test_failures_that_nothing_predicts_get_plain_monte_carlo():
    estimator, evaluations = simulate(Normal(2), lambda x, seed: seed % 1000 - 949.5, 1000)
    result, exact = estimator.estimate(evaluations), stats.binomtest(int(evaluations.failed.sum()), 1000)
    assert stats.kstest(evaluations.ev[:, 0], "norm").pvalue > 1e-3
    assert (result.method, result.probability) == ("monte carlo", exact.statistic)
    assert (result.low, result.high) == pytest.approx(exact.proportion_ci())


def test_scenarios_without_a_verdict_are_no_passes_at_a_small_budget():
    result = estimate(Normal(3), lambda x, _: np.where(x[:, 1] > 2.5, np.nan, x[:, 0] - 1), 1000)
    failing = tail(1) * (1 - tail(2.5))
    assert result.method == "importance sampling"
    assert result.low <= failing and failing + tail(2.5) <= result.high


@pytest.mark.exhaustive
def test_intervals_hold_where_half_of_the_failures_are_hidden():
    def cost(x, _):
        return np.where(np.abs(x[:, 1]) < 0.02, 1.0, x[:, 0] - 2.1)

    exact = 1 - (1 - tail(2.1)) * 2 * tail(0.02)
    results = [estimate(Normal(10), cost, 300, seed) for seed in range(100)]
    assert sum(result.low <= exact <= result.high for result in results) >= 93
    assert np.mean([result.probability for result in results]) == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize(
    ("budget", "distance", "waits"),
    [(303, 1.5, 1), (3000, 2, 2), pytest.param(5000, 5, None, marks=pytest.mark.exhaustive)],
)
def test_asking_ahead_changes_no_proposal(budget, distance, waits):
    prior = Normal(2)
    problem = Problem(Function(prior, lambda x, _: x[:, 0] - distance), prior)

    def proposals(ahead):
        estimator, asked, untold, behind = Estimator(problem, budget, 0), [], [], []
        while sum(map(len, asked)) < budget:
            if untold and not (ahead and estimator.ready):
                estimator.tell(untold.pop(0))
                behind += [len(untold)] * estimator.ready
            else:
                untold.append(problem.evaluate(*estimator.ask()))
                asked.append(untold[-1].latent)
        return np.vstack(asked), behind

    (ahead, behind), (in_turn, _) = proposals(True), proposals(False)
    assert len(ahead) == budget and np.array_equal(ahead, in_turn)
    assert behind == [1] * waits if waits else np.mean(behind) > 0.5  # A batch still runs at a decision.


def test_a_small_run_cut_short_keeps_its_promise():
    estimator, evaluations = simulate(Normal(2), lambda x, _: x[:, 0] - 2, 1000)
    course = estimator.course(evaluations)
    assert sum(result.low <= tail(2) <= result.high for result in course.values()) >= len(course) - 1
    assert [course[count].method for count in (700, 733)] == ["monte carlo", "importance sampling"]


def test_the_seed_decides_everything():
    first, again, other = (estimate(Normal(1), lambda x, _: x[:, 0] - 2, 200, seed) for seed in (3, 3, 4))
    assert first == again != other


@pytest.mark.parametrize("budget", [1, 99, 100, 1001])
def test_small_budgets(budget):
    result = estimate(Normal(30), lambda x, _: x[:, 0] - 3, budget)
    assert result.low <= tail(3) <= result.high


@pytest.mark.parametrize(
    "cost",
    [
        lambda x, _: np.where(x[:, 0] > 4, 1e308, -1e308),
        lambda x, _: 1e-300 * (x[:, 0] - 4),
        lambda x, _: np.floor(x[:, 0]) - 3.5,
        lambda x, _: Results(x[:, 0] - 4, guide=np.full(len(x), np.nan)),
        lambda x, _: Results(x[:, 0] - 4, guide=-x[:, 0]),
    ],
    ids=["huge", "tiny", "stairs", "no guide", "wrong guide"],
)
def test_awkward_costs(cost):
    assert_measures(estimate(Normal(2), cost, 8000, seed=1), tail(4), 0.6)
    common = estimate(Normal(2), lambda x, seed: cost(x + 2.5, seed), 300)
    assert common.low <= tail(1.5) <= common.high
