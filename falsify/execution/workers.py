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
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import loky
from loky.backend.process import LokyProcess

from falsify.core.errors import InputError
from falsify.execution.imports import Imports
from falsify.execution.user_code import is_interrupt

MAX_MESSAGE = 2000
_START_SECONDS = 300.0  # loading a simulator may take far longer than one simulation
_PULSE_SECONDS = 0.5  # between looks at whether a worker, or its parent, still lives
_EXIT_SECONDS = 2.0  # for a process to end by itself, before it is killed
_SHARES = 4  # into which each worker's part of the waiting tasks is cut
_POSIX = os.name == "posix"
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SAFE_PATH, _OURS = "PYTHONSAFEPATH", "falsify"
_STARTING = threading.Lock()  # On a Dask worker, several threads start processes.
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
    """How many tasks it runs at once."""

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
    """The interface of `Workers` without the processes, so that a debugger works."""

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


class Workers:
    def __init__(
        self,
        job: Job,
        count: int,
        timeout: float | None,
        threads: int | None = None,
        watch: Callable[[], None] = lambda: None,
    ) -> None:
        """`threads` are each worker's, for linear algebra. `watch` is called while waiting, and may raise."""
        self._job, self.size, self._watch = job, count, watch
        threads = threads or max(1, loky.cpu_count() // count)
        self._environment = {name: os.environ.get(name, str(threads)) for name in _THREAD_LIMITS}
        self._timeout = timeout or math.inf
        self._workers: list[_Worker] = []

    def start(self) -> Any:
        with self._closed_on_error():
            self._fill()
            while not all(worker.ready for worker in self._workers):
                for _, answer in self._listen():
                    started = _or_refuse(answer)
        return started

    def map(self, tasks: Sequence[Any]) -> list[Any]:
        answers: dict[int, Any] = {}
        queue = deque(range(len(tasks)))
        with self._closed_on_error():
            while len(answers) < len(tasks):
                if queue:
                    self._fill()
                    self._deal(queue, tasks)
                for worker, answer in self._listen():
                    if worker.pending:
                        answers[worker.pending.popleft()] = answer
                    elif isinstance(answer, Fault) and not worker.ready and queue:
                        # Without a cost, a simulator that never starts again would be restarted for ever.
                        answers[queue.popleft()] = Fault(
                            f"The simulator did not start again. {answer.message}"
                        )
                    if worker.ended:
                        queue.extendleft(reversed(worker.pending))
        return [answers[index] for index in range(len(tasks))]

    def close(self) -> None:
        atexit.unregister(self.close)
        workers, self._workers = self._workers, []
        for worker in workers:
            worker.connection.close()
        for worker in workers:
            worker.end(grace=_EXIT_SECONDS if worker.ready and not worker.pending else 0.0)

    @contextlib.contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        """Or answers that are still on their way would be taken for the next call's, which starts new workers."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _fill(self) -> None:
        while len(self._workers) < self.size:
            atexit.register(self.close)
            self._workers.append(_Worker(self._job, self._environment, self._timeout))

    def _deal(self, queue: deque[int], tasks: Sequence[Any]) -> None:
        for worker in self._workers:
            if queue and worker.ready and not worker.pending and worker.process.is_alive():
                share = len(queue) if self.size == 1 else share_size(len(queue), self.size)
                worker.pending.extend(queue.popleft() for _ in range(share))
                worker.give([tasks[index] for index in worker.pending])

    def _listen(self) -> list[tuple["_Worker", Any]]:
        self._watch()
        soonest = min(worker.deadline for worker in self._workers) - time.monotonic()
        heard = wait([worker.connection for worker in self._workers], min(max(soonest, 0), _PULSE_SECONDS))
        news = [(w, answer) for w in self._workers for answer in w.answers(w.connection in heard)]
        self._workers = [worker for worker in self._workers if not worker.ended]
        return news


class _Worker:
    def __init__(self, job: Job, environment: dict[str, str], timeout: float) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        # Unlike multiprocessing's, loky's processes neither fork our threads nor run the main script again.
        self.process = LokyProcess(target=_serve, args=(job, theirs, os.getpid()), env=environment)
        with _STARTING, _safe_path():
            self.process.start()
        theirs.close()
        self.pending: deque[int] = deque()
        self.ready = self.ended = False
        self._timeout = timeout
        self._since = time.monotonic()

    @property
    def deadline(self) -> float:
        if self.ready:
            return self._since + self._timeout if self.pending else math.inf
        return self._since + max(self._timeout, _START_SECONDS)

    def give(self, tasks: list[Any]) -> None:
        with contextlib.suppress(OSError):  # it has just died, as `answers` will find
            self.connection.send(tasks)
        self._since = time.monotonic()

    def answers(self, heard: bool) -> list[Any]:
        # A child of the worker may hold the pipe open, so silence does not show that the worker lives.
        alive = heard or self.process.is_alive()
        if alive and not heard and time.monotonic() < self.deadline:
            return []
        if heard or self.connection.poll():
            try:
                answer = self.connection.recv()
            except (EOFError, OSError):
                alive = False
            else:
                self._since = time.monotonic()
                self.ready = self.ready or not isinstance(answer, Fault)
                if not self.ready:
                    self.end(grace=0.0)
                return [answer]
        waited = self.deadline - self._since
        self.end(grace=0.0 if alive else _EXIT_SECONDS)
        if alive:
            return [Fault(f"No answer after {waited:g} s (the timeout), so the simulator was stopped.")]
        return [Fault(f"The simulator's process died: {exit_cause(self.process.exitcode)}.")]

    def end(self, grace: float) -> None:
        self.process.join(grace)
        if _POSIX:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        if self.process.is_alive():
            os.kill(self.process.pid, signal.SIGKILL if _POSIX else signal.SIGTERM)
        self.process.join()
        self.connection.close()
        self.ended = True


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


def _serve(job: Job, connection: Connection, parent: int) -> None:
    _restore_path()
    # Loky makes itself the start method, which a process that the user's code spawns would not know.
    multiprocessing.set_start_method(None, force=True)
    if _POSIX:
        os.setsid()  # one signal then ends the worker and the programs that it started
        threading.Thread(target=_follow_parent, args=(parent,), daemon=True).start()
    with Imports(), contextlib.suppress(EOFError, ConnectionError):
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
