"""What a run's results depend on: its settings, and the user's files that they name."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from falsify.core.settings import GROUPS, Settings

FILES = "files.json"
"""In a run folder: the digest of each file, by the key that names it."""


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted keys. A list is one value."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def file_digests(settings: Settings) -> dict[str, str]:
    """Of the files that the settings name, but not of those that they in turn import or read."""
    digests = {}
    for group in GROUPS:
        for name, value in getattr(settings, group) or ():
            folder = getattr(getattr(settings, group), "folder", Path())
            files = [folder / word for word in value[:2]] if name == "command" else _files(value)
            if contents := b"".join(_digest(path) for path in files):
                digests[f"{group}.{name}"] = hashlib.sha256(contents).hexdigest()[:16]
    return digests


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
