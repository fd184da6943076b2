import functools
import random
import re
import subprocess
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
from own_systems import write
from support import run as run_command

import falsify
from falsify.cli.main import main

DOCS = Path(__file__).parents[2] / "docs"
BOX = {"low": [0, 0], "high": [1, 1], "budget": 40, "report": "brief", "sampler": "random"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def notebook(monkeypatch):
    """The globals of a stand-in for `__main__`."""
    module = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    return vars(module)


def test_importing_loads_nothing_heavy():
    code = "import sys, falsify; assert not {'numpy', 'hydra', 'pydantic'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(getattr(falsify, name).__name__ == name for name in falsify.__all__)


def test_the_manual_runs_as_printed(notebook, tmp_path):
    for code in re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL):
        exec(code, notebook)
    notebook["test_no_failure_with_a_quick_reaction"](tmp_path / "test")
    speed, friction = np.random.default_rng(0).uniform([5, 0.5], [22, 1], (1_000_000, 2)).T
    low, high = notebook["estimate"].interval
    assert low < np.mean(notebook["cost"](speed, friction, 1.0) > 0) < high
    assert [row["runs"] for row in notebook["comparison"].rows] == [2, 2]
    assert notebook["run"]._repr_html_().count("<") == 2
    for name in ("run", "estimate", "repair", "comparison"):
        assert type(falsify.load(notebook[name])) is type(notebook[name])


def test_a_modules_function_gives_what_the_command_gives_and_the_command_replays_it(monkeypatch):
    write("api_model.py", "import random\ndef cost(x): return x.sum() + random.random() - 2")
    monkeypatch.syspath_prepend(Path.cwd())
    from api_model import cost

    state = random.getstate()
    run = falsify.run(cost, **BOX | {"low": np.zeros(2)}, seed=np.int64(3), out=Path("a, b"))
    assert random.getstate() == state
    words = ("system=function", "system.cost=api_model.py:cost", "system.low=[0,0]", "system.high=[1,1]")
    _, _, stored = run_command(Path("cli"), *words, "budget=40", "sampler=random", "seed=3", "report=brief")
    assert all(np.array_equal(run.evaluations[name], stored[name]) for name in stored if name != "message")
    assert run.config == falsify.load("cli").config
    assert main(["replay", "source='a, b'", "system.isolate=false"]) == 1


def test_a_closure_gives_the_same_in_other_processes_and_is_told_from_another():
    def shifted(by):
        return lambda x: x[0] - by

    here, there, other = (
        falsify.run(shifted(by), **BOX, workers=n) for by, n in ((0.5, 1), (0.5, 2), (0.7, 1))
    )
    assert np.array_equal(here.evaluations["cost"], there.evaluations["ev"][:, 0] - 0.5)
    assert np.array_equal(here.evaluations["cost"], there.evaluations["cost"])
    assert here.config["system"] == there.config["system"] != other.config["system"]
    assert falsify.replay(here).status == 1
    with pytest.raises(falsify.InputError, match="as a Python object"):
        falsify.replay(here.path)
    falsify.replay(here.path, cost=shifted(2)).assert_passed()


def test_a_replay_uses_a_cell_that_was_run_again(notebook):
    exec("def cost(x): return x[0] - 0.5", notebook)
    run = falsify.run(notebook["cost"], **BOX)
    with pytest.raises(
        AssertionError, match=rf"{len(run.failures)} of 40 scenarios failed.*\n.*id={run.failures[0]['id']} "
    ):
        run.assert_passed()
    with pytest.raises(AssertionError, match="scenarios fail"):
        falsify.replay(run).assert_passed()
    wrapped = falsify.run(functools.wraps(notebook["cost"])(lambda x: 1.0), **BOX)
    exec("def cost(x): return x[0] - 2", notebook)
    assert falsify.replay(wrapped).status == 1
    assert {row["change"] for row in falsify.replay(run).rows} == {"fixed"}


def test_a_simulator_with_constraints_ignores_the_folders_settings():
    write("falsify.yaml", "system: {name: simulator, threshold: 99}")
    run = falsify.run(
        functools.partial(lambda a, road, lock: {"time": [0, 1], "y": [1, a]}, lock=threading.Lock()),
        inputs={"a": (-1, 1), "road": {"choices": ["=wet", "it's ${dry}"]}},
        requirements={"stays up": "always y > 0"},
        constraints=[lambda a, road: a > -0.5],
        **BOX | {"low": None, "high": None},
    )
    assert all(-0.5 < row["input.a"] == -row["cost"] for row in run.failures)
    assert {row["input.road"] for row in run.failures} == {"=wet", "it's ${dry}"}


def test_errors_are_raised_and_never_pass():
    def cost(x):
        return -1 / float(x[0] < 0.8)

    with pytest.raises(falsify.SimulatorError, match="ZeroDivisionError") as caught:
        falsify.run(cost, **BOX)
    assert caught.value.result.summary["errors"] > 0
    with pytest.raises(AssertionError, match="errored"):
        falsify.run(cost, **BOX, allow_errors=True).assert_passed()


def test_bad_input_leaves_nothing_behind():
    lock = threading.Lock()
    for call, message in [
        (lambda: falsify.run(sum, **BOX, budgte=5), "Did you mean 'budget'"),
        (lambda: falsify.run(sum, [0], [1]), "is no setting"),
        (lambda: falsify.run(sum, **BOX, kwargs={"model": object()}), "functools.partial"),
        (lambda: falsify.run(lambda x: lock and 0, **BOX, workers=2), "Cannot send"),
        (lambda: falsify.load("nowhere"), "not a folder"),
    ]:
        with pytest.raises(falsify.InputError, match=message):
            call()
    assert not list(Path.cwd().iterdir())


def test_a_controller_of_ones_own_is_searched_saved_compared_and_deployed():
    def timid(gap, ego_speed, lead_speed, gain):
        return gain * (gap - ego_speed)

    controller = {"source": timid, "backend": "jax", "params": {"gain": 0.1}}
    run = falsify.run(
        system="acc", controller=controller, prior="bounds", sampler="random", budget=64, report="brief"
    )
    assert falsify.compare(run).rows[0]["failures"] == len(run.failures) > 0
    assert len(falsify.replay(falsify.suite(run, count=3, passes=0)).rows) == 3
    folders = falsify.deploy(run, count=1, select="worst").folders
    assert (folders[0] / "scenario.json").is_file()
