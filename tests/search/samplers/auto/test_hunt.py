"""The hunt for each requirement's first failure, on systems whose failures are too rare for chance."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from own_systems import problem_of, write
from support import settings

from falsify.core.evaluations import Evaluations
from falsify.search.loop import Limits, search
from falsify.search.schedule import Storage

MODEL = """
import numpy as np

def tank(inflow, unit=1.0):
    time = np.linspace(0, 10, 101)
    level = np.cumsum(inflow(time)) * 0.1
    return {"time": time, "level": level, "flow": unit * inflow(time)}

def needles(x, units=(1, 1, 1)):
    spots = [np.hypot(x[0] - 0.3, x[1] - 0.7), np.hypot(x[2] - 0.8, x[3] - 0.4), 2.9 - x[3:].sum()]
    margins = np.multiply(np.subtract(spots, 0.02), units)
    return {"time": [0], "a": margins[0], "b": margins[1], "c": margins[2], "offset": 0.01 * x[0]}

def pulses(first, second):
    time = np.linspace(0, 100, 401)
    return {"time": time, "a": abs(time - first) < 0.3, "b": abs(time - 2 * second - 17) < 0.3}

def spring(inflow):
    time, place, speed, places = np.linspace(0, 10, 101), 0.0, 0.0, []
    for force in inflow(time).tolist():
        speed += 0.1 * (force - 0.5 - 9.87 * place - 0.1 * speed)
        places.append(place := place + 0.1 * speed)
    return {"time": time, "place": places}

def late(inflow):
    time = np.linspace(8, 10, 21)
    return {"time": time, "miss": np.cumsum(abs(inflow(time) - 0.3)) / 21}

def crowd(**inflows):
    return {"time": [0, 5, 10], "level": sum(inflow([0, 5, 10]) for inflow in inflows.values())}

def fragile(inflow):
    if inflow.values.max() > 0.99:
        raise ValueError("overflow")
    return tank(inflow)
"""
TANK = ("ev=signal", "ev.signals={inflow:[0,1]}", "ev.duration=10", "ev.points=20")
NEEDLES = ("system.low=[0,0,0,0,0,0]", "system.high=[1,1,1,1,1,1]")
EACH = "a:'a > 0',b:'b > 0',c:'c > 0'"


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("model.py", MODEL)


def hunt(function, requirements, *words, budget, stop_after=1, chains=1, earlier=None, seed=0):
    words = (f"system.simulate=model.py:{function}", f"system.requirements={{{requirements}}}", *words)
    with problem_of("system=simulator", "system.isolate=false", *words) as problem:
        sampler = settings("system=lqr", f"sampler.chains={chains}").sampler.build(
            problem, np.random.default_rng(seed)
        )
        return search(problem, sampler, Limits(budget, stop_after), storage=Storage(earlier))[0]


def test_the_units_of_a_premise_do_not_change_the_search():
    # Twenty points must all lie under 0.6, and have a mean over 0.55.
    text = "R:'(always flow < {}) -> always level < 5.5'"
    plain, scaled = (
        hunt("tank", text.format(0.6 * unit), *TANK, f"system.kwargs.unit={unit}", budget=40)
        for unit in (1, 4096)
    )
    assert plain.failed.any()
    np.testing.assert_array_equal(plain.latent, scaled.latent)


def test_every_requirement_falls_whatever_its_units_and_beside_a_harmless_one():
    plain = hunt("needles", EACH, *NEEDLES, budget=60, stop_after=None)
    scaled = hunt(
        "needles", EACH, *NEEDLES, "system.kwargs.units=[1024,1,0.0078125]", budget=60, stop_after=None
    )
    more = hunt("needles", f"{EACH},d:'abs(offset) < 0.05'", *NEEDLES, budget=60, stop_after=None)
    np.testing.assert_array_equal(plain.latent, scaled.latent)
    for found in (plain, more):  # Each fails in about one draw of 1,000.
        assert all("failed" in found.requirement_results()[name] for name in "abc")


def test_it_finds_a_resonance():
    # A square wave at the natural frequency reaches 0.8.
    assert hunt("spring", "R:'always abs(place) < 0.72'", *TANK, budget=25).failed.any()


def test_it_steers_the_inputs_of_a_trace_that_starts_late():
    # Four points must lie near 0.3, which few draws achieve.
    assert hunt("late", "R:'always[2,2] miss > 0.035'", *TANK, budget=90, seed=3).failed.any()


def test_hundreds_of_signals_need_no_huge_matrix():
    signals = ",".join(f"u{k}:[0,1]" for k in range(150))
    words = ("ev=signal", f"ev.signals={{{signals}}}", "ev.duration=10", "ev.points=2")
    tracemalloc.start()
    try:
        assert len(hunt("crowd", "R:'always level < 999'", *words, budget=4)) == 4
        assert tracemalloc.get_traced_memory()[1] < 60e6
    finally:
        tracemalloc.stop()


def test_true_or_false_signals_alone_guide_it():
    found = hunt(
        "pulses", "R:'always not (a and b)'", "system.inputs={first:[0,100],second:[0,100]}", budget=40
    )
    assert found.failed.any()  # One draw in 300 fails.


def test_it_can_find_a_failure_beside_inputs_that_break_the_simulator():
    # About one seed in five finds it within this budget. Draws from the prior almost never do.
    found = hunt("fragile", "R:'always level < 8'", *TANK, budget=80, seed=2)
    assert found.failed.any()


@pytest.mark.parametrize("words", [(), ("ev.timing=free",), ("system.constraints=['always inflow > 0.01']",)])
def test_a_resumed_hunt_ends_as_an_unbroken_one(words):
    task = ("tank", "R:'always level < 99'", *TANK, *words)
    whole = hunt(*task, budget=12, chains=3)
    np.testing.assert_equal(hunt(*task, budget=12, chains=3, earlier=whole[:7]).columns(), whole.columns())
    assert len(np.unique(whole.latent, axis=0)) == 12 and whole.judged.all()


def test_it_carries_on_from_results_that_were_stored_without_traces():
    task = ("tank", "R:'always level < 99'", *TANK)
    stored = hunt(*task, budget=6)
    stored = replace(stored, details={k: x for k, x in stored.details.items() if "predicates" not in k})
    resumed = hunt(*task, budget=12, earlier=stored)
    assert isinstance(resumed, Evaluations) and len(resumed) == 12
    np.testing.assert_array_equal(resumed.latent[:6], stored.latent)


def test_a_harmless_clause_in_small_units_does_not_starve_its_requirement():
    texts = "easy:'c > 2',masked:'a > 0 and abs(offset) < 0.05'"
    found = hunt("needles", texts, *NEEDLES, "system.kwargs.units=[4096,1,1]", budget=50, stop_after=None)
    assert "failed" in found.requirement_results()["masked"]
