"""One rule for `gate=true`, `replay`, `assert_passed` and JUnit."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from workflows import falsify, project, rows  # noqa: F401

from falsify import load, sweep
from falsify.requirements import gate

QUICK = ("report=brief", "sampler=random", "analysis.budget=0")
SIGNALS = """\
def simulate(x, on=0.5, limit=1.0, mode="cruise"):
    return {"time": [0, 1], "on": [x > on] * 2, "y": [0, x / limit], "mode": ["idle", mode]}
"""
OWN = (
    "system=simulator",
    "system.simulate=model.py:simulate",
    "system.inputs={x:[0,1]}",
    "system.isolate=false",
)


def search(requirement, *words):
    Path("model.py").write_text(SIGNALS)
    return falsify("run", *OWN, *QUICK, "budget=20", f'system.requirements="{requirement}"', *words)


def junit_is_red(folder):
    root = ElementTree.parse(Path(folder, "junit.xml")).getroot()
    assert set(root.attrib) <= {
        "name",
        "time",
        "tests",
        "failures",
        "errors",
    }  # all that Jenkins's schema has
    return bool(root.findall(".//failure") or root.findall(".//error"))


def assert_no_verdict(folder, reason, capsys):
    assert reason in capsys.readouterr().err
    with pytest.raises(AssertionError, match=reason):
        load(folder).assert_passed()


@pytest.mark.xdist_group("sqp")
def test_unconverged_scenarios_pass_neither_a_search_nor_a_replay(capsys):
    words = ("run", "system=sqp", "prior=uniform", *QUICK, "budget=12", "system.threshold=0.05")
    assert falsify(*words, "out=found") == 0
    assert falsify("replay", "source=found", "controller.max_iterations=1", "out=again") == 3
    assert_no_verdict("again", "unconverged", capsys)
    assert junit_is_red("again")
    assert falsify(*words, "controller.max_iterations=1", "system.threshold=1e9", "gate=true", "out=a") == 3
    assert_no_verdict("a", "unconverged", capsys)


def test_a_search_of_unavoidable_scenarios_is_no_pass(capsys):
    words = ("system=acc", "prior=bounds", "system.max_gap=1.5", "system.threshold=-2", "budget=10")
    assert falsify("run", *words, *QUICK, "gate=true", "out=a") == 3
    assert_no_verdict("a", "Every scenario was unavoidable", capsys)


def test_a_premise_that_never_held_is_no_pass_but_only_a_gate_says_so(capsys):
    assert search("always (on -> y < 0.7)", "system.kwargs.on=2", "out=a") == 0
    assert search("always (on -> y < 0.7)", "system.kwargs.on=2", "gate=true") == 3
    assert_no_verdict("a", "a premise in it never held", capsys)


def test_premises_that_held_in_different_scenarios_were_all_tested():
    assert search("always (on -> y < 2) and always (not on -> y < 3)", "gate=true", "out=a") == 0
    assert load("a").summary["requirements"]["R1"]["vacuous"] == 20
    load("a").assert_passed()


@pytest.mark.parametrize("source", ["found", "suite"])
def test_a_failure_whose_premise_no_longer_holds_is_not_fixed(source, capsys):
    assert search("always (on -> y < 0.7)", "out=found") == falsify("suite", "source=found", "out=suite") == 0
    assert falsify("replay", f"source={source}", "system.kwargs.on=2", "out=idle") == 3
    assert {row["change"] for row in rows("idle/replay.csv")} == {"vacuous"}
    assert_no_verdict("idle", "vacuous", capsys)
    assert junit_is_red("idle")
    assert falsify("replay", f"source={source}", "system.kwargs.limit=2", "out=mended") == 0
    assert {row["change"] for row in rows("mended/replay.csv")} - {"still passing"} == {"fixed"}
    assert not junit_is_red("mended")
    load("mended").assert_passed()


def test_another_requirements_idle_premise_does_not_hold_up_a_fix():
    assert (
        search("always y < 0.7", "system.requirements=['always y < 0.7','always (y > 5 -> on)']", "out=a")
        == 0
    )
    assert falsify("replay", "source=a", "system.kwargs.limit=2") == 0


def test_a_scenario_outside_todays_range_has_no_verdict(capsys):
    assert search("always y < 0.5", "out=found") == 0
    assert falsify("replay", "source=found", "system.kwargs.limit=2", "system.inputs.x=[0,0.8]", "out=a") == 3
    assert "x is above 0.8" in capsys.readouterr().out
    beyond = {str(row["id"]) for row in load("found").failures if row["input.x"] > 0.8}
    assert {row["id"] for row in rows("a/replay.csv") if row["change"] != "fixed"} == beyond


def test_an_error_in_the_analysis_is_explained(capsys):
    Path("model.py").write_text(
        "def simulate(x, step):\n    assert step == 1, 'too fine'\n    return {'time': [0, 1], 'y': [x, x]}\n"
    )
    words = ("system.requirements='always y < 0.5'", "system.step=1", "analysis.budget=8", "budget=10")
    assert falsify("run", *OWN, "report=brief", *words) == 3
    assert "too fine" in capsys.readouterr().err


def test_text_that_never_occurred_is_named_and_a_misspelling_is_refused(capsys):
    assert search("always mode != 'crash'", "gate=true", "out=a") == 0
    assert "'mode' was never 'crash'" in capsys.readouterr().out
    assert json.loads(Path("a/summary.json").read_text())["requirements"]["R1"]["unseen"] == [
        ["mode", "crash"]
    ]
    for typed in ("crahs", "Crash", "crsh", "crassh"):
        assert search(f"always mode != '{typed}'", "system.kwargs.mode=crash", "gate=true") == 2
        assert "has the value 'crash'" in capsys.readouterr().err
    for other in ("gear_2", "unsafe"):
        assert search(f"always mode != '{other}'", "system.kwargs.mode=gear_21", "gate=true") == 0


def test_in_a_sweep_a_failure_outranks_a_missing_verdict_and_python_raises_for_neither():
    Path("model.py").write_text(SIGNALS)
    words = (*OWN, *QUICK, "budget=20", "system.requirements='always (on -> y < 0.7)'", "gate=true")
    assert sweep(*words, "system.kwargs.on=0.5,2").status == 1
    assert sweep(*words, "system.kwargs.on=2,3").status == 3


OUTCOMES = ("passed", "failed", "unavoidable", "unconverged", "errored", "vacuous", "out of range")


@given(st.lists(st.tuples(st.sampled_from(OUTCOMES), st.booleans()), min_size=1, max_size=6))
def test_a_replay_follows_the_table_in_the_manual(cases):
    outcomes = [outcome for outcome, _ in cases]
    unsettled = any(known and outcome != "passed" for outcome, known in cases)
    if "errored" in outcomes:
        expected = 3
    elif "failed" in outcomes:
        expected = 1
    else:
        expected = 3 if unsettled or "unconverged" in outcomes or "passed" not in outcomes else 0
    decision = gate.of_replay([(outcome, gate.of_case(outcome, known, False)) for outcome, known in cases])
    assert (decision.gate, bool(decision.reason)) == (expected, expected != 0)
