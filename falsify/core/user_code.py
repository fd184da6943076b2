"""Finding a function or class that the user names in the config."""

import inspect
import pickle
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from falsify.core.errors import InputError
from falsify.core.imports import Imports
from falsify.core.interrupts import is_interrupt


def _anchor(reference: str) -> str:
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise ValueError("write it as FILE.py:NAME or package.module:NAME")
    return f"{Path(source).expanduser().absolute()}:{name}" if source.endswith(".py") else reference


Reference = Annotated[str, AfterValidator(_anchor)]
"""`FILE.py:NAME` or `package.module:NAME`, with the file's path made absolute."""


UNNAMED = "__python__"
"""The source in the reference of an object that no file holds by name, such as a lambda."""
_provided: dict[str, Any] = {}


@contextmanager
def providing(objects: Mapping[str, Any]) -> Iterator[None]:
    """Meanwhile these references stand for these very objects, which the Python API was given."""
    before = dict(_provided)
    _provided.update(objects)
    try:
        yield
    finally:
        _provided.clear()
        _provided.update(before)


def is_live(reference: str) -> bool:
    """Whether only this process has the object."""
    return reference in _provided or reference.startswith(f"{UNNAMED}:")


def pack(references: Iterable[str]) -> dict[str, bytes]:
    """The live ones among them, for `unpack` in another process."""
    packed = {}
    for reference in filter(is_live, references):
        target = load(reference)
        try:
            packed[reference] = pickled(target)
        except Exception as error:
            raise InputError(
                f"Cannot send {reference} to another process: {describe(error)}. Open files, locks and "
                "connections inside the function, or drop workers, system.timeout and dask.scheduler."
            ) from error
    return packed


def unpack(packed: Mapping[str, bytes]) -> None:
    _provided.update({reference: pickle.loads(content) for reference, content in packed.items()})


def pickled(target: Any) -> bytes:
    """The user's own module goes by value: elsewhere it may not import, or not be as it is here."""
    import cloudpickle

    name = getattr(getattr(target, "func", target), "__module__", None) or ""
    file = getattr(sys.modules.get(name), "__file__", None)
    installed = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    with ExitStack() as stack:
        if (
            file
            and not file.startswith(installed)
            and name not in cloudpickle.list_registry_pickle_by_value()
        ):
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return cloudpickle.dumps(target)


def load(reference: str) -> Any:
    """The object that a `Reference` names.

    Inside `with Imports()`, as in any job of `Workers` or `InProcess`, references share their modules, and the object
    must be used there. Elsewhere the code is loaded anew, and a function takes its imports with it. A class does not.
    """
    if reference in _provided:
        return _provided[reference]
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
