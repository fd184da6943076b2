from itertools import accumulate

import numpy as np
import pytest
from checked_logs import as_csv, of_text
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from stl_cases import define, formulas, later, long_enough, spell

TIME = np.arange(101) / 10


def sparse(values, kept):
    return np.where(kept, values, None)


def hold(last, cell):
    return last if cell is None else cell


@given(formulas([2, 3, 4]), st.integers(0, 1000))
def test_verdicts_are_the_textbooks_on_signals_held_between_their_samples(tmp_path_factory, inner, seed):
    formula, random = (
        later(("and", inner, ("and", (">", "x", -9), (">", "y", -9)))),
        np.random.default_rng(seed),
    )
    time = np.arange(long_enough(formula) + 2)
    which = np.append(3, random.integers(1, 4, len(time) - 1))  # A row has x, y or both.
    x, y = random.integers(-6, 7, (2, len(time))) / 2
    written = {"x": sparse(x, which != 1), "y": sparse(y, which != 2)}
    held = {name: list(accumulate(cells, hold)) for name, cells in written.items()}

    found = of_text(tmp_path_factory.getbasetemp(), as_csv(time=time, **written), spell(formula), max_gap=100)

    if "lies before the start" not in found.message:
        assert found.result != "errored"
        assert (found.result == "failed") == (define(formula, time, held, 0, boolean=True) < 0)


def test_no_sample_of_a_fast_signal_is_dropped_beside_a_slow_one(tmp_path):
    slow = sparse(TIME, np.arange(101) % 10 == 5)
    for row in (0, 33, 100):  # before the slow signal's first sample, between two, and after its last
        text = as_csv(time=TIME, gap=np.where(np.arange(101) == row, 1, 5), speed=slow)
        assert of_text(tmp_path, text, "always (gap > 2 and speed < 30)")[:4] == ("failed", -1, TIME[row], "")


def test_samples_that_share_a_stamp_are_all_judged(tmp_path):
    text = "time,gap,speed\n0,5,1\n1,1,\n1,5,\n1,,2\n2,5,\n3,,1\n"
    assert of_text(tmp_path, text, "always (gap > 2 and speed < 30)")[:3] == ("failed", -1, 1)


@pytest.mark.parametrize(
    ("kept", "message"),
    [
        (TIME < 4, "from time 3.9 to the log's end at 10"),
        (TIME > 4, "no sample until time 4.1"),
        (abs(TIME - 5) > 2, "from time 2.9 to 7.1"),
        ((TIME < 4) & (TIME % 1 == 0), "from time 3 to the log's end"),
        (TIME == 0, "Line 3: column 'gap' has no value"),
        (TIME % 10 == 0, "has no value"),
        (np.random.default_rng(1).random(101) > 0.5, "has no value"),
    ],
)
def test_a_silent_signal_is_no_pass_unless_that_is_allowed(tmp_path, kept, message):
    text = as_csv(time=TIME, gap=sparse(5, kept), speed=TIME)
    assert message in of_text(tmp_path, text, "always gap > 2").message
    assert of_text(tmp_path, text, "always speed < 30").result == "passed"
    assert of_text(tmp_path, text, "always gap > 2", max_gap=10).result == "passed"
    assert (of_text(tmp_path, text, "always gap > 2", on_change="gap").result == "passed") == kept[0]


def test_uneven_steps_are_no_holes(tmp_path):
    time = np.cumsum(np.random.default_rng(0).exponential(0.1, 2000))
    assert of_text(tmp_path, as_csv(time=time, gap=5 + time), "always gap > 2").result == "passed"


@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau", "BDF", "LSODA"])
def test_a_solver_may_take_long_steps(tmp_path, method):
    solved = solve_ivp(lambda time, x: -x, (0, 50), [2.0], method)
    text = as_csv(time=solved.t, gap=5 + solved.y[0])
    assert of_text(tmp_path, text, "always (gap > 6 -> eventually[0,1] gap > 2)").result == "passed"


@pytest.mark.parametrize(
    ("time", "result"),
    [
        ([0, 0.1, 1], "passed"),
        ([0, 1, 1.5, 7, 8], "passed"),
        ([0, 0.1, 0.2, 60], "errored"),
        ([0, 1, 2, 3, 8, 9, 10], "errored"),
    ],
)
def test_holes_among_a_few_samples(tmp_path, time, result):
    assert of_text(tmp_path, as_csv(time=time, gap=[5] * len(time)), "always gap > 2").result == result


def test_a_damaged_log_fails_only_by_what_it_shows(tmp_path):
    time = TIME[abs(TIME - 5) > 2]
    text = as_csv(time=time, gap=np.where(time == 8, 1, 5), asked=time == 2.5, done=time == 9)
    found = of_text(tmp_path, text, "always gap > 2")
    assert found[:3] == ("failed", -1, 8)
    assert "no sample" in found.message
    # Each of these could have been met in the hole.
    for formula in (
        "always (asked -> eventually[0,2] done)",
        "always (done -> once[0,4] asked)",
        "eventually gap > 9",
    ):
        assert of_text(tmp_path, text, formula).result == "errored"
    assert of_text(tmp_path, text, "eventually[0,1] gap > 9").result == "failed"


@pytest.mark.parametrize(
    ("formula", "duration", "result"),
    [
        ("always[0,10] gap > 2", None, "passed"),
        ("always[0,11] gap > 2", None, "errored"),
        ("always[0,11] gap > 6", None, "failed"),
        ("eventually[0,11] gap > 2", None, "passed"),
        ("eventually[0,11] gap > 2", 11, "errored"),
        ("eventually[0,11] gap > 6", None, "errored"),
        ("always (gap > 2 -> eventually[0,11] gap > 6)", None, "errored"),
        ("always gap > 2", 10, "passed"),
        ("always gap > 2", 11, "errored"),
        ("eventually gap > 6", 11, "errored"),
        ("eventually gap > 6", None, "failed"),
    ],
)
def test_a_short_log_is_no_pass(tmp_path, formula, duration, result):
    assert of_text(tmp_path, as_csv(time=TIME, gap=5 + 0 * TIME), formula, duration=duration).result == result


def test_milliseconds_without_a_unit_do_not_shrink_a_window_to_one_sample(tmp_path):
    text = as_csv(time=1000 * TIME, gap=5 - TIME)
    assert "time_unit" in of_text(tmp_path, text, "always[0,10] gap > 2").message
    assert of_text(tmp_path, text, "always[0,10] gap > 2", time_unit="ms")[:3] == ("failed", -7, 3)
    assert of_text(tmp_path, text, "always[0,10] gap > 2", time_unit="s").result == "passed"
