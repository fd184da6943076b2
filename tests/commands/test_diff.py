"""Two checkouts whose rates are known: `soft` fails where speed > its limit, and `pad` where wind > its limit."""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from junitparser import JUnitXml
from workflows import falsify, project, rows  # noqa: F401

import falsify as library

MODEL = """\
import json, limits
def simulate(speed, wind, unread, armed=1):
    pad = json.load(open("pad.json"))
    return {"time": [0, 1], "impact": [speed - limits.SOFT] * 2, "off": [wind - pad] * 2, "on": [1.0 * armed] * 2}
"""
SETTINGS = """\
system:
  name: simulator
  simulate: model.py:simulate
  isolate: false
  inputs: {speed: [0, 1], wind: [0, 1], unread: [0, 1]}
  requirements: {soft: always (on > 0 -> impact < 0), pad: always off < 0}
"""
QUICK = ("sampler=random", "budget=60")


def checkout(name, soft=0.9, pad=0.6, settings=SETTINGS, model=MODEL):
    Path(name).mkdir()
    files = {"model.py": model, "limits.py": f"SOFT = {soft}", "pad.json": str(pad), "falsify.yaml": settings}
    for file, text in files.items():
        Path(name, file).write_text(text)


@pytest.fixture(autouse=True)
def old(project, monkeypatch):  # noqa: F811
    monkeypatch.setattr("falsify.report.diff.MOST_DRAWN", 0)  # Pictures take most of the time.
    checkout("old")


def test_one_requirement_gets_worse_while_the_total_improves(monkeypatch):
    monkeypatch.setattr("falsify.report.diff.MOST_DRAWN", 1)
    checkout("new", soft=0.75, pad=0.99)
    assert falsify("diff", "old=old/falsify.yaml", "new=new", "budget=200", "out=d") == 1
    found = json.loads(Path("d/diff.json").read_text())
    soft, pad = found["requirements"].values()
    assert (soft["verdict"], pad["verdict"], found["total"]["verdict"]) == ("worse", "better", "better")
    assert soft["low"] < 0.15 < soft["high"]
    assert pad["low"] < -0.39 < pad["high"]
    assert (soft["mended"], pad["broken"], found["scenarios"]) == (0, 0, 200)
    assert (list(soft["where"]["broken"]), list(pad["where"]["mended"])) == (["speed"], ["wind"])
    speeds = [float(row["input.speed"]) for row in rows("d/diff.csv") if row["change"] == "broken"]
    assert len(speeds) == soft["broken"]
    assert 0.75 <= min(speeds) < max(speeds) <= 0.9
    (suite,) = JUnitXml.fromfile("d/junit.xml")
    assert [(case.name, case.is_passed) for case in suite] == [("soft", False), ("pad", True)]
    assert "data:image/png" in Path("d/report.html").read_text()
    _, folder, _, _, *words = shlex.split(found["repeat"])
    os.chdir(folder)
    assert falsify(*words[:-1], "out=again") == 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("new.system.requirements.pad='always off < 5'", "'pad' was changed"),
        ("~new.system.requirements.pad", "'pad' was removed"),
        ("new.system.threshold=5", "'soft' was changed"),
        ("new.system.requirements.more='always off < -0.3'", "'more' is new and fails"),
        ("new.system.kwargs.armed=0", "premise of 'soft' no longer holds"),
        ("new.system.kwargs.armed=broken", "errored in the new version"),
    ],
)
def test_a_version_that_is_judged_more_leniently_neither_passes_nor_is_better(change, reason):
    assert falsify("diff", "old=old", "new=old", change, *QUICK, "out=d") == 3
    found = library.load("d")
    assert reason in found.summary["reason"]
    assert "better" not in [each["verdict"] for each in found.requirements.values()]
    assert JUnitXml.fromfile("d/junit.xml").errors


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("new.system.inputs.speed=[0,0.5]", "the input speed has another range"),
        ("new.system.constraints='speed < 0.99'", "draw different scenarios"),
        ("new.system.inputs.armed=[0,1]", "only the new one has the input armed"),
        ("new.seed=1", "no effect"),
        ("time_limit=5", "no effect"),
        ("new=nowhere", "does not exist"),
        ("new=.", "holds no falsify.yaml"),
    ],
)
def test_versions_that_cannot_be_paired_are_refused(word, message, capsys):
    assert falsify("diff", "old=old", "new=old", word, "out=d") == 2
    assert message in capsys.readouterr().err
    assert not Path("d").exists()


def test_a_dropped_signal_is_refused_with_its_version(capsys):
    checkout("new", model=MODEL.replace('"off"', '"renamed"'))
    assert falsify("diff", "old=old", "new=new", *QUICK) == 2
    assert "In the new version: In requirement 'pad'" in capsys.readouterr().err


def test_a_budget_too_small_for_the_test_passes_no_version_that_always_fails():
    checkout("new", soft=-1, pad=-1)
    assert falsify("diff", "old=old", "new=new", "budget=2", "out=d") == 3
    assert "Raise the budget" in library.load("d").summary["reason"]
    assert falsify("diff", "old=old", "new=old", "budget=2") == 0


@pytest.mark.parametrize(("installed", "folder"), [("old", "lib"), ("new", "lib"), ("third", "src")])
def test_each_checkout_imports_its_own_copy_of_an_installed_package(installed, folder, monkeypatch):
    checkout("new", soft=0.1)
    checkout("third")
    for name in ("old", "new", "third"):
        Path(name, folder).mkdir()
        Path(name, "limits.py").rename(Path(name, folder, "limits.py"))
    monkeypatch.syspath_prepend(Path(installed, folder).absolute())
    assert falsify("diff", "old=old", "new=new", *QUICK) == 1


def test_shorter_episodes_are_not_a_better_policy(capsys):
    Path("left.py").write_text("def act(observation):\n    return 0\n")
    words = ("system=gymnasium", "system.env=CartPole-v1", "system.policy=left.py:act")
    words += ("disturbances.action_delay=[0,0.1]",)
    assert falsify("diff", *words, "system.requirements='always reward > 0'", "new.system.steps=5") == 2
    assert "system.steps is None in the old one and 5" in capsys.readouterr().err


def test_a_run_stands_for_its_settings_until_its_code_changes(capsys):
    os.chdir("old")
    assert falsify("run", *QUICK, "report=brief", "out=run") == 0
    assert falsify("diff", "old=run", *QUICK, "out=same") == 0
    assert library.load("same").summary["identical"]
    Path("limits.py").write_text("SOFT = 0.1")
    assert falsify("diff", "old=run", *QUICK) == 2
    assert "have changed since" in capsys.readouterr().err


def test_two_functions_and_the_same_seed_give_the_same_results():
    versions = (lambda x: x[0] - 0.5, lambda x: x[0] - 0.9)
    first, second = (
        library.diff(*versions, low=[0, 0], high=[1, 1], isolate=False, budget=100) for _ in "ab"
    )
    first.assert_passed()
    assert first.requirements["cost"]["verdict"] == "better"
    assert np.array_equal(*(np.load(found.path / "diff.npz")["ev"] for found in (first, second)))


@pytest.mark.exhaustive
def test_a_worker_that_replaces_a_crashed_one_runs_its_own_version():
    crash = "    speed < 0.9 or __import__('os')._exit(1)\n    pad ="
    checkout(
        "new",
        pad=0.99,
        model=MODEL.replace("    pad =", crash),
    )
    assert falsify("diff", "old=old", "new=new", "system.isolate=true", "workers=2", *QUICK, "out=d") == 3
    found = np.load("d/diff.npz")
    assert np.array_equal(found["new.outcome"] == "errored", found["ev"][:, 0] >= 0.9)
