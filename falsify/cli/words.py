"""The words of a command line, in Hydra's grammar."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from falsify.core.environment import escaped
from falsify.core.errors import InputError

PATHS = ("out", "source", "baseline", "suite", "config", "start_from", "log", "location")
_NOT_PLAIN = re.compile(r"null$|$|['\"[]|.*\$\{|(range|choice)\(")


def quoted(text: object) -> str:
    """A value that is read back as this very text."""
    return QuotedString(escaped(str(text)), Quote.single).with_quotes()


def key_of(word: str) -> str:
    return word.lstrip("+~").partition("=")[0]


def given(words: Sequence[str]) -> dict[str, str]:
    """The text after each key."""
    return {key_of(word): word.partition("=")[2].strip("'\"") for word in words}


def given_path(words: Sequence[str], key: str) -> str | None:
    """The one path that the words give for a key. It is left as written if it refers to other settings."""
    named = [word for word in quote_paths(words) if key_of(word) == key]
    try:
        override = _parser().parse_override(named[-1]) if named else None
    except HydraException as error:
        raise InputError(f"Cannot read {named[-1]}. Quote the path: \"{key}='a (b)'\".") from error
    if override and override.is_sweep_override():
        raise InputError(f"{key} takes one path here. If it has a comma, quote it: \"{key}='a,b'\".")
    if not override or override.value() in (None, ""):
        return None
    if "${" not in str(override.value()):
        return str(override.value())
    setup_globals()  # For `${now:...}`.
    with suppress(OmegaConfBaseException):
        return str(OmegaConf.create({key: str(override.value())})[key])
    return str(override.value())


def quote_paths(words: Sequence[str]) -> list[str]:
    """2027_01 is a folder's name, not the number 202701."""
    return [
        f"{key}={','.join(map(quoted, value.split(',')))}"
        if key in PATHS and not _NOT_PLAIN.match(value)
        else word
        for word in words
        for key, _, value in [word.partition("=")]
    ]


def with_out(words: Sequence[str], sweeping: bool) -> list[str]:
    """Hydra's own name for the folder of the results means `out`."""
    ours, other = ("hydra.sweep.dir", "hydra.run.dir") if sweeping else ("hydra.run.dir", "hydra.sweep.dir")
    keys = given(words)
    if other in keys:
        raise InputError(
            f"{other} has no effect {'with' if sweeping else 'without'} -m. Name the folder with out=DIR."
        )
    if ours in keys and "out" in keys:
        raise InputError(f"{ours} and out both name the folder for the results. Keep one.")
    return [f"out={word.partition('=')[2]}" if key_of(word) == ours else word for word in words]


def expand(words: Sequence[str]) -> list[str]:
    """`controller=my.py:Mine` stands for two words."""
    expanded = []
    for word in quote_paths(words):
        key, _, value = word.partition("=")
        if key == "controller" and ":" in value and not value.startswith("{"):
            expanded += ["controller=custom", f"controller.source={value}"]
        else:
            expanded.append(word)
    return expanded


@lru_cache(maxsize=1024)
def parse(word: str) -> Override:
    """Of a word with one value."""
    try:
        override = _parser().parse_override(word)
    except HydraException as error:
        raise unreadable(word) from error
    if override.is_sweep_override():
        raise InputError(
            f"'{word}' has several values. Add -m to sweep over them, or write a list in [brackets]."
        )
    return override


def unreadable(word: str) -> InputError:
    return InputError(f"Cannot read '{word}'. Write key=value, and quote odd characters: \"key='a (b)'\".")


@lru_cache(maxsize=1)
def _parser() -> OverridesParser:
    return OverridesParser.create()
