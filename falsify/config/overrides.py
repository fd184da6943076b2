"""Settings that are given for one command: typed in Hydra's grammar, or passed from Python."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import OverrideType
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from falsify.config.settings_file import plugin_named
from falsify.core.environment import escaped
from falsify.core.errors import InputError
from falsify.core.options import GROUPS

PATHS = (
    "out",
    "source",
    "baseline",
    "config",
    "start_from",
    "history",
    "log",
    "logs",
    "location",
    "old",
    "new",
)
_NOT_A_PATH = re.compile(r"null$|$|['\"[]|.*\$\{|(range|choice)\(")
_INDEXED_NAMES = ("system.inputs.", "system.kwargs.", "ev.signals.")
_INDEX = re.compile(r"\[\d+(,\d+)*\]")
_PREFIXES = {
    OverrideType.CHANGE: "",
    OverrideType.ADD: "+",
    OverrideType.FORCE_ADD: "++",
    OverrideType.DEL: "~",
}


class Override(NamedTuple):
    key: str
    value: Any
    """Text in it is in OmegaConf's syntax."""
    prefix: str = ""
    """`+` or `++` adds a key, and `~` removes one."""
    typed: str = ""

    def __str__(self) -> str:
        return self.typed or f"{self.prefix}{self.key}={self.value}"


def path_override(key: str, path: object) -> Override:
    return Override(key, escaped(str(path)))


def parse(items: Iterable[str | Override]) -> list[Override]:
    """`sampler=my.py:Mine`, or the name of an installed sampler, stands for `custom` and its `source`."""
    overrides = []
    for item in (_parse(item) if isinstance(item, str) else item for item in items):
        if item.key in GROUPS and isinstance(item.value, list):
            raise InputError(
                f"{item.key} takes one option, not a list. To try several, sweep over the text "
                f'"{item.key}=A,B", and write a class of yours as FILE.py:CLASS.'
            )
        if source := plugin_named(item.key, item.value):
            overrides += [Override(item.key, "custom"), Override(f"{item.key}.source", source)]
        else:
            overrides.append(item)
    return overrides


def alternatives(text: str, most: int) -> list[str]:
    """One override for each of the values that a sweep's override lists, up to so many."""
    key, _, value = text.partition("=")
    if _is_path(key, value):
        return [f"{key}={path}" for path in value.split(",")]
    if not (override := _by_hydra(text)).is_sweep_override():
        return [text]
    if not override.is_discrete_sweep():
        raise InputError(f"'{text}' does not list its values. Use commas or range().")
    return [f"{key}={value}" for value in islice(override.sweep_string_iterator(), most)]


def given(overrides: Sequence[Override]) -> dict[str, Any]:
    return {override.key: override.value for override in overrides}


def given_path(overrides: Sequence[Override], key: str) -> str | None:
    """It is left as written if it refers to other settings."""
    if (value := given(overrides).get(key)) in (None, ""):
        return None
    setup_globals()  # For `${now:...}`.
    with suppress(OmegaConfBaseException):
        return str(OmegaConf.create({key: str(value)})[key])
    return str(value)


def with_out(overrides: Sequence[Override], key: str) -> list[Override]:
    """`key` is Hydra's own name for the folder of the results."""
    if given(overrides).keys() >= {key, "out"}:
        raise InputError(f"{key} and out both name the folder for the results. Keep one.")
    return [Override("out", item.value) if item.key == key else item for item in overrides]


@lru_cache(maxsize=1024)  # A sweep's jobs share most of theirs.
def _parse(text: str) -> Override:
    key, _, value = text.partition("=")
    if _is_path(key, value):
        if "," in value:
            raise InputError(f"{key} takes one path here. If it has a comma, quote it: \"{key}='a,b'\".")
        return path_override(key, value)
    if (override := _by_hydra(text)).is_sweep_override():
        raise InputError(
            f"'{text}' has several values. Add -m to sweep over them, or write a list in [brackets]."
        )
    if override.package and override.key_or_group in GROUPS:
        raise InputError(
            f"'{text}' moves an option to where nothing reads it. Leave out @{override.package}."
        )
    return Override(override.key_or_group, override.value(), _PREFIXES[override.type], text)


def _is_path(key: str, value: str) -> bool:
    """2027_01 is a folder's name, which Hydra would read as the number 202701."""
    return key in (*PATHS, "hydra.run.dir", "hydra.sweep.dir") and not _NOT_A_PATH.match(value)


def _by_hydra(text: str) -> Any:
    """Hydra's grammar has no brackets in a key, so it does not see those of a name such as `u[0]`."""
    key, equals, value = text.partition("=")
    named = key.lstrip("+~")
    plain = _INDEX.sub("", key) if named.startswith(_INDEXED_NAMES) else key
    try:
        override = _parser().parse_override(plain + equals + value)
    except HydraException as error:
        raise InputError(
            f"Cannot read '{text}'. Write key=value, and quote odd characters: \"key='a (b)'\"."
        ) from error
    if plain != key:
        override.key_or_group = named
    return override


_parser = cache(OverridesParser.create)
