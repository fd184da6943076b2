"""The user's own controller, on each built-in system. The examples are the manual's."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import run, system

from falsify.cli.main import main
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome

MANUAL = (Path(__file__).parents[2] / "docs/controllers.md").read_text(encoding="utf-8")
CIRCLE = 12 * np.stack([np.sin(np.arange(100) / 24), 1 - np.cos(np.arange(100) / 24)], axis=1)[None]
ODD = """
import numpy as np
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
    python, compiled = system(*words), system(*words, "controller.backend=jax")
    assert (python.differentiable, compiled.differentiable) == (False, True)
    cost = python.simulate(CIRCLE, np.zeros(1)).cost
    assert cost < 20
    assert compiled.simulate(CIRCLE, np.zeros(1)).cost == pytest.approx(cost, rel=1e-2)
    assert system(*words, "controller.params.gain=-1").simulate(CIRCLE, np.zeros(1)).cost > 200


def test_the_manuals_lidar_controller_laps_the_oval_and_is_falsified(folder, tmp_path):
    words = [
        f"controller={folder}/gap.py:FollowTheGap",
        "controller.beams=108",
        "system.speed=3",
        "prior=uniform",
    ]
    status, summary, _ = run(tmp_path, *words, "sampler=random", "budget=60", "analysis.budget=0")
    assert (status, summary["system"]["lap_without_obstacles"]) == (0, "clean")
    assert 0 < summary["failures"] < 30


def test_a_racer_too_slow_to_reach_the_obstacle_has_not_passed(folder, tmp_path, capsys):
    words = [f"controller={folder}/odd.py:Cruiser", "ev.count=1", "prior=uniform"]
    slow = system(*words)
    on_line = slow.course.line[[20]][None]
    results = slow.simulate(on_line, np.zeros(1))
    assert (results.outcome(0)[0], results.details["cause"][0]) == (Outcome.UNCONVERGED, "too_slow")
    assert system(*words, "system.speed=1.5").simulate(on_line, np.zeros(1)).outcome(0)[0] == Outcome.FAILED
    _, summary, _ = run(tmp_path, *words, "sampler=random", "budget=4", "report=brief", "system.reverse=true")
    assert "system.speed to what the controller drives: about 1.5" in capsys.readouterr().out
    assert (slow.facts()["direction"], summary["system"]["direction"]) == ("counter-clockwise", "clockwise")


def test_driving_through_an_obstacle_fails_though_it_keeps_to_the_reference(folder):
    blind = system("system=sqp", f"controller={folder}/odd.py:Straight")
    results = blind.simulate(np.array([[[0, 3.0], [0, 0]], [[0, 1.0], [0, 0]]]), np.zeros(2))
    assert results.details["cause"][0] == "collision"
    assert results.cost[0] > results.cost[1] + 1.5


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Raises", r"ZeroDivisionError.*odd\.py, line"),
        ("Infinite", "not a finite"),
        ("Forgetful", "two numbers"),
    ],
)
def test_a_controller_that_misbehaves_is_an_error_and_never_a_pass(folder, name, message):
    results = system("system=lqr", f"controller={folder}/odd.py:{name}").simulate(CIRCLE, np.zeros(1))
    assert np.isnan(results.cost[0])
    assert re.search(message, results.details["message"][0])


def test_wrong_uses_are_explained(folder, capsys):
    words = ["system=lqr", "prior=fourier", f"controller={folder}/odd.py:Raises"]
    assert main(["run", *words, "sampler=ula2"]) == 2
    assert "needs gradients" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"controller\.backend=python"):
        system(*words, "controller.backend=jax").prepare(gradient=False)
    with pytest.raises(InputError, match=r"unexpected keyword argument 'typo'.*include: action\."):
        system(*words, "controller.params.typo=1")
    blind = system("system=lqr", f"controller={folder}/odd.py:Blind")
    assert "controller.beams=" in blind.simulate(CIRCLE, np.zeros(1)).details["message"][0]
