import os

import pytest

from falsify.core.errors import InputError
from falsify.logs.discovery import find_logs

TABLE = "time,gap\n0,5\n1,5\n"


def test_each_file_is_a_log_once_or_is_listed_with_a_reason(tmp_path):
    logs = [
        "empty.txt",
        "old.xlsx",
        "run2.csv",
        "run10.CSV",
        "run10.csv.1",
        "sub/deep/a.tsv",
        "sub/table.txt",
    ]
    others = {
        ".hidden.csv": TABLE,
        "README.txt": "1,2,3",
        "index.csv": TABLE,
        "plot.png": "",
        "results/check.json": "{}",
        "results/config.yaml": "",
        "todo.txt": "Drive again on 3 May.",
    }
    for name, text in (dict.fromkeys(logs, TABLE) | others | {"empty.txt": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "latest.csv").symlink_to("run2.csv")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / "broken.csv").symlink_to("nowhere.csv")
    os.link(tmp_path / "run2.csv", tmp_path / "sub/same.csv")

    found = find_logs([tmp_path, tmp_path / "sub"], ["index.*"])

    assert [entry.name for entry in found.logs] == ["broken.csv", *logs]
    assert [entry.name for entry in found.logs if entry.note] == ["broken.csv", "old.xlsx"]
    assert {entry.name: entry.note for entry in found.others} == {
        ".hidden.csv": "hidden",
        "README.txt": "text without a table",
        "index.csv": "ignored",
        "latest.csv": "the same as run2.csv",
        "plot.png": "of another type",
        "results": "a folder of results",
        "sub": "the same as sub",
        "sub/loop": "the same as .",
        "sub/same.csv": "the same as run2.csv",
        "todo.txt": "text without a table",
    }


def test_a_file_that_is_named_is_a_log_whatever_its_name(tmp_path):
    (tmp_path / ".notes.out").write_text(TABLE)
    assert [entry.name for entry in find_logs([tmp_path / ".notes.out"], []).logs] == [".notes.out"]
    with pytest.raises(InputError, match=r"holds no log.*\.notes\.out is hidden"):
        find_logs([tmp_path], [])
    with pytest.raises(InputError, match="does not exist"):
        find_logs([tmp_path / "missing"], [])
