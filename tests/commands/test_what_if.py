"""What-ifs on a simulator whose signal is known: level = height + wind(t), and 1 more on a wet road."""

import json
from pathlib import Path

import numpy as np
import pytest
from workflows import falsify, project, rows  # noqa: F401

import falsify as library

MODEL = """\
import numpy as np
def simulate(height, road, gear, doors, wind, seed):
    time = np.arange(3.0)
    extra = (road == "<wet>") + 1e-3 * (seed % 10)
    return {"time": time, "level": height + wind(time) + extra}
"""
SETTINGS = """\
system:
  name: simulator
  simulate: model.py:simulate
  isolate: false
  inputs: {height: [0, 1], road: {choices: [dry, <wet>]}, gear: 2, doors: {low: 2, high: 5, integer: true}}
  requirements: {low: always level < 2}
ev: {name: signal, duration: 3, signals: {wind: {low: 0, high: 1, points: 3, interpolation: hold}}}
sampler: {name: random}
budget: 30
"""


@pytest.fixture
def failed():
    Path("model.py").write_text(MODEL)
    Path("falsify.yaml").write_text(SETTINGS)
    assert falsify("run", "out=run", "report=brief") == 0
    return np.load("run/evaluations.npz")["failed"]


def test_a_changed_failure_that_passes_is_traced_and_fixes_nothing(failed):
    number = failed.argmax()
    words = ("input.height=0.5", "input.road=dry", "input.wind=0.25", "input.wind[1]=-1", "noise_seed=13")
    assert falsify("replay", "source=run", f"ids=[{number}]", *words, "out=a") == 1
    assert [row["change"] for row in rows("a/replay.csv")] == ["still failing"]
    original, changed = rows("a/what_if.csv")
    assert (original["outcome"], changed["outcome"]) == ("failed", "passed")
    assert changed["detail"] == "out of range: wind is below 0"
    trace = rows(f"a/traces/{number}_changed.csv")
    assert [float(row["level"]) for row in trace] == pytest.approx([0.753, -0.497, 0.753])
    page = Path("a/report.html").read_text()
    assert page.count("data:image/png") == 2
    assert "<wet>" not in page


def test_a_pass_that_is_changed_to_fail_fails_the_gate(failed):
    changes = {"height": 1, "road": "<wet>", "wind": [0, 0.5, 0], "noise_seed": 0}
    replay = library.replay("run", ids=[int(failed.argmin())], input=changes, out="a")
    assert [row["cost"] for row in replay.table("what_if.csv")][1] == 0.5
    assert json.loads(Path("a/replay.json").read_text())["reason"] == "A changed scenario failed."
    assert (replay.status, replay.rows[0]["change"]) == (1, "still passing")


@pytest.mark.exhaustive
def test_a_sweep_tries_each_value(failed):
    assert falsify("replay", "-m", "source=run", f"ids=[{failed.argmax()}]", "input.height=0,1", "out=a") == 1
    assert [float(rows(f"a/{job}/what_if.csv")[1]["input.height"]) for job in (0, 1)] == [0, 1]


def test_a_change_that_means_nothing_is_refused(failed, capsys):
    for word, message in {
        "input.hieght=1": "Did you mean 'height'",
        "input.road=icy": "none of its choices",
        "input.gear=3": "system.inputs.gear=3",
        "input.doors=2.5": "whole number",
        "input.wind=[1,2]": "takes 3 values",
        "input.height=nan": "finite number",
    }.items():
        assert falsify("replay", "source=run", "ids=[0]", word, "out=a") == 2
        assert message in capsys.readouterr().err
    assert not Path("a").exists()
