import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from checked_logs import as_csv
from junitparser import JUnitXml

import falsify
from falsify.api.launch import one_job
from falsify.cli.main import main
from falsify.core.errors import InputError
from falsify.logs.checker import Checker

TIME = np.arange(21) / 2
CLEAR = {"clear": "always gap > 2"}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("falsify.logs.tally.Tally.worst_failures", lambda self: [])


def log(name, least=5, warned=False):
    Path("logs", name).write_text(
        as_csv(time=TIME, gap=np.where(TIME == 3, least, 6), warned=TIME * warned > 8)
    )


def junit_results(out):
    (suite,) = JUnitXml.fromfile(f"{out}/junit.xml")
    return {(case.name, case.classname): [type(each).__name__ for each in case.result] for case in suite}


def test_the_files_of_a_check():
    log("good.csv")
    log("=<b>bad.csv", least=1)
    log("cut.csv")
    Path("logs/cut.csv").write_text(Path("logs/cut.csv").read_text()[:-8])
    Path("logs/README.md").write_text("Drives")

    assert main(["check", "logs=logs", "system.requirements.clear='always gap > 2'", "out=out"]) == 3

    result = falsify.load("out")
    assert [list(row.values())[:5] for row in result.rows] == [
        ["=<b>bad.csv", "clear", "failed", -1, 3],
        ["cut.csv", "clear", "errored", None, None],
        ["good.csv", "clear", "passed", 3, None],
    ]
    assert list(junit_results("out").values()) == [["Failure"], ["Error"], []]
    assert result.summary["reason"] == "1 of 3 logs could not be judged."
    assert result.summary["not_logs"] == {"README.md": "of another type"}
    page = Path("out/report.html").read_text()
    assert "=&lt;b&gt;bad.csv breaks clear" in page
    assert "<b>" not in page
    assert page.count("<img") == 1
    assert "\n'=<b>" in Path("out/check.csv").read_text()
    assert one_job("check", ["config=out/config.yaml"]).checked()[1].system.requirements == CLEAR


@pytest.mark.usefixtures("no_plots")
def test_the_gate():
    requirements = CLEAR | {"warns": "always (warned -> gap > 3)"}
    log("a.csv")
    untested = falsify.check("logs", requirements=requirements)
    assert (untested.status, junit_results(untested.path)["gate", "check"]) == (3, ["Error"])
    with pytest.raises(AssertionError, match="'warns' was never tested"):
        untested.assert_passed()
    log("b.csv", warned=True)
    falsify.check("logs", requirements=requirements).assert_passed()
    log("c.csv", least=1.5)
    assert falsify.check("logs", requirements=requirements).status == 1
    assert falsify.check("logs", requirements=requirements, threshold=0.6).status == 0
    Path("logs/d.csv").write_text("time,speed\n0,1\n1,1\n")
    with pytest.raises(falsify.SimulatorError, match=r"d\.csv: There is no column 'gap'"):
        falsify.check("logs", requirements=requirements)


@pytest.mark.parametrize(
    ("config", "words", "requirements", "threshold"),
    [
        ("system: {requirements: always gap > 2}", [], {"R1": "always gap > 2"}, 0),
        (
            "system:\n  name: simulator\n  simulate: gone.py:f\n  threshold: 1\n  inputs: ???\n"
            "  kwargs: {key: '${oc.env:NOT_SET}', room: 2}\n"
            "  requirements: {a: 'always gap > ${system.kwargs.room}', b: always x > 0}",
            ["system.requirements.b=null"],
            {"a": "always gap > 2"},
            1,
        ),
        ("system: {name: acc, threshold: -2}", [], {"no_collision": "always gap >= -(-2)"}, 0),
        ("system: acc", ["system.requirements='always x > 0'"], {"R1": "always x > 0"}, 0),
        ("system: transmission", ["system.requirements=AT1"], {"AT1": "always[0,20] speed < 120"}, 0),
    ],
)
def test_only_the_requirements_are_read_of_a_project(config, words, requirements, threshold):
    Path("falsify.yaml").write_text(config)
    system = one_job("check", ["logs=logs", *words]).checked()[1].system
    unbracketed = {
        name: text.replace("(speed < 120)", "speed < 120") for name, text in system.requirements.items()
    }
    assert (unbracketed, system.threshold) == (requirements, threshold)


def test_a_project_keeps_its_settings_for_logs_in_a_section_that_a_run_passes_over():
    assert main(["init"]) == 0
    with Path("falsify.yaml").open("a") as file:
        file.write("check: {logs: logs, signals: {gap: range}, duration: 5}\n")
    options = one_job("check", ["signals.ego.speed=/odom/twist.twist.linear.x"]).checked()[1]
    assert options.signals == {"gap": "range", "ego.speed": "/odom/twist.twist.linear.x"}
    assert options.duration == 5
    assert one_job("run", []).checked()[0].budget == 500


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "no requirements"),
        ({"requirements": "always gapp > 2"}, "fits no log. In a.csv: There is no column 'gapp'"),
        ({"requirements": "gap > 2"}, "Only the first instant"),
        ({"requirements": "always time < 99"}, "reads no signal"),
        ({"requirements": CLEAR, "ignore": "*.csv"}, "holds no log"),
        ({"requirements": CLEAR, "duratoin": 3}, "Unknown key"),
        ({"config": "typo.yaml"}, "Unknown key 'duratoin'"),
    ],
)
def test_bad_input_writes_nothing(settings, message):
    log("a.csv")
    Path("typo.yaml").write_text("system: {requirements: always gap > 2}\ncheck: {duratoin: 3}")
    with pytest.raises(InputError, match=message):
        falsify.check("logs", **settings)
    assert not Path("outputs").exists()


def test_logs_in_different_units_are_refused():
    for name, heading in {"a": "speed", "b": "Speed (m/s)", "c": "speed [m/s]", "d": "speed [km/h]"}.items():
        Path(f"logs/{name}.csv").write_text(f"time,{heading}\n0,1\n1,1\n")
    falsify.check("logs", requirements="always speed < 30", ignore="d.csv").assert_passed()
    with pytest.raises(InputError, match=r"but 'speed \[km/h\]' in d\.csv"):
        falsify.check("logs", requirements="always speed < 30")


@pytest.mark.exhaustive
def test_a_long_log_gets_a_close_up_and_the_largest_double_is_drawn():
    gap = np.full(6000, sys.float_info.max)
    gap[4321] = 1
    Path("logs/long.csv").write_text(as_csv(time=np.arange(6000), gap=gap))
    result = falsify.check("logs", requirements=CLEAR)
    assert (result.status, result.rows[0]["broke_at"]) == (1, 4321)
    assert (result.path / "report.html").read_text().count("<img") == 2


def test_an_interrupt_leaves_a_result_that_is_no_pass(monkeypatch):
    def interrupted(self, entry, judge=Checker.__call__):
        if entry.name == "b.csv":
            raise KeyboardInterrupt
        return judge(self, entry)

    for name in "abc":
        log(f"{name}.csv")
    monkeypatch.setattr(Checker, "__call__", interrupted)
    assert main(["check", "logs=logs", "system.requirements='always gap > 2'", "out=out"]) == 130
    assert json.loads(Path("out/check.json").read_text())["status"] == 3
    assert list(junit_results("out").values()) == [[], ["Error"], ["Error"]]


@pytest.mark.exhaustive
def test_neither_jax_nor_the_users_code_is_imported():
    log("a.csv")
    assert main(["init"]) == 0
    Path("model.py").write_text("raise SystemExit(9)")
    code = "import sys, falsify; falsify.check('logs').assert_passed(); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.exhaustive
def test_workers_change_no_result():
    for number in range(40):
        log(f"{number}.csv", least=number % 7)
    alone, shared = (falsify.check("logs", requirements=CLEAR, workers=count).path for count in (1, 2))
    for name in ("check.csv", "report.html"):
        assert (alone / name).read_text() == (shared / name).read_text()
