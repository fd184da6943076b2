"""The past and the next sample, at the two ends of a trace, and operators that read an operand twice."""

import numpy as np
import pytest

from falsify.requirements.judge import Judge
from falsify.requirements.stl.atoms import Atoms
from falsify.requirements.stl.blame import blame
from falsify.requirements.stl.exact import robustness
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock, TraceError

TIME = [0, 0.1, 2]
SIGNALS = {"x": np.array([[1.5, 3.5, 2.5]]), "first": np.array([[1, 0, 0]]), "last": np.array([[0, 0, 1]])}


def verdict(text, threshold=0.0, **ending):
    lower, upper, _ = robustness(parse(text), Clock(TIME, **ending), SIGNALS, threshold)
    return "failed" if upper < -threshold else "passed" if lower >= -threshold else "open"


@pytest.mark.parametrize(
    ("text", "finished", "terminated", "broken_off"),
    [
        ("always (last -> next x > 9)", "passed", "passed", "open"),
        ("always (last -> s_next x > 0)", "failed", "failed", "open"),
        ("always (last -> not next x > 9)", "passed", "failed", "open"),
        ("always (first -> next x > 9)", "failed", "failed", "failed"),
        ("eventually (last and next x > 0)", "failed", "failed", "open"),
        ("always[0,2] next x > 0", "open", "open", "open"),
        ("always[0,0.1] next x > 0", "passed", "passed", "passed"),
        ("next always[0,2] x > 0", "open", "open", "open"),
        ("always (x > 0 and next next next x > 9)", "open", "open", "open"),
        ("always (last -> eventually next x > 9)", "passed", "passed", "open"),
        ("always[2,2] once eventually[0,5] x > 9", "open", "failed", "open"),
        ("always[0,2] historically x > 0", "passed", "passed", "passed"),
        ("x > 0 unless x > 9", "passed", "passed", "open"),
        ("x > 0 unless last", "passed", "passed", "passed"),
    ],
)
def test_the_end_of_the_trace(text, finished, terminated, broken_off):
    verdicts = [verdict(text), verdict(text, terminated=True), verdict(text, finished=False)]
    assert verdicts == [finished, terminated, broken_off]


@pytest.mark.parametrize("threshold", [-50, 0, 50])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("prev x > 9", "passed"),
        ("historically[1,2] x > 9", "passed"),
        ("s_prev x > 0", "failed"),
        ("once[1,2] x > 0", "failed"),
        ("x > 0 since[1,2] x > 0", "failed"),
        ("rise first", "passed"),
        ("fall last", "passed"),
    ],
)
def test_no_threshold_moves_a_verdict_on_the_time_before_the_trace(text, expected, threshold):
    assert verdict(f"always[0,0] ({text})", threshold) == expected


def test_a_past_window_between_samples_is_no_pass():
    with pytest.raises(TraceError, match=r"window \[0.5, 1\] before time 2"):
        verdict("always historically[0.5,1] x > 9")


def test_a_past_window_lands_on_the_right_sample():
    steps = np.arange(91)
    clock = Clock((steps / 30).astype(np.float32))
    for tenths in range(1, 30):
        for text in [f"historically[0,{tenths / 10}]", f"once[{tenths / 10},3]"]:
            result = robustness(parse(f"always[3,3] {text} x > 0"), clock, {"x": steps[None]})
            assert result.lower == 90 - 3 * tenths


def test_a_request_at_the_last_sample_tests_nothing():
    for text, untested in [("last -> next x > 0", True), ("last -> prev x > 0", False)]:
        assert robustness(parse(f"always ({text})"), Clock(TIME), SIGNALS).untested.item() == untested


def test_a_next_sample_that_is_missing_is_an_error():
    verdicts = Judge.parse({"R": "always next x > 0"}, 0.0)({"time": [0], "x": [1]}, None, {})
    assert np.isnan(verdicts.cost[0])


@pytest.mark.parametrize("level", ["x > 0 iff ({})", "rise ({})", "({}) unless[0,0] x > 9"])
def test_nesting_does_not_multiply_the_work(level, monkeypatch):
    text, calls, comparison = "x < 0", [], Atoms.comparison
    for _ in range(60):
        text = level.format(text)
    formula = parse(text)
    monkeypatch.setattr(Atoms, "comparison", lambda *args: calls.append(1) or comparison(*args))
    assert robustness(formula, Clock(TIME, finished=False), SIGNALS).upper == -1.5
    assert blame(formula, {"time": np.array(TIME), "x": SIGNALS["x"][0]})
    assert len(calls) <= 4 * len(formula.leaves)
