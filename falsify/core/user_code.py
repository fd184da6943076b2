"""Finding a function or class that the user names in the config."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator

from falsify.core.errors import InputError


def _anchor(reference: str) -> str:
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise ValueError("write it as FILE.py:NAME or package.module:NAME")
    return f"{Path(source).expanduser().absolute()}:{name}" if source.endswith(".py") else reference


Reference = Annotated[str, AfterValidator(_anchor)]
"""`FILE.py:NAME` or `package.module:NAME`, with the file's path made absolute."""


def load(reference: str) -> Any:
    """The object that a `Reference` names. A file may import the modules beside it."""
    source, _, name = reference.rpartition(":")
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"Cannot load {reference}: there is no file {source}.")
    try:
        module = _import(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {reference}: {describe(error)}") from error
    if not hasattr(module, name):
        known = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{source} has no '{name}'. It defines: {', '.join(known) or 'nothing callable'}.")
    return getattr(module, name)


def describe(error: BaseException) -> str:
    """One line for an exception in the user's code, with the place in that code that raised it."""
    ours = (str(Path(__file__).parents[1]), sys.prefix, sys.base_prefix, "<")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}{place}"


def _import(source: str) -> ModuleType:
    is_file = source.endswith(".py")
    folder = str(Path(source).absolute().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    if not is_file:
        return importlib.import_module(source)
    # A name of its own, so that a user's `random.py` or two files called `model.py` cannot collide.
    name = "falsify_user_" + "".join(c if c.isalnum() else "_" for c in str(Path(source).absolute()))
    spec = importlib.util.spec_from_file_location(name, source)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
