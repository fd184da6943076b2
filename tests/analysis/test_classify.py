"""Failure types on a system whose probabilities are known."""

import numpy as np
import pytest
from scipy import stats

from falsify.analysis.classify import LOOKS, Classifier
from falsify.analysis.trials import Likelihood, TrialBudget
from falsify.core.abilities import Variation
from falsify.core.evaluations import Evaluations, Results
from falsify.core.settings import Analysis
from falsify.core.space import Space
from falsify.core.system import System
from falsify.ev.static import Obstacles


class Dice(System):
    """Fails with the probability that `chance` gives for the obstacles present, and always with seed 0."""

    threshold = 0.0

    def __init__(self, chance, count, stochastic=True):
        self.chance, self.stochastic, self.calls = chance, stochastic, 0
        self.space = Obstacles(np.zeros((count, 2)), np.ones((count, 2)), None, 0.5)

    def simulate(self, ev, noise_seed, gradient=False):
        return self.vary(ev, noise_seed, Variation())

    def vary(self, ev, noise_seed, variation):
        self.calls += len(ev)
        present = np.ones(ev.shape[:2], bool) if variation.present is None else variation.present
        rolls = [np.random.default_rng(seed).random() if seed else 0.001 for seed in noise_seed]
        return Results(np.array([self.chance(set(np.flatnonzero(row).tolist())) for row in present]) - rolls)


def classify(system, budget=10_000, trials=None, seed=0):
    ev, zero = system.space.low[None], np.zeros(1, dtype=np.uint32)
    trial_budget = TrialBudget(budget, 0.0, lambda spent: None)
    classifier = Classifier(system, Analysis(trials=trials), trial_budget, np.random.default_rng(seed))
    found = classifier.classify(Evaluations(ev, ev, zero, zero, zero, zero, zero), 0)
    assert system.calls == trial_budget.spent == len(trial_budget.arrays().get("cost", [])) <= budget
    return found


@pytest.mark.parametrize(
    ("chance", "count", "kind", "needed"),
    [
        (lambda there: 0.8 * (1 in there), 2, "Type-1", [1]),
        (lambda there: 0.9 * (there >= {0, 1}), 2, "Type-2", [0, 1]),
        (lambda there: 0.9 * (there >= {2, 7, 11}), 12, "Type-2", [2, 7, 11]),
        (lambda there: 0.7 * (5 in there), 12, "Type-1", [5]),
        (lambda there: 0.9 if there >= {0, 1} else 0.3 * (0 in there), 2, "Type-2", [0]),
        (lambda there: 0.5, 3, "no obstacle", []),
        (lambda there: 0.002 * (0 in there), 2, "unresolved", [0]),
    ],
)
def test_types_and_the_obstacles_that_matter(chance, count, kind, needed):
    found = classify(Dice(chance, count))
    assert (found["type"], found["obstacles"], found["avoidable"]) == (kind, needed, "yes")
    assert found["likelihood"]["low"] <= chance(set(range(count))) <= found["likelihood"]["high"]


@pytest.mark.parametrize(("needs", "kind"), [({4}, "Type-1"), ({0, 4}, "Type-2")])
def test_a_deterministic_failure_needs_no_statistics_and_is_not_called_avoidable(needs, kind):
    found = classify(Dice(lambda there: float(there >= needs), 5, stochastic=False))
    assert (found["type"], found["avoidable"], found["likelihood"]["low"]) == (kind, "not shown", 1)


@pytest.mark.parametrize(
    ("budget", "known"), [(0, set()), (99, set()), (150, {"likelihood", "avoidable", "obstacles"})]
)
def test_what_the_budget_does_not_cover_is_left_out(budget, known):
    assert set(classify(Dice(lambda there: 0.5 * (0 in there), 2), budget, trials=100)) == known


@pytest.mark.parametrize(
    ("both", "alone", "kind", "trials"),
    [
        (0.97, 0.0, "Type-2", (20, 20)),
        (0.6, 0.0, "Type-2", (40, 20)),
        (0.13, 0.0, "Type-2", (100, 100)),
        (1.0, 1.0, "Type-1", (100, 20)),
    ],
)
def test_trials_end_when_the_answer_is_plain_and_give_the_type_that_all_would(both, alone, kind, trials):
    def chance(there):
        return both if len(there) == 2 else alone * (0 in there)

    found, full = (classify(Dice(chance, 2), trials=count) for count in (None, 100))
    assert found["type"] == full["type"] == kind
    assert (found["likelihood"]["trials"], found["alone"]["0"]["trials"]) == trials
    assert full["likelihood"]["trials"] == full["alone"]["0"]["trials"] == 100


def test_intervals_hold_at_every_look_at_once_and_so_under_any_stopping_rule():
    bounds = {n: [Likelihood(k, n).figures(looks=len(LOOKS)) for k in range(n + 1)] for n in LOOKS}
    for chance in np.linspace(0.005, 0.995, 67):
        covered = np.ones(1)  # By the number of failures, the chance that every interval so far was right.
        for look, figures in bounds.items():
            more = look + 1 - len(covered)
            covered = np.convolve(covered, stats.binom.pmf(range(more + 1), more, chance))
            covered *= [x["low"] <= chance <= x["high"] for x in figures]
        assert covered.sum() >= 0.95
    found = classify(Dice(lambda there: 0.5, 1))["likelihood"]
    assert found == bounds[found["trials"]][round(found["share"] * found["trials"])]


@pytest.mark.parametrize(
    "table", [(7, 93, 0, 100), (9, 31, 4, 16), (0, 5, 0, 5), (0, 0, 1, 2), (900, 4100, 800, 4200)]
)
def test_the_p_value_is_fishers(table):
    a, b, c, d = table
    expected = stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert Likelihood(a, a + b).p_value(Likelihood(c, c + d)) == pytest.approx(expected)


class Coin(System):
    """It fails unless its dynamics are disturbed."""

    space, calls = Space(np.zeros(1), np.ones(1)), 0

    def simulate(self, ev, noise_seed, gradient=False):
        self.calls += len(ev)
        return Results(np.ones(len(ev)))


class ShakenCoin(Coin):
    def vary(self, ev, noise_seed, variation):
        return Results(self.simulate(ev, noise_seed).cost - 2 * variation.noise)


def test_a_system_needs_only_vary_to_be_tried_with_noise():
    assert "likelihood_with_noise" not in classify(Coin())
    assert classify(ShakenCoin())["likelihood_with_noise"]["share"] == 0


def test_obstacles_that_a_system_cannot_take_away_are_not_called_needless():
    system = Coin()
    system.space = Dice(None, 2).space
    assert set(classify(system)) == {"likelihood", "avoidable", "likelihood_with_noise"}


def test_intervals_are_clopper_pearsons_and_errors_are_not_passes():
    likelihood = Likelihood.of(np.array([1] * 7 + [0] * 13 + [4] * 5 + [2] * 5))
    figures = likelihood.figures()
    assert figures["share"] == 7 / 20
    np.testing.assert_allclose(
        [figures["low"], figures["high"]], [stats.beta.ppf(0.025, 7, 14), stats.beta.ppf(0.975, 8, 13)]
    )
