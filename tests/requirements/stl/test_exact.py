"""Exact robustness against its definition, and the faults that other monitors have."""

import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stl_cases import define, formulas, later, long_enough, random_trace, spell

from falsify.requirements.stl.exact import SignalError, robustness
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock, TraceError
from falsify.requirements.stl.windows import Windows


def bounds(text, time, **signals):
    result = robustness(parse(text), Clock(time), {k: np.array([v]) for k, v in signals.items()})
    return result.lower[0], result.upper[0]


def value(text, time, **signals):
    lower, upper = bounds(text, time, **signals)
    assert lower == upper
    return lower


def check_definition(f, time, signals):
    """The sign is the truth value. Inequalities on signals that are never whole have the textbook's value."""
    assert np.sign(value(spell(f), time, **signals)) == np.sign(define(f, time, signals, 0, boolean=True))
    if "==" not in spell(f) and "!=" not in spell(f):
        signals = {name: values + 0.1 for name, values in signals.items()}
        got, expected = value(spell(f), time, **signals), define(f, time, signals, 0)
        assert np.isfinite(got)
        assert got == pytest.approx(expected, abs=1e-12) if np.isfinite(expected) else got * expected > 0


@settings(derandomize=True, max_examples=250, deadline=None)
@given(formulas([2, 3, 5]), st.integers(0, 999))
def test_bounded_formulas_match_the_definition(f, seed):
    for g in (f, later(f)):
        check_definition(g, *random_trace(seed, long_enough(g)))


def unbound(f):
    """The textbook leaves `next` undefined at the last sample, which an unbounded window reaches."""
    if not isinstance(f[0], str):
        return (0, math.inf)
    return tuple(unbound(x) if isinstance(x, tuple) else "s_next" if x == "next" else x for x in f)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(formulas([2]).map(unbound), st.integers(0, 999))
def test_unbounded_formulas_match_the_definition(f, seed):
    for g in (f, ("eventually" if seed % 2 else "always", (0, math.inf), f)):
        check_definition(g, *random_trace(seed, seed % 10))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(formulas([2, 3, 5]), st.integers(0, 999))
def test_the_bounds_on_a_short_trace_hold_however_it_goes_on(f, seed):
    f = later(f) if seed % 2 else f
    time, signals = random_trace(seed, long_enough(f))
    inequalities = "==" not in spell(f) and "!=" not in spell(f)
    signals = {name: values + 0.1 * inequalities for name, values in signals.items()}
    # With a widest margin that is the same in every part of the trace, so are "true" and "false".
    text, signals["wide"] = f"({spell(f)}) and wide > 0", np.full(len(time), 9.5)
    truth = value(text, time, **signals)
    for cut in np.flatnonzero(np.diff(time))[::2] + 1:
        part = {name: values[None, :cut] for name, values in signals.items()}
        lower, upper, _ = robustness(parse(text), Clock(time[:cut], finished="s_next" not in text), part)
        assert np.sign(lower) <= np.sign(truth) <= np.sign(upper)
        assert lower <= truth <= upper or not inequalities


def test_a_batch_equals_its_traces_one_by_one():
    x, y = np.random.default_rng(0).normal(size=(2, 150, 500))
    text, time = "always[0,20] (x > -2 until[1,9] eventually[0,1] y > 1)", np.arange(500) / 10
    together = robustness(parse(text), Clock(time), {"x": x, "y": y}).lower
    assert together[::7].tolist() == [
        value(text, time, x=a, y=b) for a, b in zip(x[::7], y[::7], strict=True)
    ]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("text", ["always x > 0", "eventually x > 0", "x > 0", "x > 9 -> always x < 0"])
def test_a_nan_is_never_safe(text, bad):
    assert np.isnan(bounds(text, [0, 1, 2], x=[1, 1, bad])).all()


def test_a_nan_from_arithmetic_is_never_safe():
    assert np.isnan(bounds("always (sqrt(x) > 0 or x < 5)", [0, 1], x=[1, -1])).all()


@pytest.mark.parametrize("rate", [30, 1000])
@pytest.mark.parametrize("stamps", ["divided", "summed", "float32", "epoch"])
def test_interval_bounds_land_on_the_right_sample(rate, stamps):
    steps = np.arange(3 * rate + 1)
    time = {
        "divided": steps / rate,
        "summed": np.cumsum(np.full(len(steps), 1 / rate)) - 1 / rate,
        "float32": (steps / rate).astype(np.float32),
        "epoch": 1.7e9 + steps / rate,
    }[stamps]
    for tenths in range(1, 30):
        a, sample = tenths / 10, tenths * rate // 10
        assert value(f"eventually[0,{a}] x > 0", time, x=steps) == sample
        assert value(f"always[{a},3] x > 0", time, x=steps) == sample


def test_a_bound_between_samples_is_not_rounded_outwards():
    steps = np.arange(31)
    assert value("eventually[0,0.09] x > 0", steps / 30, x=steps) == 2
    assert value("always[0.04,1] x > 0", steps / 30, x=steps) == 2


def test_uneven_stamps_are_not_taken_as_even():
    assert value("always[0,1] x > 0", [0, 0.1, 0.2, 0.9, 4], x=[5, 5, 5, -1, -7]) == -1


def test_a_window_without_samples_is_no_pass():
    with pytest.raises(TraceError, match=r"No sample lies in the window \[1, 2\]"):
        bounds("always[1,2] x > 0", [0, 3], x=[-1, -1])


def test_a_short_trace_settles_only_what_it_shows():
    assert bounds("always[0,10] x > 0", [0, 1], x=[3, 2]) == (-np.inf, 2)
    assert bounds("always[0,10] x > 0", [0, 1], x=[3, -2]) == (-np.inf, -2)
    assert bounds("eventually[0,10] x > 0", [0, 1], x=[-3, 2]) == (2, np.inf)
    assert bounds("always eventually[0,10] x > 0", [0, 1], x=[3, 2]) == (-np.inf, np.inf)
    assert bounds("always[5,inf] x > 0", [0, 1], x=[3, 2]) == (-np.inf, np.inf)
    assert bounds("x > 0 until[0,10] x > 9", [0, 1], x=[3, -2]) == (-6, -2)


def test_a_trace_that_was_broken_off_leaves_unbounded_windows_open():
    for text, expected in [
        ("always x > 0", (-np.inf, 2)),
        ("eventually x > 5", (-2, np.inf)),
        ("G[0,1] x > 0", (2, 2)),
    ]:
        result = robustness(parse(text), Clock([0, 1], finished=False), {"x": np.array([[3, 2]])})
        assert (result.lower[0], result.upper[0]) == expected


def test_unbounded_always_blames_only_what_the_trace_shows():
    text, time = "always (x > 0 -> eventually[0,2] y > 0)", range(6)
    assert value(text, time, x=[-1, -1, -1, -1, 1, -1], y=[-1] * 6) == 1
    assert value(text, time, x=[-1, -1, -1, 1, -1, -1], y=[-1] * 6) == -1
    assert value("always (x > 0 and eventually[0,2] y > 0)", time, x=[1] * 5 + [-4], y=[1] * 6) == -4


def test_until_has_the_right_sign():
    assert value("x > 0 until y > 0", range(3), x=[2, 3, -9], y=[-1, -1, 5]) == 2
    assert value("x > 0 until y > 0", range(3), x=[2, -3, 9], y=[-4, -4, 5]) == -3
    assert value("x > 0 until y > 0", range(3), x=[2, 3, 9], y=[-4, -1, -5]) == -1


@pytest.mark.parametrize("count", [1000, 64_000])
@pytest.mark.parametrize("share", [0.01, 0.3, 1.0])
def test_the_work_is_linear_whatever_the_window(count, share):
    time = np.sort(np.random.default_rng(0).random(count))
    first, stop = np.arange(count), np.searchsorted(time, time + share)
    work = []

    def add(a, b):
        work.append(len(a[0]))
        return (a[0] + b[0],)

    (sums,) = Windows(first, stop).fold(np, add, (0.0,), (np.ones(count),))
    assert np.array_equal(sums, stop - first)
    assert sum(work) < 7.5 * count


@pytest.mark.parametrize(
    ("text", "holds"),
    [("x >= 0", True), ("x > 0", False), ("not x > 0", True), ("not x <= 0", False)],
)
def test_a_tie_follows_the_comparison(text, holds):
    result = value(f"always ({text})", [0, 1], x=np.zeros(2, dtype=np.float32))
    assert abs(result) < 1e-200
    assert (result > 0) == holds


def test_a_premise_that_never_held_is_reported():
    x = np.array([[0, 0, 0, 0], [0, 9, 0, 0], [0, 0, 0, 9]])
    formula = parse("always (x > 5 -> eventually[0,1] x < 1)")
    result = robustness(formula, Clock(np.arange(4)), {"x": x})
    assert (result.lower > 0).all()
    assert result.untested[:, 0].tolist() == [
        True,
        False,
        True,
    ]  # the last trace ends before an answer is due


def test_flags_text_and_unsigned_integers():
    assert value("always not crashed", [0, 1], crashed=[False, True]) == -1
    assert value("eventually mode == 'brake'", [0, 1], mode=["cruise", "brake"]) == 1
    assert value("a > b", [0], a=np.uint8([1]), b=np.uint8([3])) == -2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("always sped > 0", "no signal 'sped'. The known ones are: speed, mode"),
        ("always speed", "not true or false"),
        ("mode > 1", "holds text"),
        ("speed == 'high'", "holds numbers"),
    ],
)
def test_a_formula_that_does_not_fit_the_signals(text, message):
    with pytest.raises(SignalError, match=message):
        bounds(text, [0], speed=[3], mode=["on"])


@pytest.mark.parametrize("time", [[], [0, 2, 1], [0, np.nan], [[0, 1]]])
def test_bad_time_stamps(time):
    with pytest.raises(TraceError, match="time"):
        Clock(time)


def test_jax_is_not_imported():
    code = "import sys, falsify.requirements.stl.exact, falsify.requirements.stl.parser; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
