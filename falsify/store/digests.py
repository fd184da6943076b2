"""Digests of the user's files that a run's settings name, and of the modules of theirs that those import."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from stat import S_ISREG
from typing import Any, NamedTuple

from falsify.core.nested import leaves
from falsify.core.options import GROUPS
from falsify.core.settings import Settings
from falsify.execution.sources import Sources

_MODULE = re.compile(r"\w+(\.\w+)*")


class _Named(NamedTuple):
    """The files of one key."""

    key: str
    files: list[Path]
    maybe_written: Sequence[Path] = ()
    """Those that are only arguments, and so may be the simulator's log or output."""


class UserFiles:
    """Make it before the first simulation, so that it can tell which files a simulator writes."""

    def __init__(self, settings: Settings) -> None:
        named = list(_named(settings))
        contents = {key: b"".join(map(_digest, files)) for key, files, _ in named}
        self.digests = {key: hashlib.sha256(data).hexdigest()[:16] for key, data in contents.items() if data}
        self._stamps = [(key, path, _stamp(path)) for key, _, paths in named for path in paths]

    def digests_to_store(self) -> dict[str, str]:
        """Without those of arguments that have been written to since."""
        written = {key for key, path, stamp in self._stamps if _stamp(path) != stamp}
        return {key: digest for key, digest in self.digests.items() if key not in written}


def _named(settings: Settings) -> Iterator[_Named]:
    """A key's files never change between versions, or stored runs would not resume. New ones get new keys."""
    for group, option in settings.model_dump(include=set(GROUPS)).items():
        for name, value in (option or {}).items():
            key, folder = f"{group}.{name}", option.get("folder", Path.cwd())
            if name == "command":
                yield from _of_command(key, value, folder)
            elif isinstance(value, dict):
                for below, leaf in leaves(value):
                    if isinstance(leaf, str | Path | list):
                        yield from _of_argument(".".join([key, *below]), leaf, folder)
            else:
                yield _Named(key, _files(value) + getattr(settings, group).files_beside(name))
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
    finder = Sources([file.parent for file in files] + ([folder] if modules else []), elsewhere=True)
    found = finder.with_imports([*files, *(file for name in modules for file in finder.of(name))])
    named = {Path(os.path.normpath(file)) for file in files}
    return _Named(f"{key}.imports", [file for file in found if file not in named])


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict):
        return _texts(list(value.values()))
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts(item)]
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
    if not _stamp(path):
        return b""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # Whatever needs the file will say what is wrong with it.
        return b""


def _stamp(path: Path) -> tuple[int, int] | None:
    """When it was written, and its size. None for what is no file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_mtime_ns, status.st_size) if S_ISREG(status.st_mode) else None
