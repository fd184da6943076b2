import os
import signal
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from loky.backend.process import LokyProcess
from own_systems import simulate, write

from falsify.core.errors import InputError
from falsify.execution.workers import Worker, Workers

WORDS = ("system=function", "system.cost=my.py:cost", "system.low=[0]", "system.high=[99]")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_hangs_and_deaths_cost_their_own_scenario_and_nothing_runs_twice():
    write(
        "my.py",
        """
        import os, pathlib, signal, subprocess
        def cost(x):
            with open("calls", "a") as calls:
                print(int(x[0]), file=calls)
            if x[0] == 3:
                child = subprocess.Popen(["sleep", "60"])
                pathlib.Path("child").write_text(str(child.pid))
                child.wait()
            if x[0] == 5:
                os.kill(os.getpid(), signal.SIGKILL)
            if x[0] == 6:
                os._exit(7)
            return x[0]
        """,
    )
    results = simulate(np.arange(40)[:, None], *WORDS, "workers=2", "system.timeout=1.5")
    expected = np.arange(40.0)
    expected[[3, 5, 6]] = np.nan
    assert np.array_equal(results.cost, expected, equal_nan=True)
    message = results.details["message"]
    assert "No answer after 1.5 s" in message[3]
    assert "signal 9" in message[5]
    assert "exit status 7" in message[6]
    assert sorted(map(int, Path("calls").read_text().split())) == list(range(40))
    time.sleep(0.1)
    assert not running(Path("child").read_text())


def test_two_workers_run_at_once_and_loading_is_not_timed():
    write(
        "my.py",
        """
        import os, pathlib, time
        time.sleep(1.2)
        def cost(x):
            pathlib.Path(f"here{int(x[0])}").touch()
            while not pathlib.Path(f"here{1 - int(x[0])}").exists():
                time.sleep(0.01)
            return os.getpid()
        """,
    )
    pids = simulate([[0], [1]], *WORDS, "workers=2", "system.timeout=1").cost.astype(int)
    assert len({*pids, os.getpid()}) == 3
    assert not any(map(running, pids))


def test_a_simulator_that_cannot_start_again_errs_the_rest():
    write(
        "my.py",
        """
        import os
        assert not os.path.exists("dead"), "no licence"
        def cost(x):
            if x[0]:
                open("dead", "w").close()
                os._exit(1)
            return -1.0
        """,
    )
    results = simulate([[0], [1], [0]], *WORDS)
    assert np.array_equal(results.cost, [-1, np.nan, np.nan], equal_nan=True)
    assert "no licence" in results.details["message"][2]


def test_more_workers_than_fit_in_memory_are_refused_before_any_starts():
    with pytest.raises(InputError, match="needs more than this machine's"):
        Workers(None, 10**9, None)


def test_code_that_cannot_load_is_bad_input():
    write("my.py", "import no_such_module")
    write("random.py", "raise SystemExit('not the standard library')")
    with pytest.raises(InputError, match=r"no_such_module.*my.py, line 1"):
        simulate([[0]], *WORDS)


def test_ctrl_c_does_not_reach_a_worker_that_is_still_loading(capfd):
    class CtrlC:
        def __reduce__(self):
            return signal.raise_signal, (signal.SIGINT,)

    class Job:
        def start(self):
            return signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, [])

    job = Job()
    job.sent_as_it_is_loaded = CtrlC()
    with closing(Worker(job, None)) as pool:
        still_blocked = pool.start()
    assert not still_blocked  # The user's code, and programs that it starts, can be interrupted as usual.
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
    assert "Traceback" not in capfd.readouterr().err


def test_ctrl_c_as_a_worker_is_started_leaves_no_process(monkeypatch):
    start, started = LokyProcess.start, []

    def interrupted(process):
        start(process)
        started.append(process)
        signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(LokyProcess, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        Worker(None, None).start()
    assert not started[0].is_alive()


def test_answers_to_an_interrupted_call_are_not_taken_for_the_next():
    class Echo:
        def start(self):
            return None

        def __call__(self, task):
            return task

    interrupts = []

    def watch():
        if interrupts:
            raise interrupts.pop()

    with closing(Worker(Echo(), None, watch=watch)) as pool:
        pool.start()
        interrupts.append(KeyboardInterrupt())
        with pytest.raises(KeyboardInterrupt):
            pool.map(["old"])
        assert pool.map(["new"]) == ["new"]
