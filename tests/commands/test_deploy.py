import csv
import subprocess
import sys
from html.parser import HTMLParser

import exports
import numpy as np
import pytest
import shapely

import falsify
from falsify.cases.following.export import FollowingOnTarget
from falsify.cases.racing.readers.track import read_track
from falsify.cli.main import main
from falsify.export import folders
from falsify.export.atomic import publishing


def index(out):
    with (out / "exports.csv").open() as file:
        return list(csv.DictReader(file))


def clearance(folder):
    """By Shapely, at the trajectory's rows."""
    driven, obstacles = exports.table(folder / "trajectory.csv"), exports.scenario(folder)["obstacles"]
    cars = [exports.body(row["x"], row["y"], row["heading"]) for row in driven]
    assert all(map(exports.LANE.contains, cars))
    return np.min([shapely.distance(cars, shapely.Point(x, y)) - r for x, y, r in obstacles], axis=0)


def deploy(source, out, *words):
    return main(["deploy", f"source={source}", "trials=10", *words, f"out={out}"])


def test_only_what_still_fails_and_can_be_avoided_is_exported():
    out = exports.race()
    names = {"failure_0", "control_0", "failure_2", "control_2", "exports.csv"}
    assert {path.name for path in out.iterdir()} == names
    skipped = {row["id"]: row["note"] for row in index(out) if row["role"] == "skipped"}
    assert skipped.keys() == {"3", "4"}
    assert "no driver could pass" in skipped["4"]


@pytest.mark.parametrize("row", [0, 2])
def test_from_rest_a_failure_hits_its_obstacle_and_its_control_does_not(row):
    folder, other = (exports.race() / f"{role}_{row}" for role in ("failure", "control"))
    failure, control = exports.scenario(folder), exports.scenario(other)
    assert [(s["id"], s["role"], s["expected"]["outcome"]) for s in (failure, control)] == [
        (row, "failure", "failed"),
        (row, "control", "passed"),
    ]
    planted = list(exports.OBSTACLES.values())[row]
    assert np.allclose(failure["obstacles"], np.column_stack([planted, [exports.RADIUS] * 2]), atol=1e-6)
    assert 0 < np.linalg.norm(np.subtract(control["obstacles"], failure["obstacles"]), axis=1).max() < 1
    assert control["start"] == failure["start"]
    assert (failure["expected"]["likelihood"]["share"], control["expected"]["likelihood"]["share"]) == (1, 0)

    driven, gaps = exports.table(folder / "trajectory.csv"), clearance(folder)
    assert list(driven[0]) == pytest.approx([0, *failure["start"], 0], abs=1e-5)
    assert gaps[0] > 3
    assert driven["time"][np.argmax(gaps < 0)] == pytest.approx(failure["expected"]["time"], abs=0.051)
    assert driven["speed"][np.argmax(gaps < 0)] == pytest.approx(3, abs=0.2)  # The run-up was long enough.
    assert clearance(other).min() > 0.05


def test_the_placements_are_those_of_the_map_from_the_sheets_origin():
    folder = exports.race() / "failure_2"
    scenario = exports.scenario(folder)
    x, y, angle = scenario["frame"]["origin"]
    with (folder / "placement.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    places = [complex(x, y) + complex(float(r["x"]), float(r["y"])) * np.exp(1j * angle) for r in rows]
    points = np.column_stack([np.real(places), np.imag(places)])
    assert np.allclose(points[:3], np.array([scenario["start"], *scenario["obstacles"]])[:, :2], atol=2e-3)
    assert "1.20 m from the left edge, 1.00 m from the right" in rows[1]["note"]
    assert shapely.distance(exports.LANE.boundary, shapely.points(points[3:])).max() < 0.01


def test_the_sheet_states_the_outcome_and_keeps_paths_as_text():
    parser, texts, tags = HTMLParser(), [], []
    parser.handle_data, parser.handle_starttag = texts.append, lambda tag, _: tags.append(tag)
    parser.feed(page := (exports.race() / "failure_0" / "sheet.html").read_text(encoding="utf-8"))
    assert all(
        words in "".join(texts) for words in ("hits an obstacle", "100% failed", "R&D <1>", "control_0")
    )
    assert "<1>" not in page
    assert tags.count("img") == 1


def test_named_failures_are_exported_alone_or_explained(tmp_path, capsys):
    assert deploy(exports.race_run(), tmp_path / "a", "ids=[3,2]", "location=/sim_ws/maps") == 0
    assert "Not 3: it no longer fails on the target" in capsys.readouterr().out
    assert [row["folder"] for row in index(tmp_path / "a")] == ["failure_2", "control_2", ""]
    assert "map_path: /sim_ws/maps/failure_2/failure_2_map" in (tmp_path / "a/failure_2/sim.yaml").read_text()


def test_a_type_is_judged_on_the_target(tmp_path, capsys):
    assert deploy(exports.race_run(), tmp_path / "a", "type=Type-2", "select=worst") == 2
    assert "for 2, it is not Type-2 on the target" in capsys.readouterr().err
    assert not (tmp_path / "a").exists()


@pytest.mark.exhaustive
def test_the_worst_path_fails_by_its_own_cost_and_the_one_that_the_car_can_follow_is_left_out():
    out = exports.path("f1tenth")
    assert [(row["id"], row["role"]) for row in index(out)] == [
        ("1", "failure"),
        ("1", "control"),
        ("2", "skipped"),
    ]
    for role, fails in (("failure", True), ("control", False)):
        scenario, driven = (
            exports.scenario(out / f"{role}_1"),
            exports.table(out / f"{role}_1/trajectory.csv"),
        )
        _, x, y = np.transpose(scenario["reference"])
        cost = np.sum((driven["x"][-100:] - x) ** 2 + (driven["y"][-100:] - y) ** 2)
        assert scenario["expected"]["cost"] == pytest.approx(cost, rel=1e-3, abs=1e-4)
        assert (cost > scenario["threshold"]) == fails
        assert driven["speed"][[0, -100]] == pytest.approx([0, 5 * scenario["scale"]], abs=0.03)


def test_on_a_small_floor_everything_is_shrunk_until_it_lies_inside(tmp_path):
    assert deploy(exports.path_run(), tmp_path, "ids=1", "floor=[3.1,2.8]") == 0
    assert (tmp_path / "failure_1").is_dir()
    for folder in tmp_path.glob("*_1"):
        scenario, driven = exports.scenario(folder), exports.table(folder / "trajectory.csv")
        x, y, angle = scenario["frame"]["origin"]
        floor = shapely.affinity.rotate(shapely.box(x, y, x + 3.1, y + 2.8), angle, (x, y), use_radians=True)
        assert all(floor.contains(exports.body(row["x"], row["y"], row["heading"])) for row in driven)
        assert scenario["scale"] < 0.13


def test_results_are_never_overwritten(tmp_path, capsys):
    out = exports.deployed(exports.lane_run())
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    assert deploy(exports.lane_run(), f"'{out}'") == 2
    assert before == {path: path.read_bytes() for path in out.rglob("*.*")}
    (tmp_path / "control_0").mkdir()
    assert deploy(exports.lane_run(), tmp_path) == 2
    assert "control_0 already exists" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["control_0"]


@pytest.mark.parametrize(("error", "status"), [(OSError("No space left"), 70), (KeyboardInterrupt(), 130)])
def test_an_export_that_breaks_leaves_nothing(tmp_path, monkeypatch, error, status):
    def data_url(figure):
        raise error

    monkeypatch.setattr(folders, "data_url", data_url)
    assert deploy(exports.lane_run(), tmp_path / "out") == status
    assert not list(tmp_path.iterdir())


def test_the_system_on_the_target_is_closed(tmp_path, monkeypatch):
    closed = []
    monkeypatch.setattr(FollowingOnTarget, "close", lambda self: closed.append(self))
    assert deploy(exports.lane_run(), tmp_path) == 0
    assert len(closed) == 1


def test_a_stall_is_exported_and_a_drive_of_it_fails_as_one(tmp_path):
    words = (*exports.race_words(), f"ev.radius={exports.RADIUS}", "controller.params.caution=20")
    run = exports.stored("stall", words, [exports.OBSTACLES["hit"]], [0.1], cause=np.array(["stall"]))
    assert deploy(run, tmp_path / "out", "select=worst") == 0
    assert [(row["expected"], row["cause"]) for row in index(tmp_path / "out")] == [
        ("failed", "stall"),
        ("passed", ""),
    ]
    folder = tmp_path / "out/failure_0"
    assert exports.table(folder / "trajectory.csv")["speed"][-1] < 0.1 < clearance(folder).min()
    scored = falsify.score(folder, log=folder / "trajectory.csv", out=tmp_path / "score").summary
    assert (scored["outcome"], scored["cause"]) == ("failed", "stall")


def test_a_controller_that_errs_on_the_target_exports_nothing(tmp_path, capsys):
    (tmp_path / "nan.py").write_text(
        "def brake(gap, ego_speed, lead_speed):\n    return gap * float('nan')\n"
    )
    assert deploy(exports.lane_run(), tmp_path / "out", f"controller.source={tmp_path / 'nan.py'}:brake") == 3
    assert "erred" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("source", "word", "message"),
    [
        (exports.race_run, "target=openscenario", "Use target=f1tenth or autorally"),
        (exports.race_run, "ids=[1]", "Id 1 is no failure"),
        (exports.race_run, "ids=99", "Id 99 is no failure"),
        (exports.race_run, "mode=7", "mode=7 has no failure"),
        (exports.race_run, "floor=[2,1]", "too little for a car"),
        (exports.path_run, "type=Type-1", "is about obstacles"),
        (exports.path_run, "scale=5", "too fast"),
        (exports.lane_run, "floor=[9,9]", "full size"),
        (
            lambda: exports.stored("none", ("system=lqr",), [exports.bend(30)], [-1]),
            "count=1",
            "found no failure",
        ),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(tmp_path, capsys, source, word, message):
    assert deploy(source(), tmp_path / "out", word) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_an_exported_map_is_driven_as_its_centre_line_is():
    facts = read_track(exports.race() / "control_0" / "control_0_map.yaml").facts
    assert facts["direction_from"] == "control_0_centerline.csv"


KILLED = """
import os, signal, sys
from pathlib import Path
from falsify.export.atomic import INDEX, publishing

with publishing(out := Path(sys.argv[1])) as hidden:
    (hidden / "failure_7").mkdir()
    (hidden / "control_7").mkdir()
    if sys.argv[2] == "moving":
        (hidden / INDEX).write_text("id")
        (hidden / "failure_7").rename(out / "failure_7")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def kill_while(doing, out):
    out.mkdir(parents=True)
    subprocess.run([sys.executable, "-c", KILLED, out, doing], check=False)
    assert list(out.glob(".unfinished-*"))


def test_the_next_deploy_clears_up_after_killed_ones_but_not_after_a_living_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for doing, out in ("writing", "out"), ("writing", "outputs/begun"), ("moving", "outputs/whole"):
        kill_while(doing, tmp_path / out)
    (living := tmp_path / "outputs/living").mkdir()
    with publishing(living) as hidden:
        assert deploy(exports.lane_run(), tmp_path / "out") == 0
        assert list(tmp_path.rglob(".unfinished-*")) == [hidden]
        (hidden / "exports.csv").touch()
    assert not (tmp_path / "outputs/begun").exists()
    assert {path.name for path in tmp_path.glob("outputs/whole/*")} == {
        "failure_7",
        "control_7",
        "exports.csv",
    }
