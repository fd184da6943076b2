"""What a run's results depend on: its settings, and the user's files that they name."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from falsify.core.errors import InputError
from falsify.core.settings import GROUPS, ORDERED, Settings

FILES = "files.json"
"""In a run folder: the digest of each file, by the key that names it."""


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
