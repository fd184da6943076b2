import json

import exports
import numpy as np
import pytest
import shapely

import falsify
from falsify.cli.main import main
from falsify.export.logs import on_scenario_clock
from falsify.export.scenario import Export
from falsify.export.scoring import score
from falsify.readers.log import read_log


def predicted(folder):
    driven = exports.table(folder / "trajectory.csv")
    return np.column_stack([driven[name] for name in ("time", "x", "y", "heading")])


def write(path, rows, header="time,x,y"):
    np.savetxt(path, rows, delimiter=",", header=header, comments="")
    return path


def scored(folder, log):
    export = Export.read(folder)
    return score(export.scenario, export.track, on_scenario_clock(read_log(log), export, None)[0], 0.02)


def test_a_log_of_a_car_that_waited_is_scored_and_drawn(tmp_path, capsys):
    folder = exports.race() / "failure_0"
    rows = predicted(folder)[:, :3]
    rows = np.vstack([[[time, *rows[0, 1:]] for time in np.arange(-3, 0, 0.05)], rows])
    rows = np.add(rows, [1.7e9, 0, 0]) + np.random.default_rng(0).normal(0, [0, 0.002, 0.002], rows.shape)
    words = [
        "score",
        f"source='{folder}'",
        f"log={write(tmp_path / 'log.csv', rows)}",
        f"out={tmp_path / 'out'}",
    ]
    assert main([*words, "gate=true"]) == 1
    result, expected = (
        json.loads((tmp_path / "out/score.json").read_text()),
        exports.scenario(folder)["expected"],
    )
    assert (result["outcome"], result["cause"], result["as_expected"]) == ("failed", "collision", True)
    assert (result["began"] - 1.7e9, result["time"]) == pytest.approx((0, expected["time"]), abs=0.03)
    assert result["max_distance"] < 0.05
    assert "data:image/png" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert main(words) == 2
    assert "already holds results" in capsys.readouterr().err


def test_python_gets_the_outcome(tmp_path):
    folder = exports.race() / "failure_0"
    result = falsify.score(
        folder, log=write(tmp_path / "log.csv", predicted(folder)[:, :3]), out=tmp_path / "out"
    )
    assert (result.outcome, falsify.load(result).summary["cause"]) == ("failed", "collision")


def test_the_cost_is_minus_shapelys_least_clearance(tmp_path):
    folder = exports.race() / "control_0"
    rows = predicted(folder)
    fine = np.column_stack([np.interp(np.arange(0, rows[-1, 0], 0.004), rows[:, 0], c) for c in rows.T[1:]])
    cars = [exports.body(*pose) for pose in fine]
    gaps = [
        shapely.distance(cars, shapely.Point(x, y)) - r for x, y, r in exports.scenario(folder)["obstacles"]
    ]
    least = min(np.min(gaps), shapely.distance(cars, exports.LANE.boundary).min())
    with_heading = scored(
        folder, write(tmp_path / "a.csv", rows * [1e3, 1, 1, 180 / np.pi], "t_ms,x,y,yaw_deg")
    )
    assert (with_heading.outcome, with_heading.cost) == ("passed", pytest.approx(-least, abs=0.003))
    assert scored(folder, write(tmp_path / "b.csv", rows[:, :3], "")).cost == pytest.approx(-least, abs=0.03)


def test_leaving_the_track_fails(tmp_path):
    folder = exports.race() / "control_0"
    rows, (x, y, heading) = np.arange(0, 3, 0.02), exports.scenario(folder)["start"]
    log = write(
        tmp_path / "a.csv",
        np.column_stack([rows, x + 3 * rows * np.cos(heading), y + 3 * rows * np.sin(heading)]),
    )
    assert scored(folder, log)[::2][:2] == ("failed", "off_track")


def test_a_log_that_ends_early_or_a_car_that_stops_short_is_no_pass(tmp_path):
    folder = exports.race() / "failure_0"
    rows = predicted(folder)[:, :3]
    assert scored(folder, write(tmp_path / "a.csv", rows[:40])).outcome == "undecided"
    standing = [[time, *rows[39, 1:]] for time in np.arange(2, 20, 0.05)]
    assert scored(folder, write(tmp_path / "b.csv", np.vstack([rows[:40], standing]))).outcome == "undecided"


def test_a_slow_car_fails_even_after_the_scenarios_time(tmp_path):
    folder = exports.race() / "failure_0"
    assert scored(folder, write(tmp_path / "a.csv", predicted(folder)[:, :3] * [3, 1, 1])).outcome == "failed"


def test_a_path_is_scored_by_the_sum_of_squares_at_its_own_times(tmp_path):
    folder = exports.path("f1tenth") / "failure_1"
    rows = np.array(exports.scenario(folder)["path"])
    rows[:, 2] += 0.1 * np.clip(rows[:, 0] - 1, 0, 1)
    assert scored(folder, write(tmp_path / "a.csv", rows))[:2] == (
        "passed",
        pytest.approx(100 * 0.1**2, rel=1e-3),
    )


@pytest.mark.parametrize(
    ("change", "header", "message"),
    [
        (lambda rows: rows[:, :3] + np.array([0, 8.5, 0]), "time,x,y", "from the start of failure_0"),
        (lambda rows: np.delete(rows[:, :3], np.s_[30:45], axis=0), "time,x,y", "could hide a crash"),
        (lambda rows: rows[:, :3] * [1000, 1, 1], "time,x,y", "time_ms"),
        (lambda rows: rows[:, :3] * np.where(rows[:, :1] == 1, [1, 9, 9], 1), "time,x,y", "false position"),
        (lambda rows: rows[::-1, :3], "time,x,y", "the time goes back"),
        (lambda rows: rows[:, 1:3], "x,y", "no time column"),
        (lambda rows: rows * [1, 1, 1, 180 / np.pi], "time,x,y,yaw", "heading_deg"),
        (lambda rows: np.where(rows[:, :1] == 1, np.nan, rows[:, :3]), "time,x,y", "finite number"),
    ],
)
def test_a_log_that_cannot_be_judged_is_refused(tmp_path, capsys, change, header, message):
    folder = exports.race() / "failure_0"
    log = write(tmp_path / "log.csv", change(predicted(folder)), header)
    assert main(["score", f"source='{folder}'", f"log={log}", f"out={tmp_path / 'out'}"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
