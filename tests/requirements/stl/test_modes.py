"""A test of a mode is true or false, and lends no margin."""

import jax
import numpy as np
import pytest

from falsify.requirements.stl.blame import blame
from falsify.requirements.stl.exact import robustness
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock
from falsify.requirements.stl.smooth import smooth_robustness

RNG = np.random.default_rng(0)
GEAR, SPEED = RNG.integers(1, 5, (200, 5)), RNG.uniform(0, 90, (200, 5))
CLOCK = Clock(np.arange(5))
SIGNALS = {"gear": GEAR, "speed": SPEED, "third": GEAR == 3, "mode": np.where(GEAR == 3, "third", "other")}
GUARDED = [
    ("always (gear == 3 -> speed > 30)", GEAR == 3),
    ("always (gear != 3 -> speed > 30)", GEAR != 3),
    ("always (gear != 3 or speed > 30)", GEAR == 3),
    ("always (speed > 30 or gear == 3)", GEAR != 3),
    ("always not (gear == 3 and speed <= 30)", GEAR == 3),
    ("not eventually (third and speed <= 30)", GEAR == 3),
    ("always (third -> speed > 30)", GEAR == 3),
    ("always (mode == 'third' -> speed > 30)", GEAR == 3),
    ("always (gear >= 3 -> speed > 30)", GEAR >= 3),
    ("always (gear > 2 -> speed > 30)", GEAR >= 3),
    ("always (gear < 3 or speed > 30)", GEAR >= 3),
    ("always (2 <= gear <= 3 -> speed > 30)", (GEAR == 2) | (GEAR == 3)),
    ("always (gear == 2 or gear == 3 -> speed > 30)", (GEAR == 2) | (GEAR == 3)),
    ("always (abs(gear - 3) < 0.5 -> speed > 30)", GEAR == 3),
    ("always (once gear == 3 -> speed > 30)", np.logical_or.accumulate(GEAR == 3, axis=1)),
    ("always (not rise(gear >= 3) or speed > 30)", np.diff(1 * (GEAR >= 3), prepend=0) == 1),
]


def values(text, threshold=0.0, **signals):
    result = robustness(parse(text), CLOCK, SIGNALS | signals, threshold)
    assert np.array_equal(result.lower, result.upper)
    assert np.isfinite(result.lower).all()
    return result.lower


@pytest.mark.parametrize("kind", [int, float, np.float32])
@pytest.mark.parametrize(("text", "applies"), GUARDED, ids=[text for text, _ in GUARDED])
def test_the_margin_is_the_conclusions_wherever_the_mode_occurs(text, applies, kind):
    got, occurs = values(text, 0.01, gear=GEAR.astype(kind)), applies.any(axis=1)
    assert got[occurs] == pytest.approx(np.where(applies, SPEED - 30, np.inf).min(axis=1)[occurs])
    # Or a search would be drawn to the scenarios that test nothing.
    assert (got > np.abs(SPEED - 30).max(axis=1))[~occurs].all()


@pytest.mark.parametrize("goal", ["gear == 4", "gear >= 4", "gear > 3"])
def test_until_a_mode_is_ranked_by_what_had_to_hold(goal):
    gear = np.tile([1, 2, 3, 4, 4], (200, 1))
    assert values(f"speed > 30 until {goal}", gear=gear) == pytest.approx(SPEED[:, :3].min(axis=1) - 30)


@pytest.mark.parametrize(
    "text", ["gear == 3 -> speed > 30", "gear >= 3 -> speed > 30", "gear < 3 or speed > 30"]
)
def test_a_trace_of_nothing_but_whole_numbers(text):
    assert values(f"always ({text})", gear=np.full((1, 5), 3), speed=np.array([[40, 40, 7, 20, 40]])) == -23


@pytest.mark.parametrize("mode", ["third", "gear == 3", "2 < gear <= 3"])
def test_an_equivalence_with_a_mode_has_the_other_sides_margin(mode):
    expected = np.where(GEAR == 3, SPEED - 30, 30 - SPEED).min(axis=1)
    assert values(f"always ({mode} iff speed > 30)") == pytest.approx(expected)


def test_a_saturated_premise_lends_no_margin():
    throttle = np.array([[0.3, 1, 1, 0.5, 0.2]])
    speed = np.array([[0, 10.5, 20, 30, 40]])
    assert values("always (throttle >= 1 -> speed > 30)", throttle=throttle, speed=speed) == -19.5


@pytest.mark.parametrize("threshold", [-5, 0, 0.01, 5])
@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("always gear != 3", (GEAR != 3).all(axis=1)),
        ("always not third", (GEAR != 3).all(axis=1)),
        ("always mode != 'third'", (GEAR != 3).all(axis=1)),
        ("eventually gear == 3", (GEAR == 3).any(axis=1)),
        ("always (third -> gear == 4)", (GEAR != 3).all(axis=1)),
        ("always (not third and speed > -9)", (GEAR != 3).all(axis=1)),
    ],
)
def test_no_threshold_moves_the_verdict_on_a_mode(text, holds, threshold):
    got = values(text, threshold)
    assert np.array_equal(got > 0, holds)
    assert np.array_equal(-got <= threshold, holds)


def test_a_flag_beside_a_margin_does_not_cap_it():
    never = np.zeros((200, 5), dtype=bool)
    assert values("always (not third and speed < 95)", third=never) == pytest.approx(95 - SPEED.max(axis=1))


def test_measures_keep_their_margins():
    assert values("always speed == 30") == pytest.approx(-np.abs(SPEED - 30).max(axis=1))
    assert values("always (speed > -9 -> gear < 3.5)", speed=SPEED + 9) == pytest.approx(
        3.5 - GEAR.max(axis=1)
    )


def test_a_nan_in_a_test_of_a_mode_is_never_safe():
    assert np.isnan(robustness(parse("always (sqrt(-gear) == 3 -> speed > 0)"), CLOCK, SIGNALS).lower).all()


def test_a_tolerance_does_not_hide_the_blame():
    signals = {"time": np.arange(3), "gear": np.array([2, 3, 3]), "speed": np.array([0, 9.5, 40])}
    parts = blame(parse("always (gear == 3 -> speed > 30)"), signals, threshold=5)
    assert [part.instants.tolist() for part in parts] == [[False, True, False]] * 2


@pytest.mark.parametrize("text", [GUARDED[0][0], GUARDED[10][0]])
def test_the_smooth_robustness_follows(text):
    def smooth(speed, gear):
        return smooth_robustness(parse(text), CLOCK, {"gear": gear, "speed": speed}, 1e-3)

    value, slope = jax.jit(jax.vmap(jax.value_and_grad(smooth)))(SPEED, GEAR)
    exact = values(text)
    assert np.asarray(value) == pytest.approx(exact, abs=0.01)
    assert np.isfinite(slope).all()
    assert np.asarray(slope).sum(axis=1)[exact < 0] == pytest.approx(1, abs=0.01)
