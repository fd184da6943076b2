"""Causes of failures that were planted, so that the answers are known."""

import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from falsify.analysis.explanation.causes import CauseSearch
from falsify.analysis.explanation.design import design_for
from falsify.analysis.explanation.wording import figures
from falsify.analysis.trials import TrialBudget
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.problem import Problem, noise_seeds
from falsify.core.system import System
from falsify.ev.inputs import Input, Inputs
from falsify.ev.static import Obstacles
from falsify.ev.variable import Variable
from falsify.priors.declared import Declared, Uniform

SPARE = {f"spare{k}": [0, 1] for k in range(8)}


class Formula(System):
    """`cost` takes the inputs by name, and `seed`. It keeps all that it was given."""

    def __init__(self, cost, space, stochastic):
        self.cost, self.space, self.stochastic, self.batches = cost, space, stochastic, []

    def simulate(self, ev, noise_seed, gradient=False):
        self.batches.append(ev)
        rows = zip(ev, noise_seed.tolist(), strict=True)
        return Results(np.array([self.cost(**self.space.scenario(x), seed=s) for x, s in rows], dtype=float))


def explained(problem, budget=400, nominal=None, draws=200, **options):
    rng = np.random.default_rng(0)
    known = problem.evaluate(problem.prior.sample(rng, draws), noise_seeds(rng, draws))
    problem.system.batches = []
    design = design_for(problem, problem.prior.dim, nominal)
    search = CauseSearch(design, known, TrialBudget(budget, 0.0, lambda _: None), rng, **options)
    search.run()
    return figures(search)


def problem_of(cost, stochastic=False, space=None, **inputs):
    space = space or Inputs.declare(**inputs, **SPARE)
    return Problem(Formula(cost, space, stochastic), Declared(space))


def sentences(found):
    return sorted(cause["sentence"] for cause in found["causes"])


def normal(seed, *inputs):
    """Any change of these inputs draws other noise."""
    return np.random.default_rng([seed, zlib.crc32(repr(inputs).encode())]).standard_normal()


def test_two_causes_of_one_cost_are_told_apart_though_they_share_an_input():
    def cost(load, gear, road, **_):
        return max(min(load - 7.25, gear - 3.5), min(load - 6.05, 1 if road == "ice" else -1))

    gear, road = {"low": 1, "high": 5, "integer": True}, {"choices": ["dry", "wet", "ice"]}
    found = explained(problem_of(cost, load=[0, 10], gear=gear, road=road))
    assert {tuple(cause["needs"]) for cause in found["causes"]} == {("load", "gear"), ("load", "road")}
    assert "The system fails when load is 6.1 or more and road is ice, all else nominal." in sentences(found)
    assert found["unexplained"] == 0
    assert all(cost(**cause["minimal"]) > 0 for cause in found["causes"])


def test_each_side_is_a_cause_and_a_band_is_not_said_to_go_on():
    found = explained(problem_of(lambda x, **_: max(0.1005 - abs(x - 0.7), 0.1005 - x), x=[0, 1]))
    band, edge = (cause["conditions"][0] for cause in found["causes"])
    assert (band["relation"], edge["relation"]) == ("between", "at most")
    assert [band["value"], band["until"], edge["value"]] == pytest.approx([0.6, 0.8, 0.1], abs=0.011)


def test_a_cause_that_only_occurs_beside_another_is_found():
    problem = problem_of(lambda a, b, **_: max(a - 0.6, b - 0.9), a=[0, 1], b=[0, 1])
    rng = np.random.default_rng(0)
    known = problem.evaluate(problem.prior.sample(rng, 200), noise_seeds(rng, 200))
    known = known[known.ev[:, 0] > 0.75]
    search = CauseSearch(design_for(problem, 10), known, TrialBudget(300, 0.0, lambda _: None), rng)
    search.run()
    assert sorted(cause.inputs for cause in search.causes) == [["a"], ["b"]]


def test_inputs_that_add_a_little_make_no_causes_of_their_own():
    found = explained(
        problem_of(lambda x, seed, **spare: x - 0.8 + 0.02 * (sum(spare.values()) - 4), x=[0, 1])
    )
    assert [cause["needs"] for cause in found["causes"]] == [["x"]]
    assert found["unexplained"] == 0


@settings(max_examples=15)
@given(
    st.dictionaries(st.sampled_from(list(SPARE)), st.sampled_from([-1, 1]), min_size=1, max_size=3),
    st.booleans(),
)
def test_a_planted_corner_is_found_exactly_and_to_a_step(sides, flat):
    def cost(**inputs):
        depth = min(side * (inputs[name] - 0.5) for name, side in sides.items()) - 0.1234
        return np.sign(depth) if flat else depth

    (cause,) = explained(problem_of(cost), budget=70)["causes"]
    assert set(cause["needs"]) == set(sides)
    for name, value in cause["minimal"].items():
        assert value == pytest.approx(0.5 + 0.129 * sides.get(name, 0), abs=0.006 * (name in sides))


@settings(max_examples=15)
@given(st.integers(1, 120), st.booleans())
def test_the_budget_holds_and_whatever_is_stated_fails(budget, noisy):
    def cost(a, b, seed, **_):
        return a + b - 1.6 + 0.03 * noisy * normal(seed)

    problem = problem_of(cost, noisy, a=[0, 1], b=[0, 1])
    found = explained(problem, budget, draws=60)
    assert sum(map(len, problem.system.batches)) == found["simulations"] <= budget
    assert all(cost(**cause["minimal"], seed=cause["noise_seed"]) > 0 for cause in found["causes"])
    assert found["causes"] or found["unexplained"] == found["failures"] > 0


def test_a_nominal_scenario_that_fails_is_said_to_and_the_input_is_still_found():
    problem = problem_of(lambda delay, **_: delay - 0.0795, delay=[0, 0.2])
    found = explained(problem)
    assert found["nominal_does_not_pass"] == ["cost"]
    assert sentences(found) == ["The system fails when delay is 0.08 or more, all else nominal."]
    assert explained(problem, nominal={"delay": 0})["nominal_does_not_pass"] == []
    always = explained(problem_of(lambda **_: 1.0), draws=20)
    assert sentences(always) == ["The system fails in the nominal scenario itself."]


def test_a_baseline_that_is_not_nominal_is_stated():
    found = explained(problem_of(lambda a, b, **_: max(a - 0.3, b - 0.8), a=[0, 1], b=[0, 1]))
    (of_b,) = (cause for cause in found["causes"] if cause["needs"] == ["b"])
    assert of_b["minimal"]["a"] < 0.3
    assert f", while a is {round(of_b['minimal']['a'], 2):g}, " in of_b["sentence"]


@pytest.mark.parametrize("nominal", [{"x": 2}, {"x": "low"}, {"y": 0}, {"road": "mud"}, {"gear": 1.5}])
def test_an_impossible_nominal_value_is_refused(nominal):
    gear = {"low": 1, "high": 5, "integer": True}
    problem = problem_of(None, x=[0, 1], road={"choices": ["dry"]}, gear=gear)
    with pytest.raises(InputError, match=f"nominal.{min(nominal)}"):
        design_for(problem, 11, nominal)


def test_no_scenario_breaks_a_constraint_and_what_it_holds_is_not_called_needed():
    space = Inputs.declare(near=[0, 1], far=[0, 1], **SPARE)
    space = Inputs(**vars(space) | {"constraints": (lambda ev: ev[:, 0] < ev[:, 1],)})
    problem = problem_of(lambda far, **_: 0.25 - far, space=space)
    (cause,) = explained(problem)["causes"]
    assert (cause["needs"], cause["untested"]) == (["far"], ["near"])
    assert space.admits(np.concatenate(problem.system.batches)).all()


def test_an_error_is_neither_a_pass_nor_a_failure():
    def cost(x, mode, **_):
        return np.nan if x > 0.5 and mode == 0.5 else x - 0.8

    found = explained(problem_of(cost, x=[0, 1], mode=[0, 1]))
    assert [(cause["needs"], cause["untested"]) for cause in found["causes"]] == [(["x"], ["mode"])]
    assert found["errors"] > 0


@pytest.mark.parametrize("repeats", [True, False])
def test_an_input_that_only_draws_other_noise_is_not_named(repeats):
    def cost(x, seed, **spare):
        return x - 0.85 + 0.05 * normal(seed, spare["spare0"])

    (cause,) = explained(problem_of(cost, True, x=[0, 1]), repeats=repeats)["causes"]
    assert cause["needs"] == ["x"]
    truth = np.mean([cost(**cause["minimal"], seed=seed) > 0 for seed in range(300)])
    assert cause["likelihood"]["low"] <= truth <= cause["likelihood"]["high"]


def test_a_seldom_failure_names_its_one_input_wherever_the_others_lie():
    inputs = {"delay": {"low": 0, "high": 4, "integer": True}}
    problem = problem_of(lambda delay, seed, **_: delay - 5.2 + 0.7 * normal(seed), True, **inputs)
    (cause,) = explained(problem, draws=600)["causes"]
    assert (cause["needs"], cause["minimal"]["delay"]) == (["delay"], 4)
    assert cause["likelihood"]["low"] < 0.043 < cause["likelihood"]["high"]  # The normal tail at 1.2 / 0.7.


@pytest.mark.parametrize("drawn_anew", [False, True])
def test_a_failure_of_pure_chance_is_said_to_be_one(drawn_anew):
    problem = problem_of(lambda seed, **spare: normal(seed, drawn_anew and spare) - 1.3, True)
    (cause,) = explained(problem, budget=700, draws=50)["causes"]
    assert cause["needs"] == []
    assert cause["sentence"].startswith("The system fails by chance, in the nominal scenario itself; ")


def test_a_signal_is_cut_to_the_stretch_and_the_level_that_it_needs():
    signals = [Input(name, Variable(low=-1, high=1), 10, "hold") for name in ("gust", "idle")]
    problem = problem_of(lambda gust, **_: min(gust(3.5), gust(4.5)) - 0.395, space=Inputs.of(signals, 10.0))
    found = explained(problem)
    assert sentences(found) == ["The system fails when gust is 0.4 or more from 3 to 5 s, all else nominal."]
    assert found["unexplained"] == 0


class Gate(System):
    """An obstacle on the far left fails alone, and two on the right fail together."""

    space = Obstacles(np.zeros((3, 2)), np.ones((3, 2)), None, 0.1)

    def simulate(self, ev, noise_seed, gradient=False, present=True):
        x = np.where(present, ev[..., 0], np.nan)
        return Results(np.where((x < 0.05).any(axis=1) | (np.sum(x > 0.8, axis=1) > 1), 1.0, -1.0))

    def vary(self, ev, noise_seed, variation):
        return self.simulate(ev, noise_seed, present=variation.present)


def test_obstacles_are_alike_so_a_cause_is_how_many_are_needed():
    found = explained(Problem(Gate(), Uniform(Gate.space)))
    one, two = sorted((list(cause["minimal"].values()) for cause in found["causes"]), key=len)
    assert [x < 0.05 for x, _ in one] == [True]
    assert [x > 0.8 for x, _ in two] == [True, True]
    assert found["unexplained"] == 0


@pytest.mark.parametrize("noise", [0, 3])
def test_effects_that_add_up_are_one_cause(noise):
    def cost(speed, delay, grip, gap, seed, **_):
        return speed * delay + speed**2 / (19.6 * grip) - gap + noise * normal(seed)

    inputs = {"speed": [10, 30], "delay": [0.3, 1.5], "grip": [0.4, 1], "gap": [50, 90]}
    found = explained(problem_of(cost, bool(noise), **inputs), budget=700)
    (cause,) = found["causes"]
    assert (cause["needs"], found["unexplained"]) == (["speed"], 0)
    assert cause["adds_up"] == {"speed": "higher", "delay": "higher", "grip": "lower", "gap": "lower"}
    assert "lower grip" in cause["sentence"]


@pytest.mark.parametrize(
    ("cost", "needs"),
    [
        (lambda a, b, c, **_: max(a + b - 1.6, a - c - 0.65), ["ab", "ac"]),
        (lambda a, b, **_: max(a - 0.9, min(a - 0.6, b - 0.7)), ["a", "ab"]),
        (lambda a, b, c, **_: max(a + b - 1.6, c - 0.9), ["ab", "c"]),
    ],
)
def test_separate_defects_are_not_said_to_add_up(cost, needs):
    causes = explained(problem_of(cost, a=[0, 1], b=[0, 1], c=[0, 1]))["causes"]
    assert sorted("".join(cause["needs"]) for cause in causes) == needs
    assert not any(cause["adds_up"] for cause in causes)


def test_the_worst_failures_being_bad_luck_does_not_hide_the_cause_of_the_others():
    def cost(x, seed, **_):
        return 9.0 if seed % 40 == 0 else x - 0.8 + 0.1 * normal(seed)

    found = explained(problem_of(cost, True, x=[0, 1]), budget=130)
    assert [cause["needs"] for cause in found["causes"]] == [["x"]]


def test_an_input_that_only_widens_the_scatter_is_named():
    def cost(wind, seed, **_):
        return np.exp(4 * wind * normal(seed, wind)) - 4

    problem = problem_of(cost, True, wind=[0, 1])
    assert explained(problem, nominal={"wind": 0})["causes"][0]["needs"] == ["wind"]
