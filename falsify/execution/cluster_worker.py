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
from falsify.execution.workers import Workers

IDLE_SECONDS = 300.0
"""A run that was killed cannot say so. Its processes end after this long without a task."""

_outposts: dict[str, "_Outpost"] = {}
_lock = threading.Lock()


class Abandoned(Exception):
    """Nobody waits for the task any more."""


def work(run: str, version: str, parcel: bytes | None, tasks: bytes) -> bytes | None:
    """What the job's `start` returned, and the answers. None if this worker needs the run's parcel first."""
    try:
        if version != __version__:
            raise InputError(f"It has falsify {__version__}, and this machine has {version}. Use the same.")
        with _lock:
            if run not in _outposts:
                if parcel is None:
                    return None
                _outposts[run] = _Outpost(run, parcel)
            outpost = _outposts[run]
            outpost.busy += 1
        try:
            return pickle.dumps(outpost.answer(pickle.loads(tasks)))
        finally:
            with _lock:
                outpost.busy, outpost.used = outpost.busy - 1, time.monotonic()
    except Abandoned:
        return None
    except InputError as error:
        return pickle.dumps(InputError(f"On the Dask worker {get_worker().address}: {error}"))


def leave(run: str) -> None:
    """It runs in the worker's event loop, so it must not wait."""
    if outpost := _outposts.get(run):
        outpost.ended.set()


class _Outpost:
    def __init__(self, run: str, content: bytes) -> None:
        parcel, self._timeout = pickle.loads(content)
        self._scratch = tempfile.TemporaryDirectory(prefix="falsify-", dir=get_worker().local_directory)
        self._job = parcel.unpack(Path(self._scratch.name))
        self._idle: list[tuple[Workers, Any]] = []
        self.busy, self.used, self.ended = 0, time.monotonic(), threading.Event()
        # A daemon, as Dask makes its workers, may have no children lest they outlive it. Ours follow their parent.
        multiprocessing.current_process().daemon = False
        threading.Thread(target=self._keep, args=(run,), daemon=True).start()

    def answer(self, tasks: list[Any]) -> tuple[Any, list[Any]]:
        try:
            pool, greeting = self._idle.pop()
        except IndexError:
            pool = Workers(self._job, 1, self._timeout, threads=1, watch=self._watch)
            greeting = pool.start()
        try:
            answers = pool.map(tasks)
        except BaseException:
            pool.close()
            raise
        self._idle.append((pool, greeting))
        return greeting, answers

    def _watch(self) -> None:
        """Dask cannot stop a thread, so a simulation that hangs would hold its own for ever."""
        worker = get_worker()
        task = worker.state.tasks.get(worker.get_current_task())
        if self.ended.is_set() or task is None or task.state == "cancelled":
            raise Abandoned

    def _keep(self, run: str) -> None:
        while True:
            time.sleep(0.25)
            with _lock:
                if not self.busy and (self.ended.is_set() or time.monotonic() - self.used > IDLE_SECONDS):
                    del _outposts[run]
                    break
        for pool, _ in self._idle:
            pool.close()
        self._scratch.cleanup()
