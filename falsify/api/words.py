"""Python arguments as the words of a command line, so that both take one path to their results."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from hydra._internal.grammar.utils import escape_special_characters

from falsify.cli.words import quoted
from falsify.core.errors import InputError
from falsify.core.settings import GROUPS
from falsify.core.user_code import UNNAMED, pickled
from falsify.systems import function, simulator

_OF_SYSTEM = {*function.Config.model_fields, *simulator.Config.model_fields} - {"name"}
"""These need no `system.` before them."""
_WHOLE = ("inputs", "requirements", "signals", "tune")
"""Their own keys may hold dots, so they are given as one value."""


class Given(NamedTuple):
    target: Any
    named: bool
    """Whether its name stood for it. A wrapper may carry the name of the function inside it."""

    def today(self) -> Any:
        """What the name stands for now, if a notebook's cell was run again or a module reloaded."""
        return (self.named and _by_name(self.target)) or self.target


class Words:
    def __init__(self) -> None:
        self.objects: dict[str, Given] = {}
        """The functions and classes among the values, by the references that stand for them."""

    def of(self, settings: Mapping[str, Any]) -> list[str]:
        pairs = ((f"system.{key}" if key in _OF_SYSTEM else key, value) for key, value in settings.items())
        return [word for key, value in pairs for word in self._words(key, value)]

    def _words(self, key: str, value: Any) -> Iterator[str]:
        group = key.removesuffix(".name")
        if group == "controller" and (callable(value) or (isinstance(value, str) and ":" in value)):
            yield from ("controller=custom", *self._words("controller.source", value))
        elif group in GROUPS and isinstance(value, str):
            yield f"{group}={value}"
        elif isinstance(value, Mapping) and key.rpartition(".")[2] not in _WHOLE:
            if key == "controller" and "source" in value and "name" not in value:
                yield "controller=custom"
            for name, item in value.items():
                yield from self._words(f"{key}.{name}", item)
        else:
            yield f"{key}={self._text(key, value)}"

    def _text(self, key: str, value: Any) -> str:
        if callable(value):
            self.objects[reference := _reference(value)] = Given(value, _by_name(value) is value)
            value = reference
        value = value.tolist() if hasattr(value, "tolist") else value
        if value is None or isinstance(value, bool | int | float):
            return "null" if value is None else repr(value)
        if isinstance(value, str | os.PathLike):
            return quoted(os.fspath(value))
        if isinstance(value, Mapping):
            items = (f"{escape_special_characters(str(k))}:{self._text(key, v)}" for k, v in value.items())
            return f"{{{','.join(items)}}}"
        if isinstance(value, list | tuple | range):
            return f"[{','.join(self._text(key, item) for item in value)}]"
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
