"""Folders written by the first release, in /project on another machine, open whole and with their stored verdicts."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from workflows import contents, falsify, rows

from falsify import load


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "data/format_1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("folder", ["signals", "race"])
def test_a_run_has_all_that_was_stored(folder):
    run = load(folder)
    with np.load(f"{folder}/evaluations.npz") as stored:
        for name in stored:
            np.testing.assert_array_equal(run.evaluations[name], stored[name])
    assert len(run.failures) == run.summary["failures"]
    assert falsify("compare", f"source={folder}") == 0


@pytest.mark.parametrize(("name", "outcome"), [("failure_6", "failed"), ("control_6", "passed")])
def test_an_export_scores_its_own_prediction_as_it_did(name, outcome):
    assert name in [row["folder"] for row in load("exports").rows]
    assert falsify("score", f"source=exports/{name}", f"log=exports/{name}/trajectory.csv", "out=out") == 0
    scored = load("out").summary
    assert (scored["outcome"], scored["cost"]) == (outcome, pytest.approx(scored["expected_cost"], abs=1e-3))


def test_a_replay_keeps_its_verdict():
    with pytest.raises(AssertionError, match="3 of 3 scenarios failed"):
        load("replay").assert_passed()


@pytest.mark.parametrize("source", ["suite", "signals"])
def test_its_failures_recur_until_they_are_mended(source):
    words = ("replay", f"source={source}", "system.isolate=false")
    assert falsify(*words, "out=a") == 1
    assert [row["cost"] for row in rows("a/replay.csv")] == [
        row["stored_cost"] for row in rows("a/replay.csv")
    ]
    assert falsify(*words, "baseline=replay", "fail_on=new") == (source == "signals")
    assert falsify(*words, "system.kwargs.braking=12") == 0


def test_a_run_with_requirements_extends():
    config = Path("signals/config.yaml")
    config.write_text(config.read_text().replace("/project", str(Path.cwd())))
    before = load("signals").evaluations["cost"]
    assert falsify("run", f"config={config}", "out=signals", "resume=true", "budget=30", "report=brief") == 0
    np.testing.assert_array_equal(load("signals").evaluations["cost"][:20], before)
    assert load("signals").summary["requirements"]["early"]["tested"]


@pytest.mark.xdist_group("mppi")
def test_stalls_that_were_stored_as_passes_stay_so_but_do_not_pass_today(capsys):
    stored, before = load("race").evaluations, contents("race")
    stalled = np.flatnonzero(stored["cause"] == "stall")
    assert set(stored["outcome"][stalled]) == {"passed"}
    assert falsify("run", "config=race/config.yaml", "out=race", "resume=true", "report=brief") == 2
    assert contents("race") == before
    # The racer has since learned to get past these obstacles, unless it wants more room than there is.
    assert falsify("replay", "source=race", f"ids={stalled.tolist()}", "controller.margin=5") == 1
    assert "stall" in capsys.readouterr().out
