"""`falsify explain`, and the short search for causes in `falsify run`."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from cars import RECKLESS

import falsify
from falsify.cli.main import main
from falsify.commands import run_causes

MODEL = """
import numpy as np

def simulate(delay, wind, idle):
    with open("calls", "a") as calls:
        calls.write(".")
    time = np.arange(3.0)
    return {"time": time, "sink": time * delay, "drift": time * wind}
"""
CONFIG = """
system:
  name: simulator
  simulate: model.py:simulate
  isolate: false
  inputs: {delay: {low: 0, high: 0.2, nominal: 0}, wind: [-10, 10], idle: [0, 1]}
  requirements: {soft: always sink < 0.339, on_pad: always drift < 15.9}
sampler: {name: random}
budget: 40
"""
SENTENCES = {
    "`soft` breaks when delay is 0.17 or more, all else nominal.",
    "`on_pad` breaks when wind is 8 or more, all else nominal.",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)
    Path("falsify.yaml").write_text(CONFIG)


def calls():
    count = len(Path("calls").read_text())
    Path("calls").write_text("")
    return count


def test_each_requirement_gets_its_sentence_and_a_command_that_repeats_it(capsys):
    run = falsify.run(report="brief")
    assert run.causes == []
    assert calls() == 40 + run.summary["checks"]["simulations"]
    found = falsify.explain(run, budget=120)
    assert calls() == found.summary["simulations"] <= 120
    assert {cause["sentence"] for cause in found.causes} == SENTENCES
    assert falsify.load(found.path).causes == found.causes
    assert found.envelope["high"] < 1
    printed = [line.partition("To repeat it: ")[2] for line in capsys.readouterr().out.splitlines()]
    for number, (command, cause) in enumerate(zip(filter(None, printed), found.causes, strict=True)):
        assert main([*shlex.split(command)[1:], f"out=replay{number}"]) == 1
        (row,) = falsify.load(f"replay{number}").rows
        assert row["cost"] == pytest.approx(-cause["margin"])


def test_the_budget_is_not_the_runs_and_a_mended_failure_gets_no_cause(capsys):
    run = falsify.run(report="brief")
    assert main(["explain", "--cfg", "job"]) == 0
    assert "budget: 2000" in capsys.readouterr().out
    Path("model.py").write_text(MODEL.replace("time * delay", "time * delay / 10"))
    found = falsify.explain(run, "nominal.wind=-2", budget=80)
    assert found.summary["changed"]
    assert found.summary["not_repeated"] > 0
    assert [(cause["needs"], cause["conditions"][0]["nominal"]) for cause in found.causes] == [(["wind"], -2)]
    assert "no longer gives the stored results" in capsys.readouterr().out


def test_an_error_in_an_experiment_gives_status_3():
    Path("model.py").write_text(MODEL.replace("time * delay", "time * delay + 0 / (idle - 0.5)"))
    falsify.run(report="brief")
    assert main(["explain", "budget=60", "out=why"]) == 3
    assert "ZeroDivisionError" in json.loads(Path("why/explain.json").read_text())["error"]


def test_a_run_counts_its_causes_apart_and_resumes_to_the_same():
    options = ("analysis.causes=true", "report=brief")
    whole = falsify.run(*options, out="whole")
    explanation = whole.summary["explanation"]
    assert calls() == 40 + whole.summary["checks"]["simulations"] + explanation["simulations"]
    assert {cause["sentence"] for cause in whole.causes} == SENTENCES
    assert {row["root_cause"] for row in whole.failures} == {0, 1}
    assert falsify.replay("whole/causes").status == 1
    falsify.run(*options, out="parts", budget=20)
    assert falsify.run(*options, out="parts", resume=True).summary["explanation"] == explanation


def test_a_study_is_refused_and_its_report_simulates_nothing():
    study = falsify.Study(inputs={"speed": [5, 30]}, out="study", sampler="random")
    study.tell(study.ask().id, 1.0)
    assert "cannot simulate" in study.report().summary["explanation"]["skipped"]
    with pytest.raises(falsify.InputError, match="has no simulator"):
        falsify.explain("study")


@pytest.mark.exhaustive
def test_a_run_says_when_simulations_are_not_cheap(monkeypatch, capsys):
    assert falsify.run(budget=200).causes
    monkeypatch.setattr(run_causes, "CHEAP", 0.0)
    assert falsify.run(budget=200).causes == []
    assert "because simulations are not cheap" in capsys.readouterr().out


@pytest.mark.exhaustive
@pytest.mark.parametrize("system", ["lqr", "transmission", "acc", "mppi"])
def test_the_examples_of_built_in_systems_fail_again(system):
    Path("falsify.yaml").unlink()
    words = RECKLESS if system == "mppi" else [f"system={system}"]
    found = falsify.explain(falsify.run(*words, budget=300, report="brief"), budget=200)
    outcomes = [row["outcome"] for row in falsify.replay(found).rows]
    assert outcomes == ["failed"] * len(found.causes) != []
    assert np.load(found.path / "explain.npz")["ev"].shape[0] <= 200
