"""Many logs are judged in several processes. The verdicts are the same, and come in the same order."""

import signal
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import partial

import loky

from falsify.execution.interrupts import interrupts_blocked
from falsify.logs.checker import Checker
from falsify.logs.discovery import Entry, bag_files
from falsify.logs.settings import CheckOptions
from falsify.logs.tally import Failure, Judged, Tally

USUAL_WORKERS = 4
"""Each holds a whole log, so more would cost more memory than they save time."""
BYTES_PER_WORKER = 20_000_000
"""Reading less takes no longer than starting a process."""
BATCH = 200
"""The most logs that a worker takes at once: under a second's work, of which an interrupt loses little."""
_IDLE_SECONDS = 10  # After these a worker ends, even if its parent was killed.

Batch = tuple[list[Judged], list[Failure]]


def judged(checker: Checker, entries: Sequence[Entry]) -> Generator[Batch, None, None]:
    options = checker.options
    usual = min(loky.cpu_count(), USUAL_WORKERS, sum(map(_size, entries)) // BYTES_PER_WORKER)
    workers, done = min(options.workers or usual, len(entries)), 0
    if workers > 1:
        size = min(BATCH, max(len(entries) // (4 * workers), 1))  # Several each, since logs differ in length.
        batches = [entries[first : first + size] for first in range(0, len(entries), size)]
        pool = loky.ProcessPoolExecutor(
            workers, timeout=_IDLE_SECONDS, initializer=_leave_interrupts_to_parent
        )
        try:
            with suppress(BrokenExecutor):  # A worker was killed, likely for memory. One process needs less.
                with interrupts_blocked():
                    results = pool.map(partial(_judge_batch, options), batches)
                for batch in results:
                    done += len(batch[0])
                    yield batch
        finally:
            pool.shutdown(kill_workers=True)
    for log, failures in map(checker, entries[done:]):
        yield [log], failures


def _judge_batch(options: CheckOptions, entries: Sequence[Entry]) -> Batch:
    checker = Checker(options, entries)
    tally = Tally(options.system, checker.formulas)
    for log, failures in map(checker, entries):
        tally.add([log], failures)
    return tally.judged, tally.worst_failures()


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _size(entry: Entry) -> int:
    with suppress(OSError):
        return sum(
            file.stat().st_size for file in (bag_files(entry.path) if entry.path.is_dir() else [entry.path])
        )
    return 0
