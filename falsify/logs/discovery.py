"""Which files are logs. Each counts once, and whatever else lies among them is listed with the reason."""

import os
import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from falsify.core.errors import InputError
from falsify.readers.files import named_like_notes
from falsify.store.run_folder import read_sweep

MAX_ENTRIES = 1_000_000
TABLES = (".csv", ".tsv", ".tab")
TEXTS = (".txt", ".log", ".dat", "")
"""These may be tables or prose."""
BAGS = (".db3", ".mcap", ".bag")
UNREADABLE = (
    *(".xlsx", ".xls", ".ods", ".parquet", ".feather", ".npy", ".npz", ".pkl", ".mat", ".h5", ".hdf5"),
    *(".mf4", ".mdf", ".blf", ".tdms", ".ulg", ".tlog", ".jsonl", ".ndjson"),
    *(".gz", ".bz2", ".xz", ".zst", ".zstd", ".zip", ".tar", ".tgz", ".7z", ".active", ".part", ".partial"),
)
"""These may well hold logs, so passing over them could hide a failure. They get no verdict."""
METADATA = "metadata.yaml"
_OURS = ("check.json", "evaluations.npz", "replay.json", "suite.json")
"""With a config.yaml, one of these marks a folder of results."""
_SNIFFED = 1 << 16  # bytes, which is room for any title
_DATA = re.compile(rb"(^|[,;\t|])[ \"]*[-+.]?\d|^\W*(time|t\b)|\0", re.MULTILINE | re.IGNORECASE)


class Entry(NamedTuple):
    name: str
    """Its path from the folder that was named."""
    path: Path
    note: str = ""
    """Of a log, why it cannot be read. Of anything else, why it is no log."""


class Found(NamedTuple):
    logs: list[Entry]
    others: list[Entry]


def find_logs(roots: Sequence[Path], ignore: Sequence[str]) -> Found:
    """What is named outright is a log, unless it is a folder of logs."""
    walk = _Walk(ignore)
    for root in roots:
        if not os.path.exists(root):  # noqa: PTH110, which never raises
            raise InputError(f"logs={root} does not exist. Name a log, or a folder of logs.")
    shared = Path(
        os.path.commonpath([root if root.is_dir() and not is_bag(root) else root.parent for root in roots])
    )
    walk.visit([Entry(_text(root.relative_to(shared)), root) for root in roots])
    found = Found(*(sorted(entries, key=lambda entry: _natural(entry.name)) for entries in walk.found))
    if not found.logs:
        passed = "".join(f" {entry.name} is {entry.note}." for entry in found.others[:5])
        raise InputError(
            f"logs={', '.join(map(str, roots))} holds no log: no table (.csv, .tsv, .txt) and no ROS bag.{passed}"
        )
    return found


def is_bag(folder: Path) -> bool:
    """A recorder that was killed leaves its files, but no metadata."""
    with suppress(OSError):
        if (folder / METADATA).is_file():
            return b"rosbag2_bagfile_information" in _head(folder / METADATA)
        return any((folder / f"{folder.name}_0{suffix}").is_file() for suffix in BAGS)
    return False


def bag_files(folder: Path) -> list[Path]:
    """The parts of a bag, in order."""
    parts = (path for path in folder.iterdir() if path.name.removesuffix(".zstd").endswith((".db3", ".mcap")))
    return sorted(
        (path for path in parts if path.name[0] != "." and path.is_file()), key=lambda p: _natural(p.name)
    )


class _Walk:
    def __init__(self, ignore: Sequence[str]) -> None:
        self.found = Found([], [])
        self._ignore = ignore
        self._seen: dict[tuple[int, int], str] = {}
        self._direct, self._links = deque[Entry](), deque[Entry]()
        self._count = 0

    def visit(self, roots: list[Entry]) -> None:
        """Links wait until last, so that a log goes by its own name."""
        self._direct.extend(sorted(roots, key=lambda root: not root.path.is_dir()))
        while self._direct or self._links:
            entry = (self._direct or self._links).popleft()
            try:
                self._take(entry)
            except OSError as error:
                self.found.logs.append(entry._replace(note=f"It cannot be read: {error.strerror}."))

    def _take(self, entry: Entry) -> None:
        if (first := self._claim(entry.path, entry.name)) is not None:
            self.found.others.append(entry._replace(note=f"the same as {first}"))
        elif entry.path.is_dir():
            self._enter(entry)
        elif (suffix := entry.path.suffix.lower()) in UNREADABLE:
            note = f"A {suffix} file is not read. Save the log as CSV or a bag, or pass over it with ignore."
            self.found.logs.append(entry._replace(note=note))
        else:
            self.found.logs.append(entry)

    def _claim(self, path: Path, name: str) -> str | None:
        """The name under which it was met before, if it was."""
        status = path.stat()
        if (identity := (status.st_dev, status.st_ino or hash(path.resolve()))) in self._seen:
            return self._seen[identity]
        self._seen[identity] = name
        return None

    def _enter(self, folder: Entry) -> None:
        paths = sorted(folder.path.iterdir())
        self._count += len(paths)
        if self._count > MAX_ENTRIES:
            raise InputError(f"logs: there are over {MAX_ENTRIES:,} files. Name a folder of logs only.")
        if is_bag(folder.path):
            self.found.logs.append(folder)
            parts = bag_files(folder.path)
            for part in parts:
                self._claim(part, folder.name)
            paths = sorted(set(paths) - {*parts, folder.path / METADATA})
        for path in paths:
            entry = Entry(f"{folder.name}/{_text(path.name)}".removeprefix("./"), path)
            if reason := self._no_log(entry):
                self.found.others.append(entry._replace(note=reason))
            else:
                (self._links if path.is_symlink() else self._direct).append(entry)

    def _no_log(self, entry: Entry) -> str:
        path, suffix = entry.path, entry.path.suffix.lower()
        if any(fnmatch(name, pattern) for pattern in self._ignore for name in (entry.name, path.name)):
            return "ignored"
        if path.name.startswith((".", "~$")) or path.name == "__MACOSX":
            return "hidden"
        with suppress(OSError):  # What cannot be looked at may be a log.
            if path.is_dir():
                return "a folder of results" if _holds_results(path) else ""
            if suffix not in (*TABLES, *TEXTS, *BAGS, *UNREADABLE) and not _numbered_table(path):
                return "of another type"
            if suffix in TEXTS and path.is_file() and _is_prose(path):
                return "text without a table"
        return ""


def _holds_results(folder: Path) -> bool:
    stored = (folder / "config.yaml").is_file() and any((folder / name).is_file() for name in _OURS)
    return stored or read_sweep(folder) is not None


def _numbered_table(path: Path) -> bool:
    """As a logger that rotates its files leaves them: drive.csv.1."""
    return path.suffix[1:].isdecimal() and Path(path.stem).suffix.lower() in (*TABLES, ".log")


def _is_prose(path: Path) -> bool:
    """An empty file is a log that was never written."""
    head = _head(path)
    return named_like_notes(path) or (bool(head.strip()) and not _DATA.search(head))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_SNIFFED)


def _text(path: Path | str) -> str:
    """A file's name need not be UTF-8, but our results are."""
    return os.fsencode(Path(path).as_posix()).decode(errors="backslashreplace")


def _natural(name: str) -> list[str | int]:
    """So that run2 comes before run10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]
