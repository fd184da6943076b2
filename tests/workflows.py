"""A quick system of the user's own, for tests of whole commands."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from falsify.cli.main import main

COMMAND = [sys.executable, "-c", "import sys; from falsify.cli.main import main; sys.exit(main())"]
BOX = ("system=function", "system.cost=model.py:cost", "system.low=[0,0]", "system.high=[1,1]")
OWN = (*BOX, "system.isolate=false", "report=brief")
MODEL = """\
def cost(x, limit=1.5):
    with open("calls", "a") as file:
        file.write(".")
    return x[0] + x[1] - limit
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Tests edit model.py several times in a second.
    Path("model.py").write_text(MODEL)
    Path("calls").touch()


def falsify(*words):
    return main([str(word) for word in words])


def calls():
    """Simulations since the last look."""
    count = Path("calls").stat().st_size
    Path("calls").write_text("")
    return count


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[a-z]*.*")}


def results(folder):
    """All that the clock has no part in."""
    files = contents(folder)
    with np.load(Path(folder, "evaluations.npz")) as stored:
        arrays = {name: (stored[name].dtype, stored[name].tobytes()) for name in stored}
    summary = json.loads(files["summary.json"]) | {"seconds": None}
    curve = json.loads(files["discovery.json"])["distinct"]
    return files | {"evaluations.npz": arrays, "summary.json": summary, "discovery.json": curve}


def old_run(folder):
    """A copy of the run folder of format 1. It was made in /project, on another machine."""
    shutil.copytree(Path(__file__).parent / "data/format_1/run", folder)
    shutil.copy(Path(__file__).parent / "data/format_1/model.py", "model.py")
    return Path(folder)
