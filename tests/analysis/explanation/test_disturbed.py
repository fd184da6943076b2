"""Causes and envelopes where a scene has disturbances. The failures are planted, so the answers are known."""

import numpy as np
import pytest

from falsify.analysis.classify import Classifier
from falsify.analysis.explanation.causes import CauseSearch
from falsify.analysis.explanation.design import design_for
from falsify.analysis.explanation.envelope import find_envelope
from falsify.analysis.explanation.wording import figures
from falsify.analysis.trials import TrialBudget
from falsify.analysis.what_if import changed
from falsify.core.abilities import Variation
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.problem import Problem, noise_seeds
from falsify.core.scenarios import Scenarios
from falsify.core.section import check
from falsify.core.settings import Analysis
from falsify.core.system import System
from falsify.ev.composite import composed, inputs_of
from falsify.ev.disturbances import CHANNELS, Disturbance, fitted
from falsify.ev.inputs import Input, Inputs
from falsify.ev.static import Obstacles
from falsify.ev.variable import Variable
from falsify.priors.declared import Declared, Uniform
from falsify.priors.product import Product
from falsify.search.samplers.auto.layout import Layout

GIVEN = {"action_delay": [0, 0.2], "action_noise": [0, 1], "action_bias": {"low": -1, "high": 1, "points": 3}}
FORMS = fitted({name: check(Disturbance, form) for name, form in GIVEN.items()}, CHANNELS, "toy")
DISTURBANCES = Inputs.disturbing(FORMS, 3.0)


class Lap(System):
    """It stands 0.085 s of delay from 20 to 40 m, and more elsewhere, where it then fails by more."""

    space = composed(Inputs.of([Input("station", Variable(low=0, high=100), is_place=True)]), DISTURBANCES)

    def simulate(self, ev, noise_seed, gradient=False):
        station, delay = ev[:, :2].T
        cost = np.where(np.abs(station - 30) < 10, delay - 0.085, 10 * (delay - 0.155))
        return Results(cost, details={"station": station})

    def out_of_range(self, ev):
        return inputs_of(self.space).out_of_range(ev)

    def place_at(self, station):
        return "the hairpin" if abs(station - 30) < 10 else "a straight"


class ChancyLap(Lap):
    """From 0.08 s of delay it fails six times in ten, and any change of the delay draws other luck."""

    stochastic = True

    def simulate(self, ev, noise_seed, gradient=False):
        station, delay = ev[:, :2].T
        keys = zip(noise_seed.tolist(), (1e9 * delay).astype(int).tolist(), strict=True)
        luck = np.array([np.random.default_rng(key).random() for key in keys])
        return Results(np.where((delay > 0.08) & (luck < 0.6), delay, -1.0), details={"station": station})


class Duel(System):
    """An obstacle on the right fails with some delay, and the opponent with much noise."""

    space, opposed = composed(Obstacles(np.zeros((2, 2)), np.ones((2, 2)), None, 0.1), DISTURBANCES), True

    def simulate(self, ev, noise_seed, gradient=False):
        return self.vary(ev, noise_seed, Variation())

    def vary(self, ev, noise_seed, variation):
        self.last = ev
        centres, inputs = self.space.split(ev)
        present, opposed = (True if x is None else x for x in (variation.present, variation.opposed))
        hit = (present & (centres[..., 0] > 0.8)).any(axis=1) & (inputs[:, 0] > 0.1195)
        return Results(np.where(hit | (opposed & (inputs[:, 1] > 0.895)), 1.0, -1.0))


def searched(system):
    scene = system.space.scene
    problem = Problem(
        system, Product(system.space, (Declared if isinstance(scene, Inputs) else Uniform)(scene))
    )
    rng = np.random.default_rng(0)
    return problem, problem.evaluate(problem.prior.sample(rng, 200), noise_seeds(rng, 200)), rng


def explained(system):
    problem, known, rng = searched(system)
    search = CauseSearch(
        design_for(problem, problem.prior.dim), known, TrialBudget(900, 0.0, lambda _: None), rng
    )
    search.run()
    return figures(search)


def test_a_cause_is_the_least_disturbance_at_the_weakest_place():
    found = explained(Lap())
    (cause,) = found["causes"]
    least = cause["minimal"]["action_delay"]
    assert 0.085 < least <= 0.09
    where = f"The system fails at the hairpin, when action_delay is {least} s or more, all else nominal."
    assert (cause["sentence"], found["unexplained"]) == (where, 0)


def test_a_cause_with_much_chance_in_it_is_stated_near_where_failures_begin():
    cause = explained(ChancyLap())["causes"][0]
    assert cause["needs"] == ["action_delay"] and 0.08 < cause["minimal"]["action_delay"] < 0.11
    assert cause["conditions"][0]["relation"] == "at least"


def test_obstacles_and_the_opponent_are_needed_beside_disturbances():
    found = explained(Duel())
    opponent, obstacle = sorted(found["causes"], key=lambda cause: "opponent" not in cause["needs"])
    assert opponent["sentence"] == (
        "The system fails without any obstacle, when the opponent is there and action_noise is 0.9 or more, "
        "all else nominal."
    )
    assert obstacle["sentence"].endswith("when action_delay is 0.12 s or more, all else nominal.")
    assert obstacle["minimal"][obstacle["needs"][0]][0] > 0.8 and not obstacle["minimal"]["opponent"]
    assert found["unexplained"] == 0


def test_the_envelope_limits_a_disturbance_from_above_and_never_the_place():
    problem, known, rng = searched(Lap())
    envelope = find_envelope(problem, known, 300, rng, lambda _: None)
    assert envelope.rule.bounds() == {"action_delay": [0, pytest.approx(0.08, abs=0.0051)]}
    assert " s, at most" in envelope.sentence() and envelope.sentence().endswith(" s, at the hairpin.")
    assert [failure.value for failure in envelope.nearest] == [pytest.approx(0.0875, abs=0.0025)]


def test_misplacing_obstacles_leaves_the_disturbances_alone():
    _, known, rng = searched(system := Duel())
    row = int(known.failed.argmax())
    Classifier(system, Analysis(), TrialBudget(500, 0.0, lambda _: None), rng).classify(known, row)
    assert (np.ptp(system.last, axis=0) > 0).tolist() == [True] * 4 + [False] * 5


def test_auto_knows_the_signals_and_bounds_among_the_disturbances():
    layout = Layout(searched(Lap())[0])
    assert layout.signal.tolist() == [-1, -1, -1, 0, 0, 0]
    assert layout.bounded.tolist() == [False] + [True] * 5


def test_inputs_are_changed_by_name_within_what_can_be_simulated():
    stored = Scenarios(np.zeros((1, 9)), np.zeros(1, np.uint32))
    other = changed(stored, Duel.space, {"obstacle.1.y": 3, "action_delay": 0.05, "action_bias[2]": 7}, None)
    assert other.ev.tolist() == [[0, 0, 0, 3, 0.05, 0, 0, 0, 7]]
    for name, value in (("action_delay", 0.3), ("action_noise", -1)):
        with pytest.raises(InputError, match="must lie from 0 to"):
            changed(stored, Duel.space, {name: value}, None)
