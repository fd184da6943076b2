"""Where exports are driven: a simulator or a lab. A target is built in, or a class of the user's."""

from abc import ABC, abstractmethod
from copy import deepcopy
from pathlib import Path

from falsify.core.errors import InputError
from falsify.core.section import Plugin
from falsify.execution.plugins import Loaded
from falsify.export.scenario import Export
from falsify.geometry.track import Track
from falsify.vehicles.single_track import VEHICLES


class Target(ABC):
    """It is built without arguments, once for each `deploy`."""

    vehicle: str
    """The car that failures are simulated with again: f1tenth, autorally or full_size."""

    @abstractmethod
    def write(self, export: Export, folder: Path) -> None:
        """Add the target's files to `folder`, which is temporary. It will lie at `export.location`."""

    def instructions(self, export: Export) -> str:
        """How to load these files, for the sheet: HTML `<li>` elements."""
        return ""

    def check(self, track: Track | None, location: Path) -> None:  # noqa: B027
        """Raise `InputError` for a track or a parent folder that will not do, before any failure is tried."""


class Custom(Target):
    """The user's own target. It gets copies, so that nothing it does can change another export."""

    def __init__(self, source: str) -> None:
        self._plugin = Loaded(Plugin(source=source), Target)
        with self._plugin.running("__init__"):
            self._target: Target = self._plugin.cls()
        self.name, self.vehicle = self._plugin.cls.__name__, getattr(self._target, "vehicle", "")
        if not isinstance(self.vehicle, str) or self.vehicle not in VEHICLES:
            raise InputError(f"{source} needs the attribute `vehicle`, one of: {', '.join(VEHICLES)}.")

    def write(self, export: Export, folder: Path) -> None:
        with self._plugin.running("write"):
            self._target.write(deepcopy(export), folder)

    def instructions(self, export: Export) -> str:
        with self._plugin.running("instructions"):
            text = self._target.instructions(deepcopy(export))
        if not isinstance(text, str):
            raise InputError(f"{self._plugin.source}.instructions must return text, not {text!r}.")
        return text

    def check(self, track: Track | None, location: Path) -> None:
        with self._plugin.running("check"):
            self._target.check(deepcopy(track), location)
