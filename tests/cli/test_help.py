"""Help, completion, and quick refusals."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from workflows import falsify, project  # noqa: F401

from falsify.cli.completion import complete
from falsify.cli.help import COMMANDS, choices, command_help
from falsify.config.compose import draft
from falsify.config.overrides import parse


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_with_an_example(name, capsys):
    assert falsify(name, "--help") == falsify("help", name) == 0
    assert capsys.readouterr().out.count(f"Usage: falsify {name}") == 2
    assert f"\n  falsify {name}" in command_help(name)


@pytest.mark.parametrize("word", ["system=mppi", "system=simulator", "sampler=ula2", "prior=vae"])
def test_help_lists_the_keys_that_hydra_composes(word):
    group = word.partition("=")[0] + "."
    lines = command_help("run", [word]).partition(f"Settings of {word}:")[2].splitlines()
    listed = {line.split(":")[0].strip() for line in lines if line.startswith(f"  {group}")}
    assert listed == {group + key for key in draft(parse([word]), []).tree[group[:-1]] if key != "name"}


def test_a_wrong_value_is_refused_without_slow_imports():
    cases = ["", "system=lqr", "system=sqp", "system=acc", "system=acc prior=svdd", "system=chasing_cars"]
    cases += [f"sampler={name}" for name in choices("sampler") if name != "custom"]
    code = f"""import sys; from falsify.cli.main import main
print({{main(['run', 'budget=0', *case.split()]) for case in {cases}}}, {{'jax', 'scipy.stats'}} & set(sys.modules))"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stdout == "{2} set()\n"
    assert ended.stderr.count("budget=0: should be") == len(cases)


@pytest.mark.parametrize(
    ("line", "current", "expected"),
    [
        ("falsify comp", "comp", ["compare "]),
        ("falsify run sampler=random,ul", "random,ul", ["random,ula1 ", "random,ula2 "]),
        ("falsify run sam", "sam", ["sampler.", "sampler="]),
        ("falsify run system=lqr controller.lat", "controller.lat", ["controller.lateral_weight="]),
        ("falsify run gate=", "", ["false ", "true "]),
        ("falsify replay base", "base", ["baseline="]),
        ("falsify run 'config=mo", "config=mo", ["config=model.py"]),
        ("falsify run system=boat bud", "bud", []),
    ],
)
def test_completions(line, current, expected, monkeypatch):
    monkeypatch.setenv("COMP_LINE", line)
    assert complete(current) == expected


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_tab_in_a_real_bash():
    Path("my runs/first").mkdir(parents=True)
    ours, theirs = pty.openpty()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "INPUTRC": os.devnull, "HISTFILE": os.devnull, "TERM": "dumb"}
    # Ctrl-A goes back to the start of the completed line, to print it rather than run it.
    keys = 'eval "$(falsify --completion)"\nfalsify repl\tsour\tmy\t\t system=chas\t'
    keys += "\x01printf '%s|' >typed \nexit\n"
    with subprocess.Popen(
        ["bash", "--norc", "-i"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=environment,
        start_new_session=True,
    ) as bash:
        os.write(ours, keys.encode())
        bash.wait(120)
    os.close(ours)
    os.close(theirs)
    assert Path("typed").read_text() == "falsify|replay|source=my runs/first/|system=chasing_cars|"
