from pathlib import Path

from workflows import OWN, falsify, project  # noqa: F401

from falsify.analysis import replay
from falsify.report.replay import show

MODEL = """
errors = iter(["slow", "singular", "slow", "no licence", "singular"])
def cost(x):
    raise ValueError(next(errors))
"""


def test_errors_unlike_the_first_are_counted(capsys):
    Path("model.py").write_text(MODEL)
    assert falsify("run", *OWN, "sampler=random", "budget=5") == 3
    shown = [line for line in capsys.readouterr().err.splitlines() if " more: " in line]
    assert shown == ["2 more: ValueError: singular", "1 more: ValueError: no licence"]


def test_errors_that_differ_in_a_path_or_a_value_are_counted_together(capsys):
    errors = [
        "/tmp/a: slow",
        "/tmp/b: exit 1 at 0.5",
        "/tmp/c: slow",
        "/tmp/d: exit 1 at 7.25",
        "/tmp/e: exit 2 at 0.5",
    ]
    Path("model.py").write_text(f"errors = iter({errors})\ndef cost(x):\n    raise ValueError(next(errors))")
    assert falsify("run", *OWN, "sampler=random", "budget=5") == 3
    shown = [line for line in capsys.readouterr().err.splitlines() if " more: " in line]
    assert shown == [f"2 more: ValueError: {errors[1]}", f"1 more: ValueError: {errors[4]}"]


def test_a_replay_shows_in_full_an_error_that_its_table_cuts(capsys):
    message = "The trace is too short. " * 4 + "Simulate for longer."
    case = replay.TestCase(3, 0, 1.0, marginal=False, failed_before=True, tolerated=False, detail=message)
    show([case], 0.0, "Saved.")
    printed = capsys.readouterr()
    assert "..." in printed.out
    assert message in " ".join(printed.err.split())
