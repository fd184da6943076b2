import json
import shutil

import exports
import numpy as np
import pytest
import shapely

import falsify
from falsify.cli.main import main
from falsify.export.logs import on_scenario_clock
from falsify.export.scenario import Export
from falsify.readers.log import read_log


def predicted(folder):
    driven = exports.table(folder / "trajectory.csv")
    return np.column_stack([driven[name] for name in ("time", "x", "y", "heading")])


def write(path, rows, header="time,x,y"):
    np.savetxt(path, rows, delimiter=",", header=header, comments="")
    return path


def scored(folder, log):
    export = Export.read(folder)
    return exports.score(
        export.scenario, export.track, on_scenario_clock(read_log(log), export, None)[0], 0.02
    )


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


def test_in_the_export_of_a_stall_a_car_that_stops_short_fails(tmp_path):
    export = Export.read(folder := exports.race() / "failure_0")
    rows, layout = predicted(folder)[:, :3], export.scenario.model_copy(update={"crawl": 0.2})
    standing = [[time, *rows[39, 1:]] for time in np.arange(2, 20, 0.05)]
    driven = on_scenario_clock(
        read_log(write(tmp_path / "a.csv", np.vstack([rows[:40], standing]))), export, 0
    )[0]
    judged = exports.score(layout, export.track, driven)
    assert (judged.outcome, judged.cause, judged.time) == ("failed", "stall", pytest.approx(1.9, abs=0.1))
    assert exports.score(layout, export.track, export.trajectory).cause == "collision"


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


def test_a_log_that_ends_just_early_is_still_judged_by_the_last_point_of_the_path(tmp_path):
    folder = exports.path("f1tenth") / "failure_1"
    rows = np.array(exports.scenario(folder)["path"])
    rows[:, 2] += 0.1 * np.clip(rows[:, 0] - 1, 0, 1)
    rows[-1, 0] -= 0.03
    assert scored(folder, write(tmp_path / "a.csv", rows)).cost == pytest.approx(100 * 0.1**2, rel=1e-3)


@pytest.mark.parametrize(
    "text", ["time,x,y\n0,0,0\n1,1,0\n", "time,x,y,heading,speed\n0,0,0,0,0\n1,,0,0,0\n"]
)
def test_a_damaged_prediction_is_refused(tmp_path, capsys, text):
    folder = shutil.copytree(exports.deployed(exports.lane_run()) / "failure_0", tmp_path / "failure_0")
    shutil.copy(folder / "trajectory.csv", tmp_path / "log.csv")
    (folder / "trajectory.csv").write_text(text)
    assert score_file(tmp_path, folder)[0] == 2
    assert "trajectory.csv is damaged" in capsys.readouterr().err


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


def following(depth, step=0.05):
    """Time and the ego's centre, as it brakes evenly from 20 m/s to stop this deep in the lead, which stops too."""
    lead = 10 + 20 * 0.5 + 17 * 1.5 + 7.2 * 1.7 + 0.2 * 0.1
    time, stop = np.arange(0, 12.001, step), (lead + depth) / 10
    braking = np.minimum(time, stop)
    return time, 20 * braking - 10 / stop * braking**2


def score_file(tmp_path, folder, *words):
    out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
    status = main(
        ["score", f"source='{folder}'", f"log={tmp_path / 'log.csv'}", f"out={out}", "gate=true", *words]
    )
    return status, json.loads((out / "score.json").read_text()) if out.exists() else None


@pytest.mark.parametrize(
    ("behind", "depth", "step", "skip", "point"),
    [
        (1.5, 0.7, 0.05, 0, "rear_axle"),
        (1.5, -0.7, 0.05, 0, "rear_axle"),
        (0, -0.7, 0.05, 0, "centre"),
        (1.5, 0.7, 0.075, 1, "rear_axle"),  # Its first row lies where the centre started.
    ],
)
def test_a_players_log_is_of_the_point_that_starts_in_its_place(tmp_path, behind, depth, step, skip, point):
    time, x = following(depth, step)
    write(tmp_path / "log.csv", np.column_stack([time, x - behind, 0 * x])[skip:])
    status, result = score_file(tmp_path, exports.deployed(exports.lane_run()) / "failure_0")
    assert (status, result["point"]) == (int(depth > 0), point)
    assert result["cost"] == pytest.approx(depth, abs=0.01)


def test_a_log_of_an_unknown_point_needs_it_named_if_a_pass_depends_on_it(tmp_path, capsys):
    folder, (time, x) = exports.deployed(exports.lane_run()) / "failure_0", following(0.3)
    write(tmp_path / "log.csv", np.column_stack([time, x - 0.5, 0 * x]))
    assert score_file(tmp_path, folder)[0] == 2
    assert "point=centre" in capsys.readouterr().err
    assert score_file(tmp_path, folder, "point=-0.5")[1]["cost"] == pytest.approx(0.3, abs=0.01)
    write(tmp_path / "log.csv", np.column_stack([time, following(-4)[1] - 0.5, 0 * x]))
    assert score_file(tmp_path, folder)[0] == 0


def test_a_small_cars_rear_axle_is_moved_to_its_centre_along_its_heading(tmp_path):
    folder = exports.race() / "control_0"
    rows = predicted(folder)
    centre = scored(folder, write(tmp_path / "log.csv", rows, "time,x,y,yaw"))
    rows[:, 1:3] -= 0.17145 * np.column_stack([np.cos(rows[:, 3]), np.sin(rows[:, 3])])
    write(tmp_path / "log.csv", rows, "time,x,y,yaw")
    assert score_file(tmp_path, folder, "point=rear_axle")[1]["cost"] == pytest.approx(centre.cost, abs=1e-4)


def test_an_undecided_log_gives_a_gate_no_verdict(tmp_path):
    time, x = following(-4)
    write(tmp_path / "log.csv", np.column_stack([time, x, 0 * x])[:40])
    status, result = score_file(tmp_path, exports.deployed(exports.lane_run()) / "failure_0")
    assert (status, result["outcome"]) == (3, "undecided")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "time, id, name, x, y, h, t, s",
            "{t}, 1, Lead, 99, 0, 0, -1.75, 9\n{t}, 0, Ego, {x}, 0, 0, -1.75, 9",
        ),
        (
            "Number of Vehicles: 2\nIndex [-], TimeStamp [s], "
            + "".join(
                f"#{n} Entity_Name [-], #{n} World_Position_X [m], #{n} World_Position_Y [m], "
                for n in (1, 2)
            ),
            "7, {t}, Ego, {x}, 0, Lead, 99, 0, ",
        ),
    ],
)
def test_the_ego_is_picked_from_esminis_logs(tmp_path, header, row):
    (tmp_path / "log.csv").write_text("\n".join([header, *(row.format(t=n / 10, x=2 * n) for n in range(4))]))
    log = read_log(tmp_path / "log.csv")
    assert (log.time.tolist(), log.points[:, 0].tolist()) == ([0, 0.1, 0.2, 0.3], [0, 2, 4, 6])
