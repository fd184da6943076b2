import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from toys import first_coordinate, toy

from falsify.analysis.explanation.envelope import find_envelope
from falsify.core.evaluations import Results
from falsify.core.problem import Problem, noise_seeds
from falsify.core.system import System
from falsify.ev.inputs import Input, Inputs
from falsify.ev.variable import Variable
from falsify.priors.declared import Declared

IDLE = {f"idle{k}": [0, 1] for k in range(4)}


class Formula(System):
    """`cost` takes the inputs by name, and `luck`, which is uniform and follows from the seed."""

    seconds = 1e-5

    def __init__(self, space, cost, stochastic):
        self.space, self.cost, self.stochastic, self.calls = space, cost, stochastic, 0

    def simulate(self, ev, noise_seed, gradient=False):
        assert self.space.admits(ev).all()
        self.calls += len(ev)
        luck = noise_seed.astype(np.uint64) * 2654435761 % 2**32 / 2**32
        result = self.cost(self.space.arguments(ev) | {"luck": luck})
        return result if isinstance(result, Results) else Results(result)


def problem_of(cost, stochastic=False, space=None, **inputs):
    space = space or Inputs.declare(**inputs, **IDLE)
    return Problem(Formula(space, cost, stochastic), Declared(space))


def envelope_of(problem, budget=300, seed=0, known=200, causes=()):
    rng = np.random.default_rng(seed)
    run = problem.evaluate(problem.prior.sample(rng, known), noise_seeds(rng, known))
    problem.system.calls, told = 0, [0]
    envelope = find_envelope(problem, run, budget, rng, told.append, causes)
    assert problem.system.calls == len(envelope.evaluations) == told[-1] == budget
    assert told == sorted(told)
    assert np.allclose(problem.prior.decode(envelope.evaluations.latent), envelope.evaluations.ev)
    return json.loads(json.dumps(envelope.figures(), allow_nan=False))


def test_it_takes_the_cheaper_cut_of_a_pair_and_says_it_in_the_numbers_that_were_tested():
    figures = envelope_of(
        problem_of(lambda x: np.minimum(x["speed"] - 25, 0.5 - x["grip"]), speed=[5, 30], grip=[0, 1])
    )
    assert list(figures["bounds"]) == ["speed"]
    low, high = figures["bounds"]["speed"]
    assert low == 5 and 24 <= high <= 25 and high == round(high, 1)
    assert figures["share"] == pytest.approx((high - 5) / 25, abs=0.01)
    assert figures["sentence"].startswith(f"While speed is at most {high:g}, at most 1.")
    assert figures["high"] == pytest.approx(1 - 0.05 ** (1 / figures["draws"]), rel=0.04)


def test_a_search_finds_what_the_run_missed_and_the_rule_shrinks():
    problem = problem_of(lambda x: x["a"] + x["b"] + x["c"] - 2.9, a=[0, 1], b=[0, 1], c=[0, 1])
    figures = envelope_of(problem, 1000, known=1)
    assert sum(figures["bounds"].get(name, [0, 1])[1] for name in "abc") <= 2.91
    assert figures["share"] > 0.8


def test_a_cause_limits_only_an_input_that_it_needs():
    problem = problem_of(lambda x: -np.ones(len(x["a"])), a=[0, 1])
    figures = envelope_of(problem, 20, causes=[(np.array([0.8, 0.99, 0.5, 0.5, 0.5]), ["a"])])
    assert figures["bounds"] == {"a": [0, pytest.approx(0.785, abs=0.015)]}


def test_choices_whole_numbers_and_inputs_without_ends():
    def cost(x):
        return ((x["road"] == "ice") | (x["cars"] > 7) | (x["mass"] == 9) | (x["wind"] < -1.5)) - 0.5

    inputs = {
        "road": {"choices": ["dry", "ice", "wet"], "weights": [5, 1, 4]},
        "cars": {"low": 0, "high": 9, "integer": True},
        "mass": {"choices": [2, 9, 1, 4]},
        "wind": {"distribution": "norm"},
    }
    figures = envelope_of(problem_of(cost, **inputs))
    low, high = figures["bounds"].pop("wind")
    assert figures["bounds"] == {"cars": [0, 7], "mass": [1, 4]}
    assert figures["choices"] == {"road": ["dry", "wet"]}
    assert -1.5 <= low < -1.3 and 3 < high < 6
    assert figures["share"] == pytest.approx(0.9 * 0.8 * 0.75 * stats.norm.sf(low), abs=0.01)
    assert "road is dry or wet" in figures["sentence"]


@pytest.mark.parametrize(("points", "name"), [(slice(None), "push"), (slice(2, 3), "push[2]")])
def test_a_signal_is_limited_as_a_whole_or_at_one_point(points, name):
    space = Inputs.of([Input("push", Variable(low=0, high=10), 6, "linear")], duration=5)
    figures = envelope_of(problem_of(lambda x: x["push"].values[:, points].max(axis=1) - 9, space=space))
    assert figures["bounds"] == {name: [0, pytest.approx(8.85, abs=0.151)]}


def test_the_share_is_of_the_constrained_prior():
    plain = Inputs.declare(a=[0, 1], b=[0, 1])
    space = Inputs(**vars(plain) | {"constraints": (lambda ev: ev[:, 1] < ev[:, 0],)})
    figures = envelope_of(problem_of(lambda x: x["a"] - 0.8, space=space))
    assert figures["share"] == pytest.approx(figures["bounds"]["a"][1] ** 2, abs=0.01)


@pytest.mark.parametrize("seed", range(2))
def test_bad_luck_everywhere_does_not_shrink_it(seed):
    problem = problem_of(lambda x: np.maximum(x["a"] - 0.8, 0.03 - x["luck"]), stochastic=True, a=[0, 1])
    figures = envelope_of(problem, 500, seed, causes=[(np.full(5, 0.5), [])])
    assert list(figures["bounds"]) == ["a"] and 0.72 < figures["share"] < 0.81
    assert "not free of failures" in figures["sentence"]


def test_no_rule_is_invented_for_failures_that_follow_none():
    figures = envelope_of(problem_of(lambda x: 0.3 - x["a"] * 1e6 % 1, a=[0, 1]), 200, known=20)
    assert (figures["bounds"], figures["share"]) == ({}, 1)
    assert figures["high"] > 0.3
    assert figures["sentence"].startswith("No rule on a few inputs")


def test_a_bound_that_rounds_to_everything_is_no_envelope():
    def cost(x):
        """Only the first scenario of each call passes."""
        return np.arange(len(x["a"])) - 0.5

    problem, rng = problem_of(cost, a=[0, 1]), np.random.default_rng(0)
    known = problem.evaluate(problem.prior.sample(rng, 5), noise_seeds(rng, 5))
    envelope = find_envelope(problem, known, 100, rng, lambda done: None)
    figures = replace(
        envelope, draws=problem.evaluate(problem.prior.sample(rng, 23), noise_seeds(rng, 23))
    ).figures()
    assert figures["sentence"] == "No safe envelope was found: 22 of 23 fresh draws failed."
    assert "100%" not in str(figures["not_tested"])


def test_without_failures_it_is_the_whole_prior_and_still_attacked():
    figures = envelope_of(problem_of(lambda x: x["a"] - 2, a=[0, 1]))
    assert (figures["bounds"], figures["share"]) == ({}, 1)
    assert figures["searched_inside"] > 0 and figures["draws"] > 200
    assert figures["high"] == pytest.approx(1 - 0.05 ** (1 / figures["draws"]))


@pytest.mark.parametrize("flag", ["errored", "unconverged", "unavoidable"])
def test_only_a_pass_is_a_pass(flag):
    def cost(x):
        ones = np.ones(len(x["a"]))
        return Results(ones * np.nan) if flag == "errored" else Results(-ones, **{flag: True})

    problem, rng = problem_of(cost, a=[0, 1]), np.random.default_rng(0)
    known = problem.evaluate(problem.prior.sample(rng, 5), noise_seeds(rng, 5))
    figures = find_envelope(problem, known, 100, rng, lambda done: None).figures()
    assert figures["high"] == 1 and problem.system.calls <= 105
    assert figures["sentence"].startswith("No safe envelope")
    assert "counts them as failures" in figures["not_tested"][-1]


def test_a_rule_that_leaves_out_a_premise_says_so():
    def cost(x):
        return Results(x["a"] - 0.8, details={"result.brakes": np.where(x["a"] > 0.8, "failed", "vacuous")})

    assert "`brakes` was not tested" in envelope_of(problem_of(cost, a=[0, 1]), 100)["sentence"]


def test_scenarios_without_names_get_no_rule():
    problem = toy(first_coordinate, threshold=1.0)
    problem.system.seconds = 1e-5
    figures = envelope_of(problem, 100)
    assert figures["bounds"] == {} and figures["share"] == 1 and figures["failures"] > 0
    assert "no named numbers" in figures["sentence"]


@pytest.mark.parametrize("budget", [0, 1, 12, 40, 50])
def test_a_small_budget_gives_an_exact_bound_or_says_that_it_is_too_small(budget):
    figures = envelope_of(problem_of(lambda x: x["a"] - 0.8, a=[0, 1]), budget)
    assert stats.binom.cdf(figures["failures"], figures["draws"], figures["high"]) <= 0.0501 or not budget
    assert ("too small for" in figures["sentence"]) == (budget < 10)
    assert ("outside the rule" in figures["not_tested"][0]) == (budget >= 10)


@pytest.mark.exhaustive
def test_the_bound_holds_where_failures_cannot_all_be_left_out():
    """The chance of failing is a / 5, so inside a box it is the middle of a's bounds over 5."""
    problem = problem_of(lambda x: x["a"] / 5 - x["luck"], stochastic=True, a=[0, 1])
    runs = [envelope_of(problem, 150, seed, known=50) for seed in range(60)]
    wrong = sum(np.mean(run["bounds"].get("a", [0, 1])) / 5 > run["high"] for run in runs)
    assert wrong <= stats.binom.ppf(0.99, len(runs), 0.05)


def test_a_noisy_rule_that_its_draws_refute_is_mended_and_not_dropped(monkeypatch):
    def improve(design):
        """As if the last search had led the fit astray."""
        design._box = np.where(np.arange(len(design._box)) == 3, 100, design._grid.whole)
        design.searched = 1
        return 0.2

    monkeypatch.setattr("falsify.analysis.explanation.envelope.procedure._Design.improve", improve)
    problem = problem_of(lambda x: np.minimum(x["a"] - 0.7, 0.6 - x["luck"]), stochastic=True, a=[0, 1])
    figures = envelope_of(problem, 400)
    assert figures["bounds"] == {"a": [0, pytest.approx(0.69, abs=0.03)]}
    assert figures["high"] == pytest.approx(
        stats.beta.isf(0.005, figures["failures"] + 1, 200 - figures["failures"])
    )
