"""No command overwrites a file of the user's."""

import ast
from fnmatch import fnmatch
from pathlib import Path

import pytest
from workflows import OWN, contents, falsify, project  # noqa: F401

from falsify.store import run_folder

QUICK = (*OWN, "sampler=random", "budget=2", "out=mine")


def test_every_name_that_the_source_writes_is_reserved():
    written = {
        node.args[0].value
        for path in Path(run_folder.__file__).parents[1].rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant)
        if getattr(node.func, "attr", "") in ("write_text", "write_json", "write_table", "write_arrays")
    }
    assert {"fresh.npz", "score.json"} <= written
    assert [name for name in written if not any(fnmatch(name, known) for known in run_folder.RESULTS)] == []


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("files.json", ""),
        ("discovery.json", ""),
        ("tests.npz", ""),
        ("curves_1.png", "-m"),
        ("sweep.json", "-m resume=true"),
        ("config.yaml files.json", "resume=true"),
    ],
)
@pytest.mark.parametrize("text", ['{"mine": 1}', "{}\n"])
def test_a_folder_with_such_a_file_is_left_as_it_is(names, words, text):
    Path("mine").mkdir()
    for name in names.split():
        Path("mine", name).write_text(text)
    before = contents("mine")
    assert (falsify("run", *QUICK, *words.split()), contents("mine")) == (2, before)


def test_other_files_may_share_the_folder():
    Path("mine").mkdir()
    Path("mine/notes.json").write_text("{}")
    assert (falsify("run", *QUICK), contents("mine")["notes.json"]) == (0, b"{}")
