"""A user's own system from the command line: what reaches the terminal and the run folder."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from own_systems import write

from falsify.cli.main import main
from falsify.config.compose import compose
from falsify.config.job import with_project_file
from falsify.config.overrides import parse
from falsify.core.errors import InputError

BOX = ("run", "system=function", "system.cost=my.py:cost", "system.low=[0]", "system.high=[1]", "out=run")
FAST = ("sampler=random", "system.isolate=false")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(name):
    with Path("run", name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def summary():
    return json.loads(Path("run/summary.json").read_text())


def test_a_crash_keeps_its_input_and_message_and_loses_no_other_result():
    write("my.py", "import os\ndef cost(x): return os._exit(9) if x[0] > 0.85 else x[0] - 0.6")
    assert main([*BOX, "sampler=random", "budget=30"]) == 3
    stored = np.load("run/evaluations.npz")
    x = stored["ev"][:, 0]
    assert len(x) == 30
    assert stored["errored"].any()
    assert np.array_equal(stored["errored"], x > 0.85)
    assert np.array_equal(stored["failed"], (x > 0.6) & (x <= 0.85))
    assert [float(row["input.x[0]"]) for row in rows("errors.csv")] == x[x > 0.85].tolist()
    assert "exit status 9" in rows("errors.csv")[0]["message"]
    assert "exit status 9" in stored["message"][stored["errored"]][0]


def test_a_broken_simulator_stops_early_with_the_users_traceback(capsys):
    write("my.py", "def helper(x): return x[5]\ndef cost(x): return helper(x)")
    assert main([*BOX, *FAST]) == 3
    assert summary()["simulations"] == 8
    shown = capsys.readouterr().err
    assert 'my.py", line 1, in helper' in shown
    assert "IndexError" in shown


def test_stop_after_and_time_limit_are_obeyed():
    write("my.py", "import time\ndef cost(x):\n  time.sleep(0.01)\n  return x[0] - 0.5")
    assert main([*BOX, *FAST, "stop_after=1"]) == 0
    assert (summary()["failures"], summary()["stopped"]) == (1, "stop_after")
    assert main([*BOX, *FAST, "time_limit=0.1", "system.threshold=1", "out=timed"]) == 0
    assert 0 < len(np.load("timed/evaluations.npz")["cost"]) < 40


def test_a_gradient_sampler_is_refused_with_those_that_work(capsys):
    write("my.py", "def cost(x): return 0")
    assert main([*BOX, "sampler=ula2"]) == 2
    assert "sampler=random" in capsys.readouterr().err


def test_failures_that_the_integrator_invents_are_refuted_and_each_requirement_is_reported(capsys):
    # Euler's method on x' = -rate x overshoots zero if rate * step > 1; the true solution never does.
    write(
        "my.py",
        """
        def run(rate, mode, step):
            return {"time": [0, step], "x": [1, 1 - rate * step]}
        """,
    )
    write(
        "falsify.yaml",
        r"""
        system:
          name: simulator
          simulate: my.py:run
          step: 0.1
          inputs: {rate: [0, 25], mode: {choices: ['=1+1', '<i>$\bad$']}}
          requirements: {positive: always x > 0, idle: always (x > 5 -> rate < 0)}
        """,
    )
    assert main(["run", *FAST, "budget=30", "analysis.budget=40", "out=run"]) == 0
    failures, found = rows("failures.csv"), summary()
    assert [row["confirmed"] for row in failures] == [
        "yes" if float(r["input.rate"]) > 20 else "no" for r in failures
    ]
    assert (
        found["confirmed"] + found["refuted"] == found["requirements"]["positive"]["failed"] == len(failures)
    )
    assert {row["input.mode"] for row in failures} == {"'=1+1", r"<i>$\bad$"}
    assert {"metric": "idle.vacuous", "value": "30"} in rows("metrics.csv")
    page = Path("run/report.html").read_text()
    assert "<i>" not in page
    assert 'aria-label="Scenario' in page
    for text in (capsys.readouterr().out, page):
        assert "premise in it never held" in text
        assert "no longer fail" in text
    assert main(["run", "config=run/config.yaml", "analysis.budget=0", "out=again"]) == 0
    assert np.array_equal(np.load("run/evaluations.npz")["cost"], np.load("again/evaluations.npz")["cost"])


def test_init_overwrites_nothing_and_its_project_yields_to_the_command_line():
    assert main(["init"]) == 0
    assert len((Path("model.py").read_text() + Path("falsify.yaml").read_text()).splitlines()) < 20
    write("model.py", "mine")
    assert main(["init"]) == 2
    assert Path("model.py").read_text() == "mine"
    system = compose(
        with_project_file(parse(["system.inputs.speed=[1,2]", "system.requirements.b='gap < 99'"]))
    )["system"]
    assert system["inputs"]["speed"] == [1, 2]
    assert (system["inputs"].keys(), system["requirements"].keys()) == (
        {"speed", "friction"},
        {"no_crash", "b"},
    )
    assert with_project_file(parse(["system=lqr"])) == parse(["system=lqr"])


def test_a_users_file_with_a_built_in_name_is_not_ignored():
    Path("conf/system").mkdir(parents=True)
    write("conf/system/function.yaml", "cost: my.py:cost")
    with pytest.raises(InputError, match="Rename your file"):
        compose(["system=function"])


@pytest.mark.parametrize("text", ["", "# to do", "system:\nbudget: 5"])
def test_an_empty_project_file_does_not_test_the_built_in_racer(text, capsys):
    write("falsify.yaml", text)
    assert main(["run", "gate=true"]) == 2
    assert "Describe your system" in capsys.readouterr().err


def test_a_file_that_names_the_users_own_option_keeps_its_settings():
    Path("conf/system").mkdir(parents=True)
    write("conf/system/wet.yaml", "defaults: [function, _self_]\ncost: my.py:cost\nkwargs: {grip: 0.4}")
    write("falsify.yaml", "system: {name: wet, threshold: -2, kwargs: {gain: 3}}")
    system = compose(["config=falsify.yaml"])["system"]
    assert (system["name"], system["threshold"]) == ("function", -2)
    assert system["kwargs"] == {"grip": 0.4, "gain": 3}


@pytest.mark.parametrize(
    ("formula", "status"), [("gap > 0", 2), ("least > 0", 1), ("always[0,0] gap > 0", 0)]
)
def test_a_forgotten_always_is_not_a_pass(formula, status):
    write("my.py", "def run(x): return {'time': [0, 1], 'gap': [1, -1], 'least': -1}")
    words = ("system=simulator", "system.simulate=my.py:run", f"system.requirements='{formula}'", *BOX[3:])
    assert main(["run", *words, *FAST, "budget=3", "gate=true", "report=brief"]) == status


def test_a_requirement_on_the_command_line_does_not_drop_the_files_own():
    text = "system: {name: simulator, simulate: 'my.py:run', requirements: %s}"
    words = ["config=falsify.yaml", "system.requirements.b='always b'"]
    write("falsify.yaml", text % "{a: always a}")
    assert compose(words)["system"]["requirements"] == {"a": "always a", "b": "always b"}
    write("falsify.yaml", text % "always a")
    with pytest.raises(InputError, match="would drop"):
        compose(words)
