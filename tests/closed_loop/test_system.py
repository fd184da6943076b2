"""The built-in systems' requirements: read, added to, replaced and removed."""

from pathlib import Path

import numpy as np
import pytest
from support import problem, run, system

from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome

LQR = ("system=lqr", "prior=fourier")
FAST = "system.requirements.slow='always speed < 6'"


def draws(*words, count=32):
    found = problem(*words)
    return found.evaluate(found.prior.sample(np.random.default_rng(0), count), np.zeros(count))


def test_the_default_requirement_is_the_papers_cost_against_the_threshold():
    found = draws(*LQR)
    position = system(*LQR).trace(found.ev, found.noise_seed)["position"]
    total = ((position - found.ev) ** 2).sum(axis=(1, 2))
    np.testing.assert_allclose(found.cost, total, rtol=1e-4)
    np.testing.assert_allclose(found.details["robustness.tracking"], 200 - total, rtol=1e-4, atol=0.01)


def test_an_added_requirement_fails_by_its_own_bound_whatever_the_threshold():
    found, plain = draws(*LQR, FAST), draws(*LQR)
    position = system(*LQR).trace(found.ev, found.noise_seed)["position"]
    top_speed = np.linalg.norm(np.diff(position, axis=1), axis=2).max(axis=1) / 0.1
    np.testing.assert_allclose(found.details["robustness.slow"], 6 - top_speed, atol=0.15)
    np.testing.assert_array_equal(found.failed, plain.failed | (found.details["robustness.slow"] < 0))
    assert found.failed.sum() > plain.failed.sum()


@pytest.mark.exhaustive
def test_gradients_follow_a_requirement_that_replaces_the_default():
    tracker, ev = system(*LQR, "system.requirements='always speed < 6'"), draws(*LQR).ev[:4]
    assert list(tracker.requirements) == ["R1"]
    results = tracker.simulate(ev, np.zeros(4), gradient=True)
    np.testing.assert_allclose(results.guide, results.cost, atol=0.1)
    step = 0.01 * results.gradient / np.linalg.norm(results.gradient, axis=(1, 2), keepdims=True)
    rise = tracker.simulate(ev + step, np.zeros(4)).guide - tracker.simulate(ev - step, np.zeros(4)).guide
    assert (rise > 0).all()


def test_a_replaced_default_stays_replaced_when_the_run_is_repeated(tmp_path):
    words = (*LQR, "sampler=random", "budget=4", "analysis.budget=0", "report=brief")
    run(tmp_path / "a", *words, "system.requirements='always speed < 6'")
    _, summary, _ = run(tmp_path / "b", f"config={tmp_path / 'a/config.yaml'}", "report=brief")
    assert list(summary["requirements"]) == ["R1"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("system.requirements.slow='always sped < 6'", "no signal 'sped'.*speed"),
        ("system.requirements.trakcing=null", "no requirement 'trakcing'"),
        ("system.requirements.tracking=null", "at least one"),
        ("system.requirements='always time < 100'", "reads nothing from the simulation"),
        ("""system.requirements.x="always speed != 'a'" """.strip(), "holds numbers"),
        ("system.requirements=null", "at least one"),
    ],
)
def test_mistakes_are_refused(word, message):
    with pytest.raises(InputError, match=message):
        system(*LQR, word)


@pytest.mark.xdist_group("mppi")
def test_a_racer_that_stops_has_failed_except_in_the_papers_table():
    timid = ("system=mppi", "controller.crash_weight=300", "controller.margin=3")
    race, paper = system(*timid), system(*timid, "system.requirements.progress=null")
    ev, seeds = race.space.complete(np.random.default_rng(0), np.empty((40, 0, 2))), np.arange(40)
    position = paper.trace(ev, seeds)["position"]
    stood = np.linalg.norm(position[:, -1] - position[:, -25], axis=1) < 0.3
    results = race.simulate(ev, seeds)
    stood &= ~results.unavoidable
    assert stood.sum() > 3
    assert set(results.details["cause"][stood]) == {"stall"}
    assert (results.outcome(0)[stood] == Outcome.FAILED).all()
    # On the straight at y = -6.35, two obstacles leave gaps of 1.2 and of 2 widths of the car between them.
    gates = np.array([[[0, side * (0.66 + 0.24 * widths) - 6.35] for side in (-1, 1)] for widths in (1.2, 2)])
    parked = system(*timid[:2], "controller.margin=5").simulate(gates, np.zeros(2))
    assert parked.details["cause"].tolist() == ["stall", "stall"]
    assert parked.outcome(0).tolist() == [Outcome.UNAVOIDABLE, Outcome.FAILED]
    assert (paper.simulate(ev, seeds).outcome(0)[stood] == Outcome.PASSED).all()
    assert "progress: null" in (Path(__file__).parents[2] / "conf/table3/case.yaml").read_text()


def test_a_witness_is_not_asked_about_a_default_that_was_changed():
    path, seed = system(*LQR).space.high[None] * np.linspace(0, 0.5, 100)[:, None], np.zeros(1)
    assert system(*LQR).witness(path, seed) is not None
    assert system(*LQR, "system.requirements.tracking='always speed < 1'").witness(path, seed) is None


def test_scenarios_that_todays_settings_exclude_are_named():
    lane = system("system=acc", "prior=bounds", "system.top_speed=20")
    starts = np.zeros((2, len(lane.space.low)))
    starts[:, :3] = [30, 20, 10], [30, 25, 10]
    assert (lane.out_of_range(starts) != "").tolist() == [False, True]
    race = system("system=mppi", "ev=sequence", "prior=fourier")
    path = race.course.line[:100]
    assert (race.out_of_range(np.array([path, path[::-1], path + 50])) != "").tolist() == [False, True, True]
    static = system("system=mppi")
    assert (static.out_of_range(np.array([path[:2], path[:2] + 50])) != "").tolist() == [False, True]
