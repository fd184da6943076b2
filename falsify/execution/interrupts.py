"""Keeping Ctrl-C from processes that are still importing, each of which would print a traceback."""

import multiprocessing.resource_tracker
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import loky.backend.resource_tracker


@contextmanager
def interrupts_blocked() -> Iterator[None]:
    """Processes that this thread starts meanwhile inherit the block. Windows has no such thing."""
    with ExitStack() as stack:
        if os.name == "posix":
            # Starting a process starts these two if need be, and that may lift the block.
            loky.backend.resource_tracker.ensure_running()
            multiprocessing.resource_tracker.ensure_running()
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def unblock_interrupts() -> None:
    """In such a process. An interrupt that came while it was blocked was meant for its parent, and is dropped."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    signal.signal(signal.SIGINT, handler)
