"""Targets of the user's own."""

import json

import exports
import pytest

import falsify
from falsify.cli.main import main
from falsify.export.target import Target

MINE = """
import json

from falsify.export.target import Target


class Mine(Target):
    vehicle = "f1tenth"

    def write(self, export, folder):
        scenario = export.scenario
        world = {"car": scenario.start, "cones": scenario.obstacles, "seconds": scenario.duration}
        (folder / "world.json").write_text(json.dumps(world))

    def instructions(self, export):
        return "<li>Load <code>world.json</code> in the simulator.</li>"
"""
FULL_SIZE = MINE.replace("f1tenth", "full_size")


def deploy(source, target):
    return main(["deploy", f"source={source}", "trials=10", "count=1", f"target={target}", "out=out"])


def test_a_class_in_a_file_gets_controls_likelihoods_the_sheet_and_a_score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.py").write_text(MINE)
    assert deploy(exports.race_run(), "my.py:Mine") == 0
    (failure,), (control,) = tmp_path.glob("out/failure_*"), tmp_path.glob("out/control_*")
    for folder in (failure, control):
        scenario = exports.scenario(folder)
        assert scenario == exports.scenario(exports.race() / folder.name) | {
            "target": "Mine",
            "project": str(tmp_path),
        }
        assert json.loads((folder / "world.json").read_text())["cones"] == scenario["obstacles"]
    assert "<li>Load <code>world.json" in (failure / "sheet.html").read_text(encoding="utf-8")
    assert falsify.score(failure, log=failure / "trajectory.csv").outcome == "failed"


def test_an_installed_package_offers_a_target_by_name(tmp_path, monkeypatch):
    (record := tmp_path / "site/track_lab-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: track_lab\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[falsify.targets]\nlab = track_lab:Mine\n")
    (tmp_path / "site/track_lab.py").write_text(FULL_SIZE)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.chdir(tmp_path)
    assert deploy(exports.lane_run(), "lab") == 0
    assert exports.scenario(tmp_path / "out/failure_0")["target"] == "lab"


def test_python_gives_the_class_itself_which_cannot_change_an_export(tmp_path):
    class Careless(Target):
        vehicle = "full_size"

        def write(self, export, folder):
            (folder / "where").write_text(str(export.location))
            export.trajectory.clear()

    failure = falsify.deploy(exports.lane_run(), target=Careless, trials=10, out=tmp_path).folders[0]
    assert (exports.scenario(failure)["target"], (failure / "where").read_text()) == (
        "Careless",
        str(failure),
    )


@pytest.mark.parametrize(
    ("code", "target", "message"),
    [
        (FULL_SIZE.replace("dumps", "dump_"), "my.py:Mine", "my.py, line 13)"),
        (FULL_SIZE.replace("return ", ""), "my.py:Mine", "instructions must return text"),
        (FULL_SIZE.replace("def write", "def save"), "my.py:Mine", "abstract method"),
        (FULL_SIZE.replace("(Target)", ""), "my.py:Mine", "subclass of falsify.Target"),
        (FULL_SIZE.replace("vehicle", "car"), "my.py:Mine", "needs the attribute `vehicle`"),
        (MINE, "my.py:Mine", "this run needs full_size"),
        (MINE, "my.py", "FILE.py:NAME"),
        (MINE, "mine", "Use target=openscenario"),
    ],
    ids=range(8),
)
def test_a_faulty_target_gets_one_message_and_no_folder(tmp_path, monkeypatch, capsys, code, target, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.py").write_text(code)
    assert deploy(exports.lane_run(), target) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
