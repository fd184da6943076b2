"""Everything that the tracing of one of falsify's own JAX functions can depend on, as text."""

import dataclasses
import hashlib
import os
import sys
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import numpy as np

import falsify
from falsify.core.section import Section

_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "flax", "optax", "hj-reachability", "lark")
"""Those whose code runs during a trace."""
_SOURCES = (".py", ".lark")
_PLAIN = (type(None), bool, int, float, str, bytes)


class Unknown(Exception):
    """What would be traced cannot be told without tracing it."""


def fingerprint(function: Any, arguments: Any) -> str:
    """Equal ones give equal programs. Of the arguments' arrays only the types count.

    Raises `Unknown` for anything but falsify's own code and plain data, so a user's code is traced every time.
    """
    leaves, structure = jax.tree.flatten(arguments)
    types = [(x.shape, x.dtype.name, x.weak_type) for x in map(jax.typeof, leaves)]
    settings = sorted(jax.config.values.items())
    return repr((_described((function, structure)), types, jax.default_backend(), settings, _installation()))


def unedited_sources() -> list[tuple[str, int, int]]:
    """The path, size and time of the last change of each of falsify's files. No tool can set that time back."""
    try:
        found = os.walk(Path(falsify.__file__).parent)
        paths = [
            f"{folder}/{name}" for folder, _, names in found for name in names if name.endswith(_SOURCES)
        ]
        facts = {path: os.stat(path) for path in sorted(paths)}  # noqa: PTH116, which takes twice as long
    except OSError as error:
        raise Unknown from error
    # On Windows st_ctime is when the file was made.
    files = [(path, x.st_size, max(x.st_ctime_ns, x.st_mtime_ns)) for path, x in facts.items()]
    # Once a file has changed, nothing says whether this process runs its old code or its new.
    if not files or any(changed >= falsify.IMPORTED_AT for _, _, changed in files):
        raise Unknown
    return files


@cache
def _installation() -> str:
    versions = [sys.version, *map(version, _LIBRARIES)]
    return hashlib.sha256(repr((unedited_sources(), versions)).encode()).hexdigest()


def _described(value: Any) -> Any:
    kind: Any = type(value)
    if kind in _PLAIN:
        return value
    if kind in (tuple, list):
        return kind.__name__, *map(_described, value)
    if kind is dict:
        return "dict", *map(_described, value.items())
    if kind in (set, frozenset):
        return "set", *sorted(repr(_described(item)) for item in value)
    if kind is slice:
        return "slice", _described((value.start, value.stop, value.step))
    if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        return kind.__name__, value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()
    if kind is partial:
        return "partial", _described((value.func, value.args, value.keywords))
    if kind is FunctionType and _is_ours(module := value.__globals__.get("__name__", "")):
        place = value.__code__.co_qualname, *value.__code__.co_positions()
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return module, place, _described((captured, value.__defaults__, value.__kwdefaults__))
    if isinstance(value, jax.tree_util.PyTreeDef):
        return "tree", _described((value.node_data(), value.children()))
    if isinstance(value, type):
        if value in (type(None), tuple, list, dict) or (
            _is_ours(value.__module__) and "<locals>" not in value.__qualname__
        ):
            return value.__module__, value.__qualname__
    elif isinstance(value, tuple):
        return _described((kind, tuple(value)))
    # An object that can change, such as a user's controller that is loaded when it is first used, is not data.
    elif isinstance(value, Section) or (dataclasses.is_dataclass(value) and kind.__dataclass_params__.frozen):
        return _described(kind), _described(kind.__getstate__(value))
    raise Unknown(kind)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "falsify"
