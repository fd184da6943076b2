"""Exports of runs with disturbances and an opponent, and `Driver`, which applies the channels."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import exports
import numpy as np
import pytest
import shapely
import stand_in_gym
import support

import falsify
from falsify.cases.racing.export import RaceOnTarget
from falsify.cases.racing.kinds import KINDS
from falsify.cases.tracking.export import PathOnTarget
from falsify.core.errors import InputError
from falsify.ev.inputs import Inputs
from falsify.export.disturbances import Conversion
from falsify.export.driver import Driver
from falsify.export.exporter import exporter_of
from falsify.export.folders import write_folder
from falsify.export.instructions import how_to_apply
from falsify.export.scenario import Applied, Export
from falsify.export.walls import WalledTrack

RING = shapely.LinearRing(exports.CENTRE)
DISTURBED = (
    "ev.count=0",
    "disturbances.action_delay=[0,0.6]",
    "disturbances.start_offset=[-0.3,0.3]",
    "disturbances.patch_friction=[0.5,1]",
    "disturbances.patch_offset=-1",
    "disturbances.patch_length=2",
    "disturbances.friction={low:0.8,high:1,points:2}",
)
ECHO = """
class Echo:
    def __init__(self, setup): pass
    def reset(self, seen): return 0
    def step(self, memory, seen): return (seen["heading"] / 100, seen["time"]), memory
"""


@cache
def disturbed():
    """At a station of 2 m, so that the run-up begins on the lap before."""
    ev = [2.0, 0.5, 0.25, 0.6, 0, 0, 0.9, 0.8]
    return exports.deployed(exports.stored("disturbed", (*exports.race_words(), *DISTURBED), [ev], [0.1]))


def test_the_file_has_each_disturbance_on_the_exports_clock_and_the_control_has_less():
    failure, control = (exports.scenario(disturbed() / f"{role}_0") for role in ("failure", "control"))
    given, run_up = failure["disturbances"], failure["run_up"]
    assert given["action_delay"] == {"value": 0.5, "since": run_up, "before": 0}
    assert given["start_offset"] == {"value": 0.25, "at": run_up}
    friction = Applied(**given["friction"])
    assert [friction(time) for time in (0, run_up + 1.9, run_up + 2, 99)] == pytest.approx(
        [0.9, 0.9, 0.8, 0.8]
    )
    (patch,) = failure["patches"]
    assert (patch["friction"], patch["length"], failure["obstacles"]) == (0.6, 2, [])
    ends = [RING.project(shapely.Point(end)) for end in patch["ends"]]
    assert (
        np.abs((np.subtract(ends, [0, 2]) + 9) % RING.length - 9).max() < 0.3
    )  # A metre before the station.

    share = control["disturbances"].get("action_delay", {"value": 0})["value"] / 0.5
    assert share in (0.5, 0.25)
    assert control["patches"][0] == patch | {"friction": pytest.approx(1 - 0.4 * share)}
    assert control["start"] == failure["start"]
    sheet = (disturbed() / "failure_0/sheet.html").read_text(encoding="utf-8")
    assert all(words in sheet for words in ("back for 500 ms", "0.25 m to the left", "60% of the grip"))


def test_a_car_that_stops_just_short_of_where_it_should_fail_has_not_passed():
    export = Export.read(disturbed() / "failure_0")
    time = np.arange(0, 2 * export.scenario.duration, 0.05)
    stopped = np.minimum(time, export.scenario.expected.time - 0.1)
    driven = {name: np.interp(stopped, export.trajectory["time"], x) for name, x in export.trajectory.items()}
    assert exports.score(export.scenario, export.track, driven | {"time": time}).outcome == "undecided"


def test_the_start_is_offset_once_the_run_up_is_over():
    folder = disturbed() / "control_0"
    scenario, driven = exports.scenario(folder), exports.table(folder / "trajectory.csv")
    sideways = (np.diff(driven["x"] + 1j * driven["y"]) * np.exp(-1j * driven["heading"][1:])).imag
    offset = scenario["disturbances"]["start_offset"]
    assert driven["time"][sideways.argmax() + 1] == pytest.approx(offset["at"])
    assert sideways.max() == pytest.approx(offset["value"], abs=0.015)


def test_the_gym_gets_the_friction_and_the_offset_and_the_failure_recurs(tmp_path, monkeypatch):
    made = stand_in_gym.install(monkeypatch, tmp_path / "site")
    drives = falsify.drive(disturbed(), out=tmp_path / "out", report="brief")
    assert [row["outcome"] for row in drives.rows] == ["passed", "failed"]
    scenario = exports.scenario(disturbed() / "control_0")
    mu, x, y = np.transpose(made[0].history[1:])
    everywhere, patch = Applied(**scenario["disturbances"]["friction"]), scenario["patches"][0]
    factor = mu / 1.0489 / [everywhere(0.01 * step) for step in range(len(mu))]
    apart = np.hypot(*(np.column_stack([x, y]) - np.mean(patch["ends"], axis=0)).T)
    assert factor[apart < 0.7] == pytest.approx(patch["friction"])
    assert factor[apart > 1.4] == pytest.approx(1)
    assert 0.01 * (np.hypot(np.diff(x), np.diff(y)).argmax() + 2) == pytest.approx(scenario["run_up"])


def echo(tmp_path, **disturbances):
    """It steers by its heading, and accelerates by its time."""
    folder = shutil.copytree(exports.race() / "failure_0", tmp_path / "failure_0")
    (tmp_path / "echo.py").write_text(ECHO)
    scenario = exports.scenario(folder) | {"disturbances": disturbances}
    scenario["settings"]["controller"] |= {"source": f"{tmp_path / 'echo.py'}:Echo", "backend": "python"}
    (folder / "scenario.json").write_text(json.dumps(scenario))
    driver, times = Driver(folder), np.arange(400) / 100
    x, y, _ = driver.scenario.start
    steer, _, accel = np.transpose([driver.step(time, x, y, 3 * time % (2 * np.pi), 1.0) for time in times])
    return times, 100 * steer, accel


def test_delays_shorter_than_a_step_are_exact_and_a_heading_that_wraps_is_not_blended(tmp_path):
    late = {"action_delay": {"value": 0.02, "of": ["accel"]}, "observation_delay": {"value": 0.035}}
    times, heading, accel = echo(
        tmp_path, **late, **{"action_bias.accel": {"times": [0, 4], "values": [0, 2]}}
    )
    stepped = np.arange(400) // 5 * 0.05
    assert accel == pytest.approx(np.append([0, 0], stepped[:-2]) + times / 2, abs=1e-5)
    assert heading == pytest.approx(3 * np.maximum(stepped - 0.035, 0), abs=1e-4)


def test_noise_and_losses_are_drawn_once_for_each_step_of_the_controller(tmp_path):
    given = {"action_noise": {"value": 0.3, "of": ["accel"]}, "observation_dropout": {"value": 0.5}}
    times, heading, accel = (column.reshape(-1, 5) for column in echo(tmp_path, **given))
    assert np.ptp(accel, axis=1).max() == 0
    assert np.std(accel[:, 0] - times[:, 0]) == pytest.approx(0.3, rel=0.25)
    lost = np.diff(heading[:, 0]) == 0
    assert 0.3 < lost.mean() < 0.7
    assert heading[1:, 0][~lost] == pytest.approx(3 * times[1:, 0][~lost], abs=1e-4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"action_lag": {"value": 1}}, "Did you mean 'action_delay'"),
        ({"action_delay": {"value": -1}}, "must be 0 to 10"),
        ({"friction": {"times": [0, 1], "values": [1]}}, "as many values"),
    ],
)
def test_a_disturbance_that_cannot_be_applied_is_refused(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        echo(tmp_path, **given)


def test_each_disturbance_is_rescaled_by_its_unit():
    numbers = ("action_delay", "action_noise", "friction", "start_speed", "observation_bias.yaw_rate")
    source = support.system(*exports.race_words(), *(f"disturbances.{name}=0.5" for name in numbers))
    conversion = Conversion(source, KINDS, length=0.1, time=2.0, times=np.arange(3.0))
    target = Inputs.disturbing(conversion.forms, 4.0)
    applied = conversion.applied(conversion.values(source.space.inputs.low[None], target)[0], target, 1.0)
    assert {name: record.value / 0.5 for name, record in applied.items()} == pytest.approx(
        {"action_delay": 2, "action_noise[steer]": 1, "action_noise[accel]": 0.1 / 4}
        | {"friction": 1, "start_speed": 0.1 / 2, "observation_bias.yaw_rate": 1 / 2}
    )


def test_every_disturbance_has_words_for_the_lab():
    names = [name for name in KINDS if not name.startswith(("patch", "opponent"))]
    layout = Export.read(exports.race() / "failure_0").scenario
    words = how_to_apply(
        layout.model_copy(update={"disturbances": dict.fromkeys(names, Applied(value=0.25))})
    )
    assert all("25" in words[name] for name in names)


@pytest.mark.exhaustive
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("count", [4, None])
def test_a_sheet_with_many_disturbances_prints_on_one_page(tmp_path, count):
    names = [name for name in KINDS if not name.startswith(("patch", "opponent"))][:count]
    wordy = Applied(times=[0, 3], values=[0.123, 0.345], since=1.9, before=0.1, of=["steer", "speed"])
    export, exporter = Export.read(disturbed() / "failure_0"), exporter_of("mppi")
    scenario = export.scenario.model_copy(update={"disturbances": dict.fromkeys(names, wordy)})
    target = SimpleNamespace(write=lambda *_: None, instructions=exporter.target("f1tenth")[1].instructions)
    write_folder(tmp_path / "out", replace(export, scenario=scenario), exporter, target)
    words = ("--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}")
    pdf, sheet = tmp_path / "sheet.pdf", tmp_path / "out/sheet.html"
    subprocess.run(["chromium", *words, f"--print-to-pdf={pdf}", sheet.as_uri()], check=True, timeout=60)
    assert re.findall(rb"/Count (\d+)", pdf.read_bytes()) == [b"1"]


@pytest.mark.exhaustive
def test_a_delay_that_breaks_a_path_follower_is_exported_with_its_scaled_bias():
    source = support.system(
        "system=lqr", "disturbances.action_delay=[0,1]", "disturbances.observation_bias.y=[0,1]"
    )
    system = PathOnTarget(source, support.settings("system=lqr"), "f1tenth", None)
    ev = system.to_target(np.append(exports.bend(30), [0.9, 0.5])[None])
    layout, driven = system.predict(ev, ev, np.zeros(1))
    assert layout.disturbances["observation_bias.y"].value == pytest.approx(0.5 * system.scale, abs=1e-6)
    assert exports.score(layout, None, driven).outcome == "failed"
    calm = list(system.controls(ev[0], np.zeros(2)))[2][0]
    layout, driven = system.predict(ev, calm, np.zeros(1))
    assert (layout.disturbances, exports.score(layout, None, driven).outcome) == ({}, "passed")


@pytest.mark.exhaustive
def test_an_opponent_keeps_to_the_path_that_it_drove_in_the_run(tmp_path, monkeypatch):
    ways = ("opponent_gap=0.3", "opponent_pace=0.5", "opponent_line=0", "opponent_blocking=0")
    words = (*exports.race_words(), "ev.count=0", *(f"disturbances.{way}" for way in ways))
    out = exports.deployed(exports.stored("opposed", words, [ev := [3.0, 0, 0, 0, 0]], [0.1]))
    export, source = Export.read(out / "failure_0"), support.system(*words)
    layout, (time, x, y) = export.scenario, np.transpose(export.scenario.opponent)
    in_run = source.trace(np.array([ev]), np.zeros(1))["opponent"][0]
    assert (
        shapely.distance(shapely.LineString(np.column_stack([x, y])), shapely.points(in_run[:60, :2])).max()
        < 0.02
    )
    assert np.hypot(x[1] - x[0], y[1] - y[0]) < 0.02  # From rest.
    driven, hit = export.trajectory, layout.expected.time
    poses = zip(driven["x"], driven["y"], driven["heading"], x, y, layout.opponent_heading, strict=False)
    touching = [exports.body(*both[:3]).intersects(exports.body(*both[3:])) for both in poses]
    assert (layout.expected.cause, time[np.argmax(touching)]) == ("opponent", pytest.approx(hit, abs=0.051))

    made = stand_in_gym.install(monkeypatch, tmp_path / "site")
    rows = falsify.drive(out, out=tmp_path / "out").rows
    assert [(row["outcome"], row["cause"] or "") for row in rows] == [("passed", ""), ("failed", "opponent")]
    second = np.array(made[1].history)[::5, 3:]
    assert second == pytest.approx(np.column_stack([x, y])[: len(second)], abs=1e-5)

    # A car that waits on the opponent's path is run into, which is not its failure.
    parked = {
        "time": time,
        "x": 0 * x + x[50],
        "y": 0 * y + y[50],
        "heading": 0 * x + layout.opponent_heading[50],
    }
    assert exports.score(layout, export.track, parked)[::2][:2] == (
        "undecided",
        "the opponent ran into it from behind",
    )


RACER = """
import numpy as np

class Racer:
    def process_lidar(self, ranges):
        return 3.0, 0.5 * np.log(min(ranges[720], 3) / min(ranges[360], 3))
"""


@pytest.mark.exhaustive
def test_a_racer_for_the_gym_keeps_its_map_its_car_and_its_speed_commands(tmp_path, monkeypatch):
    (tmp_path / "racer.py").write_text(RACER)
    words = (
        f"system.track='{disturbed() / 'control_0/control_0_map.yaml'}'",
        f"controller={tmp_path / 'racer.py'}:Racer",
        *(
            "controller.isolate=false",
            "system.car={width:0.28}",
            "ev.count=0",
            "disturbances.action_bias.steer=[0,2]",
        ),
    )
    source = support.system(*words)
    with pytest.raises(InputError, match="cannot be rescaled"):
        RaceOnTarget(source, source.settings, "f1tenth", 0.5)
    run = exports.stored("racer", words, [[10.0, 1.5]], [0.1])
    falsify.deploy(run, out=tmp_path / "exports")
    export = Export.read(tmp_path / "exports/failure_0")
    layout = export.scenario
    assert (layout.scale, layout.commands, layout.car.width) == (1, "speed", 0.28)
    assert layout.expected.likelihood["trials"] == 6
    assert export.track.free.symmetric_difference(exports.LANE).area < 0.02 * exports.LANE.area
    made = stand_in_gym.install(monkeypatch, tmp_path / "site")
    rows = falsify.drive(tmp_path / "exports", out=tmp_path / "out").rows
    assert [row["outcome"] for row in rows] == ["passed", "failed"]
    assert made[0].params["width"] == 0.28
    assert exports.table(tmp_path / "out/control_0/log.csv")["speed"][-1] == pytest.approx(3, abs=0.01)


def test_a_corner_of_a_wall_counts_wherever_it_meets_the_body(tmp_path):
    rings = [shapely.box(-9, -9, 9, 9).exterior, shapely.LinearRing([(0.25, 1), (1, 3), (-1, 3)])]
    track = Export.read(exports.race() / "failure_0").track
    WalledTrack.of(track, [np.array(ring.coords) for ring in rings]).write(tmp_path / "walls.csv")
    poses = np.array([[0, 0, 0], [0, 0.9, 0], [8.7, 0, 0], [8.7, 0, np.pi / 2]])
    gaps = WalledTrack.read(track, tmp_path / "walls.csv").clearance(poses, 1.0, 0.4)
    assert gaps == pytest.approx([0.8, 0, -0.2, 0.1], abs=1e-5)
    assert gaps[1] < 0
