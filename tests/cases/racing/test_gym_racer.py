"""Controllers that were written for the F1Tenth gym: how they are called, their laps, and their scenarios."""

import json
import re
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from support import ring, run, system, write_track

import falsify
from falsify.cases.racing.entry import params_of
from falsify.cases.racing.gym_racer import GymRacer, interface_of
from falsify.closed_loop.settings import CustomControllerConfig
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome

DOCS = Path(__file__).parents[3] / "docs"
RADIUS = 5.0
RACERS = '''
import math, os, time
import numpy as np

class Named:
    def __init__(self, conf, gain=1):
        self.top, self.bias = conf.limits.speed * gain, vars(conf)["limits"]["steer"]
    def load(self, bias): self.bias = bias
    def plan(self, pose_x, theta, v, lookahead, unused=0):
        return self.top + lookahead + v, self.bias + pose_x * theta
class Whole:
    def plan(self, state):
        return np.array([[state["pose"][1], state["lidar"][0] + state.get("vehicle_speed") + state["poses_x"][1]]])
class Official:
    def process_lidar(self, ranges): pass
    def process_observation(self, ranges=None, ego_odom=None):
        return ranges[0], ego_odom["pose_x"] + ego_odom["linear_vel_y"] + ego_odom["angular_vel_z"]
class Both:
    def reset(self, seen): pass
    def step(self, memory, seen): pass
    def plan(self, obs): return None

class Ring:
    """Pure pursuit of waypoints, which it goes through in order from the first."""
    def __init__(self, speed=3.0, until=1e9, then=None):
        self.speed, self.until, self.then, self.next = speed, until, then, 1
    def plan(self, obs):
        assert obs["scans"][0].dtype == float and obs["scans"][0].shape == (1080,)
        if obs["lap_times"][0] > self.until and (action := eval(self.then)):
            return action
        here = complex(obs["poses_x"][0], obs["poses_y"][0])
        while abs(to := 5 * np.exp(0.05j * self.next) - here) < 1:
            self.next += 1
        return self.speed, math.atan(2 * 0.33 * (to * np.exp(-1j * obs["poses_theta"][0])).imag / abs(to) ** 2)
class Follower(Ring):
    """It matches the speed of a car ahead, which it knows from the gym's lists and checks in its scan."""
    def plan(self, obs):
        speed, steer = super().plan(obs)
        (x, y, heading), (_, other) = obs["pose"], obs["poses_x"] + 1j * obs["poses_y"]
        if (to := (other - complex(x, y)) * np.exp(-1j * heading)).real > 0 and abs(to) < 2:
            assert abs(to) - 0.4 < obs["scan"][round(539.5 + np.angle(to) / 4.7 * 1079)] < abs(to) - 0.1
            speed = obs["linear_vels_x"][1] + abs(to) - 1.5
        return speed, steer
'''
SEEN = {
    "scans": [np.array([7.0])],
    **{
        "poses_x": [2.0, 100.0],
        "poses_y": [3.0, 0.0],
        "poses_theta": [0.5, 0.0],
        "linear_vels_x": [4.0, 0.0],
        "linear_vels_y": [0.0, 0.0],
        "ang_vels_z": [0.25, 0.0],
    },
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("racers")
    (folder / "racers.py").write_text(RACERS)
    (folder / "conf.yaml").write_text("limits: {speed: 1e1, steer: 0.25}")
    (folder / "drivers.py").write_text(
        re.findall(r'"drivers.py"\n(.*?)```', (DOCS / "racing.md").read_text(), re.S)[0]
    )
    (folder / "racer.py").write_text(
        re.findall(r"# racer.py\n(.*?)```", (DOCS / "controllers.md").read_text(), re.S)[0]
    )
    write_track(folder / "ring.csv", ring(RADIUS), 2.2)
    return folder


def config(folder, name, **keys):
    return CustomControllerConfig(source=f"{folder}/racers.py:{name}", **keys)


def test_a_planners_arguments_come_by_name_from_the_observation_and_the_settings(folder):
    keys = {
        "returns": ["speed", "steer"],
        "param_files": {"conf": folder / "conf.yaml"},
        "aliases": {"v": "speed"},
    }
    named = config(folder, "Named", params={"lookahead": 0.5, "gain": 2}, **keys)
    assert interface_of(named, params_of(named)) == ("plan", False)
    assert GymRacer(named, params_of(named)).act(SEEN) == (0.25 + 2 * 0.5, 20 + 0.5 + 4)
    changed = config(
        folder, "Named", params={"lookahead": 0, "conf": {"limits": {"speed": 1}}}, calls={"load": 3}, **keys
    )
    assert GymRacer(changed, params_of(changed)).act(SEEN) == (4, 5)
    whole = config(folder, "Whole", returns=["steer", "speed"], aliases={"lidar": "scan"})
    assert interface_of(whole, {}) == ("plan", True)
    assert GymRacer(whole, {}).act(SEEN) == (3, 111)
    assert interface_of(config(folder, "Both"), {}).method == "step"
    assert GymRacer(config(folder, "Official"), {}).act(SEEN) == (2.25, 7)


@pytest.mark.parametrize(
    ("name", "keys", "error", "message"),
    [
        ("Whole", {"returns": None}, InputError, "in which order"),
        ("Named", {}, InputError, r"needs `v`\. Give controller\.params\.v"),
        ("Whole", {"aliases": {"lidar": "laser"}}, InputError, "names no observation"),
        ("Whole", {"method": "drive"}, InputError, "no class with such a method"),
        ("Whole", {}, KeyError, r"controller\.aliases\.lidar=NAME"),
        ("Both", {"method": "plan"}, ValueError, "must return two numbers"),
    ],
)
def test_a_racer_that_cannot_be_called_is_explained(folder, name, keys, error, message):
    with pytest.raises(error, match=message):
        GymRacer(config(folder, name, **{"returns": ["speed", "steer"]} | keys), {}).act(SEEN)


def on_ring(folder, name="Ring", *words):
    given = (
        f"controller={folder}/racers.py:{name}",
        "controller.returns=[speed,steer]",
        "controller.isolate=false",
    )
    return (*given, f"system.track={folder}/ring.csv", *words)


def lap(folder, tmp_path, *words):
    return falsify.lap(*on_ring(folder), "report=brief", *words, out=tmp_path / "lap", allow_errors=True)


def test_a_lap_takes_the_time_of_its_length_at_the_racers_speed(folder, tmp_path):
    driven = lap(folder, tmp_path)
    driven.assert_passed()
    rows = driven.table("lap.csv")
    length = np.hypot(*np.diff([[row["x"], row["y"]] for row in rows], axis=0).T).sum()
    assert length == pytest.approx(2 * np.pi * RADIUS, rel=0.02)
    assert driven.time == pytest.approx(
        length / 3 + 0.23, abs=0.03
    )  # The speed lags by 1 / 4.755 s, and a little more.
    assert (driven.status, driven.incidents, falsify.load(driven).time) == (0, [], driven.time)
    assert jax.config.read("jax_cpu_enable_async_dispatch"), "It is the user's own process."


@pytest.mark.exhaustive
def test_a_lap_has_a_picture_and_a_page(folder, tmp_path):
    driven = lap(folder, tmp_path, "report=full")
    assert (driven.path / "lap.png").read_bytes().startswith(b"\x89PNG")
    assert "It laps from rest" in (driven.path / "report.html").read_text()


@pytest.mark.parametrize(
    ("then", "status", "cause", "what"),
    [
        ("3, 0", 1, "off_track", "on the right, the outside of the bend"),
        pytest.param("0, 0", 1, "stall", "stood for 5 s", marks=pytest.mark.exhaustive),
        pytest.param(
            'setattr(self, "speed", 0.2)', 1, "stall", "but got only 1", marks=pytest.mark.exhaustive
        ),
        pytest.param("-0.45, 0", 1, "stall", "the wrong way", marks=pytest.mark.exhaustive),
        ("1 / 0", 3, "error", "ZeroDivisionError"),
        ("3, math.nan", 3, "error", "not a finite number"),
    ],
)
def test_an_incident_has_its_place_and_cause_and_is_no_pass(folder, tmp_path, then, status, cause, what):
    driven = lap(folder, tmp_path, "controller.params.until=9", f"controller.params.then='{then}'")
    first = driven.incidents[0]
    assert (driven.status, driven.time, first["cause"]) == (status, None, cause)
    assert what in first["what"]
    assert 26 < first["station"] < 30
    assert np.angle(first["x"] + 1j * first["y"]) % (2 * np.pi) * RADIUS == pytest.approx(
        first["station"], abs=0.05
    )


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("then", "limit", "what"),
    [
        ("os._exit(0)", "step_timeout=10", "exit status 0"),
        ("time.sleep(999)", "timeout=1", "No answer|gave none"),
        ("time.sleep(999)", "step_timeout=1", r"(?s)racers.py.*in plan.*gave none in 1 s"),
    ],
)
def test_a_racer_that_exits_or_hangs_on_its_lap_is_an_error(folder, tmp_path, then, limit, what):
    words = ("controller.isolate=true", f"controller.{limit}", "controller.params.until=1", "report=full")
    driven = lap(folder, tmp_path, *words, f"controller.params.then='{then}'")
    assert (driven.status, driven.time, driven.incidents[0]["cause"]) == (3, None, "error")
    assert re.search(what, driven.incidents[0]["what"])


@pytest.mark.exhaustive
def test_a_slow_racer_keeps_its_memory_for_the_whole_lap(folder, tmp_path):
    slow = ("controller.params.speed=1", "controller.params.until=30", "controller.params.then='1 / 0'")
    assert lap(folder, tmp_path, *slow).incidents[0]["time"] == pytest.approx(30, abs=0.02)


def test_only_a_racer_for_the_gym_gets_its_range_and_its_contact(folder):
    theirs, ours = system(*on_ring(folder, "Ring", "system.speed=3")), system("controller=follow_the_gap")
    assert (theirs.world.scan_range, ours.world.scan_range) == (
        30,
        pytest.approx(5 * ours.course.track.width),
    )
    assert "may reach 0.09 m into walls" in theirs.track_facts()["contact"]
    assert ours.world.contact_length == ours.car.length


@pytest.mark.exhaustive
def test_a_worker_calls_jax_inline_from_its_first_array(folder, tmp_path):
    """The product of large matrices is ready on return only if no other thread computes it."""
    ready = '(lambda x: (x @ x).is_ready())(__import__("jax").numpy.ones((900, 900)))'
    words = (
        "controller.isolate=true",
        "controller.params.until=1",
        f"controller.params.then='int(str({ready}))'",
    )
    assert "'True'" in lap(folder, tmp_path, *words).incidents[0]["what"]


def test_the_wrong_order_of_speed_and_steering_is_refused(folder, tmp_path):
    with pytest.raises(InputError, match="the other way round"):
        lap(folder, tmp_path, "controller.returns=[steer,speed]")


@pytest.mark.exhaustive
def test_a_lap_is_judged_by_the_users_requirements_and_disturbed(folder, tmp_path):
    fast = lap(folder, tmp_path / "a", "system.requirements.slow='always vx < 2'", "laps=2")
    assert (fast.status, fast.summary["lapped"], fast.incidents[0]["cause"]) == (1, True, "slow")
    assert fast.incidents[0]["speed"] == pytest.approx(2, abs=0.1)
    assert fast.summary["lap_times"][0] - fast.summary["lap_times"][1] == pytest.approx(0.23, abs=0.05)
    late = lap(folder, tmp_path / "b", "disturbances.action_delay=0.6", "disturbances.friction=[0.5,1]")
    assert (late.status, late.summary["disturbances"]) == (1, {"action_delay": 0.6, "friction": 1})
    unasked = lap(folder, tmp_path / "c", "controller.params.speed=0", "system.requirements.progress=null")
    assert unasked.status == 3


@pytest.mark.exhaustive
@pytest.mark.parametrize("speed", [0.8, 5.0])
def test_scenarios_suit_the_racers_own_pace_and_keep_its_memory(folder, speed):
    race = system(*on_ring(folder, "Ring", f"controller.params.speed={speed}", "ev.count=1", "ev.radius=0.1"))
    np.testing.assert_allclose(race.course.speed, pace := max(speed, 3 * 0.58), rtol=0.06)
    places = ring(1, 7)
    results = race.simulate(np.concatenate([(RADIUS - 1) * places, RADIUS * places])[:, None], np.arange(14))
    assert results.outcome(0).tolist() == [Outcome.PASSED] * 7 + [Outcome.FAILED] * 7
    assert set(results.details["cause"][7:]) == {"collision"}
    run_up = np.angle(places @ [1, 1j] / (results.details["start"][:7, :2] @ [1, 1j])) * RADIUS
    np.testing.assert_allclose(run_up / pace, 1.6, atol=0.35)
    assert race.facts()["controller_starts"] == "as it was on its own lap"


@pytest.mark.exhaustive
def test_a_racer_that_only_crawls_has_stalled(folder):
    race = system(*on_ring(folder, "Ring", "controller.params.speed=0.25", "ev.count=1", "ev.radius=0.1"))
    results = race.simulate((RADIUS - 1) * ring(1, 1)[None], np.zeros(1))
    assert (results.outcome(0)[0], results.details["cause"][0]) == (Outcome.FAILED, "stall")
    assert "stopped" in race.incidents()[Outcome.FAILED]


@pytest.mark.exhaustive
def test_an_opponent_is_the_gyms_second_agent_and_shows_in_the_scan(folder):
    fixed = {"gap": 0.5, "pace": 0.5, "line": 0, "blocking": 1}
    words = ["ev.count=0", "prior=uniform", *(f"disturbances.opponent_{key}={x}" for key, x in fixed.items())]
    outcomes = []
    for name in ("Ring", "Follower"):
        race = system(*on_ring(folder, name, *words))
        results = race.simulate(race.space.low[None], np.zeros(1))
        outcomes.append((results.outcome(0)[0], results.details["cause"][0]))
    assert outcomes == [(Outcome.FAILED, "opponent"), (Outcome.PASSED, "")]


@pytest.mark.exhaustive
def test_the_manuals_racers_lap_and_a_search_repeats_with_any_workers(folder, tmp_path):
    car, racer = "system.vehicle=f1tenth", f"controller={folder}/drivers.py:DeepestBeam"
    program = (
        "controller=program",
        f"controller.command={json.dumps([sys.executable, str(folder / 'racer.py')])}",
    )
    falsify.lap(*program, car, out=tmp_path / "program").assert_passed()
    falsify.lap(racer, car, "controller.timeout=1", out=tmp_path / "class").assert_passed()
    search = (racer, car, "prior=uniform", "sampler=random", "budget=12", "analysis.budget=0", "report=brief")
    (_, summary, first), (_, _, second) = (
        run(tmp_path / "a", *search),
        run(tmp_path / "b", *search, "workers=1"),
    )
    np.testing.assert_array_equal(first["cost"], second["cost"])
    assert (summary["errors"], summary["unconverged"], summary["system"]["rate"]) == (0, 0, "100 Hz")
