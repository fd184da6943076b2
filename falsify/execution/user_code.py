"""Finding a function or class that the user names in the config."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

from falsify.core.errors import InputError
from falsify.core.reference import UNNAMED, Bound, is_live
from falsify.execution.imports import Imports
from falsify.execution.interrupts import is_interrupt


def load(reference: str) -> Any:
    """The object that a `Reference` names.

    Inside `with Imports()`, as in any job of `Workers` or `InProcess`, references share their modules, and the object
    must be used there. Elsewhere the code is loaded anew, and a function takes its imports with it. A class does not.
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
    if Imports.current:
        return _find(Imports.current, source, name)
    with Imports() as imports:
        target = _find(imports, source, name)
    return _within(imports, target) if callable(target) and not inspect.isclass(target) else target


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


def _within(imports: Imports, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with imports:
            return function(*arguments, **keywords)

    return call


@contextmanager
def blaming(words: str) -> Iterator[None]:
    """Whatever the user's code raises meanwhile, even `SystemExit`, is bad input, with a message that starts so."""
    try:
        yield
    except BaseException as error:
        if is_interrupt(error):
            raise
        raise InputError(f"{words} {describe(error)}") from error


def describe(error: BaseException) -> str:
    """One line for an exception in the user's code, with the place in that code that raised it."""
    ours = (str(Path(__file__).parents[1]), sys.prefix, sys.base_prefix, "<")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}{place}"
