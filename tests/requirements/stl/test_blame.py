import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from stl_cases import define, formulas, later, long_enough, random_trace, spell

from falsify.requirements.stl.blame import blame
from falsify.requirements.stl.parser import parse


def test_a_missed_deadline_blames_the_request_and_the_wait():
    time = np.arange(10.0)
    signals = {"time": time, "asked": 1.0 * np.isin(time, [1, 5]), "speed": np.where(time == 2, -3.0, 4.0)}
    premise, wait = blame(parse("always[0,7] (asked -> eventually[0,2] speed < -1)"), signals)
    assert (premise.signals, premise.premise, time[premise.instants].tolist()) == (("asked",), True, [5])
    assert (wait.signals, wait.premise, wait.comparison.signals) == (("speed",), False, ("speed",))
    assert time[wait.instants].tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("always (a -> once[0,1] b)", [("a", [4]), ("b", [3, 4])]),
        ("always (a -> next b)", [("a", [1, 4]), ("b", [2, 5])]),
        ("always not rise b", [("b", [0, 1])]),
        ("always (a iff b)", [("a", [4]), ("b", [4])]),
    ],
)
def test_the_blame_lies_at_the_samples_that_were_read(text, expected):
    signals = {"time": np.arange(6), "a": np.array([0, 1, 0, 0, 1, 0]), "b": np.array([0, 1, 0, 0, 0, 0])}
    parts = blame(parse(text), signals)
    assert [(*part.signals, np.flatnonzero(part.instants).tolist()) for part in parts] == expected


@settings(max_examples=120)
@given(formulas([2, 3, 5]), st.integers(0, 999))
def test_the_blamed_samples_alone_make_it_fail(f, seed):
    f = later(f) if seed % 2 else f
    time, signals = random_trace(seed, long_enough(f))
    parts = blame(parse(spell(f)), {"time": time, **signals})
    failed = define(f, time, signals, 0, boolean=True) < 0
    assert failed or not parts
    assume(failed)
    others = {name: np.random.default_rng([seed, ord(name)]).integers(-6, 7, len(time)) / 2 for name in "xy"}
    for part in parts:
        (name,) = part.signals
        others[name][part.instants] = signals[name][part.instants]
    assert define(f, time, others, 0, boolean=True) < 0
