"""The user's code is found as Python would find it, and no project sees another's."""

import importlib
import os
import py_compile
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from own_systems import problem_of, simulate, write

import falsify
from falsify.cli.main import main
from falsify.core.errors import InputError
from falsify.execution.imports import Imports
from falsify.execution.user_code import load
from falsify.execution.workers import Fault, InProcess
from falsify.simulators.constraints import UserPredicate

BOX = ("system=function", "system.low=[0]", "system.high=[1]")
HERE = "system.isolate=false"
RUN = ("run", *BOX, HERE, "sampler=random", "budget=4", "report=brief", "gate=true", "out=run")
EAGER = "import params\ndef cost(x): return params.GAIN"
LAZY = "def cost(x):\n    import params\n    return params.GAIN"
BY_NAME = "import importlib\ndef cost(x): return importlib.import_module('params').GAIN"
PACKAGE = "def cost(x):\n    from lib import params\n    return params.GAIN"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def project(name, files):
    for path, text in files.items():
        Path(name, path).parent.mkdir(parents=True, exist_ok=True)
        write(Path(name, path), text)
    return Path(name).absolute()


class Call:
    """A job whose tasks are references."""

    def start(self):
        return None

    def __call__(self, reference):
        return load(reference)(0)


def cost(reference, *words):
    return simulate([[0]], *BOX, f"system.cost={reference}", *words).cost[0]


@pytest.mark.parametrize("model", [EAGER, LAZY, BY_NAME], ids=["eager", "lazy", "by name"])
@pytest.mark.parametrize("reference", ["model.py:cost", "model:cost"])
@pytest.mark.parametrize("old", ["copy", "site-packages"])
def test_the_projects_module_wins_over_one_that_the_caller_has_imported(model, reference, old, monkeypatch):
    monkeypatch.syspath_prepend(project(old, {"params.py": "GAIN = 8.0", "model.py": "cost = None"}))
    monkeypatch.setitem(sys.modules, "params", None)
    del sys.modules["params"]
    theirs, path = importlib.import_module("params"), list(sys.path)
    project(".", {"model.py": model, "params.py": "GAIN = 1.0"})
    assert cost(reference, HERE) == 1
    assert (sys.modules["params"], sys.path, "model" in sys.modules) == (theirs, path, False)


def test_a_worker_gives_what_python_prints(monkeypatch):
    old = project("old", {"params.py": "GAIN = 8.0"})
    monkeypatch.syspath_prepend(old)
    monkeypatch.setenv("PYTHONPATH", str(old))
    main = "\nif __name__ == '__main__': print(cost(0))"
    project("new", {"model.py": LAZY + main, "params.py": "GAIN = 1.0"})
    assert cost("new/model.py:cost") == float(subprocess.check_output([sys.executable, "new/model.py"])) == 1


@pytest.mark.parametrize("model", [EAGER, LAZY, PACKAGE], ids=["eager", "lazy", "package"])
@pytest.mark.parametrize("reference", ["model.py:cost", "model:cost"])
def test_two_projects_keep_their_own_modules_while_calls_alternate(model, reference, monkeypatch, tmp_path):
    def enter(gain):
        params = dict.fromkeys(("params.py", "lib/params.py"), f"GAIN = {gain}.0")
        monkeypatch.chdir(project(tmp_path / str(gain), {"model.py": model} | params))
        return problem_of(*BOX, HERE, f"system.cost={reference}")

    with enter(1) as first:
        first.system.prepare(gradient=False)
        with enter(2) as second:
            costs = [
                p.system.simulate(np.zeros((1, 1)), np.zeros(1, int)).cost[0] for p in [second, first] * 2
            ]
    assert costs == [2, 1, 2, 1]


def test_a_constraint_takes_its_imports_with_it():
    """It runs between falsify's own steps."""
    one, two = (
        UserPredicate(
            f"{project(str(gain), {'model.py': LAZY, 'params.py': f'GAIN = {gain}'})}/model.py:cost",
            lambda function, row: function(0) == row,
        )
        for gain in (1, 2)
    )
    assert [one([1]), two([2]), one([1]), one([2])] == [True, True, True, False]
    assert "params" not in sys.modules


def test_two_folders_of_one_system_keep_their_own_modules():
    for gain in (1, 2):
        model = "import sys\nsys.path.insert(0, 'lib')\n" + LAZY
        project(str(gain), {"model.py": model, "params.py": f"GAIN = {gain}"})
    with Imports():
        one, two = load("1/model.py:cost"), load("2/model.py:cost")
        assert [one(0), two(0), one(0)] == [1, 2, 1]


@pytest.mark.parametrize(("place", "words"), [(".", [HERE]), ("elsewhere", [HERE]), (".", [])])
def test_an_edit_is_seen_though_the_bytecode_cache_misses_it(place, words, monkeypatch):
    params = project(place, {"params.py": "GAIN = 1.0"}) / "params.py"
    write("model.py", EAGER + " * 1")
    monkeypatch.syspath_prepend(params.parent)
    assert cost("model.py:cost", HERE) == 1
    for path in (params, Path("model.py")):
        py_compile.compile(str(path), invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
        before = path.stat()
        path.write_text(path.read_text().replace("1", "3"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cost("model.py:cost", *words) == 9


@pytest.mark.parametrize("words", [[HERE], []])
def test_modules_with_pythons_names_are_the_users_alone(words):
    project(".", {f"{name}.py": "raise RuntimeError" for name in ("yaml", "secrets", "scipy", "falsify")})
    project(".", {"random.py": "GAIN = 2.0", "signal/__init__.py": "", "signal/gain.py": "GAIN = 3.0"})
    model = """
        import random, signal.gain
        def cost(x):
            import numpy.random, statistics
            from signal.gain import GAIN
            return random.GAIN * signal.gain.GAIN * GAIN * statistics.NormalDist(1, 0).samples(1)[0]
    """
    write("model.py", model)
    assert cost("model.py:cost", *words) == 18
    assert hasattr(sys.modules["random"], "seed")


@pytest.mark.parametrize("name", ["world", "random", "time", "v1.2", "my-world"])
def test_references_to_one_file_share_its_module(name):
    write(f"{name}.py", "seen = []\ndef add(x): seen.append(x)\ndef count(x): return len(seen)")
    tasks = [f"{name}.py:add", f"{name}.py:count"]
    assert InProcess(Call()).map(tasks) == InProcess(Call()).map(tasks) == [None, 1]


def test_a_named_file_is_the_module_that_its_neighbour_imports():
    project(".", {"world.py": "class Car: pass", "policy.py": "from world import Car"})
    with Imports():
        assert load("world.py:Car") is load("policy.py:Car") is load("world:Car")


def test_a_link_imports_from_beside_its_target():
    project("shared", {"model.py": EAGER, "params.py": "GAIN = 1.0"})
    write("params.py", "GAIN = 2.0")
    Path("model.py").symlink_to("shared/model.py")
    assert cost("model.py:cost", HERE) == 1


def test_a_path_that_the_code_adds_is_its_own():
    model = "import sys, os\nsys.path.insert(0, os.path.dirname(__file__) + '/lib')\n" + LAZY
    for gain in (1, 2):
        project(str(gain), {"model.py": model, "lib/params.py": f"GAIN = {gain}.0"})
    path = list(sys.path)
    assert [cost(f"{gain}/model.py:cost", HERE) for gain in (1, 2)] == [1, 2]
    assert sys.path == path


def test_a_pickle_finds_the_projects_class():
    """As a network that was saved whole does."""
    project("a", {"net.py": "class Net: gain = 2.0"})
    write("a/model.py", "import pickle\ndef cost(x): return pickle.loads(b'cnet\\nNet\\n.').gain")
    assert cost("a/model.py:cost", HERE) == 2


def test_a_given_object_keeps_the_callers_modules(monkeypatch):
    monkeypatch.syspath_prepend(project(".", {"params.py": "GAIN = 1.0"}))
    monkeypatch.setitem(sys.modules, "params", None)
    del sys.modules["params"]
    importlib.import_module("params").GAIN = 5.0
    run = falsify.run(
        lambda x: importlib.import_module("params").GAIN, low=[0], high=[1], budget=2, report="brief"
    )
    assert run.evaluations["cost"].tolist() == [5, 5]


def test_a_simulator_may_change_its_folder(tmp_path):
    project("data", {"gain": "-1"})
    write("model.py", "import os\nos.chdir('data')\ndef cost(x): return float(open('gain').read())")
    assert main([*RUN, "system.cost=model.py:cost"]) == 0
    assert Path.cwd() == tmp_path
    assert Path("run/summary.json").is_file()


def test_a_simulator_may_remove_the_folder_that_it_is_in(tmp_path):
    write(
        "model.py",
        "import os, tempfile\ndef cost(x):\n with tempfile.TemporaryDirectory() as d: os.chdir(d)\n return -1",
    )
    assert main([*RUN, "system.cost=model.py:cost"]) == 0
    assert Path.cwd() == tmp_path


ENDS = ["sys.exit(0)", "raise GeneratorExit", "raise asyncio.CancelledError", "pytest.skip()"]


@pytest.mark.parametrize("end", ENDS)
def test_no_exception_is_a_pass(end):
    write("call.py", f"import asyncio, sys, pytest\ndef cost(x): {end}")
    write("start.py", f"import asyncio, sys, pytest\n{end}")
    assert main([*RUN, "system.cost=start.py:cost"]) == 2
    assert main([*RUN, "system.cost=call.py:cost"]) == 3


def test_a_worker_outlives_any_exception():
    write("model.py", "def cost(x):\n if x[0]: raise GeneratorExit('why')\n return 1")
    results = simulate([[1], [0]], *BOX, "system.cost=model.py:cost")
    assert "GeneratorExit: why" in results.details["message"][0]
    assert results.cost[1] == 1


def test_a_simulator_may_spawn_processes():
    """As a vectorised environment or PyTorch's data loader does."""
    model = """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        from dataclasses import dataclass
        @dataclass
        class Car: speed: float
        def twice(car): return 2 * car.speed
        def cost(x):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                return pool.submit(twice, Car(1.5)).result()
    """
    write("model.py", model)
    assert cost("model.py:cost") == 3


@pytest.mark.parametrize("key", ["constraints", "region"])
@pytest.mark.parametrize("form", ["raise {}(0)", "def ok(*x): raise {}(0)"])
@pytest.mark.parametrize("kind", ["SystemExit", "GeneratorExit"])
def test_an_exit_in_a_constraint_or_region_is_bad_input(key, form, kind, capsys):
    project(".", {"model.py": "def cost(x): return -1.0", "limits.py": form.format(kind)})
    words = ["system.low=[0,0]", "system.high=[1,1]", f"system.{key}=limits.py:ok"]
    assert main([*RUN, "system.cost=model.py:cost", *words]) == 2
    assert f"{kind}: 0" in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="uses signals")
class TestSignals:
    @pytest.fixture(autouse=True)
    def handler(self):
        before = signal.getsignal(signal.SIGUSR2)
        yield
        signal.signal(signal.SIGUSR2, before)

    @pytest.mark.parametrize("form", ["def cost(x): {}", "{}"], ids=["in a call", "at import"])
    def test_submitits_requeue_reaches_it(self, form):
        from unittest.mock import Mock

        from submitit.core.job_environment import SignalHandler

        requeue = SignalHandler(Mock(global_rank=0), Mock(), Mock(_timeout_min=60, _timeout_countdown=3))
        del requeue._delayed.function.checkpoint
        signal.signal(signal.SIGUSR2, requeue.checkpoint_and_try_requeue)
        write("model.py", "import signal\n" + form.format("signal.raise_signal(signal.SIGUSR2)"))
        with pytest.raises(SystemExit):
            cost("model.py:cost", HERE)
        requeue.env._requeue.assert_called_once()

    def test_the_users_own_handler_errs_a_scenario(self):
        model = """
            import signal, sys
            signal.signal(signal.SIGUSR2, lambda *_: sys.exit(0))
            def cost(x): signal.raise_signal(signal.SIGUSR2)
        """
        write("model.py", model)
        assert isinstance(InProcess(Call()).map(["model.py:cost"])[0], Fault)


def test_a_missing_module_is_named():
    with pytest.raises(InputError, match=r"Cannot load no\.such:cost.*No module named 'no'"):
        load("no.such:cost")
