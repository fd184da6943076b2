"""`sampler=auto` on problems whose failure sets are known, with every kind of prior and of outcome."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from support import problem as configured
from support import settings
from toys import Identity, Toy, toy

from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Results
from falsify.core.problem import Problem
from falsify.search.loop import Limits, search
from falsify.search.samplers.auto.context import Context
from falsify.search.schedule import Storage


def explore(problem, budget, *words, seed=0, earlier=None):
    config = settings("system=lqr", "sampler.seconds=1e-5", *words).sampler
    return search(
        problem, config.build(problem, np.random.default_rng(seed)), Limits(budget), storage=Storage(earlier)
    )[0]


def black_box(cost, dim=2, threshold=0.0):
    return toy(lambda z: (cost(z), None), dim, threshold)


def own(folder, *words):
    (folder / "own.py").write_text("def cost(**inputs):\n    return sum(map(float, inputs.values()))\n")
    return configured("system=function", f"system.cost={folder}/own.py:cost", "system.isolate=false", *words)


def test_it_is_the_default_for_built_in_and_own_systems():
    assert {settings(f"system={name}").sampler.name for name in ("mppi", "lqr", "chasing_cars")} == {"auto"}


def test_it_covers_two_regions_in_proportion_to_the_prior():
    found = explore(black_box(lambda z: np.maximum(z[:, 0] - 3.0, -z[:, 0] - 3.4), dim=4), 1000, seed=4)
    failures, tails = found.latent[found.failed], stats.norm.sf([3.0, 3.4])
    assert np.mean(failures[:, 0] > 0) == pytest.approx(tails[0] / tails.sum(), abs=0.15)
    # Recall, against exact draws from the failure set. As many exact draws as it found would reach about 0.5.
    rng = np.random.default_rng(0)
    exact, side = rng.standard_normal((500, 4)), rng.choice(2, 500, p=tails / tails.sum())
    exact[:, 0] = stats.norm.isf(rng.random(500) * tails[side]) * (1 - 2 * side)
    radius = np.median(np.sort(cdist(exact, exact), axis=1)[:, 1])
    assert np.mean(cdist(exact, failures).min(axis=1) <= radius) > 0.4


def test_it_finds_every_island_beside_a_decoy():
    centres = np.array([[1.5, 1, -1], [-1.5, 1, 1], [0, -1.8, 1]])

    def cost(z):
        return np.maximum(1 - cdist(z, centres).min(axis=1), 0.6 - 0.5 * np.linalg.norm(z + 0.5, axis=1))

    found = explore(black_box(cost, dim=3, threshold=0.75), 1000)
    assert np.bincount(cdist(found.latent[found.failed], centres).argmin(axis=1), minlength=3).min() > 20


@hypothesis_settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 30), st.integers(-200, 200), st.sampled_from([np.positive, np.exp, np.cbrt]))
def test_it_finds_rare_failures_whatever_the_unit_and_shape_of_the_cost(dim, power, warp):
    problem = black_box(lambda z: 10.0**power * warp(z.sum(axis=1) / dim**0.5), dim, 10.0**power * warp(3.7))
    assert explore(problem, 400).failed.sum() > 40  # One in 10,000 fails under the prior.


@pytest.mark.parametrize(("sampler", "most"), [("auto", 400e6), ("random", 100e6)])
def test_its_memory_does_not_grow_with_the_inputs(sampler, most):
    dim = 10_000
    tracemalloc.start()
    try:
        problem = black_box(lambda z: z.sum(axis=1) / dim**0.5, dim, threshold=1.0)
        config = settings(
            "system=lqr", f"sampler={sampler}", *["sampler.seconds=1e-5"] * (sampler == "auto")
        ).sampler
        found, *_ = search(problem, config.build(problem, np.random.default_rng(0)), Limits(40))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < most
    assert len(np.unique(found.latent[:, 0])) > 20
    assert np.array_equal(found.failed, found.latent.sum(axis=1) > dim**0.5)
    assert found.failed.any()


def test_its_first_scenarios_in_a_small_box_all_differ(tmp_path):
    problem = own(tmp_path, "system.inputs={a:[0,1],b:[0,1]}")
    for seed in range(8):
        opening = Context(problem, np.random.default_rng(seed), seconds=1.0).mutations.opening()
        assert len(np.unique(opening, axis=0)) == len(opening) >= 2


def test_it_spreads_over_the_cells_of_a_cost_full_of_cliffs():
    found = explore(
        black_box(lambda z: np.sum(5 * stats.norm.cdf(z) % 1, axis=1), dim=4, threshold=3.5), 1500, seed=1
    )
    cells = np.floor(5 * stats.norm.cdf(found.latent[found.failed]))
    # Each of 625 cells fails in one corner. 1,500 draws from the prior would find 1500 * 0.5**4 / 24 = 4.
    # Most seeds find over 100, and about one in six stays under 50.
    assert len(np.unique(cells, axis=0)) > 40


def test_a_cost_of_only_pass_or_fail_is_enough_once_one_fails():
    found = explore(black_box(lambda z: 1.0 * (np.linalg.norm(z - 1, axis=1) < 0.25)), 700)
    assert found.failed[-200:].mean() > 0.3  # 0.011 under the prior


@pytest.mark.parametrize("value", [-1.0, 0.0, 1.0, -1e308])
def test_a_constant_cost_leaves_it_drawing_from_the_prior(value):
    found = explore(black_box(lambda z: np.full(len(z), value)), 400)
    assert stats.kstest(found.latent.ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize("outcome", ["nan", "inf", "unavoidable", "unconverged"])
def test_it_steers_away_from_scenarios_without_a_verdict(outcome):
    class Partial(Toy):
        def simulate(self, ev, noise_seed, gradient=False):
            bad = ev[:, 1] > 0
            if outcome in ("nan", "inf"):
                return Results(np.where(bad, float(outcome), ev[:, 0]))
            return Results(ev[:, 0] + 5 * bad, **{outcome: bad})

    found = explore(Problem(Partial(None, 2, 3.0), Identity(2)), 400)
    assert np.isfinite(found.latent).all()
    assert found.failed[200:].mean() > 0.25


def test_it_covers_a_thin_shell_between_passes_and_unavoidable_scenarios():
    class Shell(Toy):
        def simulate(self, ev, noise_seed, gradient=False):
            return Results(ev[:, 0] + ev[:, 1], unavoidable=ev[:, 0] + ev[:, 1] > 2.1)

    found = explore(Problem(Shell(None, 4, 2.0), Identity(4)), 600)
    assert found.failed.sum() > 50  # One in 100 fails under the prior.
    np.testing.assert_allclose(found.latent[found.failed, 2:].std(axis=0), 1, atol=0.35)


def test_it_carries_on_when_no_scenario_has_a_verdict():
    class Hopeless(Toy):
        def simulate(self, ev, noise_seed, gradient=False):
            return Results(ev[:, 0], unavoidable=True)

    assert len(np.unique(explore(Problem(Hopeless(None, 2, 0.0), Identity(2)), 100).latent, axis=0)) == 100


def test_the_seed_decides_the_result_and_a_larger_budget_or_a_resumed_run_extends_it():
    problem = black_box(lambda z: z[:, 0], threshold=2.5)
    short, long = explore(problem, 133), explore(problem, 250)
    np.testing.assert_array_equal(short.latent, long.latent[:133])
    np.testing.assert_array_equal(explore(problem, 250, earlier=short).latent, long.latent)
    assert not np.array_equal(short.latent[:40], explore(problem, 40, seed=1).latent)


def fresh(problem):
    return settings("system=lqr", "sampler.seconds=1e-5").sampler.build(problem, np.random.default_rng(0))


def test_the_order_and_grouping_of_results_make_no_difference():
    problem, rng = black_box(lambda z: z[:, 0], threshold=2.0), np.random.default_rng(1)
    whole, piecemeal = fresh(problem), fresh(problem)
    late = problem.evaluate(rng.standard_normal((5, 2)), np.zeros(5, np.uint32))  # Never asked for.
    for _ in range(10):
        asked = whole.ask()
        np.testing.assert_array_equal(asked.latent, piecemeal.ask().latent)
        batch = problem.evaluate(*asked)
        results, late = Evaluations.concatenate([late, batch[3:]]), batch[:3]
        whole.tell(results)
        for rows in np.array_split(rng.permutation(len(results)), 12):
            piecemeal.tell(results[rows])
    assert batch.failed.any()


@pytest.mark.parametrize("told", [0, 1, 2])
def test_it_can_be_asked_again_before_results_come(told):
    problem = black_box(lambda z: z[:, 0])
    sampler = fresh(problem)
    sampler.tell(problem.evaluate(np.array([[1.0, 0], [-1, 0]]), np.zeros(2, np.uint32))[:told])
    latent = np.vstack([sampler.ask().latent for _ in range(4)])
    assert np.isfinite(latent).all() and len(np.unique(latent, axis=0)) == len(latent)


def test_it_carries_on_from_results_that_another_version_chose_and_resumes_that_too():
    problem = black_box(lambda z: z[:, 0], threshold=2.5)
    stored = Evaluations.concatenate([explore(problem, 32), explore(problem, 61, seed=1)[32:]])
    problem.system.calls = 0
    resumed = explore(problem, 130, earlier=stored)
    assert (len(resumed), problem.system.calls) == (130, 130 - 61)
    np.testing.assert_equal(resumed[:61].columns(), stored.columns())
    assert resumed[61:].failed.mean() > 0.2  # 0.006 under the prior
    np.testing.assert_equal(explore(problem, 130, earlier=resumed[:90]).columns(), resumed.columns())
    for latent in (stored.latent + 1, stored.latent[:, :1]):  # As under another prior.
        with pytest.raises(InputError, match="Cannot resume"):
            explore(problem, 130, earlier=replace(stored, latent=latent))


def test_the_width_of_the_system_does_not_change_the_result():
    narrow, wide = (black_box(lambda z: z[:, 0], threshold=2.5) for _ in range(2))
    wide.system.width = 64
    np.testing.assert_array_equal(explore(narrow, 100).latent, explore(wide, 100).latent)


@pytest.mark.parametrize("chains", [1, 1500])
def test_chains_sets_the_least_batch(chains):
    problem = black_box(lambda z: z[:, 0], threshold=2.0)
    config = settings("system=lqr", f"sampler.chains={chains}", "sampler.seconds=1e-5").sampler
    sampler = config.build(problem, np.random.default_rng(0))
    for _ in range(8):
        batch = problem.evaluate(*sampler.ask())
        sampler.tell(batch)
        assert len(np.unique(batch.latent, axis=0)) >= chains
    assert batch.failed.any()


def test_it_keeps_to_constraints_integers_and_choices(tmp_path):
    inputs = "{a:[0,1],b:[0,1],n:{low:0,high:4,integer:true},c:{choices:[0,1,2]}}"
    problem = own(
        tmp_path, f"system.inputs={inputs}", "system.constraints=['a + b <= 1']", "system.threshold=6.97"
    )
    found = explore(problem, 400)
    assert (found.ev[:, :2].sum(axis=1) <= 1).all()
    assert (found.ev[:, 2:] % 1 == 0).all()
    assert found.failed.sum() > 40  # One in 250 fails under the prior.


def test_it_tries_every_discrete_scenario_before_it_repeats_one(tmp_path):
    inputs = "{n:{low:0,high:9,integer:true},m:{low:0,high:9,integer:true}}"
    found = explore(own(tmp_path, f"system.inputs={inputs}", "system.threshold=16"), 130)
    assert len(np.unique(found.ev[:84], axis=0)) == 84  # The next batch is larger than the 16 left.
    assert len(np.unique(found.ev[found.failed], axis=0)) == 3


@pytest.mark.parametrize(
    "words",
    [
        "system=lqr",
        pytest.param("system=lqr prior=fourier", marks=pytest.mark.exhaustive),
        pytest.param("system=sqp", marks=pytest.mark.exhaustive),
        "system=acc",
    ],
)
def test_with_built_in_priors_it_stays_in_their_support_and_beats_their_draws(words):
    built = configured(*words.split())
    space, prior = built.system.space, built.prior
    draws = space.unit(prior.decode(prior.sample(np.random.default_rng(0), 1000)))
    direction = np.random.default_rng(0).standard_normal(draws.shape[1])
    system = Toy(lambda ev: (space.unit(ev) @ direction, None), 1, 0.0)
    system.space, system.threshold = space, np.quantile(draws @ direction, 0.99)
    found = explore(Problem(system, prior), 400)
    assert prior.contains(found.latent).all()
    # One in 100 fails under the prior. Any cost is rough in the phases and frequencies of sinusoids.
    assert found.failed.mean() > (0.02 if "fourier" in words else 0.1)


def test_one_failure_late_in_a_large_batch_is_not_forgotten():
    problem = black_box(lambda z: np.zeros(len(z)))
    config = settings("system=lqr", "sampler.chains=1000", "sampler.seconds=1e-5").sampler
    sampler = config.build(problem, np.random.default_rng(0))
    first = sampler.ask()
    problem = black_box(lambda z: 1.0 * (np.linalg.norm(z - first.latent[-1], axis=1) < 1e-6))
    sampler.tell(problem.evaluate(*first))
    before, after = (cdist(batch.latent, first.latent[-1:]) < 0.3 for batch in (first, sampler.ask()))
    assert after.sum() > 3 * before.sum()


def test_it_searches_a_lead_car_with_a_control_point_for_every_step():
    built = configured("system=acc", "prior=bounds", "ev.points=120")
    assert built.prior.dim == built.system.space.low.size and built.system.space.summarised
    assert explore(built, 60).judged.any()
