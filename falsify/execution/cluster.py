"""The interface of `Workers` on a Dask cluster. Dask runs again whatever a lost worker had in hand."""

import asyncio
import contextlib
import logging
import math
import pickle
import queue
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any
from uuid import uuid4

import cloudpickle

from falsify import __version__
from falsify.core.errors import InputError
from falsify.core.settings import Dask
from falsify.execution.bundle import Bundle, PortableJob
from falsify.execution.workers import Fault, share_size

try:
    from distributed import Client, Future, KilledWorker
    from distributed.comm import CommClosedError
except ImportError as error:
    raise InputError("dask.scheduler needs Dask: pip install distributed") from error

CONNECT_SECONDS = 10.0
_PULSE_SECONDS = 1.0  # between counts of the cluster's threads
_CLOSE_SECONDS = 5.0


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A client that sends to a lost scheduler, or is closed as it looks for one, would bury our one message."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError | CommClosedError))


for _logger in ("distributed.client", "distributed.batched"):
    logging.getLogger(_logger).addFilter(_is_worth_logging)


def _on_worker(name: str) -> Callable[..., Any]:
    """A function that travels by value, so that the scheduler, which unpickles it, needs no falsify."""

    def simulate(*arguments: Any) -> Any:
        import importlib

        return getattr(importlib.import_module("falsify.execution.cluster_worker"), name)(*arguments)

    return simulate


class Cluster:
    def __init__(self, job: PortableJob, config: Dask, max_size: int | None, timeout: float | None) -> None:
        """`max_size` caps the simulations at once, which are otherwise as many as the cluster has threads."""
        self._config, self._max_size, self._run = config, max_size or math.inf, uuid4().hex
        self._bundle = cloudpickle.dumps((Bundle.pack(job, config.upload), timeout))
        self._client: Any = None
        self._started: Any = None
        self._counted = -math.inf
        self._slots, self._out = threading.Condition(), 0
        self.size = 1

    def start(self) -> Any:
        address, wait = self._config.scheduler, self._config.wait
        try:
            self._client = Client(
                address, timeout=min(wait, CONNECT_SECONDS), set_as_default=False, name="falsify"
            )
        except (OSError, ValueError, TypeError, RuntimeError, ImportError) as error:
            raise InputError(
                f"Cannot reach dask.scheduler={address}: {error.__cause__ or error}. Start one with "
                "`dask scheduler`, and give the address that it prints."
            ) from error
        try:
            with self._connected(InputError):
                self._gather([], probe=True)
        except BaseException:
            self.close()
            raise
        return self._started

    def map(self, tasks: Sequence[Any]) -> list[Any]:
        with self._connected(ConnectionError):
            return self._gather(tasks)

    def close(self) -> None:
        client, self._client = self._client, None
        if client is None:
            return

        def disconnect() -> None:
            with contextlib.suppress(Exception):
                if client.status == "running":
                    client.run(_on_worker("end_run"), self._run, on_error="ignore")
                client.close()

        # A worker that hangs, or a scheduler that is gone, must not keep us from ending.
        thread = threading.Thread(target=disconnect, daemon=True)
        thread.start()
        thread.join(_CLOSE_SECONDS)

    @contextlib.contextmanager
    def _connected(self, kind: type[Exception]) -> Iterator[None]:
        """Trouble with the cluster ends the run. It is no fault of a scenario, so none is errored for it."""
        try:
            yield
        except _NoWorkers as error:
            raise kind(
                f"The Dask scheduler at {self._config.scheduler} has had no worker for {self._config.wait:g} s. "
                f"Start one with `dask worker {self._config.scheduler}`, or raise dask.wait."
            ) from error
        except (OSError, CancelledError) as error:
            raise kind(f"Lost the Dask scheduler at {self._config.scheduler}.") from error

    def _gather(self, tasks: Sequence[Any], probe: bool = False) -> list[Any]:
        """Only as many shares are out as can run. `probe` sends an empty one, to start the job on some worker."""
        answers: dict[int, Any] = {}
        waiting = deque(range(len(tasks)))
        out: dict[Future, list[int]] = {}
        done: queue.SimpleQueue[Future] = queue.SimpleQueue()

        def send(rows: list[int], bundle: bytes | None = None) -> None:
            future = self._submit(bundle, [tasks[row] for row in rows])
            out[future] = rows
            future.add_done_callback(done.put)

        if probe and self._reserve(wait=True):
            send([], self._bundle)
        while waiting or out:
            self._require_scheduler()
            self._count_threads()
            while waiting and self._reserve(wait=not out):
                send([waiting.popleft() for _ in range(share_size(len(waiting), self.size))])
            with contextlib.suppress(queue.Empty):
                rows = out.pop(future := done.get(bool(out), _PULSE_SECONDS))
                if (replies := self._replies(future, len(rows))) is None:
                    send(rows, self._bundle)
                else:
                    answers.update(zip(rows, replies, strict=True))
                    self._release()
        return [answers[row] for row in range(len(tasks))]

    def _reserve(self, wait: bool) -> bool:
        """A place for one more share, if there is one. All threads that call `map` draw on the same `size`."""
        with self._slots:
            free = self._slots.wait_for(lambda: self._out < self.size, _PULSE_SECONDS if wait else 0)
            self._out += free
        return free

    def _release(self) -> None:
        with self._slots:
            self._out -= 1
            self._slots.notify()

    def _submit(self, bundle: bytes | None, tasks: list[Any]) -> Future:
        self._require_scheduler()
        arguments = self._run, __version__, bundle, pickle.dumps(tasks)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(_on_worker("run_tasks"), *arguments, key=f"falsify-{uuid4().hex}")

    def _replies(self, future: Future, count: int) -> list[Any] | None:
        """None if the worker needs the bundle first."""
        try:
            content = future.result()
        except KilledWorker as error:
            message = f"{error.allowed_failures + 1} Dask workers in turn died while they ran this scenario."
            if not count:
                raise InputError(
                    "The Dask workers die when they load the simulator. See their logs."
                ) from error
            return [Fault(message)] * count
        except CancelledError:
            raise
        except Exception as error:
            advice = "Install falsify on every worker." if isinstance(error, ImportError) else "See its log."
            raise InputError(
                f"A Dask worker failed with {type(error).__name__}: {error}. {advice}"
            ) from error
        if content is None:
            return None
        if isinstance(reply := pickle.loads(content), InputError):
            raise reply
        self._started, answers = reply
        return answers

    def _require_scheduler(self) -> None:
        if self._client is None or self._client.status != "running":
            raise ConnectionError

    def _count_threads(self) -> None:
        """Workers come and go. With none, wait for one."""
        began = time.monotonic()
        while time.monotonic() - self._counted >= _PULSE_SECONDS:
            self._require_scheduler()
            if threads := sum(self._client.nthreads().values()):
                self.size, self._counted = int(min(threads, self._max_size)), time.monotonic()
            elif time.monotonic() - began > self._config.wait:
                raise _NoWorkers
            else:
                time.sleep(_PULSE_SECONDS / 5)


class _NoWorkers(Exception):
    pass
