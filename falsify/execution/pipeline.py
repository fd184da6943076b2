"""Simulating rows in slices: a worker that comes free gets the next slice, and the results come back in order."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, NamedTuple, Self, TypeVar

from falsify.core.system import System

T = TypeVar("T")

SLICE_SECONDS = 0.5
"""Slices grow while they are quicker than this. So a slow simulator's results are saved as they come."""
SHARED_SLICE_SECONDS = 0.05
"""The same where several run at once, and a worker soon has the next."""
SLOW_SECONDS = 0.01
"""Simulations that take this long are worth saving one by one."""
LEAST_GRACE, GRACE_FACTOR = 2.0, 2
"""Slices whose results nobody wants may go on for so many seconds, or so many times the longest one so far."""
MOST_THREADS = 4096
_PULSE_SECONDS = 0.2  # between looks at whether a cluster has grown


class _Rows(NamedTuple, Generic[T]):
    work: Callable[[slice], T]
    first: int
    end: int


class Pipeline(Generic[T]):
    """`work` simulates a slice of rows on the system, and may be called from as many threads as that allows.

    Leaving it ends the slices in flight: at once after an exception, and otherwise only those that seem to hang.
    """

    def __init__(
        self,
        system: System,
        may_start: Callable[[int], bool] = lambda row: True,
        keep: Callable[[slice, T], None] = lambda rows, result: None,
    ) -> None:
        """`may_start` is asked of each slice's first row. The results end at the first that it refuses.

        `keep` gets each slow slice's result as soon as its worker has another, in any order and from any thread.
        """
        self._system, self._may_start, self._keep = system, may_start, keep
        self._waiting: deque[_Rows[T] | Future[T]] = deque()
        self._started: deque[Future[T]] = deque()
        self._threads = ThreadPoolExecutor(MOST_THREADS)
        self._lock = threading.RLock()
        self._running = self._size = 0
        self._ended, self._longest = False, 0.0

    def add(self, work: Callable[[slice], T], first: int, end: int) -> None:
        if first < end:
            self._waiting.append(_Rows(work, first, end))
            self._feed()

    def put(self, result: T) -> None:
        """One that is known already."""
        known = Future[T]()
        known.set_result(result)
        self._waiting.append(known)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        with self._lock:
            self._feed()
            alone = None if self._started else self._take()
        if alone:
            return self._run(*alone)
        if not self._started:
            raise StopIteration
        while not self._started[0].done():
            wait([self._started[0]], _PULSE_SECONDS)
            self._feed()
        return self._started.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            self._ended = True
        try:
            if kind is None:
                wait(self._started, max(LEAST_GRACE, GRACE_FACTOR * self._longest))
        finally:
            while not all(future.done() for future in self._started):
                self._system.close()
                wait(self._started, _PULSE_SECONDS)
            self._threads.shutdown()

    def _feed(self) -> None:
        """A system that takes one slice at a time gets it in the caller's thread, when its result is wanted."""
        with self._lock:
            while self._waiting:
                if isinstance(self._waiting[0], Future):
                    self._started.append(self._waiting[0])
                    self._waiting.popleft()
                    continue
                most = self._system.concurrency
                if most == 1 or self._running >= most or not (taken := self._take()):
                    return
                self._started.append(self._threads.submit(self._run, *taken))

    def _take(self) -> tuple[Callable[[slice], T], slice] | None:
        if self._ended or not self._waiting or isinstance(rows := self._waiting[0], Future):
            return None
        if not self._may_start(rows.first):
            return None
        self._size = max(self._size, self._system.width // self._system.concurrency, 1)
        end = min(rows.first + self._size, rows.end)
        self._waiting[0] = rows._replace(first=end)
        if end == rows.end:
            self._waiting.popleft()
        self._running += 1
        return rows.work, slice(rows.first, end)

    def _run(self, work: Callable[[slice], T], rows: slice) -> T:
        began, count = time.monotonic(), rows.stop - rows.start
        try:
            result = work(rows)
            seconds = time.monotonic() - began
            quick = SLICE_SECONDS if self._system.concurrency == 1 else SHARED_SLICE_SECONDS
            with self._lock:
                self._longest, self._running = max(self._longest, seconds), self._running - 1
                if seconds < quick and count == self._size:
                    self._size *= 2
                elif seconds > 4 * quick:
                    self._size //= 2
                self._feed()
            if seconds >= SLOW_SECONDS * count:
                self._keep(rows, result)
        except BaseException:
            self._ended = True
            raise
        return result


def in_slices(system: System, work: Callable[[slice], T], count: int) -> Iterator[T]:
    """The results of so many rows, in order, each as soon as it is known."""
    with Pipeline[T](system) as pipeline:
        pipeline.add(work, 0, count)
        yield from pipeline
