"""Against a real `dask scheduler` and `dask worker`s on 127.0.0.1."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from own_systems import problem_of, simulate, write
from support import run

from falsify.cli.main import main
from falsify.core.errors import InputError

WORDS = ("system=function", "system.cost=my.py:cost", "system.low=[0]", "system.high=[99]")
LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals")


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def dask(folder, *words):
    command = [Path(sys.executable).with_name("dask"), *words, *LOCAL]
    quiet = {"DASK_TEMPORARY_DIRECTORY": str(folder), "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "false"}
    with subprocess.Popen(command, cwd=folder, env=os.environ | quiet, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def scheduler(folder):
    file = folder / "scheduler.json"
    with dask(folder, "scheduler", "--port", "0", "--scheduler-file", file) as process:
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        yield json.loads(file.read_text())["address"], process


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One worker of two threads, under a nanny as by default."""
    folder = tmp_path_factory.mktemp("cluster")
    with scheduler(folder) as (address, _), dask(folder, "worker", address, "--nthreads", "2"):
        yield f"dask.scheduler={address}"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def test_a_worker_that_joins_and_is_killed_changes_no_result(cluster, tmp_path):
    write(
        "my.py",
        """
        import os, pathlib, time
        import numpy as np
        def cost(x):
            if "DOOMED" in os.environ:
                pathlib.Path("doomed").write_text(str(os.getpid()))
                time.sleep(600)
            while not os.path.exists("killed"):  # so that work is left for the late worker
                time.sleep(0.05)
            return x[0] + np.random.normal() - 80
        """,
    )

    def kill_when_busy():
        words = ("worker", cluster.partition("=")[2], "--nthreads", "1", "--no-nanny")
        try:
            with dask(tmp_path, *words, "--preload", "import os; os.environ['DOOMED'] = '1'"):
                until(Path("doomed").exists)
        finally:
            Path("killed").touch()

    killer = threading.Thread(target=kill_when_busy)
    killer.start()
    ev = np.linspace(99, 0, 60)[:, None]
    spread = simulate(ev, *WORDS, cluster)
    killer.join()
    noise = [np.random.RandomState(seed).normal() for seed in range(60)]
    assert np.array_equal(spread.cost, ev[:, 0] + noise - 80)
    until(lambda: not alive(Path("doomed").read_text()))


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def test_a_search_is_the_same_as_on_one_machine_and_stores_no_address(cluster):
    write("my.py", "import random\ndef cost(x): return x[0] + random.random() - 80")
    words = (*WORDS, "sampler=auto", "budget=48", "lookahead=6", "report=brief")
    (status, _, here), (same, _, there) = run(Path("here"), *words), run(Path("there"), *words, cluster)
    assert status == same == 0
    assert here["failed"].any()
    assert all(np.array_equal(here[name], there[name]) for name in here)
    assert "127.0.0.1" not in Path("there/config.yaml").read_text()


def test_code_and_data_reach_a_worker_that_has_neither_and_faults_cost_one_scenario(cluster, tmp_path):
    Path("parts").mkdir()
    write("parts/gain.py", "from .base import BASE\nGAIN = BASE + 1")
    write("parts/base.py", "BASE = 2")
    write("secrets.py", "TOKEN = 1")
    write("offset.txt", "0.5")
    write(
        "my.py",
        """
        import os, time
        def cost(x):
            from parts.gain import GAIN
            assert not os.path.exists("secrets.py")
            if x[0] == 1:
                time.sleep(600)
            if x[0] == 2:
                os._exit(7)
            return GAIN * x[0] + float(open("offset.txt").read())
        """,
    )
    with problem_of(*WORDS, cluster, "dask.upload=[offset.txt]", "system.timeout=1.5") as problem:
        # The bundle is packed before the scheduler is asked for anything, and unpacked after.
        from falsify.execution.cluster import Cluster

        start = Cluster.start
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Cluster, "start", lambda self: (shutil.rmtree("parts"), start(self))[1])
            results = problem.system.simulate(np.arange(5.0)[:, None], np.zeros(5, np.uint32))
    assert np.array_equal(results.cost, [0.5, np.nan, np.nan, 9.5, 12.5], equal_nan=True)
    assert "No answer after 1.5 s" in results.details["message"][1]
    assert "exit status 7" in results.details["message"][2]


def test_a_missing_package_names_the_worker(cluster):
    write("my.py", "import no_such_module")
    with pytest.raises(InputError, match=r"On the Dask worker tcp://127.0.0.1.*no_such_module"):
        simulate([[0]], *WORDS, cluster)


def test_ctrl_c_ends_the_simulations_on_the_workers(cluster):
    write("my.py", "import os, time\ndef cost(x): open('pid', 'w').write(str(os.getpid())); time.sleep(600)")

    def interrupt():
        until(lambda: Path("pid").exists() and Path("pid").read_text())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        simulate([[0]], *WORDS, cluster)
    signal.signal(signal.SIGINT, previous)
    until(lambda: not alive(Path("pid").read_text()))


def test_no_worker_is_bad_input_and_a_lost_scheduler_errs_no_scenario(tmp_path, capsys, caplog):
    write("my.py", "import os\ndef cost(x): return x[0]")
    with scheduler(tmp_path) as (address, process):
        words = (*WORDS, f"dask.scheduler={address}")
        assert main(["run", *words, "dask.wait=1.5", "out=run"]) == 2
        assert "has had no worker for 1.5 s" in capsys.readouterr().err
        assert not Path("run").exists()
        with (
            dask(tmp_path, "worker", address, "--nthreads", "1", "--no-nanny"),
            problem_of(*words) as problem,
        ):
            assert problem.system.simulate(np.ones((1, 1)), np.zeros(1, np.uint32)).cost == [1]
            process.kill()
            with pytest.raises(ConnectionError, match="Lost the Dask scheduler"):
                problem.system.simulate(np.ones((4, 1)), np.zeros(4, np.uint32))
    assert "Traceback" not in capsys.readouterr().err + caplog.text


def test_bad_settings_get_one_message(capsys):
    write("my.py", "def cost(x): return x[0]")
    with socket.socket() as closed:  # Ours, and not listening.
        closed.bind(("127.0.0.1", 0))
        address = f"dask.scheduler=tcp://127.0.0.1:{closed.getsockname()[1]}"
        for words, message in [
            ((*WORDS, address, "dask.wait=0.3"), "Cannot reach dask.scheduler"),
            ((*WORDS, "dask.scheduler=8786"), "tcp://HOST:PORT"),
            ((*WORDS, address, "dask.upload=[maps]"), "dask.upload: there is no"),
            ((*WORDS, address, "system.isolate=false"), "need processes"),
            (("system=lqr", address), "for your own simulators"),
        ]:
            assert main(["run", *words]) == 2
            assert message in capsys.readouterr().err
