"""Classes from a user's file or an installed package, which run in falsify's own process."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.section import Plugin
from falsify.execution.imports import Imports
from falsify.execution.user_code import blaming, load


class Loaded:
    """A plugin's class, with the imports that it needs."""

    def __init__(self, config: Plugin, base: type, methods: tuple[str, ...] = ()) -> None:
        self.source, self._imports = config.source, Imports()
        with self._imports:
            self.cls: Any = load(config.source)
        if not inspect.isclass(self.cls) or not issubclass(self.cls, base):
            raise InputError(
                f"{self.source} must be a {'class' if base is object else f'subclass of falsify.{base.__name__}'}."
            )
        if missing := [name for name in methods if not callable(getattr(self.cls, name, None))]:
            raise InputError(f"{self.source} needs the method `{missing[0]}`.")

    @contextmanager
    def running(self, method: str) -> Iterator[None]:
        """Whatever its code raises meanwhile is bad input, with a message that names the file and the line."""
        if Imports.current is self._imports:  # One of its methods calls another.
            yield
            return
        with self._imports, blaming(f"{self.source}.{method} raised"):
            yield

    def guarded(self, base: type) -> Any:
        """A subclass in which each public method that is not that of `base` is called within `running`."""
        methods = {
            name: self.running(name)(method)
            for name, method in inspect.getmembers_static(self.cls, inspect.isfunction)
            if not name.startswith("_") and method is not vars(base).get(name)
        }
        return type(self.cls.__name__, (self.cls,), methods)

    def numbers(self, method: str, returned: Any, *shape: int | None) -> Array:
        """A copy of what a method returned, with NaN for what is masked. In the shape, None is any length."""
        try:
            array: Array = np.ma.filled(np.ma.array(returned).astype(float, casting="same_kind"), np.nan)
        except (TypeError, ValueError):
            array = np.array(np.nan)
        if array.ndim != len(shape) or any(
            size not in (None, n) for size, n in zip(shape, array.shape, strict=True)
        ):
            wanted = ", ".join("n" if size is None else str(size) for size in shape)
            got = f"the shape {array.shape}" if array.ndim else f"a {type(returned).__name__}"
            raise InputError(
                f"{self.source}.{method} must return real numbers of the shape ({wanted}), not {got}."
            )
        return array
