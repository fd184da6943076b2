from pathlib import Path

from workflows import OWN, falsify, project  # noqa: F401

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
