"""Each kind of system runs from its bundle alone, once the user's folder is gone."""

import pickle
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest
from own_systems import problem_of, write

from falsify.core.errors import InputError
from falsify.execution.bundle import MAX_BYTES, Bundle
from falsify.execution.workers import Worker
from falsify.simulators.job import Request

FILES = {
    "lib/__init__.py": "",
    "lib/model.py": "from . import units\ndef cost(a): return units.TWO * a",
    "lib/units.py": "TWO = 2.0",
    "main.py": """
        import json, sys
        from lib.model import cost
        request = json.load(sys.stdin)
        print(cost(request["inputs"]["a"]) * request["kwargs"]["gain"])
    """,
    "world.py": """
        import gymnasium
        from lib.model import cost
        class World(gymnasium.Env):
            action_space = gymnasium.spaces.Discrete(1)
            def reset(self, seed, options): return 0.0, {}
            def step(self, action): return -action, 0.0, True, False, {}
        def policy(observation, a): return cost(a)
    """,
    "unused.py": "",
}
SYSTEMS = {
    "function": ["system.cost=lib.model:cost"],
    "program": [f"system.command=['{sys.executable}',main.py]", "system.kwargs.gain=1"],
    "gymnasium": [
        "system.env=world.py:World",
        "system.policy=world.py:policy",
        "system.requirements='always obs > 0'",
    ],
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/lib").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    for name, text in FILES.items():
        write(name, text)


def job_of(name):
    with problem_of(f"system={name}", "system.inputs={a:[0,9]}", *SYSTEMS[name]) as problem:
        return problem.system._job


@pytest.mark.parametrize("name", SYSTEMS)
def test_it_runs_without_the_users_folder(name, tmp_path, monkeypatch):
    sent = pickle.dumps(Bundle.pack(job_of(name), []))
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("project")
    Path("installed/lib").mkdir(parents=True)
    write("installed/lib/__init__.py", "raise RuntimeError('an old copy on the worker')")
    monkeypatch.syspath_prepend(tmp_path / "installed")
    with closing(Worker(pickle.loads(sent).unpack(tmp_path / "worker"), None)) as pool:
        pool.start()
        (answer,) = pool.map([([3.0], 0, Request({}))])
    assert (answer if isinstance(answer, float) else answer.verdicts.cost) == 6
    assert not list(tmp_path.rglob("unused.py"))


def test_a_shared_disk_is_used_only_while_its_files_are_the_same(tmp_path):
    packed = Bundle.pack(job_of("function"), [])
    assert packed.unpack(tmp_path / "worker").folders[0] == Path.cwd()
    write("lib/units.py", "TWO = 3.0")
    assert (packed.unpack(tmp_path / "worker").folders[0] / "lib/units.py").read_text() == "TWO = 2.0"


def test_too_large_an_upload_is_refused_before_it_is_read():
    with Path("huge").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="over 256 MB"):
        Bundle.pack(job_of("function"), [Path("huge").absolute()])
