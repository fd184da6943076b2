"""A controller that is a program of its own."""

import json
import sys

import numpy as np
import pytest
from support import system

from falsify.cases.following.setup import Following
from falsify.closed_loop.program import build
from falsify.closed_loop.settings import ProgramControllerConfig
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome
from falsify.execution.workers import SimulationError

PROGRAM = """
import json, os, sys, time
setup = None
for line in sys.stdin:
    seen = json.loads(line)
    setup = seen.get("setup", setup)
    if seen["reset"]:
        params, calls = seen["params"], 0
    assert calls == seen["step"]
    calls += 1
    answer = {"step": seen["step"], "action": setup["accel"][0] * params.get("share", 1)}
    if seen["step"] == 1:
        print("a last word", file=sys.stderr, flush=True)
        exec(params.get("fault", ""))
    print(json.dumps(answer), flush=True)
"""


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    (path := tmp_path_factory.mktemp("program") / "brake.py").write_text(PROGRAM)
    return [sys.executable, "-S", str(path)]


def drive(controller, padding=0):
    made, seen = controller.make(), {"key": np.array([1, 2]), "path": np.zeros(padding)}
    memory, actions = made.reset(seen), []
    for step in range(3):
        action, memory = made.step(memory, seen | {"step": step})
        actions.append(float(action))
    return actions


def program(command, **params):
    config = ProgramControllerConfig(command=command, params=params, step_timeout=0.5)
    return build(config, Following(0.1, (-8.0, 2.0), 0.0))


def test_one_process_serves_many_scenarios_with_lines_longer_than_a_pipe_holds(command):
    controller = program(command, share=0.5)
    assert drive(controller, padding=50_000) == [-4] * 3
    process = controller.factory._process
    assert drive(controller) == [-4] * 3
    assert controller.factory._process is process
    controller.factory.close()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("os._exit(0)", "ended with exit status 0"),
        ("time.sleep(60)", "no answer in 0.5 s"),
        ("print('ready')", "It printed 'ready"),
        ("print(json.dumps(answer), flush=True)", "must answer with one line"),
        ("answer['step'] = 0", "must answer with one line"),
        ("answer['action'] = '1'", "must answer with one line"),
        ("answer['action'] = [1, 2]", "must answer with one line"),
        ("answer = None", "must answer with one line"),
        ("while True: print(end='x' * 999)", "a line of over"),
    ],
)
def test_a_fault_is_an_error_and_the_program_starts_again(command, fault, message):
    controller = program(command, fault=fault)
    with pytest.raises(SimulationError, match=f"(?s)a last word.*{message}"):
        drive(controller)
    controller.factory.config = controller.factory.config.model_copy(update={"params": {}})
    assert drive(controller) == [-8] * 3
    controller.factory.close()


def test_a_missing_program_is_refused_at_once():
    with pytest.raises(InputError, match=r"controller\.command: 'racer' is no executable"):
        program(["racer"])


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("params", "outcome"),
    [("share=1", Outcome.PASSED), ("share=0", Outcome.FAILED), ("fault='os._exit(0)'", Outcome.ERRORED)],
)
def test_a_program_drives_a_built_in_system(command, params, outcome):
    words = ("controller=program", f"controller.command={json.dumps(command)}", f"controller.params.{params}")
    follower = system("system=acc", "prior=bounds", *words)
    ev = np.zeros((1, len(follower.space.low)))
    ev[0, :3] = 50, 20, 10
    results = follower.simulate(ev, np.zeros(1))
    follower.close()
    assert results.outcome(0)[0] == outcome
