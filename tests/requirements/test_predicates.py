"""The distance that guides a search, against exact robustness and against cases worked out on paper."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from falsify.requirements.judge import MOST_SERIES, Judge
from falsify.requirements.predicates import BINS, Predicates, elapsed
from falsify.requirements.stl.exact import robustness
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock

FORMULAS = [
    "always (abs(x) < 2.5 or y > 1)",
    "always[0,10] (x > 0.5 -> eventually[1,4] y < 0)",
    "not eventually[2,9] (abs(x - y) > 2 and y > 0)",
    "(x > -2) until[0,12] always[0,2] y > 0",
    "always[0,12] (x > 1 -> once[0,3] y > 0)",
    "always[0,12] (x > 2 iff historically[0,1] y > 1.5)",
]


def distance(text, time, threshold=0.0, **signals):
    predicates = Predicates(parse(text))
    sampled = predicates.sample(time, {name: np.atleast_2d(x) for name, x in signals.items()}, threshold)
    times = np.unique(elapsed(sampled)).astype(float)
    return predicates.distance(times)(sampled[:, 1:, : len(times)].astype(float))


@pytest.mark.parametrize("text", FORMULAS)
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6))
def test_on_a_short_trace_its_sign_is_the_verdict_and_it_is_at_least_the_robustness(text, seed):
    time, (x, y) = np.arange(20.0), np.random.default_rng(seed).standard_normal((2, 50, 20))
    exact = robustness(parse(text), Clock(time), {"x": x, "y": y}).upper
    found = distance(text, time, x=x, y=y)
    np.testing.assert_array_equal(found < 0, exact < 0)
    assert np.all(np.abs(found) > 0.999 * np.abs(exact))


def test_alternatives_add_like_the_sides_of_a_right_triangle():
    assert distance("x > 0 or y > 0", np.zeros(1), x=[3.0], y=[4.0]) == pytest.approx(5)
    assert distance("x > 0 or y > 0", np.zeros(1), threshold=1.0, x=[2.0], y=[3.0]) == pytest.approx(5)


def test_a_peak_of_one_sample_survives_in_a_long_trace():
    x = np.zeros(100 * BINS)
    x[1234] = 0.75
    assert distance("always x < 1", np.arange(len(x)) * 0.01, x=x) == pytest.approx(0.25)


TIME = np.arange(600) * 0.1


def during(start, end):
    return (start <= TIME) & (end > TIME)


@pytest.mark.parametrize(
    ("text", "nearer"),
    [
        ("always not (a and b)", lambda k: {"a": during(10, 15), "b": during(40 - 5 * k, 45 - 5 * k)}),
        ("always eventually[0,20] not a", lambda k: {"a": during(10, 13 + 4 * k)}),
        ("always[0,40] (rise a -> always[0,10] a)", lambda k: {"a": during(10, 40 - 4 * k)}),
        (
            "always (a == 'on' -> x < 1)",
            lambda k: {"a": np.where(during(0, 20), "on", "off"), "x": during(5, 9) * k / 5},
        ),
        ("always (gear == 6 -> x < 1)", lambda k: {"gear": during(5, 9) * k, "x": 0 * TIME + 2.5}),
        ("always (x > 9 -> y < 1)", lambda k: {"x": 0 * TIME + k + 0.5, "y": 0 * TIME - 99.5}),
    ],
)
def test_modes_and_premises_give_a_slope_where_robustness_has_none(text, nearer):
    distances = [distance(text, TIME, **nearer(k))[0] for k in range(5)]
    assert np.all(np.diff(distances) < 0) and distances[-1] > 0


@pytest.mark.parametrize(
    "text",
    ["eventually[50,50] x > 0", "eventually[49.9,50] x > 0", "(always[50,50] x < 0) -> always[0,1] x < 0"],
)
@pytest.mark.parametrize("start", [0, 1e6])
def test_a_narrow_window_at_the_horizon_gives_a_distance(text, start):
    assert distance(text, start + TIME, x=0 * TIME + 2) == pytest.approx(2)


def test_an_equality_of_numbers_alone_is_sampled_too():
    assert distance("always (1 == 1 -> x < 1)", TIME, x=0 * TIME + 0.25) == pytest.approx(0.75)


def test_what_is_stored_stays_small_however_many_requirements_there_are():
    judge = Judge.parse({f"R{k}": f"always x < {k}" for k in range(200)}, 0.0)
    verdicts = judge({"time": [0, 1], "x": [0.5, 2.5]}, None, {}, monitored=True)
    assert sum(sampled.size for sampled in verdicts.predicates.values()) == MOST_SERIES * BINS
    np.testing.assert_array_equal(verdicts.predicates["R3"][0, :, :3], [[0, 1, 1], [2.5, 0.5, 0.5]])
    np.testing.assert_array_equal(verdicts.robustness, [np.arange(200) - 2.5])
