"""The manual's cart before a wall. Braking at 4 m/s^2 in a wind of 1, it stops within v^2 / 6."""

import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from support import problem, run, settings

from falsify.cli.main import main
from falsify.commands.assemble import build_sampler
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome

MANUAL = (Path(__file__).parents[2] / "docs/game.md").read_text(encoding="utf-8")
QUICK = ("system.method=semi_lagrangian", "system.nodes=41", "controller.isolate=false")
MORE = """
import numpy as np
def corridor(state): return 5 - jnp.abs(state[0] - 5)
def pendulum(x, u, w): return jnp.array([x[1], 9.8 * jnp.sin(x[0]) + u[0] + w[0]])
def upright(state): return 0.6 - jnp.abs(state[0])
def full(state): return -4.0
def faulty(state): return -4.0 if state[1] < 3 else float("nan") if state[1] < 9 else 1 // 0
def numpy(x, u, w): return np.array([-x[1], u[0] + w[0]])
def short(x, u, w): return x[:1]
def second_wind(x, u, w): return jnp.array([-x[1], u[0] + w[1]])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wall")
    for name, text in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', MANUAL, re.DOTALL):
        (folder / name).write_text(text + MORE if name == "model.py" else text)
    return folder


@pytest.fixture(autouse=True)
def project(folder, monkeypatch):
    monkeypatch.chdir(folder)


def wall(*words):
    return problem("config=falsify.yaml", *QUICK, *words)


def exact(states):
    return states[:, 0] - states[:, 1].clip(0) ** 2 / 6


def test_the_manuals_tests_match_the_closed_form_and_only_a_sound_controller_passes_them():
    words = shlex.split(re.findall(r"```sh\nfalsify run (.*)\n", MANUAL)[0])
    status, summary, stored = run(Path("run"), *words, *QUICK, "budget=20", "gate=true", "report=brief")
    tests, grid = np.load("run/tests.npz"), np.load("run/value.npz")
    value = exact(tests["x0"])
    assert status == 1 and summary["game"]["avoidable_by_value"] == summary["failures"] > 10
    assert value.min() > 0.2 and value.max() < 3.1 and (tests["x0"][:, 0] - value).min() > 1.9
    assert value[tests["difficulty"] == "hard"].max() < value[tests["difficulty"] == "easy"].min()
    assert grid["value"][30, 20] == pytest.approx(grid["gap"][30] - grid["speed"][20] ** 2 / 6, abs=0.1)

    accel, dt = (tests["witness_control"] + tests["disturbance"])[..., 0], tests["dt"]
    speed = tests["x0"][:, 1:] + dt * np.cumsum(accel, axis=1)
    gap = tests["x0"][:, :1] - dt * np.cumsum(speed - accel * dt / 2, axis=1)
    np.testing.assert_allclose(gap.min(axis=1), value, atol=0.02)
    assert np.array_equal(tests["x0"], stored["ev"][:, :2]) and np.abs(tests["disturbance"]).max() == 1

    assert main(["replay", "source=run", "controller=model.py:full", QUICK[2]]) == 0
    assert main(["replay", "source=run", "system.states={speed:[-2,12],gap:[-2,30]}"]) == 2
    assert main(["replay", "source=run", "system.disturbance.wind=[-1,-0.9]"]) == 2


def test_what_no_controller_can_avoid_is_no_finding_and_a_fault_is_no_pass():
    task = wall("controller=model.py:faulty")
    # As the controller's own process gets it.
    assert pickle.loads(pickle.dumps(task.system.world)).game.margin(np.array([3.0, 1])) == 3
    starts = np.array([[20, 2], [0.5, 2.9], [-1, 0], [20, 5], [20, 10]])
    results = task.system.simulate(np.hstack([starts, np.ones((5, 100))]), np.zeros(5))
    expected = [Outcome.PASSED, *[Outcome.UNAVOIDABLE] * 2, *[Outcome.ERRORED] * 2]
    assert results.outcome(0).tolist() == expected

    ev = task.prior.decode(task.prior.sample(np.random.default_rng(0), 200))
    assert task.system.space.admits(ev).all()
    assert (task.system.careful(ev, np.zeros(200)).cost[exact(ev) > 0.1] < 0).all()


def test_a_witness_that_errs_excuses_no_loss(monkeypatch):
    system = wall("controller=model.py:faulty").system
    monkeypatch.setattr(system, "_play", lambda *_: {"cost": np.array([np.nan]), "value": np.array([-1.0])})
    assert system.simulate(np.array([[0.5, 2.9, *[1] * 100]]), np.zeros(1)).outcome(0) == Outcome.UNCONVERGED


def test_a_loss_that_the_value_calls_winnable_has_no_verdict():
    """Between two walls, an action that is held for the whole horizon hits one of them."""
    system = wall("controller=model.py:full", "system.margin=model.py:corridor", "system.dt=5").system
    assert system.simulate(np.array([[5, 0, 0.5]]), np.zeros(1)).outcome(0) == Outcome.UNCONVERGED


def test_a_band_in_other_units_is_refused_with_one_that_works():
    task = wall("controller=model.py:faulty")
    with pytest.raises(InputError, match="units of your margin") as refusal:
        build_sampler(settings("sampler=game", "sampler.band=[50,500]"), task)
    advice = shlex.split(re.search(r"Try (.*?)\. ", str(refusal.value))[1])
    assert len(build_sampler(settings("sampler=game", *advice), task).ask().latent)


@pytest.mark.exhaustive
def test_a_learned_set_follows_the_state_and_holds_every_disturbance():
    rng = np.random.default_rng(0)
    speed = rng.uniform(0, 10, 1000)
    wind = rng.uniform(-1, 1, 1000) * (0.1 + 0.07 * speed)
    np.savetxt("log.csv", np.column_stack([speed, wind]), delimiter=",", header="speed [m/s],wind")
    task = wall("system.data=log.csv")
    assert 0.97 < task.prior.quality["coverage"] < 1 and task.prior.quality["tail_coverage"] < 0.99

    tests = task.system.tests(task.prior.decode(build_sampler(settings("sampler=game"), task).ask().latent))
    speed, wind = tests["witness_states"][:, :-1, 1], tests["disturbance"][..., 0]
    logged, beyond = (speed > 1) & (speed < 8), speed > 11
    np.testing.assert_allclose(wind[logged & (wind > 0)], 0.1 + 0.07 * speed[logged & (wind > 0)], atol=0.2)
    assert (np.abs(wind[logged]) < 0.3 + 0.07 * speed[logged]).all() and wind[beyond].max() == 1

    with pytest.raises(InputError, match="check the units"):
        wall("system.data=log.csv", "system.disturbance.wind=[-0.1,0.1]")
    with pytest.raises(InputError, match="columns headed gust"):
        wall("system.data=log.csv", "system.disturbance={gust:[-1,1]}")


def test_an_unstable_system_gets_tests_that_its_energy_confirms_and_a_page_of_signals():
    words = ["system.dynamics=model.py:pendulum", "system.margin=model.py:upright", "system.horizon=1"]
    words += [
        "system.states={angle:[-0.8,0.8],rate:[-3,3]}",
        "system.control={torque:[-8,8]}",
        "system.dt=0.02",
    ]
    words += ["controller=model.py:full", "sampler=game", "sampler.band=[0.05,0.15]", "sampler.closing=0.1"]
    _, summary, _ = run(Path("pendulum"), *words, QUICK[0], QUICK[2], "budget=1")
    assert summary["game"]["value_error"] < 0.08 and summary["failures"] == 1

    tests = np.load("pendulum/tests.npz")
    angle, rate = tests["x0"][0] * np.sign(tests["x0"][0, 1])
    farthest = 0.6 - tests["value"][0]  # The net torque of 7 takes up the pendulum's energy there.
    work = 7 * (farthest - angle) + 9.8 * (np.cos(farthest) - np.cos(angle))
    assert work == pytest.approx(rate**2 / 2, abs=0.1)
    page = Path("pendulum/report.html").read_text()
    assert 'aria-label="Scenario 0"' in page and "Orange shading" in page


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("system.dynamics=model.py:numpy", "in jax.numpy"),
        ("system.dynamics=model.py:short", "must return 2 numbers"),
        ("system.dynamics=model.py:second_wind", "IndexError"),
        ("system.nodes=100000", "GB"),
        ("system.states={a:[0,1],b:[0,1],c:[0,1],d:[0,1],e:[0,1]}", "2 to 4 states"),
        ("system.control={gap:[0,1]}", "is taken"),
        ("system.periodic=[angle]", "among the states"),
        ("system.dt=0.3", "whole number"),
    ],
)
def test_bad_input_is_refused(word, message):
    with pytest.raises(InputError, match=message):
        wall(word)
