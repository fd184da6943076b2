"""What YAML would drop or change is refused, wherever the user writes it."""

from pathlib import Path

import pytest
from workflows import falsify, project  # noqa: F401

from falsify.config.compose import compose
from falsify.config.settings_file import read_file
from falsify.core.errors import InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("requirements: ! eventually crashed", "leading `!`"),
        ("requirements: !crashed", "leading `!`"),
        ("requirements: !(a and b)", "leading `!`"),
        ("requirements: !!crashed", "leading `!`"),
        ("requirements:\n  - ! always a", "leading `!`"),
        ("requirements: {a: ! 'always a'}", "leading `!`"),
        ("kwargs:\n    key: &word", "anchor"),
        ("requirements:\n    a: always a\n    a: always b", "there twice"),
        ("requirements:\n    a:\n    b: always b", "no formula"),
        ("requirements: {a: always max(x, y) > 0}", "at a comma"),
        ("kwargs:\n    colour: #ff0000", "drops all from"),
        ("command: sim --lane #2", "drops all from"),
        ("inputs: {speed: 5:25}", "base 60"),
        ("inputs: {heading: [045, 90]}", "octal"),
        ("inputs: {abs: {choices: [on, off]}}", "true or false"),
        ("inputs: {on: [0, 1]}", "true or false"),
    ],
)
def test_it_is_refused_with_its_line(text, message):
    Path("a.yaml").write_text(f"system:\n  {text}\n")
    with pytest.raises(InputError, match=f"a.yaml, line [234]: .*{message}"):
        read_file(Path("a.yaml"))


def test_ordinary_yaml_is_read():
    Path("a.yaml").write_text(
        "\ufeffgate: yes\nsystem: #mine\n"
        "  requirements:\n    a: '! eventually crashed' #why\n    b: always !(x > 1) #m\n    c: null\n"
        "  inputs:\n    x: &range [0, 1] #m/s\n    y: *range\n    z: &unused {low: 0, high: 07, integer: yes}\n"
        "  kwargs:\n    a: &word dry # or wet\n    b: *word\n    c: !!str 010\n    d: &gain 2 #N\n    e: a#b\n"
        "  command: &sim python sim.py #the simulator\n",
        encoding="utf-8",
    )
    system = read_file(Path("a.yaml")).content["system"]
    assert system["requirements"] == {"a": "! eventually crashed", "b": "always !(x > 1)", "c": None}
    assert system["command"] == "python sim.py"
    assert system["kwargs"] == {"a": "dry", "b": "dry", "c": "010", "d": 2, "e": "a#b"}


@pytest.mark.parametrize("formula", ["! eventually crashed", "!crashed"])
def test_the_projects_file_and_its_options_are_checked(formula, capsys):
    Path("conf/system").mkdir(parents=True)
    Path("conf/system/base.yaml").write_text(f"defaults: [simulator, _self_]\nrequirements: {formula}")
    Path("conf/system/wet.yaml").write_text("defaults: [base, _self_]\nsimulate: model.py:cost")
    with pytest.raises(InputError, match=r"base\.yaml, line 2"):
        compose(["system=wet"])
    Path("falsify.yaml").write_text(f"system:\n  name: simulator\n  requirements: {formula}")
    assert falsify("run", "gate=true") == 2
    assert "falsify.yaml, line 3" in capsys.readouterr().err
