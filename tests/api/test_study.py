"""A study is judged against `falsify.run`, and against itself in another process or after a kill."""

import json
import os
import pickle
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import falsify
from falsify.cli.main import main
from falsify.store.run_folder import RunFolder
from falsify.store.trials import Trials

INPUTS = {"speed": [5, 30], "road": {"choices": ["dry", "wet"]}}
GAP = {"clear": "always gap > 0"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drive(speed, road):
    time = np.linspace(0, 2, 9)
    return {"time": time, "gap": 58 - (1.1 if road == "wet" else 0.9) * speed * time}


def test_an_ask_too_large_for_the_memory_is_refused(capsys):
    wide = ["system=external", "ev=signal", "ev.signals={u:[0,1]}", "ev.duration=1", "ev.points=1000"]
    assert main(["ask", *wide, "sampler=random", "count=10001", "out=wide"]) == 2
    assert "the limit is 10000" in capsys.readouterr().err


def test_taken_in_turn_it_is_the_search_of_run_even_if_opened_anew():
    whole = falsify.run(drive, inputs=INPUTS, requirements=GAP, seed=3, budget=16, report="brief")
    for steps in (1, 8, 7):
        study = falsify.Study(INPUTS, GAP, seed=3)
        for _ in range(steps):
            trial = study.ask()
            study.tell(trial.id, drive(**trial.inputs))
    told = falsify.load(study)
    for column in ("ev", "noise_seed", "cost", "outcome", "predicates.clear"):
        np.testing.assert_array_equal(told.evaluations[column], whole.evaluations[column])
    assert told.summary["requirements"] == whole.summary["requirements"]
    assert (
        falsify.replay(study, system="simulator", simulate=drive, inputs=INPUTS, requirements=GAP).status == 1
    )


def test_several_drivers_at_once_lose_nothing_and_share_no_trial():
    first = falsify.Study({"x": [0, 1]}, sampler="random")

    def work(study):
        trials = [study.ask() for _ in range(4)]
        for trial in trials[::-1]:
            study.tell(trial.id, trial.inputs["x"] - 0.5)
        return trials

    with ThreadPoolExecutor(3) as threads:
        studies = [first, first, pickle.loads(pickle.dumps(first))]
        trials = sorted(trial for some in threads.map(work, studies) for trial in some)
    told = falsify.load("study").evaluations
    assert [trial.id for trial in trials] == sorted(told["trial"]) == list(range(12))
    assert told["cost"].tolist() == [trials[id].inputs["x"] - 0.5 for id in told["trial"]]
    assert len(set(told["cost"])) == 12


def test_it_passes_only_once_every_trial_has_passed():
    study = falsify.Study({"x": [0, 1]})
    first, second = study.ask(), study.ask()
    study.tell(first.id, -1.0)
    assert study.open_trials() == [second]
    with pytest.raises(AssertionError, match="unfinished"):
        falsify.load(study).assert_passed()
    study.give_up(second.id)
    assert study.open_trials() == []
    with pytest.raises(AssertionError, match="given up"):
        falsify.load(study).assert_passed()
    study.tell(second.id, -2.0)
    study.tell(second.id, -2.0)
    falsify.load(study).assert_passed()
    assert study.add({"x": 0.25}, 3.0) == 2
    assert [(row["trial"], row["input.x"]) for row in falsify.load(study).failures] == [(2, 0.25)]
    for result in ({"error": "no licence"}, {"result": np.nan}, {"result": ValueError("diverged")}):
        study.tell(study.ask().id, **result)
    assert falsify.load(study).summary["errors"] == 3
    assert "no licence" in Path("study/errors.csv").read_text()


def test_a_kill_at_any_write_shows_no_false_pass_and_the_trial_can_be_told_again(monkeypatch):
    study, left, fsync = falsify.Study({"x": [0, 1]}, sampler="random"), [99], os.fsync
    study.tell(study.ask().id, -1.0)

    def dying(file):
        left[0] -= 1
        if left[0] < 0:
            raise KeyboardInterrupt
        fsync(file)

    monkeypatch.setattr(os, "fsync", dying)
    for writes in range(7):
        left[0] = writes
        with pytest.raises(KeyboardInterrupt):
            study.tell(study.ask().id, 1.0)
        left[0] = 99
        stored = falsify.load(study)
        if study.open_trials() or stored.evaluations["failed"].any():
            with pytest.raises(AssertionError):
                stored.assert_passed()
    for trial in falsify.Study(out="study").open_trials():
        study.tell(trial.id, 1.0)
    assert falsify.load(study).summary["failures"] == 4


def test_bad_input_is_refused_and_leaves_the_trial_open():
    study = falsify.Study(INPUTS, GAP)
    trial = study.ask()
    for action, message in [
        (lambda: study.tell(5, drive(9, "dry")), "no trial 5"),
        (lambda: study.tell(trial.id), "either a result"),
        (lambda: study.tell(trial.id, -1.0), "time and named signals"),
        (lambda: study.tell(trial.id, {"time": [0, 1], "gaps": [1, 1]}), "gap"),
        (lambda: study.add({"speed": 9}, drive(9, "dry")), "'road' has no value"),
        (lambda: study.add({"speed": 99, "road": "dry"}, drive(9, "dry")), "above 30"),
        (lambda: falsify.Study(INPUTS, {"clear": "always gap > -9"}), "requirements.clear was"),
        (lambda: falsify.Study(INPUTS, GAP, seed=1), "seed was 0"),
        (lambda: falsify.run(out="study", resume=True), "it is a study"),
    ]:
        with pytest.raises(falsify.InputError, match=message):
            action()
    assert study.open_trials() == [trial]
    study.tell(trial.id, drive(9, "dry"))
    with pytest.raises(falsify.InputError, match="another result"):
        study.tell(trial.id, drive(10, "dry"))


def test_telling_again_finishes_what_a_kill_cut_short(monkeypatch):
    study = falsify.Study({"x": [0, 1]}, sampler="random")
    study.tell(study.ask().id, -1.0)
    Path("study/metrics.csv").write_text("failures,0")
    trial = study.ask()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(RunFolder, "write_errors", lambda *_: sys.exit())
        study.tell(trial.id, 1.0)
    study.tell(trial.id, 1.0)
    stored = falsify.load(study)
    assert (stored.summary["failures"], stored.summary["stopped"], len(stored.failures)) == (1, "told", 1)
    assert not Path("study/metrics.csv").exists()


def test_an_ask_that_was_never_saved_changes_no_later_trial(monkeypatch):
    broken, whole = (falsify.Study({"x": [0, 1]}, out=out) for out in ("broken", "whole"))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Trials, "write", lambda *_: sys.exit())
        broken.ask()
    for study in (falsify.Study(out="broken"), broken, broken):
        assert study.ask() == whole.ask()


def test_a_vector_is_added_and_a_function_travels_with_the_study():
    def low(x):
        return x < 0.5

    study = falsify.Study({"x": [0, 1]}, constraints=[low], sampler="random")
    assert pickle.loads(cloudpickle.dumps(study)).ask().inputs["x"] < 0.5
    vectors = falsify.Study(low=[0, 0], high=[1, 2], out="vectors")
    vectors.add(np.array([0.5, 1.5]), 1.0, seed=np.int64(4))
    assert falsify.load(vectors).evaluations["ev"].tolist() == [[0.5, 1.5]]
    with pytest.raises(falsify.InputError, match="2 numbers"):
        vectors.add([0.5], 1.0)


def test_threads_keep_a_secret_and_the_report_needs_no_simulator(monkeypatch):
    monkeypatch.setenv("TOKEN", "open-sesame-42")
    Path("falsify.yaml").write_text(
        "system: {name: program, command: [sim, '${oc.env:TOKEN}'], inputs: {x: [0, 1]}}\nanalysis: {budget: 20}"
    )
    study, stdout = falsify.Study(config="falsify.yaml", sampler="random", report="brief"), sys.stdout
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: study.tell(study.ask().id, error="open-sesame-42 expired"), range(6)))
    assert sys.stdout is stdout
    assert Path("study/errors.csv").read_text().count("TOKEN} expired") == 6
    study.tell(study.ask().id, 1.0)
    assert len(study.report().failures) == 1


def test_it_does_not_pass_for_a_project_that_has_changed(capsys):
    project = "system: {name: external, inputs: {x: [0, 1]}, threshold: %d}\nreport: brief"
    Path("falsify.yaml").write_text(project % 0)
    assert main(["ask"]) == main(["ask"]) == main(["tell", "id=0", "cost=-1"]) == 0
    Path("falsify.yaml").write_text(project % -2)
    assert main(["tell", "id=1", "cost=-1"]) == 0
    assert main(["ask"]) == main(["study", "gate=true"]) == 2
    assert "system.threshold was" in capsys.readouterr().err
    assert main(["study", "gate=true", "config=study/config.yaml"]) == 0


def test_the_manual_runs_as_printed(capsys):
    page = (Path(__file__).parents[2] / "docs/study.md").read_text()
    for line in re.findall(r"^falsify (.*)", page, re.MULTILINE):
        assert main(shlex.split(line)) == 0
    trials = [json.loads(line) for line in capsys.readouterr().out.splitlines()[:2]]
    assert [trial["id"] for trial in trials] == [0, 1]
    assert falsify.load("track").evaluations["ev"].tolist() == [[trials[1]["inputs"]["speed"]], [28]]
    assert main(["study", "out=track", "gate=true"]) == 1


def test_a_log_is_judged_only_if_it_is_whole(capsys):
    Path("falsify.yaml").write_text(
        "system: {name: external, inputs: {limit: [1, 2]}, requirements: always gap > limit}\n"
        "check: {signals: {gap: range}}"
    )
    rows = "".join(f"{t};{9 - t},5\n" for t in range(10))
    Path("whole.csv").write_text(f"Drive 7\nTime [s];Range [m]\n{rows}")
    Path("hole.csv").write_text(f"time;range\n{rows}".replace("0,5", "nan").replace("1,5", "nan"))
    Path("out.json").write_text('{"time": [0, 1], "gap": [5, 4]}')
    assert main(["ask", "count=2"]) == 0
    assert [main(["tell", "id=0", f"log={name}"]) for name in ("hole.csv", "whole.csv")] == [2, 0]
    assert main(["tell", "id=1", "log=out.json"]) == 0
    assert capsys.readouterr().out.endswith("Trial 0 failed.\nTrial 1 passed.\n")
    told = falsify.load("study").evaluations
    np.testing.assert_allclose(told["cost"], told["ev"][:, 0] - [0.5, 4])
