"""`falsify drive`, in a stand-in for the F1Tenth gym."""

import json
import shutil
import sys
from itertools import count
from pathlib import Path

import exports
import pytest
import stand_in_gym

import falsify
from falsify.cli.main import main
from falsify.commands import drive as command
from falsify.export import folders
from falsify.export.installed_gym import Gym

FORMAT_1 = Path(__file__).parents[1] / "data/format_1/exports"
MINE = """
import os, sys, time

class Mine:
    steer = 0.0
    def __init__(self, setup, how): self.how = how
    def reset(self, seen): return 0
    def step(self, memory, seen):
        if seen["step"] > 3:
            exec(self.how)
        return (self.steer, 0.0), memory
"""


@pytest.fixture(autouse=True)
def gym(tmp_path, monkeypatch):
    made = stand_in_gym.install(monkeypatch, tmp_path / "site")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)
    return made


def drive(source, *words):
    return main(["drive", f"source='{source}'", "report=brief", *words])


def pair(tmp_path):
    for name in ("failure_0", "control_0"):
        shutil.copytree(exports.race() / name, tmp_path / "pair" / name)
    return tmp_path / "pair"


def test_a_failure_recurs_and_its_log_scores_the_same_on_its_own(tmp_path):
    drives = falsify.drive(pair(tmp_path), out="out")
    assert [(row["scenario"], row["outcome"], row["crashed"]) for row in drives.rows] == [
        ("control_0", "passed", False),
        ("failure_0", "failed", True),
    ]
    assert (drives.status, falsify.load("out").summary["failures"]["failed"]) == (1, 1)
    with pytest.raises(AssertionError, match="1 of 2 scenarios failed"):
        drives.assert_passed()
    assert 'href="failure_0/report.html"' in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    again = falsify.score("pair/failure_0", log="out/failure_0/log.csv", out="again").summary
    assert again["time"] == pytest.approx(falsify.load("out/failure_0").summary["time"], abs=0.011)
    assert drive("pair", "out=out") == 2  # A finished folder is no evidence about today's controller.


def test_an_export_of_format_1_is_driven_with_a_controller_of_today():
    words = (f"controller={exports.root() / 'blind.py'}:Blind", "controller.backend=jax")
    assert drive(FORMAT_1, *words, "controller.isolate=false", "out=out") == 1
    assert falsify.load("out").summary["failures"]["failed"] == 1


@pytest.mark.exhaustive
def test_an_export_of_format_1_is_driven_with_its_stored_controller():
    assert drive(FORMAT_1 / "control_6") == 0


def test_a_car_that_parks_beyond_the_finish_has_not_passed(tmp_path, monkeypatch):
    scenario = exports.scenario(folder := pair(tmp_path) / "control_0")
    (folder / "scenario.json").write_text(json.dumps(scenario | {"finish": 1.0}))
    step, steps = Gym.step, count()
    monkeypatch.setattr(
        Gym, "step", lambda self, steer, speed, grip: step(self, steer, speed * (next(steps) < 200), grip)
    )
    assert drive(folder, "out=out") == 3
    assert falsify.load("out").rows[0]["cause"] == "the car stands still"


@pytest.mark.parametrize(
    ("how", "outcome"),
    [
        ("1/0", "errored"),
        ("sys.exit(0)", "errored"),
        ("self.steer=1e999-1e999", "errored"),
        pytest.param("pass", "undecided", marks=pytest.mark.exhaustive),
    ],
)
def test_a_controller_that_raises_exits_or_stands_still_never_passes(how, outcome):
    words = ("controller=mine.py:Mine", f"controller.params.how='{how}'", "controller.isolate=false")
    assert drive(exports.race() / "control_0", *words, "out=out") == 3
    assert (row := falsify.load("out").rows[0])["outcome"] == outcome
    if "steer" in how:
        assert row["error"] == "After 0.20 s the controller's action is not a finite number."


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("how", "message"), [("time.sleep(99)", "No answer after 5 s"), ("os._exit(0)", "died")]
)
def test_a_controller_that_hangs_or_ends_its_process_is_an_error(how, message):
    words = (
        "controller=mine.py:Mine",
        f"controller.params.how='{how}'",
        f"timeout={5 if 'sleep' in how else 60}",
    )
    assert drive(exports.race() / "control_0", *words, "out=out") == 3
    assert message in falsify.load("out").rows[0]["error"]


def interrupt_at(name, monkeypatch):
    record = command._record

    def interrupted(folder, entry, *more):
        if entry.name == name:
            monkeypatch.setattr(command, "_record", record)
            raise KeyboardInterrupt
        return record(folder, entry, *more)

    monkeypatch.setattr(command, "_record", interrupted)


def test_the_same_command_carries_on_after_checking_one_finished_drive(tmp_path, monkeypatch, gym):
    interrupt_at("failure_2", monkeypatch)
    assert drive(exports.race()) == 130
    (out,) = tmp_path.glob("outputs/*")
    assert (len(falsify.load(out).rows), falsify.load(out).summary["status"]) == (3, 3)
    assert drive(exports.race(), f"out={out}", "controller.params.caution=1") == 2
    gym.clear()
    assert drive(exports.race()) == 1
    assert [env.name for env in gym] == ["control_0_map", "failure_2_map"]
    assert [row["outcome"] for row in falsify.load(out).rows] == ["passed", "failed"] * 2


def test_nothing_is_carried_on_after_a_module_of_the_controller_has_changed(tmp_path, monkeypatch, capsys):
    (tmp_path / "mine.py").write_text(f"import my_gains\n{MINE}")
    (tmp_path / "my_gains.py").write_text("GAIN = 1")
    words = ("controller=mine.py:Mine", "controller.params.how='1/0'", "controller.isolate=false", "out=out")
    interrupt_at("failure_0", monkeypatch)
    assert drive(exports.race(), *words) == 130
    (tmp_path / "my_gains.py").write_text("GAIN = 2")
    assert drive(exports.race(), *words) == 2
    assert "have changed" in capsys.readouterr().err


@pytest.mark.exhaustive
def test_an_old_pass_is_not_kept_after_a_change_that_no_file_shows(tmp_path, monkeypatch):
    interrupt_at("failure_0", monkeypatch)
    assert drive(pair(tmp_path), "out=out") == 130
    step = Gym.step
    monkeypatch.setattr(Gym, "step", lambda self, steer, *more: step(self, 0.0, *more))
    assert drive("pair", "out=out") == 1
    assert [row["outcome"] for row in falsify.load("out").rows] == ["failed", "failed"]


def without_map():
    return shutil.copytree(FORMAT_1, "bare", ignore=shutil.ignore_patterns("*_map.*"))


@pytest.mark.parametrize(
    ("source", "word", "message"),
    [
        (exports.race, "branch=v1.0.0", "is not installed"),
        (exports.race, "controller=lqr", "does not fit system=mppi"),
        (exports.race, "controller.speed=1", "controller.params.speed"),
        (exports.race, "controller=nowhere.py:Mine", "nowhere.py"),
        (exports.race_run, "seed=0", "has no scenario.json"),
        (without_map, "seed=0", "has no map for the gym"),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(tmp_path, capsys, monkeypatch, source, word, message):
    monkeypatch.setitem(sys.modules, "f1tenth_gym", None)
    assert drive(source(), word, *["controller.isolate=false"] * word.endswith("Mine")) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "outputs").exists()


@pytest.mark.exhaustive
def test_an_interrupted_deploy_keeps_the_pairs_that_it_finished(tmp_path, monkeypatch):
    write = folders.write_folder

    def until_interrupted(folder, *more, **named):
        if folder.name == "control_2":
            raise KeyboardInterrupt
        write(folder, *more, **named)

    monkeypatch.setattr(folders, "write_folder", until_interrupted)
    assert main(["deploy", f"source={exports.race_run()}", "trials=10", "ids=[0,2]", "out=out"]) == 130
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"failure_0", "control_0", "exports.csv"}
    assert [row["folder"] for row in falsify.load("out").rows] == ["failure_0", "control_0"]
