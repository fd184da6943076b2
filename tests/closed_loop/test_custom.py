"""The user's own controller, on each built-in system. The examples are the manual's."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import run, system

from falsify.cli.main import main
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome
from falsify.report.tables import verdict

MANUAL = (Path(__file__).parents[2] / "docs/controllers.md").read_text(encoding="utf-8")
CIRCLE = 12 * np.stack([np.sin(np.arange(100) / 24), 1 - np.cos(np.arange(100) / 24)], axis=1)[None]
SCANNING = ("controller.beams=108", "system.speed=3", "prior=uniform")
"""Races with the same settings share their compiled steps."""
ODD = """
import os
import numpy as np
def lost_in_a_crash(gap, ego_speed, lead_speed):
    return gap.__array_namespace__().where(gap > 0.011, 0.0, np.nan)
class Reckless:
    def __init__(self, setup): pass
    def reset(self, seen): return None
    def step(self, memory, seen):
        if seen["scan"].min() < 0.14: os._exit(0)
        return (0.0, 0.0), None
class Straight:
    def __init__(self, setup, action=(1.1781, 0.3927)): self.action, self.calls = action, 0
    def reset(self, seen): return None
    def step(self, memory, seen):
        self.calls += 1
        assert self.calls == seen["step"] + 1, "an object was used for two scenarios"
        return self.action, None
class Cruiser:
    def __init__(self, setup, speed=1.5, ahead=6):
        self.line, self.wheelbase, self.speed, self.ahead = setup.course.line, setup.vehicle.wheelbase, speed, ahead
    def reset(self, seen): return None
    def step(self, memory, seen):
        dx, dy = self.line[(int(seen["track_index"]) + self.ahead) % len(self.line)] - (seen["x"], seen["y"])
        steer = 2 * self.wheelbase * np.sin(np.arctan2(dy, dx) - seen["heading"]) / np.hypot(dx, dy)
        return (steer, 3 * (self.speed - seen["vx"])), None
class Raises(Straight):
    def step(self, memory, seen): return (0, 1 / (40 - int(seen["step"]))), None
class Exits(Straight):
    def step(self, memory, seen): os._exit(0)
class Infinite(Straight):
    def step(self, memory, seen): return (np.inf, 0), None
class Blind(Straight):
    def step(self, memory, seen): return (seen["scan"][0], 0), None
class Forgetful(Straight):
    def step(self, memory, seen): return 0.0, 0.0
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("controllers")
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", MANUAL, re.DOTALL):
        (folder / name).write_text(code)
    (folder / "odd.py").write_text(ODD)
    return folder


def test_the_manuals_tracker_gives_the_same_in_python_and_in_jax_and_takes_parameters(folder):
    words = ("system=lqr", f"controller={folder}/stanley.py:Stanley")
    python, compiled = system(*words, "controller.isolate=false"), system(*words, "controller.backend=jax")
    assert (python.differentiable, compiled.differentiable) == (False, True)
    cost = python.simulate(CIRCLE, np.zeros(1)).cost
    assert cost < 20
    assert compiled.simulate(CIRCLE, np.zeros(1)).cost == pytest.approx(cost, rel=1e-2)
    assert (
        system(*words, "controller.params.gain=-1", "controller.isolate=false")
        .simulate(CIRCLE, np.zeros(1))
        .cost
        > 200
    )


def test_the_manuals_lidar_controller_laps_the_oval_and_is_falsified(folder, tmp_path):
    words = [f"controller={folder}/gap.py:FollowTheGap", *SCANNING, "controller.isolate=false"]
    status, summary, _ = run(
        tmp_path, *words, "sampler=random", "budget=60", "analysis.budget=0", "report=brief"
    )
    assert (status, summary["system"]["lap_without_obstacles"]) == (0, "clean")
    assert 0 < summary["failures"] < 30


@pytest.mark.parametrize(
    ("word", "concurrency"),
    [("seed=0", 8), ("workers=1", 1), ("controller.backend=jax", 1), ("controller.isolate=false", 1)],
)
def test_a_racer_in_python_shares_the_cores_unless_it_is_told_not_to(folder, word, concurrency):
    racer = system(f"controller={folder}/odd.py:Cruiser", "controller.method=step", word)
    assert racer.concurrency == concurrency


def test_a_slow_racer_drives_on_until_it_meets_the_obstacle(folder):
    words = [f"controller={folder}/odd.py:Cruiser", "ev.count=1", "prior=uniform", "controller.isolate=false"]
    slow = system(
        *words
    )  # At 1.5 m/s of a planned 6, it is 7.5 m into a run-up of 9.6 when the window closes.
    line, beside = slow.course.line[20], 1.3 * slow.course.normal[20]
    ev = np.array([[line], [line + beside]])
    results = slow.simulate(ev, np.zeros(2))
    assert results.outcome(0).tolist() == [Outcome.FAILED, Outcome.PASSED]
    assert results.details["cause"].tolist() == ["collision", ""]
    trace = slow.trace(ev, np.zeros(2))
    touching = slow.radius + slow.car.length / 2
    assert np.linalg.norm(trace["position"][0, trace["moment"][0]] - line) == pytest.approx(touching, abs=0.1)
    assert slow.facts()["driven_speed"] == pytest.approx(1.5, abs=0.05)
    unasked = system(*words, "system.requirements.progress=null").simulate(ev[:1], np.zeros(1))
    assert (unasked.outcome(0)[0], unasked.details["cause"][0]) == (Outcome.UNCONVERGED, "too_slow")


@pytest.mark.parametrize("speed", [0, 0.8])
def test_a_racer_that_stops_or_crawls_fails(folder, speed):
    words = ["ev.count=1", "prior=uniform", "controller.isolate=false", f"controller.params.speed={speed}"]
    racer = system(f"controller={folder}/odd.py:Cruiser", *words)
    results = racer.simulate(racer.course.line[[20]][None], np.zeros(1))
    assert (results.outcome(0)[0], results.details["cause"][0]) == (Outcome.FAILED, "stall")
    assert results.cost[0] == pytest.approx(0.2 * 6 - speed, abs=0.25)
    assert racer.facts()["driven_speed"] == pytest.approx(speed, abs=0.05)


@pytest.mark.parametrize("backend", ["python", "jax"])
def test_what_a_controller_does_after_a_crash_cannot_undo_it(folder, backend):
    words = ["system=acc", "prior=bounds", f"controller.backend={backend}", "controller.isolate=false"]
    follower = system(f"controller={folder}/odd.py:lost_in_a_crash", *words)
    ev = np.zeros((1, len(follower.space.low)))
    ev[0, :3] = 50.5, 20, 10  # It closes at 10 m/s, and so hits after 5 s.
    results = follower.simulate(ev, np.zeros(1))
    assert (results.outcome(0)[0], results.details["impact_speed"][0]) == (Outcome.FAILED, pytest.approx(10))


def test_a_racer_that_cannot_lap_or_that_hits_the_wall_passes_no_gate(folder, tmp_path):
    racer = (f"controller={folder}/odd.py:Cruiser", "controller.isolate=false", "ev.count=1", "prior=uniform")
    search = ("sampler=random", "budget=2", "analysis.budget=0", "report=brief", "gate=true")
    wild = (*racer, "controller.params.speed=12")  # far too fast for the bends
    assert "left the track" in system(*wild, "system.requirements.progress=null").incidents()[Outcome.FAILED]
    status, summary, _ = run(tmp_path / "a", *wild, *search, "system.requirements.on_track=null")
    assert (status, summary["unconverged"], summary["errors"]) == (3, 2, 0)
    assert "2 ended in a contact that no requirement forbids" in verdict(summary)
    assert "system.speed" not in verdict(summary)
    assert "Set system.speed" in verdict(summary | {"unconverged_causes": {"too_slow": 2}})


def test_a_racer_that_ends_its_process_after_hitting_the_wall_has_failed(folder, tmp_path):
    words = [f"controller={folder}/odd.py:Reckless", *SCANNING, "workers=1", "gate=true"]
    status, summary, _ = run(
        tmp_path, *words, "sampler=random", "budget=4", "analysis.budget=0", "report=brief"
    )
    assert (status, summary["failures"], summary["errors"]) == (1, 4, 0)


def test_driving_through_an_obstacle_fails_though_it_keeps_to_the_reference(folder):
    blind = system("system=sqp", f"controller={folder}/odd.py:Straight", "controller.isolate=false")
    ev = np.array([[[0, 3.0], [0, 0]], [[0, 1.0], [0, 0]]])
    results = blind.simulate(ev, np.zeros(2))
    assert results.details["cause"][0] == "collision"
    assert results.outcome(1.5).tolist() == [Outcome.FAILED, Outcome.PASSED]
    nearest = np.linalg.norm(blind.trace(ev, np.zeros(2))["position"][0] - [0, 3], axis=1).min()
    assert results.details["robustness.no_collision"][0] == pytest.approx(nearest - 0.499)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Raises", r'(?s)odd\.py", line.*ZeroDivisionError'),
        ("Infinite", "not a finite"),
        ("Forgetful", "two numbers"),
    ],
)
def test_a_controller_that_misbehaves_is_an_error_and_never_a_pass(folder, name, message):
    words = ("system=lqr", f"controller={folder}/odd.py:{name}", "controller.isolate=false")
    results = system(*words).simulate(CIRCLE, np.zeros(1))
    assert np.isnan(results.cost[0])
    assert re.search(message, results.details["message"][0])


def test_a_controller_that_ends_its_process_is_an_error(folder, tmp_path):
    words = ["system=lqr", "prior=fourier", f"controller={folder}/odd.py:Exits", "gate=true", "report=brief"]
    status, summary, stored = run(tmp_path, *words, "sampler=random", "budget=1")
    assert (status, summary["errors"]) == (3, 1)
    assert "exit status 0" in stored["message"][0]


def test_wrong_uses_are_explained(folder, capsys):
    words = ["system=lqr", "prior=fourier", f"controller={folder}/odd.py:Raises", "controller.isolate=false"]
    assert main(["run", *words, "sampler=ula2"]) == 2
    assert "needs gradients" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"controller\.backend=python"):
        system(*words, "controller.backend=jax").prepare(gradient=False)
    with pytest.raises(InputError, match="unexpected keyword argument 'typo'"):
        system(*words, "controller.params.typo=1").prepare(gradient=False)
    blind = system("system=lqr", f"controller={folder}/odd.py:Blind", "controller.isolate=false")
    assert "controller.beams=" in blind.simulate(CIRCLE, np.zeros(1)).details["message"][0]


def test_a_controller_that_is_started_again_keeps_its_imports(tmp_path):
    (tmp_path / "gains.py").write_text("BRAKE = -8.0")
    (tmp_path / "late.py").write_text("def brake(*seen):\n    import gains\n    return gains.BRAKE")
    words = ["system=acc", "prior=bounds", "controller.isolate=false"]
    follower = system(f"controller={tmp_path}/late.py:brake", *words)
    ev = np.zeros((1, len(follower.space.low)))
    ev[0, :3] = 50, 20, 10
    first = follower.simulate(ev, np.zeros(1)).cost
    follower.close()
    assert follower.simulate(ev, np.zeros(1)).cost == first
