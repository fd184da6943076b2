"""Suites and replays of a cost whose failures are known: x0 + x1 above a limit."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from junitparser import JUnitXml
from workflows import MODEL, OWN, falsify, old_run, project, rows  # noqa: F401


@pytest.fixture
def sums():
    """Of each failure's inputs, by id."""
    assert falsify("run", *OWN, "sampler=random", "budget=150", "out=run") == 0
    return {
        row: total for row, total in enumerate(np.load("run/evaluations.npz")["ev"].sum(1)) if total > 1.5
    }


def junit(folder):
    (suite,) = JUnitXml.fromfile(f"{folder}/junit.xml")
    kinds = [type(result).__name__ for case in suite for result in case.result]
    assert [suite.failures, suite.errors, suite.skipped] == [
        kinds.count(k) for k in ("Failure", "Error", "Skipped")
    ]
    return suite.tests, suite.failures, suite.errors, suite.skipped


def test_a_suite_moves_with_its_project_and_tests_todays_code(sums, tmp_path, monkeypatch):
    assert falsify("suite", "source=run", "count=6", "out=tests/suite") == 0
    assert sorted(path.name for path in Path("tests/suite").iterdir()) == ["config.yaml", "suite.json"]
    assert str(tmp_path) not in Path("tests/suite/config.yaml").read_text()
    Path("moved").mkdir()
    for name in ("tests", "model.py"):
        shutil.move(name, "moved")
    monkeypatch.chdir("run")
    assert falsify("replay", "source=../moved/tests/suite", "out=0") == 1
    assert junit("0") == (9, 6, 0, 0)
    assert max(sums, key=sums.get) in [int(row["id"]) for row in rows("0/replay.csv")]
    failures = [row for row in rows("0/replay.csv") if row["failed"] == "1"]
    assert all(float(row["cost"]) == sums[int(row["id"])] - 1.5 for row in failures)
    Path("../moved/model.py").write_text(MODEL.replace("1.5", "2"))
    assert falsify("replay", "source=../moved/tests/suite", "out=1") == 0
    assert junit("1") == (9, 0, 0, 0)


def test_a_baseline_tells_fixed_still_failing_and_new_apart_and_gates_on_the_new(sums):
    Path("today.yaml").write_text("system: {kwargs: {limit: 1.7}}")
    assert falsify("replay", "source=run", "config=today.yaml", "out=base") == 1
    for limit, status in ((1.6, 1), (1.8, 0)):
        words = ("source=run", "baseline=base", "fail_on=new", f"system.kwargs.limit={limit}", f"out={limit}")
        assert falsify("replay", *words) == status
        names = [["still passing", "fixed"], ["newly failing", "still failing"]]
        expected = {row: names[int(total > limit)][int(total > 1.7)] for row, total in sums.items()}
        assert {int(row["id"]): row["change"] for row in rows(f"{limit}/replay.csv")} == expected
        changes = list(expected.values())
        assert len(set(changes)) == 3
        assert junit(limit) == (len(sums), changes.count("newly failing"), 0, changes.count("still failing"))

    saved = (
        Path("base/replay.csv").read_text().replace(",", ";").replace(".", ",").replace("\n", "\r\n").upper()
    )
    Path("saved.csv").write_text(f"\ufeffOur baseline\r\n\r\n{saved}", encoding="utf-8")
    assert falsify("replay", "source=run", "baseline=saved.csv", "fail_on=new", "config=today.yaml") == 0


@pytest.mark.parametrize("body", ["raise ValueError('<&\\x00\\x1b]]>')", "return float('nan')"])
def test_an_errored_simulation_is_never_green(sums, body):
    assert falsify("replay", "source=run", "out=base") == 1
    Path("model.py").write_text(f"def cost(x):\n    if x[0] > 0.9:\n        {body}\n    return -1\n")
    assert falsify("replay", "source=run", "baseline=base", "fail_on=new", "out=a") == 3
    stored = np.load("run/evaluations.npz")
    assert junit("a") == (len(sums), 0, np.sum(stored["failed"] & (stored["ev"][:, 0] > 0.9)), 0)


def test_failures_that_rounding_could_flip_are_marked():
    Path("model.py").write_text(
        "import math\ndef cost(a, n):\n    return [1 + a, 1e-9 + (a * 1e9) % 1 * 1e-3, math.sin(a * 1e9)][n]\n"
    )
    words = (
        "system.cost=model.py:cost",
        "system.inputs={a:[0.5,1],n:{choices:[0,1,2]}}",
        "system.isolate=false",
    )
    assert falsify("run", "system=function", *words, "sampler=random", "budget=30", "report=brief") == 0
    assert falsify("suite", "out=suite") == 0
    scenarios = json.loads(Path("suite/suite.json").read_text())["scenarios"]
    assert {(item["ev"][1], item["marginal"]) for item in scenarios} == {(0, False), (1, True), (2, True)}
    assert falsify("replay", "source=suite", "marginal=skip", "out=a") == 1
    marginal = [item["id"] for item in scenarios if item["marginal"]]
    assert junit("a")[3] == len(marginal)
    assert falsify("replay", "source=suite", "marginal=skip", f"ids={marginal}") == 2


def test_bad_input_is_refused_before_any_result(sums, capsys):
    assert falsify("run", *OWN, "sampler=random", "budget=5", "system.threshold=9", "out=safe") == 0
    assert falsify("suite", "source=run", "count=2", "out=empty") == 0
    Path("empty/suite.json").write_text('{"format": 1, "precision": "float64", "scenarios": []}')
    Path("other.csv").write_text(f"id,failed,checksum\n{next(iter(sums))},1,5\n")
    for words, message in {
        "replay source=safe": "holds no failures",
        "suite source=safe": "holds no failures",
        "replay source=empty": "holds no failures",
        "replay source=run ids=[150]": "no scenario with id 150",
        "replay source=run ids=[]": "ids",
        "replay source=run fail_on=new": "needs baseline=",
        "replay source=run baseline=other.csv": "holds none of these scenarios",
        "replay source=run baseline=run/failures.csv": "no column 'checksum'",
        "replay source=run system.low=[0] system.high=[1]": "shape (2,)",
        "replay source=run out=run": "already holds results",
    }.items():
        assert falsify(*words.split()) == 2
        assert message in capsys.readouterr().err
    assert not Path("outputs").exists()


def test_one_failure_of_a_format_1_folder_from_another_machine():
    worst = rows(old_run("old") / "failures.csv")[0]
    words = (
        "source=old",
        "system.cost=model.py:cost",
        "system.isolate=false",
        f"ids=[{worst['id']}]",
        "out=a",
    )
    assert falsify("replay", *words) == 1
    assert [(row["id"], row["cost"], row["failed"]) for row in rows("a/replay.csv")] == [
        (worst["id"], worst["cost"], "1")
    ]


def test_the_projects_own_file_lies_over_the_stored_settings():
    Path("model.py").unlink()
    assert (
        falsify("init")
        == falsify("run", "sampler=random", "budget=40", "system.isolate=false", "report=brief")
        == 0
    )
    assert falsify("replay", "config=falsify.yaml") == 1
    Path("falsify.yaml").write_text(Path("falsify.yaml").read_text().replace("gap > 0.5", "gap > -999"))
    assert falsify("replay", "config=falsify.yaml") == 0


def test_an_estimate_does_not_hide_the_search_before_it():
    assert falsify("run", *OWN, "sampler=random", "budget=60") == 0
    assert falsify("estimate", *OWN, "budget=30", "seed=1") == 0
    assert falsify("replay", "out=again") == 1
    (search,) = Path("outputs").glob("*_random")
    assert {row["id"] for row in rows("again/replay.csv")} == {r["id"] for r in rows(search / "failures.csv")}
    assert falsify("run", "resume=true", "budget=70") == 0
    assert len(np.load(search / "evaluations.npz")["cost"]) == 70
    assert falsify("estimate", "resume=true") == 0


def test_an_argument_deleted_from_the_projects_file_is_not_replayed(sums, capsys):
    assert falsify("suite", "source=run", "system.kwargs.limit=2", "out=suite") == 0
    Path("falsify.yaml").write_text("system: {name: function}")
    assert falsify("replay", "source=suite", "config=null") == 0
    assert falsify("replay", "source=suite") == 1
    assert "system.kwargs.limit from 2 to null" in capsys.readouterr().err
    assert falsify("replay", "source=suite", "config=falsify.yaml") == 1
    assert falsify("replay", "source=suite", "config=falsify.yaml", "system.kwargs.limit=3") == 0


def test_stored_numbers_never_go_to_another_input_or_choice(capsys):
    Path("model.py").write_text(
        "def cost(speed, road, gain): return speed * gain - {'dry': 9, 'wet': 5}[road]"
    )
    inputs = ["speed: [0, 8]", "road: {choices: [dry, wet]}", "gain: 1.0"]
    text = "system: {name: function, cost: 'model.py:cost', isolate: false, inputs: {%s}}"
    Path("falsify.yaml").write_text(text % ", ".join(inputs))
    assert falsify("run", "sampler=random", "budget=30", "report=brief", "out=run") == 0
    Path("falsify.yaml").write_text(text % ", ".join(inputs[::-1]))
    speeds = {row["id"]: float(row["input.speed"]) for row in rows("run/failures.csv")}
    for out, word in enumerate(["config=null", "config=falsify.yaml"]):
        assert falsify("replay", "source=run", "system.inputs.gain=2.0", word, f"out={out}") == 1
        costs = {row["id"]: float(row["cost"]) for row in rows(f"{out}/replay.csv")}
        assert costs == {key: 2 * speed - 5 for key, speed in speeds.items()}
    assert falsify("replay", "source=run", "system.inputs.road.choices=[dry,wet,ice]") == 1
    refused = {
        "replay source=run system.inputs.road.choices=[wet,dry]": "a place in ['dry', 'wet']",
        "replay source=run system.inputs.speed=1": "as a number",
        "replay source=run system.inputs.gain=[1,2]": "a place in [1.0]",
        "replay source=run system.inputs={gain:1,v:[0,8],road:dry}": "names and their order",
        "run sampler=random budget=40 out=run resume=true": "names and their order",
    }
    for line, message in refused.items():
        assert falsify(*line.split()) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("cost", ["0.1 - abs(x[0] - at)", "1.0 if abs(x[0] - at) < 0.1 else -1.0"])
def test_a_version_that_breaks_beside_the_old_failures_trips_a_suite(cost):
    Path("model.py").write_text(f"def cost(x, at=0.5):\n    return {cost}\n")
    assert falsify("run", *OWN, "sampler=random", "budget=100", "out=run") == 0
    assert falsify("suite", "source=run", "out=suite") == falsify("suite", "source=suite", "out=again") == 0
    for source in ("suite", "again"):
        assert falsify("replay", f"source={source}", "system.kwargs.at=0.701", f"out={source}_moved") == 1
        changes = {row["change"] for row in rows(f"{source}_moved/replay.csv")}
        assert changes == {"fixed", "newly failing", "still passing"}


def test_noise_that_falls_differently_fixes_nothing_and_breaks_no_narrow_pass():
    noise = "np.random.default_rng([seed, salt]).normal(0, 0.05)"
    code = f"import numpy as np\ndef cost(x, seed, salt=0, limit=0.95):\n    return min(x[0], 0.9) + {noise} - limit\n"
    Path("model.py").write_text(code)
    assert falsify("run", *OWN, "sampler=random", "budget=400", "out=run") == 0
    assert falsify("suite", "source=run", "count=8", "probes=1", "out=suite") == 0

    def changes(source, out, *words):
        falsify("replay", f"source={source}", "system.kwargs.salt=1", *words, f"out={out}")
        return Counter(row["change"] for row in rows(f"{out}/replay.csv"))

    retried = changes("suite", "a")
    assert retried["still failing"] >= 7  # One may have been a fluke of its seed.
    assert retried["still passing"] > 0 == retried["newly failing"]
    assert changes("run", "b")["fixed"] <= 2
    assert changes("suite", "c", "system.kwargs.limit=2")["fixed"] == 8
    earlier = Path("suite/suite.json").read_text().replace('"fresh_seeds": true, ', "")
    Path("suite/suite.json").write_text(earlier)
    assert changes("suite", "d")["fixed"] > 4
    summary = json.loads(Path("run/summary.json").read_text()) | {"versions": {"falsify": "0.3.0"}}
    Path("run/summary.json").write_text(json.dumps(summary))
    assert changes("run", "e") == changes("run", "f", "seeds=0") != changes("run", "g", "seeds=60")


def test_fresh_seeds_go_to_the_failures_that_pass_and_are_few_in_all():
    code = "def cost(x, seed, low=0):\n    print(file=open('calls', 'a'))\n    return x[0] - low\n"
    Path("model.py").write_text(code)
    assert falsify("run", *OWN, "sampler=random", "budget=200", "out=run") == 0
    for low, status in ((0.02, 1), (2, 0)):
        Path("calls").unlink()
        assert falsify("replay", "source=run", f"system.kwargs.low={low}", f"out={status}") == status
        fixed = sum(row["change"] == "fixed" for row in rows(f"{status}/replay.csv"))
        assert len(Path("calls").read_text()) == pytest.approx(200 + min(60 * fixed, 600), abs=8)
