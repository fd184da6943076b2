"""What a run's results depend on: its settings, and the user's files that they name."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from stat import S_ISREG
from typing import Any, NamedTuple

from pydantic import BaseModel

from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.core.options import GROUPS
from falsify.core.settings import ORDERED, Settings
from falsify.execution.sources import Sources

FILES = "files.json"
"""In a run folder: the digest of each file, by the key that names it."""
_MODULE = re.compile(r"\w+(\.\w+)*")


class _Named(NamedTuple):
    """The files of one key."""

    key: str
    files: list[Path]
    maybe_written: Sequence[Path] = ()
    """Those that are only arguments, and so may be the simulator's log or output."""


def file_digests(settings: Settings) -> dict[str, str]:
    """Of the files that the settings name, and of the user's modules that those import."""
    contents = {key: b"".join(map(_digest, files)) for key, files, _ in _named(settings)}
    return {key: hashlib.sha256(content).hexdigest()[:16] for key, content in contents.items() if content}


class Outputs:
    """Tells the files that a simulator writes from those that it reads. Make it before the first simulation."""

    def __init__(self, settings: Settings) -> None:
        self._stamps = [(key, path, _stamp(path)) for key, _, paths in _named(settings) for path in paths]

    def left_out(self, digests: Mapping[str, str]) -> dict[str, str]:
        """The digests without those of arguments that have been written to since."""
        written = {key for key, path, stamp in self._stamps if _stamp(path) != stamp}
        return {key: digest for key, digest in digests.items() if key not in written}


def require_same_columns(before: Mapping[str, Any], settings: Settings) -> None:
    """A stored EV is only numbers, so each must still stand for the same input and the same choice."""
    for group, key in ORDERED:
        old = before[group].get(key) if isinstance(before.get(group), dict) else None
        new = getattr(getattr(settings, group), key, None)
        if not isinstance(old, dict) or not new:
            continue
        if list(old) != list(new):
            raise InputError(
                f"The stored scenarios have the {key} {', '.join(map(str, old))}, but {group}.{key} now has "
                f"{', '.join(new)}. Keep the names and their order, or search again."
            )
        for name, variable in new.items():
            listed = old[name].get("choices") if isinstance(old[name], dict) else None
            if _renumbered(listed, variable.choices):
                raise InputError(
                    f"The stored scenarios hold {group}.{key}.{name} as "
                    f"{f'a place in {listed}' if listed else 'a number'}, which would now mean something else. "
                    "Keep it so, adding any new choice at the end, or search again."
                )


def _renumbered(old: list[Any] | None, new: list[Any] | None) -> bool:
    """Giving a choice or a fixed input a new value is meant to change the scenarios, and is allowed."""
    if not old or not new:
        return bool(old) != bool(new)
    return len(new) < len(old) or any(was != now and was in new for was, now in zip(old, new, strict=False))


def changes(
    before: Mapping[str, Any], after: Mapping[str, Any], model: Any
) -> Iterator[tuple[str, Any, Any]]:
    """The key and both values of each setting that differs. `model` is the checked form of `after`."""
    for key in {**after, **before}:
        old, new = before.get(key), after.get(key)
        if isinstance(model, BaseModel) and key not in before:
            continue  # The setting is newer than the run.
        if isinstance(old, dict) and isinstance(new, dict) and old.get("name") == new.get("name"):
            inner = getattr(model, key, None) if isinstance(model, BaseModel) else None
            yield from ((f"{key}.{below}", was, now) for below, was, now in changes(old, new, inner))
        elif old != new:
            yield key, _name(old), _name(new)


def _name(value: Any) -> Any:
    return value.get("name", value) if isinstance(value, dict) else value


def _named(settings: Settings) -> Iterator[_Named]:
    """A key's files never change between versions, or stored runs would not resume. New ones get new keys."""
    for group in GROUPS:
        option = getattr(settings, group)
        folder = getattr(option, "folder", Path.cwd())
        for name, value in option.model_dump().items() if option else ():
            key = f"{group}.{name}"
            if name == "command":
                yield from _of_command(key, value, folder)
            elif isinstance(value, dict):
                for below, leaf in leaves(value):
                    if isinstance(leaf, str | Path | list):
                        yield from _of_argument(".".join([key, *below]), leaf, folder)
            else:
                yield _Named(key, _files(value))
                yield _imports(key, _sources(value), Path.cwd())


def _of_command(key: str, words: list[str], folder: Path) -> Iterator[_Named]:
    first = [folder / word for word in words[:2]]
    yield _Named(key, first, [path for path in first[1:] if path.suffix != ".py"])
    for place, word in enumerate(words):
        paths = [folder / os.path.expanduser(text) for text in (word, *word.split("=", 1)[1:])]  # noqa: PTH111
        yield _Named(f"{key}.{place}", paths, paths if place and not word.endswith(".py") else ())
    modules = [name for flag, name in pairwise(words) if flag == "-m" and _MODULE.fullmatch(name)]
    scripts = [str(folder / word) for word in words if word.endswith(".py")]
    yield _imports(key, [*scripts, *(f"{name}.__main__" for name in modules)], folder)


def _of_argument(key: str, value: Any, folder: Path) -> Iterator[_Named]:
    """Any text among the values of `system.kwargs` and its like may be a file's name."""
    texts = [os.path.expanduser(text) for text in _texts(value)]  # noqa: PTH111
    # One by one, so that a log does not hide the weights beside it in a list.
    for place, text in enumerate(texts):
        paths = [folder / path for path in _files(text) or [Path(text)]]
        yield _Named(f"{key}.{place}" if isinstance(value, list) else key, paths, paths)
    yield _imports(key, _sources(texts), folder)


def _imports(key: str, sources: Sequence[str], folder: Path) -> _Named:
    """All that this code consists of, but for the FILE.py themselves. Their order is the same in any checkout."""
    files = [path for source in sources if source.endswith(".py") and _stamp(path := folder / source)]
    modules = [source for source in sources if not source.endswith(".py")]
    finder = Sources([file.parent for file in files] + [folder] * bool(modules), elsewhere=True)
    found = finder.with_imports([*files, *(file for name in modules for file in finder.of(name))])
    named = {Path(os.path.normpath(file)) for file in files}
    return _Named(f"{key}.imports", [file for file in found if file not in named])


def _texts(value: Any) -> list[str]:
    if isinstance(value, list | tuple | dict):
        return [
            text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)
        ]
    return [str(value)] if isinstance(value, str | Path) else []


def _sources(value: Any) -> list[str]:
    """The `FILE.py` or `package.module` of each reference."""
    sources = (text.rpartition(":")[0] for text in _texts(value))
    return [source for source in sources if source.endswith(".py") or _MODULE.fullmatch(source)]


def _files(value: Any) -> list[Path]:
    if isinstance(value, list):
        return [path for item in value for path in _files(item)]
    if isinstance(value, str) and (source := value.rpartition(":")[0]).endswith(".py"):
        return [Path(source)]
    return [value] if isinstance(value, Path) else []


def _digest(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except (OSError, ValueError):  # Whatever needs the file will say what is wrong with it.
        return b""


def _stamp(path: Path) -> tuple[int, int] | None:
    """When it was written, and its size. None for what is no file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_mtime_ns, status.st_size) if S_ISREG(status.st_mode) else None
