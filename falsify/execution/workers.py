"""Running code that may raise, hang or crash, in processes of its own.

The usual pools lose every pending task when one worker dies, and cannot say which task killed it. Here a
worker answers each task as it finishes, so a fault costs that task alone and nothing is run twice.
"""

import atexit
import contextlib
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import chain
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import loky
from loky.backend.process import LokyProcess

from falsify.core.errors import InputError
from falsify.core.streams import ignoring_broken_pipes
from falsify.execution.imports import Imports
from falsify.execution.interrupts import interrupts_blocked, unblock_interrupts
from falsify.execution.place import Place
from falsify.execution.user_code import is_interrupt

MAX_MESSAGE = 2000
_START_SECONDS = 300.0  # loading a simulator may take far longer than one simulation
_PULSE_SECONDS = 0.2  # between looks at whether a worker, or its parent, still lives
_EXIT_SECONDS = 2.0  # for a process to end by itself, before it is killed
_SHARES = 4  # into which each worker's part of the waiting tasks is cut
_LEAST_BYTES = 30_000_000  # of its own, in a process that has imported NumPy
_POSIX = os.name == "posix"
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SAFE_PATH, _OURS = "PYTHONSAFEPATH", "falsify"
_STARTING = threading.Lock()  # Several threads start processes.
_PACKAGE = Path(__file__).parents[2]


class Fault(NamedTuple):
    """In place of the answer to a task."""

    message: str


class Job(Protocol):
    """Pickled to each worker, which calls `start` once and then the job on each task."""

    def start(self) -> Any: ...

    def __call__(self, task: Any) -> Any: ...


class Pool(Protocol):
    size: int
    """How many tasks it runs at once. If that is more than one, several threads may call `map` at once."""

    def start(self) -> Any:
        """What the job's `start` returned. Raises `InputError` if that goes wrong."""

    def map(self, tasks: Sequence[Any]) -> list[Any]:
        """The answer or `Fault` of each task, in order."""

    def close(self) -> None: ...


class SimulationError(Exception):
    """A fault that its message explains in full, without a traceback."""


def _traceback(error: BaseException) -> str:
    """The traceback without our own frames."""
    if isinstance(error, SimulationError | InputError):
        return str(error)
    report = traceback.TracebackException.from_exception(error)
    if theirs := [frame for frame in report.stack if not Path(frame.filename).is_relative_to(_PACKAGE)]:
        report.stack[:] = theirs
    return "".join(report.format()).rstrip()


def _shorten(message: str) -> str:
    half = MAX_MESSAGE // 2
    return message if len(message) <= MAX_MESSAGE else f"{message[: half - 5]}\n...\n{message[-half:]}"


def share_size(waiting: int, workers: int) -> int:
    """How many tasks a free worker gets. Shares shrink with the queue: few round trips, and all finish together."""
    return math.ceil(waiting / (_SHARES * workers))


def attempt(action: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return action(*arguments)
    except BaseException as error:
        if is_interrupt(error):
            raise
        return Fault(_shorten(_traceback(error)))


class InProcess:
    """The interface of `Worker` without the process, so that a debugger works."""

    size = 1

    def __init__(self, job: Job) -> None:
        self._job, self._imports = job, Imports()

    def start(self) -> Any:
        with self._imports:
            return _or_refuse(attempt(self._job.start))

    def map(self, tasks: Sequence[Any]) -> list[Any]:
        with self._imports:
            return [attempt(self._job, task) for task in tasks]

    def close(self) -> None:
        pass


class Worker:
    """One process, which is started again when a task ends it."""

    size = 1

    def __init__(
        self,
        job: Job,
        timeout: float | None,
        threads: int | None = None,
        watch: Callable[[], None] = lambda: None,
        place: Place | None = None,
    ) -> None:
        """`threads` are for its linear algebra. `watch` is called while waiting, and may raise."""
        self._job, self._timeout, self._watch = job, timeout or math.inf, watch
        self._place = place
        limit = str(threads or loky.cpu_count())
        self._environment = {name: os.environ.get(name, limit) for name in _THREAD_LIMITS}
        self._process: Any = None

    def start(self) -> Any:
        return _or_refuse(self._launch())

    def map(self, tasks: Sequence[Any]) -> list[Any]:
        answers: list[Any] = []
        while len(answers) < len(tasks):
            if self._process and not self._process.is_alive():
                self._end(grace=0.0)
            if not self._process and isinstance(started := self._launch(), Fault):
                # Without a cost, a simulator that never starts again would be restarted for ever.
                answers.append(Fault(f"The simulator did not start again. {started.message}"))
                continue
            with contextlib.suppress(OSError):  # It has just died, as `_receive` will find.
                self._connection.send(tasks[len(answers) :])
            while self._process and len(answers) < len(tasks):
                answers.append(self._receive(self._timeout))
        return answers

    def close(self) -> None:
        if self._process:
            self._connection.close()
            self._end(_EXIT_SECONDS)

    def _launch(self) -> Any:
        self._connection, theirs = multiprocessing.Pipe()
        # Unlike multiprocessing's, loky's processes neither fork our threads nor run the main script again.
        arguments = self._job, theirs, os.getpid(), self._place
        process = LokyProcess(target=_serve, args=arguments, env=self._environment)
        try:
            with _STARTING, _safe_path(), interrupts_blocked():
                process.start()
        except BaseException:  # An interrupt that was blocked is raised here, once the process has started.
            self._connection.close()  # This ends one whose start was cut short.
            if process.pid:
                self._process = process
                self._end(grace=0.0)
            raise
        finally:
            theirs.close()
        self._process = process
        atexit.register(self.close)
        if isinstance(started := self._receive(max(self._timeout, _START_SECONDS)), Fault) and self._process:
            self._end(grace=0.0)
        return started

    def _receive(self, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        try:
            while True:
                self._watch()
                # A child of the worker may hold the pipe open, so silence does not show that the worker lives.
                if self._connection.poll(min(max(deadline - time.monotonic(), 0), _PULSE_SECONDS)):
                    return self._connection.recv()
                if not self._process.is_alive() and not self._connection.poll():
                    break
                if time.monotonic() >= deadline:
                    self._end(grace=0.0)
                    return Fault(
                        f"No answer after {seconds:g} s (the timeout), so the simulator was stopped."
                    )
        except (EOFError, OSError):
            pass
        except BaseException:  # Or the answer that is on its way would be taken for the next task's.
            self._end(grace=0.0)
            raise
        return Fault(f"The simulator's process died: {exit_cause(self._end(_EXIT_SECONDS))}.")

    def _end(self, grace: float) -> int:
        """Returns its exit code."""
        atexit.unregister(self.close)
        process, self._process = self._process, None
        process.join(grace)
        if _POSIX:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        if process.is_alive():
            os.kill(process.pid, signal.SIGKILL if _POSIX else signal.SIGTERM)
        process.join()
        self._connection.close()
        return int(process.exitcode)


def _require_memory(workers: int) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if _POSIX else math.inf
    if workers * _LEAST_BYTES > memory:
        raise InputError(
            f"workers={workers} needs more than this machine's {memory / 1e9:.0f} GB of memory; "
            f"the limit is {memory // _LEAST_BYTES}."
        )


class Workers:
    """Each `Worker` has a thread, which takes the next share of tasks as soon as it is free.

    Several threads may call `map` at once. If one of them is interrupted, the tasks of all are ended.
    """

    def __init__(self, job: Job, count: int, timeout: float | None, place: Place | None = None) -> None:
        _require_memory(count)
        self.size, self._closing, self._lock = count, threading.Event(), threading.Lock()
        threads = max(1, loky.cpu_count() // count)
        self._workers = [Worker(job, timeout, threads, self._watch, place) for _ in range(count)]
        self._idle = deque(self._workers)
        self._threads = ThreadPoolExecutor(count)

    def start(self) -> Any:
        return self._gather(Worker.start, self._workers)[0]

    def map(self, tasks: Sequence[Any]) -> list[Any]:
        waiting, shares = deque(tasks), []
        while waiting:
            shares.append([waiting.popleft() for _ in range(share_size(len(waiting), self.size))])
        return list(chain.from_iterable(self._gather(self._run, shares)))

    def close(self) -> None:
        self._closing.set()
        self._threads.shutdown(cancel_futures=True)
        with self._lock, ThreadPoolExecutor(self.size) as threads:  # Each may take a while to exit.
            list(threads.map(Worker.close, self._workers))

    def _gather(self, action: Callable[[Any], Any], arguments: Sequence[Any]) -> list[Any]:
        self._watch()
        try:
            return list(self._threads.map(action, arguments))
        except BaseException:
            self.close()
            raise

    def _run(self, share: list[Any]) -> list[Any]:
        worker = self._idle.pop()
        try:
            return worker.map(share)
        finally:
            self._idle.append(worker)

    def _watch(self) -> None:
        if self._closing.is_set():
            raise CancelledError


@contextlib.contextmanager
def _safe_path() -> Iterator[None]:
    """Python started by loky would import a `random.py` in the working folder in place of its own."""
    os.environ.setdefault(_SAFE_PATH, _OURS)
    try:
        yield
    finally:
        _restore_path()


def _restore_path() -> None:
    if os.environ.get(_SAFE_PATH) == _OURS:
        del os.environ[_SAFE_PATH]


def exit_cause(code: int) -> str:
    return f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"


def _or_refuse(answer: Any) -> Any:
    if isinstance(answer, Fault):
        raise InputError(answer.message)
    return answer


def _serve(job: Job, connection: Connection, parent: int, place: Place | None) -> None:
    _restore_path()
    # Loky makes itself the start method, which a process that the user's code spawns would not know.
    multiprocessing.set_start_method(None, force=True)
    if _POSIX:
        os.setsid()  # one signal then ends the worker and the programs that it started
        unblock_interrupts()
        threading.Thread(target=_follow_parent, args=(parent,), daemon=True).start()
    placed = place.entered() if place else contextlib.nullcontext()
    with ignoring_broken_pipes(), placed, Imports(), contextlib.suppress(EOFError, ConnectionError):
        connection.send(attempt(job.start))
        while True:
            for task in connection.recv():
                answer = attempt(job, task)
                sys.stdout.flush()  # or what the user printed is lost if a later task kills the worker
                connection.send(answer)


def _follow_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_PULSE_SECONDS)
    os.killpg(0, signal.SIGKILL)
