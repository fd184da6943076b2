"""An input must never be judged in the place of a signal."""

from pathlib import Path

import pytest
from own_systems import simulate
from workflows import BOX, falsify, project  # noqa: F401

from falsify.requirements.judge import Judge
from falsify.requirements.stl.exact import SignalError

INPUTS = {"gap": 30.0, "limit": 25.0, "road": "wet"}


def cost(text, **signals):
    return Judge.parse({"R": text}, 0.0)({"time": [0, 1], "speed": [20, 22], **signals}, None, INPUTS).cost[0]


@pytest.mark.parametrize(
    ("text", "signals", "message"),
    [
        ("always gap > 2", {"distance": [5, 1]}, "only the input 'gap'.*distance"),
        ("always (speed < 30 and gap > 2)", {}, "A part of it reads only the input 'gap'"),
        ("not eventually (speed > 30 or gap < time)", {}, "only the input 'gap'"),
        ("always gap > speed / 2", {"gap_m": [5, 1]}, "returns 'gap_m'.*input.gap"),
        ("always (speed > 1 -> gap > 2)", {"egoGap": [5, 1]}, "returns 'egoGap'"),
        ("always (gap > 1) and (speed < 21)", {"gap": [5, 4]}, "first instant of 'speed'"),
        ("historically speed < 21", {}, "first instant of 'speed'"),
        ("next speed < 21", {}, "one instant of 'speed'"),
        ("always[0,1] historically[2,3] speed < 21", {}, "before the start of the trace"),
        ("always historically (speed < 30 and next gap > 2)", {}, "A part of it reads only the input 'gap'"),
    ],
)
def test_it_is_refused(text, signals, message):
    with pytest.raises(SignalError, match=message):
        cost(text, **signals)


@pytest.mark.parametrize(
    ("text", "signals", "expected"),
    [
        ("always speed <= limit", {}, -3),
        ("always gap > 2", {"gap": [5, 1]}, 1),
        ("always gap > input.gap - 28", {"gap": [5, 1]}, 1),
        ("always gap_m > gap - 28", {"gap_m": [5, 1]}, 1),
        ("always speed <= input.limit", {"limit_reached": [0, 0]}, -3),
        ("always (limit < 0 or speed < 21)", {}, 1),
        ("always[0,1] historically[1,3] speed < limit", {}, -5),
    ],
)
def test_inputs_may_still_be_read(text, signals, expected):
    assert cost(text, **signals) == expected


def test_signals_are_checked_again_when_their_names_change():
    judge = Judge.parse({"R": "always gap > 2"}, 0.0)
    assert judge({"time": [0, 1], "gap": [5, 4]}, None, INPUTS).cost == [-2]
    with pytest.raises(SignalError, match="only the input 'gap'"):
        judge({"time": [0, 1], "distance": [5, 1]}, None, INPUTS)


def test_a_replay_knows_which_signals_the_simulator_used_to_return(capsys):
    model = "def simulate(gap):\n    return {'time': [0, 1], 'gap': [gap, gap - 9], 'speed': [2, 2]}\n"
    Path("model.py").write_text(model)
    words = [
        "system=simulator",
        "system.simulate=model.py:simulate",
        "system.inputs={gap:[5,15]}",
        "budget=10",
    ]
    words += ["system.requirements='always gap > speed'", "system.isolate=false", "report=brief"]
    assert falsify("run", *words, "out=a") == falsify("suite", "source=a", "out=suite") == 0
    Path("model.py").write_text(model.replace("'gap'", "'distance'"))
    assert falsify("replay", "source=a") == falsify("replay", "source=suite") == 2
    assert "no longer returns 'gap'" in capsys.readouterr().err


def test_a_constraints_file_that_ends_its_process_is_no_pass(capsys):
    Path("limits.py").write_text("import os\nos._exit(0)\n")
    assert falsify("run", *BOX, "system.constraints=[limits.py:allowed]", "gate=true") == 2
    assert "exit status 0" in capsys.readouterr().err


def test_a_gradient_passes_through_an_input_that_a_signal_shadows():
    Path("model.py").write_text(
        "import jax.numpy as jnp\ndef simulate(gap):\n"
        "    return {'time': [0, 1], 'gap': jnp.stack([9 * gap, 3 * gap])}\n"
    )
    words = ["system=simulator", "system.simulate=model.py:simulate", "system.inputs={gap:[5,15]}"]
    words += ["system.requirements='always gap > input.gap'", "system.backend=jax", "system.isolate=false"]
    results = simulate([[10]], *words, gradient=True)
    assert (results.cost[0], results.gradient[0, 0]) == pytest.approx((-20, -2))
