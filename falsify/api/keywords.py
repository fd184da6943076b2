"""Python's keyword arguments as overrides. A function or class among them is named by a reference."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from falsify.config.overrides import Override
from falsify.core.environment import escaped
from falsify.core.errors import InputError
from falsify.core.options import GROUPS
from falsify.core.reference import UNNAMED, pickled
from falsify.simulators.settings import FunctionConfig, SimulatorConfig

_OF_SYSTEM = {*FunctionConfig.model_fields, *SimulatorConfig.model_fields} - {"name"}
"""These need no `system.` before them."""
_WHOLE = ("inputs", "requirements", "signals", "tune", "disturbances")
"""Their own keys may hold dots, so they are given as one value."""
_DATA = ("kwargs", "params")
"""What is below these reaches the user's code as it is stored."""


class Given(NamedTuple):
    target: Any
    named: bool
    """Whether its name stood for it. A wrapper may carry the name of the function inside it."""

    def today(self) -> Any:
        """What the name stands for now, if a notebook's cell was run again or a module reloaded."""
        return (self.named and _by_name(self.target)) or self.target


class Keywords:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.objects: dict[str, Given] = {}
        """The functions and classes among the values, by the references that stand for them."""
        pairs = ((f"system.{key}" if key in _OF_SYSTEM else key, value) for key, value in settings.items())
        self.overrides = [override for key, value in pairs for override in self._overrides(key, value)]

    def _overrides(self, key: str, value: Any) -> Iterator[Override]:
        if not isinstance(value, Mapping) or key.rpartition(".")[2] in _WHOLE:
            group = key.removesuffix(".name")
            yield Override(group if group in GROUPS else key, self._plain(key, value))
            return
        if key in GROUPS and "source" in value and "name" not in value:
            yield Override(key, "custom")
        for name, item in value.items():
            yield from self._overrides(f"{key}.{name}", item)

    def _plain(self, key: str, value: Any) -> Any:
        if callable(value) and not set(key.split(".")).intersection(_DATA):
            self.objects[reference := _reference(value)] = Given(value, _by_name(value) is value)
            value = reference
        value = value.tolist() if hasattr(value, "tolist") else value
        if value is None or isinstance(value, bool | int | float):
            return value
        if isinstance(value, str | os.PathLike):
            return escaped(os.fspath(value))
        if isinstance(value, Mapping):
            return {str(name): self._plain(key, item) for name, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [self._plain(key, item) for item in value]
        raise InputError(
            f"{key} holds a {type(value).__name__}, which a run's config.yaml cannot. Give numbers, text, lists "
            "and dicts, or bind it to your function with functools.partial."
        )


def _by_name(target: Any) -> Any:
    module = sys.modules.get(getattr(target, "__module__", None) or "")
    return getattr(module, getattr(target, "__qualname__", ""), None)


def _reference(target: Any) -> str:
    """Where the command line can load it from, if anywhere.

    Otherwise a digest tells it from others, so that runs of different functions are never taken for one.
    """
    if _by_name(target) is target and target.__module__ != "__main__":
        module = sys.modules[target.__module__]
        file = getattr(module, "__file__", None) or ""
        in_file = file.endswith(".py") and not module.__package__
        return f"{Path(file).absolute() if in_file else module.__name__}:{target.__qualname__}"
    try:
        digest = hashlib.sha256(pickled(target)).hexdigest()
    except Exception:  # It can still run in this process.
        digest = uuid4().hex
    name = re.sub(r"\W", "", getattr(target, "__name__", type(target).__name__))
    return f"{UNNAMED}:{name}_{digest[:12]}"
