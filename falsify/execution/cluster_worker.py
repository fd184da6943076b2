"""What runs on a Dask worker. The user's code gets processes of its own there too, one for each busy thread,
so its crashes, hangs and global generators are handled just as they are on one machine.
"""

import multiprocessing
import pickle
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from distributed import get_worker

from falsify import __version__
from falsify.core.errors import InputError
from falsify.execution.workers import Worker

IDLE_SECONDS = 300.0
"""A run that was killed cannot say so. Its processes end after this long without a task."""
_PULSE_SECONDS = 0.25

_runs: dict[str, "_Run"] = {}
_lock = threading.Lock()


class Abandoned(Exception):
    """Nobody waits for the task any more."""


def run_tasks(run_id: str, version: str, bundle: bytes | None, tasks: bytes) -> bytes | None:
    """What the job's `start` returned, and the answers. None if this worker needs the run's bundle first."""
    try:
        if version != __version__:
            raise InputError(f"It has falsify {__version__}, and this machine has {version}. Use the same.")
        with _lock:
            if run_id not in _runs:
                if bundle is None:
                    return None
                _runs[run_id] = _Run(run_id, bundle)
            run = _runs[run_id]
            run.busy += 1
        try:
            return pickle.dumps(run.map(pickle.loads(tasks)))
        finally:
            with _lock:
                run.busy, run.used = run.busy - 1, time.monotonic()
    except Abandoned:
        return None
    except InputError as error:
        return pickle.dumps(InputError(f"On the Dask worker {get_worker().address}: {error}"))


def end_run(run_id: str) -> None:
    """It runs in the worker's event loop, so it must not wait."""
    if run := _runs.get(run_id):
        run.ended.set()


class _Run:
    """The files and processes that one run has on this worker."""

    def __init__(self, run_id: str, content: bytes) -> None:
        bundle, self._timeout = pickle.loads(content)
        self._scratch = tempfile.TemporaryDirectory(prefix="falsify-", dir=get_worker().local_directory)
        self._job = bundle.unpack(Path(self._scratch.name))
        self._idle: list[tuple[Worker, Any]] = []
        self.busy, self.used, self.ended = 0, time.monotonic(), threading.Event()
        # A daemon, as Dask makes its workers, may have no children lest they outlive it. Ours follow their parent.
        multiprocessing.current_process().daemon = False
        threading.Thread(target=self._clean_up, args=(run_id,), daemon=True).start()

    def map(self, tasks: list[Any]) -> tuple[Any, list[Any]]:
        try:
            pool, started = self._idle.pop()
        except IndexError:
            pool = Worker(self._job, self._timeout, threads=1, watch=self._watch)
            started = pool.start()
        answers = pool.map(tasks)
        self._idle.append((pool, started))
        return started, answers

    def _watch(self) -> None:
        """Dask cannot stop a thread, so a simulation that hangs would hold its own for ever."""
        worker = get_worker()
        task = worker.state.tasks.get(worker.get_current_task())
        if self.ended.is_set() or task is None or task.state == "cancelled":
            raise Abandoned

    def _clean_up(self, run_id: str) -> None:
        while True:
            time.sleep(_PULSE_SECONDS)
            with _lock:
                if not self.busy and (self.ended.is_set() or time.monotonic() - self.used > IDLE_SECONDS):
                    del _runs[run_id]
                    break
        for pool, _ in self._idle:
            pool.close()
        self._scratch.cleanup()
