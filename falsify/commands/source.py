"""The stored run or suite that a command starts from, with the settings to use for it."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.store.origin import require_same_columns
from falsify.store.run_folder import RunFolder


@dataclass(frozen=True)
class Source:
    folder: RunFolder
    settings: Settings
    """Their `out` is the command's own."""

    @classmethod
    def open(cls, path: Path, settings: Settings) -> Self:
        folder = RunFolder(path)
        require_same_columns(folder.read_config(), settings)
        return cls(folder, as_found(settings, folder))

    def system(self) -> "closing[System]":
        """A scenario is an EV and a noise seed, so simulating stored ones needs no prior and no training."""
        return closing(self.settings.system.build(self.settings))


def as_found(settings: Settings, folder: RunFolder) -> Settings:
    """What a system would otherwise guess, such as a map's direction, stays as it was for the stored scenarios."""
    if not isinstance(stored := folder.read_config().get("system"), dict):
        return settings
    facts = (folder.read_json("summary.json", quiet=True) or {}).get("system") or {}
    return settings.model_copy(update={"system": settings.system.as_found(stored, facts)})
