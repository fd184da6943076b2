"""Loading a function or class that the user names in the config, and describing what it raises."""

import inspect
import os
import signal
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from falsify.core.errors import InputError
from falsify.core.reference import UNNAMED, Bound, is_live
from falsify.execution.imports import Imports, is_users

# Those that a scheduler sends. Not SIGALRM, with which a simulator may limit its own time.
_STOP_NAMES = {"SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGXCPU"}
_STOP_SIGNALS = [number for number in signal.Signals if number.name in _STOP_NAMES]


def load(reference: str) -> Any:
    """The object that a `Reference` names.

    Load and use it inside `with Imports()`, as any job of `Workers` or `InProcess` does. References there share
    their modules. Elsewhere the code is loaded anew, and the imports that it makes later may not be found.
    """
    if isinstance(reference, Bound):
        return reference.target
    source, _, name = reference.rpartition(":")
    if source == UNNAMED:
        raise InputError(
            f"This run was given '{name.rpartition('_')[0]}' as a Python object, which its folder does not hold. "
            "Give it again, as in falsify.replay(folder, cost=cost) or system.cost=FILE.py:NAME."
        )
    require_file(reference)
    # Racers for the F1Tenth gym import pyglet, which otherwise needs a display as it is imported.
    os.environ.setdefault("PYGLET_SHADOW_WINDOW", "0")
    if Imports.current:
        return _find(Imports.current, source, name)
    with Imports() as imports:
        return _find(imports, source, name)


def load_function(reference: str) -> Callable[..., Any]:
    function = load(reference)
    if not callable(function):
        raise InputError(f"{reference} is a {type(function).__name__}, not a function.")
    return function


def require_file(reference: str) -> None:
    source = reference.rpartition(":")[0]
    if source.endswith(".py") and not is_live(reference) and not Path(source).is_file():
        raise InputError(f"Cannot load {reference}: there is no file {source}.")


def _find(imports: Imports, source: str, name: str) -> Any:
    with blaming(f"Cannot load {source}:{name}:"):
        module = imports.file(Path(source)) if source.endswith(".py") else imports.module(source)
        if hasattr(module, name):
            return getattr(module, name)
    known = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
    raise InputError(f"{source} has no '{name}'. It defines: {', '.join(known) or 'nothing callable'}.")


def parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # Compiled functions may have no signature.
        return {}


def check_call(reference: str, function: Any, positional: Sequence[str], names: Collection[str]) -> None:
    """Refuses a function that cannot be called with these arguments."""
    try:
        inspect.signature(function).bind(*positional, **dict.fromkeys(names))
    except TypeError as error:
        arguments = ", ".join([*positional, *(f"{name}=..." for name in names)])
        call = f"{reference.rpartition(':')[2]}({arguments})"
        raise InputError(f"{reference} is called as {call}, which it does not take: {error}.") from error
    except ValueError:  # It has no signature.
        pass


@contextmanager
def blaming(prefix: str) -> Iterator[None]:
    """Whatever the user's code raises meanwhile, even `SystemExit`, is bad input, with a message that starts so."""
    try:
        yield
    except BaseException as error:
        if is_interrupt(error):
            raise
        raise InputError(f"{prefix} {describe(error)}") from error


def describe(error: BaseException) -> str:
    """One line for an exception in the user's code, with the place in that code that raised it."""
    ours = (str(Path(__file__).parents[1]), sys.prefix, sys.base_prefix, "<")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line}{place}"


def is_interrupt(error: BaseException) -> bool:
    """Whether it is no fault of the user's code, but Ctrl-C, or from the signal handler of whoever runs falsify.

    submitit's handler ends a job that it has queued again with `SystemExit`, wherever that job happens to be.
    """
    handlers = [_code_of(signal.getsignal(number)) for number in _STOP_SIGNALS]
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__) if not is_users(frame.f_globals))
    return isinstance(error, KeyboardInterrupt) or any(frame.f_code in handlers for frame in frames)


def _code_of(handler: Any) -> Any:
    while isinstance(handler, partial):
        handler = handler.func
    return getattr(handler, "__code__", None)
