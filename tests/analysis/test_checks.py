"""Spare simulations show what could otherwise only be trusted."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from workflows import OWN, calls, falsify, project, rows  # noqa: F401

from falsify import load
from falsify.execution.randomness import seeded

RANDOM = (*OWN, "sampler=random")
# The generator outlives each call, so nothing that falsify seeds can make it repeat, and yet the test does.
UNSEEDED = """\
import numpy as np
from pathlib import Path
count = Path("count")
count.write_text(count.read_text() + "." if count.exists() else "")
rng = np.random.default_rng(len(count.read_text()))
def cost(x):
    return {}
"""
FLAKY = {
    "a generator of its own": (UNSEEDED.format("rng.random() - 0.75"), ()),
    "a verdict and no margin": (UNSEEDED.format("1.0 if rng.random() < 0.25 else -1.0"), ()),
    "one draw for a batch": (
        "import numpy as np\ndef cost(x):\n    return np.random.random(len(x)) - 0.75\n",
        ("system.vectorized=true",),
    ),
}


def test_checks_are_few_and_counted_apart():
    for budget, checks in ((10, 2), (400, 8)):
        assert falsify("run", *RANDOM, f"budget={budget}", f"out={budget}") == 0
        summary = load(str(budget)).summary
        assert (summary["simulations"], summary["checks"]["simulations"]) == (budget, checks)
        assert (calls(), summary["checks"]["repeats"]) == (budget + checks, True)


@pytest.mark.parametrize("kind", FLAKY)
def test_unchanged_code_that_does_not_repeat_is_never_fixed(kind):
    code, words = FLAKY[kind]
    Path("model.py").write_text(code)
    assert falsify("run", *RANDOM, *words, "budget=100", "out=a") == 0
    assert load("a").summary["checks"]["repeats"] is False
    assert falsify("suite", "source=a", "count=8", "passes=0", "out=suite") == 0
    for source in ("a", "suite"):
        assert falsify("replay", f"source={source}", f"out={source}_again") == 1
        assert {row["change"] for row in rows(f"{source}_again/replay.csv")} == {"still failing"}
    assert falsify("replay", "source=suite", "system.threshold=2", "out=mended") == 0
    assert {(row["change"], row["trials"]) for row in rows("mended/replay.csv")} == {("fixed", "60")}


@pytest.mark.parametrize("draw", ["random.random()", "np.random.random()"])
def test_a_coin_flip_without_a_seed_parameter_recurs_half_the_time(draw):
    Path("model.py").write_text(f"import random, numpy as np\ndef cost(x):\n    return {draw} - 0.5\n")
    assert falsify("run", *RANDOM, "budget=20", "analysis.budget=100", "out=a") == 0
    likelihood = load("a").summary["findings"][0]["likelihood"]
    assert likelihood["low"] < 0.5 < likelihood["high"] < 0.75
    assert load("a").summary["checks"]["repeats"] is True


def test_pytorch_is_seeded_even_if_it_is_imported_in_the_call(monkeypatch, tmp_path):
    (tmp_path / "torch.py").write_text("seed = None\ndef manual_seed(new): globals()['seed'] = new")
    (tmp_path / "network.py").write_text("import torch\nweights = torch.seed")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("torch", "network"):  # so that both are forgotten afterwards
        monkeypatch.setitem(sys.modules, name, None)
        del sys.modules[name]

    def simulate():
        import network

        return network.weights, network.torch.seed

    assert (seeded(7, simulate), seeded(8, simulate)) == ((7, 7), (7, 8))


@pytest.mark.parametrize("budget", [40, 60])
def test_a_run_does_not_resume_once_its_weights_have_changed(budget, capsys):
    Path("model.py").write_text("def cost(x):\n    return x[0] - float(open('weights').read())\n")
    Path("weights").write_text("2")
    words = ("run", *RANDOM, "gate=true", "out=a", "resume=true")
    assert falsify(*words, "budget=40") == falsify(*words, "budget=40") == 0
    Path("weights").write_text("0.5")
    assert falsify(*words, f"budget={budget}") == 2
    assert "the system has changed" in capsys.readouterr().err
    assert len(load("a").evaluations["cost"]) == 40


def test_a_noisy_system_resumes_until_it_changes_by_more_than_its_noise():
    Path("model.py").write_text(UNSEEDED.format("0.01 * rng.normal() + x[0] - float(open('weights').read())"))
    Path("weights").write_text("2")
    words = ("run", *RANDOM, "gate=true", "out=a", "resume=true")
    assert [falsify(*words, f"budget={budget}") for budget in (30, 30, 40)] == [0, 0, 0]
    Path("weights").write_text("1.5")
    assert falsify(*words, "budget=40") == 2


def test_a_failure_seen_only_in_a_check_trips_the_gate(capsys):
    Path("model.py").write_text("seen = []\ndef cost(x):\n    seen.append(x)\n    return len(seen) - 10.5\n")
    assert falsify("run", *RANDOM, "budget=10", "gate=true") == 1
    assert "failed when it was simulated again" in capsys.readouterr().err


COUNTING = "def cost(x):\n    open('calls', 'a').write('.')\n    return 1 if len(open('calls').read()) in {} else -1\n"


def test_a_resumed_run_remembers_a_failure_that_a_check_saw():
    Path("model.py").write_text(COUNTING.format([5]))
    words = ("run", *RANDOM, "gate=true", "out=a", "resume=true")
    assert falsify(*words, "budget=4") == falsify(*words, "budget=6") == 1
    assert load("a").summary["checks"]["repeats"] is False


def test_a_scenario_that_fails_only_in_a_replays_check_is_not_fixed():
    Path("model.py").write_text(COUNTING.format([1, 2, 4]))
    assert falsify("run", *RANDOM, "budget=1", "out=a") == 0
    assert falsify("replay", "source=a", "out=b") == 1
    assert [(row["change"], row["trials"]) for row in rows("b/replay.csv")] == [("still failing", "2")]


def test_a_run_resumes_in_a_copy_of_its_project_while_the_code_is_the_same(monkeypatch):
    words = ("run", *RANDOM, "out=a", "resume=true")
    assert falsify(*words, "budget=10") == 0
    monkeypatch.chdir(shutil.copytree(".", Path.cwd().with_suffix(".copy")))
    assert falsify(*words, "budget=12") == 0
    Path("model.py").write_text(Path("model.py").read_text().replace("1.5", "1.4"))
    assert falsify(*words, "budget=14") == 2


def test_runs_that_differ_only_in_their_weights_are_compared_as_versions():
    Path("model.py").write_text("def cost(x):\n    return x[0] - float(open('weights').read())\n")
    for version, weight in (("v1", "0.5"), ("v2", "2"), ("v2_again", "2")):
        Path("weights").write_text(weight)
        assert falsify("run", "-m", *RANDOM, "budget=20", "seed=0,1", f"out=all/{version}") == 0
    assert falsify("compare", "source=all", "out=table") == 0
    table = load("table").rows
    assert [(row["problem"].split("/")[-1], row["runs"]) for row in table] == [("v1", 2), ("v2", 2)]
    assert np.sign([row["failures"] for row in table]).tolist() == [1, 0]


def test_an_estimate_without_a_failure_has_no_probability_and_the_notebook_runs_no_script():
    assert falsify("estimate", *OWN, "system.threshold=5", "budget=100", "out=a") == 0
    assert load("a").probability in (None, 0)
    Path("a/report.html").write_text("<script>alert(1)</script>")
    assert 'sandbox=""' in load("a")._repr_html_()
