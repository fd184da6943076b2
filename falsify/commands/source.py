"""The stored run or suite that a command starts from, with the settings to use for it."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args

from falsify.core.abilities import SelfDeclaring
from falsify.core.errors import InputError
from falsify.core.nested import get
from falsify.core.settings import ORDERED, Settings
from falsify.core.system import System
from falsify.ev.variable import Timing
from falsify.store.run_folder import RunFolder
from falsify.store.suite import read_checks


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

    @contextmanager
    def system(self) -> Iterator[System]:
        """A scenario is an EV and a noise seed, so simulating stored ones needs no prior and no training."""
        with closing(self.settings.system.build(self.settings)) as system:
            if isinstance(system, SelfDeclaring):
                _require_same(
                    read_checks(self.folder).inputs, system.declared, "the system's space", "inputs"
                )
            yield system


def require_same_columns(stored: Mapping[str, Any], settings: Settings) -> None:
    today = settings.model_dump()
    for keys in ORDERED:
        if isinstance(new := get(today, keys), dict):
            _require_same(get(stored, keys), new, ".".join(keys), keys[-1])
    old = _timings(stored.get("ev"))
    for name, timing in _timings(today["ev"]).items():
        if {old.get(name), timing} == set(get_args(Timing)):
            raise InputError(
                f"The stored scenarios have {old[name]} timing for the signal {name}, but it is now {timing}. "
                "Keep ev.timing, and the signal's own timing, as they were, or search again."
            )


def _timings(ev: Any) -> dict[str, str]:
    """Of each signal in these settings, which may be older than `ev.timing`."""
    if not isinstance(ev, dict) or not isinstance(signals := ev.get("signals"), dict):
        return {}
    own = {name: form.get("timing") for name, form in signals.items() if isinstance(form, dict)}
    return {name: str(own.get(name) or ev.get("timing", "even")) for name in signals}


def _require_same(old: Any, new: Mapping[str, Any] | None, place: str, kind: str) -> None:
    """A stored EV is only numbers, so each must still stand for the same input and the same choice."""
    if not isinstance(old, dict) or not old or not new:
        return
    if list(old) != list(new):
        raise InputError(
            f"The stored scenarios have the {kind} {', '.join(map(str, old))}, but {place} now has "
            f"{', '.join(new)}. Keep the names and their order, or search again."
        )
    for name, variable in new.items():
        listed = old[name].get("choices") if isinstance(old[name], dict) else None
        if _renumbered(listed, variable.get("choices")):
            raise InputError(
                f"The stored scenarios hold {name} in {place} as "
                f"{f'a place in {listed}' if listed else 'a number'}, which would now mean something else. "
                "Keep it so, adding any new choice at the end, or search again."
            )


def _renumbered(old: list[Any] | None, new: list[Any] | None) -> bool:
    """Giving a choice or a fixed input a new value is meant to change the scenarios, and is allowed."""
    if not old or not new:
        return bool(old) != bool(new)
    return len(new) < len(old) or any(was != now and was in new for was, now in zip(old, new, strict=False))
