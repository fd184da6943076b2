"""`ev.timing=free`, from the settings to the stored scenarios."""

import csv
from pathlib import Path

import numpy as np
import pytest
from own_systems import problem_of, simulate, write

from falsify.cli.main import main
from falsify.core.errors import InputError

FREE = ("ev=signal", "ev.signals={u:[0,1]}", "ev.duration=10", "ev.points=3", "ev.timing=free")
COST = ("system=function", "system.isolate=false", "system.cost=my.py:cost", *FREE)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("my.py", "def cost(u, **others): return u(1.5) - max(u(0.1), u(3))")


def test_values_keep_their_columns_and_times_follow():
    signals = "ev.signals={u:[0,1],v:{low:0,high:2,interpolation:linear},w:{low:0,high:3,timing:even}}"
    with problem_of(*COST, signals, "system.inputs={a:[0,4]}") as problem:
        space = problem.system.space
    assert space.names == ("a", "u", "v", "w")
    assert space.high.tolist() == [4, 1, 1, 1, 2, 2, 2, 3, 3, 3, 10, 10, 10]
    assert space.time_columns == {"u": slice(10, 12), "v": slice(12, 13)}
    ev = np.r_[np.zeros(10), 7, 3, 1][None]
    assert space.canonical(ev)[0, 10:].tolist() == [3, 7, 1]
    assert ev[0, 10] == 7
    times = {name: column[0] for name, column in space.table(ev).items() if "time" in name}
    assert times == {"u.time[1]": 3, "u.time[2]": 7, "v.time[1]": 1}


@pytest.mark.parametrize(("window", "start", "end"), [("", 0, 10), ("[2.5,5]", 2.5, 5)])
def test_no_pulse_is_too_short_for_a_constraint(window, start, end):
    rng = np.random.default_rng(0)
    ev = rng.random((200, 5)) * [1, 1, 1, 10, 10]
    ev[:100, 4] = ev[:100, 3] + 1e-4
    with problem_of(*COST, f"system.constraints=['always{window} u < 0.7']") as problem:
        allowed = problem.system.space.allows(ev)
    edges = np.column_stack([np.zeros(200), np.sort(ev[:, 3:]), np.full(200, 10)])
    inside = (edges[:, :-1] <= end) & (edges[:, 1:] > start)
    assert allowed.tolist() == (~(inside & (ev[:, :3] >= 0.7)).any(axis=1)).tolist()


def test_a_vectorised_simulator_with_its_own_time_stamps_for_each_row():
    write("my.py", "def run(u): return {'time': u.times, 'x': u.times}")
    words = (
        "system=simulator",
        "system.isolate=false",
        "system.simulate=my.py:run",
        "system.vectorized=true",
    )
    ev = [[0, 1, 0, 7, 3], [0, 0.25, 0.5, 1, 5]]
    assert simulate(ev, *words, *FREE, "system.requirements='always x * u < 2'").cost.tolist() == [1, 0.5]


def test_a_pulse_that_even_timing_cannot_make_is_found_listed_and_replayed(capsys):
    assert main(["run", *COST, "sampler=random", "budget=400", "report=brief", "out=run"]) == 0
    rows = list(csv.DictReader(Path("run/failures.csv").read_text().splitlines()))
    assert rows
    assert all(
        0.1 < float(row["input.u.time[1]"]) <= 1.5 < float(row["input.u.time[2]"]) <= 3 for row in rows
    )
    assert main(["replay", "source=run", "report=brief", "out=again"]) == 1
    # Five even points make as many columns as three free ones.
    assert main(["replay", "source=run", "ev.signals.u.timing=even", "ev.points=5", "out=other"]) == 2
    assert "free timing for the signal u" in capsys.readouterr().err


def test_a_built_in_system_that_cannot_move_its_points_refuses():
    with pytest.raises(InputError, match=r"Leave out ev\.timing"), problem_of("system=acc", "ev.timing=free"):
        pass
