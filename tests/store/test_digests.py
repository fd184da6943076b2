"""A run's digests change with whatever of the user's it depends on, and with nothing else."""

import hashlib
import shutil
from pathlib import Path

import pytest
from own_systems import write

from falsify.cli.main import main
from falsify.commands.compare import read_rows
from falsify.config.checking import read_settings
from falsify.config.compose import compose
from falsify.store.digests import UserFiles

INPUTS = "system.inputs={a:[0,1]}"
FILES = {
    "model.py": "import control\ndef cost(a):\n    from lib import lazy\n    importlib.import_module('named')",
    "control.py": "import numpy, gains, outside",
    "gains.py": "",
    "named.py": "",
    "lib/lazy.py": "from . import units",
    "lib/units.py": "",
    "lib/__main__.py": "import gains",
    "weights.txt": "",
    "unused.py": "",
    "../elsewhere/outside.py": "",
}
IMPORTED = {"control.py", "gains.py", "named.py", "lib/lazy.py", "lib/units.py", "../elsewhere/outside.py"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/lib").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    for name, text in FILES.items():
        write(name, text)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")


def file_digests(settings):
    return UserFiles(settings).digests


def function(*words):
    return read_settings(compose(["system=function", INPUTS, *words]))


def program(command, *words):
    return read_settings(compose(["system=program", INPUTS, f"system.command={command}", *words]))


@pytest.mark.parametrize(
    ("kind", "words", "needed"),
    [
        (function, ["system.cost=model.py:cost"], {"model.py", *IMPORTED}),
        (function, ["system.cost=model:cost"], {"model.py", *IMPORTED}),
        (function, ["system.cost=lib.lazy:cost"], {"lib/lazy.py", "lib/units.py"}),
        (function, ["system.cost=outside:cost"], {"../elsewhere/outside.py"}),
        (function, ["system.cost=math:sin", "system.constraints=[gains:ok]"], {"gains.py"}),
        (function, ["system.cost=math:sin", "system.kwargs={net:{file:weights.txt}}"], {"weights.txt"}),
        (function, ["system.cost=math:sin", "system.kwargs={nets:[1,weights.txt]}"], {"weights.txt"}),
        (program, ["[python3,-u,model.py]"], {"model.py", *IMPORTED}),
        (program, ["[python3,-m,lib]"], {"lib/__main__.py", "gains.py"}),
        (program, ["[sim,-a,-b,'--net=weights.txt']"], {"weights.txt"}),
        (program, ["[sim,-u,units.py]", "system.folder=lib"], {"lib/units.py"}),
    ],
)
def test_just_the_needed_files_change_a_stored_digest(kind, words, needed):
    settings, seen = kind(*words), set()
    for name, text in FILES.items():
        stored = file_digests(settings)
        write(name, text + "\n# edited")
        if not stored.items() <= file_digests(settings).items():
            seen.add(name)
    assert seen == needed


def test_a_copy_of_the_project_has_the_same_digests(tmp_path, monkeypatch):
    here = file_digests(function("system.cost=model.py:cost"))
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "a/copy"))
    assert file_digests(function("system.cost=model.py:cost")) == here


def test_the_releases_keys_keep_their_values():
    digest = hashlib.sha256(hashlib.sha256(Path("model.py").read_bytes()).digest()).hexdigest()[:16]
    assert file_digests(function("system.cost=model.py:cost"))["system.cost"] == digest
    assert file_digests(program("[python3,model.py,weights.txt]"))["system.command"] == digest


@pytest.mark.parametrize("there", [False, True])
def test_a_file_that_the_simulator_writes_is_left_out(there):
    write("sim", "a program")
    if there:
        write("log", "of an earlier run")
    settings = program("[./sim,log,weights.txt]", "system.kwargs={files:[log,gains.py]}")
    files = UserFiles(settings)
    write("log", "of this run")
    stored = files.digests_to_store()
    assert stored.keys() == {"system.command.0", "system.command.2", "system.kwargs.files.1"}
    assert stored.items() <= file_digests(settings).items()


def test_a_run_does_not_resume_after_an_edit_to_an_imported_module(capsys):
    write("model.py", "import gains\ndef cost(a): return gains.GAIN")
    write("gains.py", "GAIN = -1.0")
    words = ["run", "system=function", "system.cost=model.py:cost", INPUTS, "system.isolate=false"]
    words += ["sampler=random", "budget=4", "report=brief", "gate=true", "resume=true", "out=run"]
    assert main(words) == main(words) == 0
    write("gains.py", "GAIN = +1.0")
    assert main(words) == 2
    assert "system.cost.imports" in capsys.readouterr().err


RUN = ["run", "system=function", "system.cost=model.py:cost", INPUTS, "system.isolate=false"]
RUN += ["sampler=random", "report=brief"]


def test_a_run_resumes_though_its_simulator_writes_a_log():
    write(
        "model.py", "def cost(a, log):\n    with open(log, 'a') as file: print(a, file=file)\n    return -a"
    )
    write("log", "of an earlier run")
    for budget in (4, 4, 8):
        assert main([*RUN, "system.kwargs.log=log", f"budget={budget}", "resume=true", "out=run"]) == 0


def test_a_comparison_tells_runs_apart_by_their_imports():
    write("model.py", "import gains\ndef cost(a): return gains.GAIN")
    for seed in (1, 2):
        write("gains.py", f"GAIN = {seed}.0")
        assert main([*RUN, "budget=4", f"seed={seed}", f"out=runs/{seed}"]) == 0
    assert len(read_rows([Path("runs")])[0]) == 2
