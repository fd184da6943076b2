"""Environment variables in settings. `${oc.env:NAME}` is stored as that reference, and its value is kept out."""

import hashlib
import html
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from typing import Any, TextIO, cast
from urllib.parse import quote

SHORTEST_TEXT, SHORTEST_NUMBER = 4, 6
"""A shorter value cannot be told from the other words and numbers of a message."""
DISTINCTIVE = 8
"""A value this long is hidden even inside a longer word."""
PIECE = 16
"""Messages are cut short, and perhaps within a token. A piece of it this long is hidden too."""
_OUR_WORDS = frozenset(
    {"true", "false", "null", "none", "full", "brief", "estimate", "budget", "running", "interrupted"}
    | {"passed", "failed", "errored", "unavoidable", "unconverged"}
)
"""Results hold these anyway, and are read back by them."""
_variables: dict[str, str] = {}
"""The values of those that the running command's settings read, by name."""


class Unresolved(str):
    """Text in OmegaConf's syntax, as opposed to text that happens to hold `${`."""


def escaped(text: str) -> str:
    """What OmegaConf reads back as this very text."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def unescaped(text: str) -> str:
    return re.sub(r"(\\*)\1\\\$\{", r"\1${", text)


@cache
def fingerprint(name: str, value: str) -> str:
    """Tells one value from another. It is short and slow to compute, to give little away to guessing."""
    content, salt = (text.encode(errors="surrogateescape") for text in (value, name))
    return hashlib.scrypt(content, salt=salt, n=2**13, r=8, p=1, dklen=4).hex()


@contextmanager
def hiding(variables: Mapping[str, str]) -> Iterator[None]:
    """Meanwhile these values are replaced by their references in what is printed, refused and written."""
    if not variables:
        yield
        return
    before = dict(_variables)
    _variables.update(variables)
    try:
        with redirect_stdout(_hiding_stream(sys.stdout)), redirect_stderr(_hiding_stream(sys.stderr)):
            yield
    except Exception as error:
        _hide_in(error)
        raise
    finally:
        _variables.clear()
        _variables.update(before)


def is_hiding() -> bool:
    return bool(_variables)


def hidden(text: str) -> str:
    """With the reference in place of each value."""
    pattern, references = _spellings(tuple(_variables.items()))
    return _without_pieces(pattern.sub(lambda found: references[found[0]], text)) if references else text


def _without_pieces(text: str) -> str:
    if not (pieces := _pieces(tuple(_variables.items()))):
        return text
    parts, end = list[str](), 0
    for start in (start for start in range(len(text) - PIECE + 1) if text[start : start + PIECE] in pieces):
        if start > end or not parts:
            parts += [text[end:start], pieces[text[start : start + PIECE]]]
        end = start + PIECE
    return "".join(parts) + text[end:]


@cache
def _pieces(variables: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Each with its reference. A path has none, since other paths begin as it does."""
    return {
        word[start : start + PIECE]: _reference(name)
        for name, value in variables
        if not os.path.exists(value) and _number(value) is None  # noqa: PTH110, which never raises
        for word in value.split()
        for start in range(len(word) - PIECE + 1)
    }


def reference_to(value: Any) -> str | None:
    """The reference whose whole value this is, however short."""
    for name, text in _variables.items():
        if str(value) == text or (type(value) in (int, float) and _number(text) == value):
            return _reference(name)
    return None


def _reference(name: str) -> str:
    return f"${{oc.env:{name}}}"


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


@cache
def _spellings(variables: tuple[tuple[str, str], ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    """A value may come back quoted by Python, JSON, HTML or a URL, or tidied as a path."""
    references, patterns = {}, {}
    for name, value in variables:
        number = _number(value) is not None
        if len(value.strip()) < (SHORTEST_NUMBER if number else SHORTEST_TEXT) or value.lower() in _OUR_WORDS:
            continue
        plain = {value, value.strip(), repr(value)[1:-1], json.dumps(value)[1:-1]}
        plain |= {quote(value, safe="", errors="surrogateescape"), value.removeprefix("./").rstrip("/")}
        marked_up = {html.escape(text, quote=False) for text in plain}
        marked_up |= {text.replace('"', "&quot;") for text in marked_up}
        marked_up |= {text.replace('"', "&#34;").replace("'", "&#39;") for text in marked_up}
        for text in plain | marked_up:
            if number:
                patterns[text] = rf"(?<![\w.]){re.escape(text)}(?!\w|\.\d)"
            elif len(text) >= SHORTEST_TEXT:
                patterns[text] = (
                    re.escape(text) if len(text) >= DISTINCTIVE else rf"(?<!\w){re.escape(text)}(?!\w)"
                )
            references[text] = _reference(name)
        references[_reference(name)] = _reference(name)  # The value may be part of the name.
        patterns[_reference(name)] = re.escape(_reference(name))
    longest_first = (patterns[text] for text in sorted(patterns, key=len, reverse=True))
    return re.compile("|".join(longest_first)), references


def _hide_in(error: BaseException) -> None:
    """The errors behind it are dropped, since a traceback would print them as they are."""
    error.args = tuple(hidden(item) if isinstance(item, str) else item for item in error.args)
    if isinstance(error, OSError) and isinstance(error.filename, str):
        error.filename = hidden(error.filename)
    error.__cause__, error.__suppress_context__ = None, True


class _HidingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(hidden(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _hiding_stream(stream: TextIO) -> TextIO:
    return cast(TextIO, _HidingStream(stream))
