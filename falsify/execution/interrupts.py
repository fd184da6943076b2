"""Telling an order to stop from a fault of the user's code, though both surface in that code as exceptions."""

import signal
import traceback
from functools import partial
from typing import Any

from falsify.execution.imports import is_users

# Those that a scheduler sends. Not SIGALRM, with which a simulator may limit its own time.
_NAMES = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGXCPU")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


def is_interrupt(error: BaseException) -> bool:
    """Whether it is Ctrl-C, or comes from the signal handler of whoever runs falsify.

    submitit's handler ends a job that it has queued again with `SystemExit`, wherever that job happens to be.
    """
    if isinstance(error, KeyboardInterrupt):
        return True
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for number in _SIGNALS:
        code = _code(signal.getsignal(number))
        if any(frame.f_code is code and not is_users(frame.f_globals) for frame in frames):
            return True
    return False


def _code(handler: Any) -> Any:
    while isinstance(handler, partial):
        handler = handler.func
    return getattr(handler, "__code__", None)
