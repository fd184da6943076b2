"""Earlier results guide a search, and are never its findings."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import problem, settings

import falsify
from falsify.commands.assemble import build_sampler
from falsify.core.problem import History

INPUTS = {"speed": [0, 10], "grip": [0, 1], "wind": [0, 1], "road": {"choices": ["dry", "wet"]}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ball(speed, grip, wind, road):
    return 0.04 - np.hypot(speed / 10 - 0.37, grip - 0.61) - (road == "dry")


def needle(speed, grip, wind, road, seed):
    return 1.0 if abs(speed - 3.7) < 0.01 and road == "wet" and seed == 77 else -1.0


def run(cost, **settings):
    return falsify.run(cost, inputs=INPUTS, report="brief", **settings)


def passes():
    rng = np.random.default_rng(0)
    rows = [(10 * a, b, c, "wet" if d < 0.5 else "dry") for a, b, c, d in rng.random((120, 4)).round(3)]
    return [(*row, ball(*row)) for row in rows if ball(*row) < 0]


def save(name, header, rows, separator=","):
    Path(name).write_text("\n".join([header, *(separator.join(map(str, row)) for row in rows)]) + "\n")


def test_passes_lead_to_a_failure_however_the_table_was_saved():
    save("clean.csv", "speed,grip,wind,road,cost", passes())
    rows = [[str(cell).replace(".", ",").upper() for cell in (7, *row[::-1])] for row in passes()]
    rows += [[8, "", "wet", 1, 1, 1], [], [9, -1, "snow", 1, 1, 1], [9, 5, "wet", 1, 1, 11]]
    save("saved.csv", "Runs of March\n\nRun;Cost;Road;Wind;GRIP;Speed [m/s]", rows, ";")
    clean, saved = (run(ball, history=name, budget=4) for name in ("clean.csv", "saved.csv"))
    assert clean.summary["first_failure"] <= 3
    assert (clean.summary["simulations"], saved.summary["history"]) == (
        4,
        {"results": len(passes()), "failures": 0},
    )
    np.testing.assert_array_equal(clean.evaluations["ev"], saved.evaluations["ev"])


def test_an_old_failure_is_tried_first_with_its_seed_and_counts_only_if_it_still_fails():
    save(
        "old.csv",
        "speed,grip,wind,road,cost,noise_seed",
        [(3.7, 0, 0, "wet", 1, 77), (5, 0, 0, "dry", -1, 3)],
    )
    assert run(needle, history="old.csv", budget=3, out="still").summary["first_failure"] == 1
    assert run(needle, history="still", budget=3).summary["first_failure"] == 1
    run(lambda **inputs: -1.0, history="still", budget=3).assert_passed()


def test_a_run_resumes_alike_once_its_history_is_gone():
    run(ball, sampler="random", budget=60, out="old")
    whole = run(ball, history="old", budget=9)
    run(ball, history="old", budget=2, out="parts")
    shutil.rmtree("old")
    resumed = run(ball, history="old", budget=9, out="parts", resume=True)
    np.testing.assert_array_equal(resumed.evaluations["ev"], whole.evaluations["ev"])


def test_no_column_stands_for_two_inputs():
    save("old.csv", "v,cost", [(0.5, 1)])
    with pytest.raises(falsify.InputError, match="no column for the input 'V'"):
        falsify.run(lambda **_: -1.0, inputs={"v": [0, 1], "V": [0, 1]}, history="old.csv")


def test_the_runs_of_other_systems_in_a_folder_are_left_out():
    run(ball, sampler="random", budget=5, out="all/ours")
    falsify.run(lambda x: x, inputs={"x": [0, 1]}, budget=2, report="brief", out="all/other")
    assert run(ball, sampler="random", history="all", budget=1).summary["history"]["results"] == 5
    with pytest.raises(falsify.InputError, match="all/other"):
        run(ball, history="all/other")


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("speed,grip,wind,road,score", "1,1,1,wet,1", "column `cost`"),
        ("speed,grip,gust,road,cost", "1,1,1,wet,1", "no column for the input 'wind'"),
        ("speed,grip,wind,road,cost", "36,1,1,wet,1", "ranges and units"),
        ("speed,grip,wind,road,cost", "1,1,1,wet,", "ranges and units|no row"),
        ("speed,grip,wind,road,cost", "fast,1,1,wet,1", "line 2"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_before_anything_is_made(header, row, message):
    Path("old.csv").write_text(f"{header}\n{row}\n")
    with pytest.raises(falsify.InputError, match=message):
        run(ball, history="old.csv", out="new")
    assert not Path("new").exists()


def test_a_built_in_systems_threshold_does_not_shift_the_margins():
    words = (
        "system=lqr",
        "system.threshold=5",
        "system.requirements.slow='always speed < 99'",
        "sampler=auto",
    )
    car = problem(*words)
    latent, margins = car.prior.sample(np.random.default_rng(0), 3), np.array([1.0, -0.1, 2.0])
    costs = {f"robustness.{name}": -margins for name in car.system.requirements} | {"cost": 5 - margins}
    first = build_sampler(settings(*words), car, History(latent, np.full(3, -1), costs)).ask()
    assert latent[1].tolist() in first.latent.tolist()
