"""The stored run or suite that a command starts from, with the settings to use for it."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from falsify.core.errors import InputError
from falsify.core.nested import get
from falsify.core.settings import ORDERED, Settings
from falsify.core.system import System
from falsify.store.run_folder import RunFolder


@dataclass(frozen=True)
class Source:
    folder: RunFolder
    settings: Settings
    """Their `out` is the command's own."""

    @classmethod
    def open(cls, path: Path, settings: Settings) -> Self:
        """What a system would otherwise guess, such as a map's direction, stays as it was for the scenarios."""
        folder = RunFolder(path)
        require_same_columns(config := folder.read_config(), settings)
        if isinstance(stored := config.get("system"), dict):
            system = settings.system.as_found(stored, folder.read_summary().get("system") or {})
            settings = settings.model_copy(update={"system": system})
        return cls(folder, settings)

    def system(self) -> "closing[System]":
        """A scenario is an EV and a noise seed, so simulating stored ones needs no prior and no training."""
        return closing(self.settings.system.build(self.settings))


def require_same_columns(stored: Mapping[str, Any], settings: Settings) -> None:
    """A stored EV is only numbers, so each must still stand for the same input and the same choice."""
    today = settings.model_dump()
    for group, key in ORDERED:
        old, new = get(stored, (group, key)), today[group].get(key)
        if not isinstance(old, dict) or not new:
            continue
        if list(old) != list(new):
            raise InputError(
                f"The stored scenarios have the {key} {', '.join(map(str, old))}, but {group}.{key} now has "
                f"{', '.join(new)}. Keep the names and their order, or search again."
            )
        for name, variable in new.items():
            listed = old[name].get("choices") if isinstance(old[name], dict) else None
            if _renumbered(listed, variable.get("choices")):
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
