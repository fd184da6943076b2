import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from stl_cases import define, formulas, random_trace, spell

from falsify.requirements.stl.blame import blame
from falsify.requirements.stl.parser import parse


def test_a_missed_deadline_blames_the_request_and_the_wait():
    time = np.arange(10.0)
    signals = {"time": time, "asked": 1.0 * np.isin(time, [1, 5]), "speed": np.where(time == 2, -3.0, 4.0)}
    premise, wait = blame(parse("always[0,7] (asked -> eventually[0,2] speed < -1)"), signals)
    assert (premise.signals, premise.premise, time[premise.instants].tolist()) == (("asked",), True, [5])
    assert (wait.signals, wait.premise, wait.limit) == (("speed",), False, -1)
    assert time[wait.instants].tolist() == [5, 6, 7]


@settings(max_examples=120)
@given(formulas([2, 3, 5]), st.integers(0, 999))
def test_the_blamed_samples_alone_make_it_fail(f, seed):
    formula = parse(spell(f))
    time, signals = random_trace(seed, formula.horizon + 1)
    parts = blame(formula, {"time": time, **signals})
    assert bool(parts) == (define(f, time, signals, 0, boolean=True) < 0)
    assume(parts)
    others = {name: np.random.default_rng([seed, ord(name)]).integers(-6, 7, len(time)) / 2 for name in "xy"}
    for part in parts:
        (name,) = part.signals
        others[name][part.instants] = signals[name][part.instants]
    assert define(f, time, others, 0, boolean=True) < 0
