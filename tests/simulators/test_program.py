import sys

import numpy as np
import pytest
from own_systems import simulate, write

from falsify.core.errors import InputError

WORDS = ("system=program", "system.isolate=false", "system.inputs={a:[0,9]}")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(body, *words, ev=((2,),)):
    write("sim.py", f"import json, sys\nrequest = json.load(sys.stdin)\n{body}")
    return simulate(ev, *WORDS, f"system.command=['{sys.executable}',-S,sim.py,'$HOME; *',3]", *words)


def test_the_request_and_the_arguments_arrive_untouched():
    signal = {"time": [0, 2], "values": [0.25, 1], "interpolation": "hold"}
    body = f"""\
assert request == {{"inputs": {{"a": 2, "u": {signal}}}, "seed": 0}} and sys.argv[1:] == ["$HOME; *", "3"]
print(json.dumps({{"time": [0, 2], "x": [3, 1.5]}}))"""
    words = ("ev=signal", "ev.signals={u:[0,1]}", "ev.points=2", "ev.duration=4")
    assert run(body, *words, "system.requirements='always x > u'", ev=[[2, 0.25, 1]]).cost == [-0.5]


@pytest.mark.parametrize("reply", [b"1.5", b'{"cost": 1.5}\r\n', b'\xef\xbb\xbf{"cost": 15e-1}'])
def test_a_cost(reply):
    assert run(f"sys.stderr.write('x' * 200_000); sys.stdout.buffer.write({reply!r})").cost == [1.5]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("print(-1); sys.exit('solver diverged')", "solver diverged\nThe program ended with exit status 1"),
        ("print('loading'); print(-1)", "one JSON value"),
        ("pass", "one JSON value"),
        ("print('NaN')", "nan"),
        ("""print('{"cost": 1, "cost": -1}')""", "twice"),
        ("while True: sys.stdout.write('1' * 2**16)", "Record fewer"),
    ],
)
def test_a_program_that_misbehaves(body, message, monkeypatch):
    monkeypatch.setattr("falsify.simulators.program.MAX_OUTPUT", 1 << 20)
    results = run(body)
    assert np.isnan(results.cost[0])
    assert message in results.details["message"][0]


def test_a_missing_program_is_bad_input():
    with pytest.raises(InputError, match="no executable file"):
        simulate([[0]], *WORDS, "system.command=./absent")
