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
        for method in (name for name in methods if not callable(getattr(self.cls, name, None))):
            raise InputError(f"{self.source} needs the method `{method}`.")

    @contextmanager
    def running(self, method: str) -> Iterator[None]:
        """Whatever its code raises meanwhile is bad input, with a message that names the file and the line."""
        with self._imports, blaming(f"{self.source}.{method} raised"):
            yield

    def numbers(self, method: str, returned: Any, *shape: int | None) -> Array:
        """What a method returned, which must have this shape. None stands for any length."""
        try:
            array = np.asarray(returned, dtype=float)
        except (TypeError, ValueError):
            array = np.array(np.nan)
        if array.ndim != len(shape) or any(
            size not in (None, n) for size, n in zip(shape, array.shape, strict=True)
        ):
            wanted = ", ".join("n" if size is None else str(size) for size in shape)
            got = f"the shape {array.shape}" if array.ndim else f"a {type(returned).__name__}"
            raise InputError(
                f"{self.source}.{method} must return numbers of the shape ({wanted}), not {got}."
            )
        return array
