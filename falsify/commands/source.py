"""The stored run or suite that a command starts from, with the settings to use for it."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import product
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
    added: tuple[str, ...] = ()
    """The fixed disturbances that the stored scenarios lack."""

    @classmethod
    def open(cls, path: Path, settings: Settings, may_add: bool = False) -> Self:
        """What a system would otherwise guess, such as a map's direction, stays as it was for the scenarios."""
        config = (folder := RunFolder(path)).read_config()
        fixed = (name for name, form in (settings.disturbances or {}).items() if len(form.choices or ()) == 1)
        added = tuple(name for name in fixed if may_add and name not in (config.get("disturbances") or {}))
        require_same_columns(config, settings, added)
        if isinstance(stored := config.get("system"), dict):
            system = settings.system.as_found(stored, folder.read_summary().get("system") or {})
            settings = settings.model_copy(update={"system": system})
        return cls(folder, settings, added)

    @contextmanager
    def system(self) -> Iterator[System]:
        """A scenario is an EV and a noise seed, so simulating stored ones needs no prior and no training."""
        with closing(self.settings.system.build(self.settings)) as system:
            if isinstance(system, SelfDeclaring):
                _require_same(
                    read_checks(self.folder).inputs, system.declared, "the system's space", "inputs"
                )
            yield system


def require_same_columns(stored: Mapping[str, Any], settings: Settings, added: Collection[str] = ()) -> None:
    """But for the `added` disturbances."""
    today = settings.model_dump()
    today["disturbances"] = {
        name: x for name, x in (today["disturbances"] or {}).items() if name not in added
    }
    _require_same_disturbances(stored, today)
    if added or today["disturbances"]:
        _require_same_scene(stored.get("ev"), today["ev"])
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


def _require_same_disturbances(stored: Mapping[str, Any], today: Mapping[str, Any]) -> None:
    """Those of an opponent are there without being named, so equal sizes show nothing."""
    old, new = (settings.get("disturbances") or {} for settings in (stored, today))
    if list(old) != list(new):
        was, now = (", ".join(names) or "none" for names in (old, new))
        raise InputError(
            f"The stored scenarios' disturbances are {was}, and today's are {now}. Keep the names and their order, "
            "or search again. `falsify replay` can add a fixed one, as in disturbances.action_delay=0.1."
        )
    for name, key in product(new, ("points", "timing")):
        if isinstance(old[name], dict) and (was := old[name].get(key)) != (now := new[name].get(key)):
            raise InputError(
                f"The stored scenarios have disturbances.{name}.{key}={was}, and it is now {now}. "
                "Keep it as it was, or search again."
            )


def _require_same_scene(old: Any, new: Mapping[str, Any]) -> None:
    """Beside disturbances it is stored flat, so its shape no longer shows."""
    for key in ("name", "count", "points"):
        if isinstance(old, dict) and (was := old.get(key, new.get(key))) != new.get(key):
            raise InputError(
                f"The stored scenarios have ev.{key}={was}, and it is now {new.get(key)}. "
                "Keep it as it was, or search again."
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
