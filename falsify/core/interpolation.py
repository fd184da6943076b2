"""Resolving `${...}`, while remembering which settings read the environment."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import InterpolationToMissingValueError, MissingMandatoryValue, OmegaConfBaseException
from omegaconf.resolvers import oc

from falsify.core.environment import escaped, hiding
from falsify.core.errors import InputError
from falsify.core.nested import ABSENT, MISSING, KeyPath, Tree, get, mapped, put
from falsify.core.settings import FREE_KEYS, Settings

_IN_THE_RESULTS = ("seed", "budget")
"""A run's results state these, so a stored config has their values."""
_PLACES = ("out", "source", "baseline", "log", "logs", "location")
"""The user must be shown these folders and files as they are."""
_OTHER_SETTING = re.compile(r"(?<!\\)\$\{\s*(\.*)([\w.\[\]-]+)\s*\}")


def resolve(tree: Tree, needed: Sequence[KeyPath] = ((),)) -> Tree:
    """The values and, where the environment is read, the `Settings` fields that say how.

    `references` are all the settings again, with those that read it left as they are written.
    Only the settings at or below the `needed` keys are resolved.
    """
    texts = (found for keys in needed for found in _texts(get(tree, keys), keys))
    pending = [keys for keys, text in texts if "${" in text or text == MISSING]
    values: Tree = mapped(tree, str)
    written, variables, decisive = dict[KeyPath, Any](), dict[str, str](), set[str]()
    for keys, value, read in _resolving(tree, pending):
        put(values, keys, value)
        if keys[0] in _PLACES:
            continue
        variables |= {name: text for name, text in read.items() if text is not None}
        field = Settings.model_fields.get(keys[0])
        if read and field and not field.exclude and keys[0] not in _IN_THE_RESULTS:
            written[keys] = _inlined(tree, keys)
            decisive |= set() if keys[0] in FREE_KEYS else read.keys() & variables.keys()
    if written and "system" in tree:
        references = mapped(values, escaped)
        for keys, expression in written.items():
            put(references, keys, expression)
        values |= {"references": references, "environment": sorted(decisive)}
    return values | ({"variables": variables} if variables else {})


def resolved(stored: Tree) -> Tree:
    """Settings as `Settings.stored` gives them, with today's values for their references."""
    values = resolve(mapped(stored, lambda text: text if "${oc.env:" in text else escaped(text)))
    return {key: values[key] for key in stored}


def _resolving(tree: Tree, pending: list[KeyPath]) -> Iterator[tuple[KeyPath, Any, dict[str, str | None]]]:
    """Each of these settings, with its value and the variables that it reads."""
    read: dict[str, str | None] = {}
    try:
        config = OmegaConf.create(tree) if pending else None  # It takes long for many inputs.
        for keys in pending:
            with _watching() as read:
                value = _value(config, keys)
            yield keys, value, read
    except OmegaConfBaseException as error:
        with hiding({name: text for name, text in read.items() if text}):
            raise _unresolved(error, read) from error


def _unresolved(error: OmegaConfBaseException, read: dict[str, str | None]) -> InputError:
    if isinstance(error, MissingMandatoryValue | InterpolationToMissingValueError):
        return InputError(f"{error.full_key} needs a value.")
    if read and (name := next(reversed(read))) not in os.environ:
        return InputError(f"{error.full_key} needs the environment variable {name}, which is not set.")
    return InputError(f"{error.full_key}: {str(error).splitlines()[0]}")


def _texts(value: Any, keys: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, (*keys, key))
    elif isinstance(value, str):
        yield keys, value


def _value(config: Any, keys: KeyPath) -> Any:
    for key in keys:
        config = config[int(key) if OmegaConf.is_list(config) else key]
    if OmegaConf.is_config(config):
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    return config


@contextmanager
def _watching() -> Iterator[dict[str, str | None]]:
    """The variables that are read meanwhile, through whatever other interpolations. None for one that is not set."""
    read: dict[str, str | None] = {}

    def env(name: str, *default: Any) -> str | None:
        read[name] = os.environ.get(name)
        return oc.env(name, *default)

    OmegaConf.register_new_resolver("oc.env", env, replace=True)
    try:
        yield read
    finally:
        OmegaConf.register_new_resolver("oc.env", oc.env, replace=True)


def _inlined(tree: Tree, keys: KeyPath) -> Any:
    """The setting, with those that it refers to written out: a suite or an export holds only some of them."""
    value = get(tree, keys)
    if isinstance(value, dict):
        return {key: _inlined(tree, (*keys, key)) for key in value}
    if isinstance(value, list):
        return [_inlined(tree, (*keys, str(index))) for index in range(len(value))]
    if not isinstance(value, str):
        return value

    def target(found: re.Match[str]) -> Any:
        path = (*(keys[: -len(found[1])] if found[1] else ()), *re.findall(r"[\w-]+", found[2]))
        return found[0] if get(tree, path) is ABSENT else _inlined(tree, path)

    if whole := _OTHER_SETTING.fullmatch(value):
        return target(whole)
    return _OTHER_SETTING.sub(lambda found: str(target(found)), value)
