"""The line that says which settings a stored run is used with, and how they differ from the stored ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from falsify.core.nested import leaves
from falsify.core.settings import Settings
from falsify.core.tree import Keys, Tree, option_name
from falsify.store.run_folder import stored_form

MOST_SHOWN = 6
TESTED = ("system", "controller", "ev")
"""The groups that a scenario's result depends on."""


@dataclass(frozen=True)
class Basis:
    """What a command's settings were read from, beside the stored ones."""

    project: Path | None
    """The folder to work in."""
    files: tuple[str, ...]
    """Empty if the stored settings are used."""
    stored: Tree
    kept: tuple[str, ...] = ()
    """The stored settings that win over those files."""
    unplaced: tuple[Keys, ...] = ()
    """Stored settings that are back at their defaults, though they may never have been in those files."""

    def describe(self, settings: Settings) -> str:
        used = f"today's {' and '.join(self.files)}" if self.files else "the stored settings"
        used += f" in {self.project}" if self.project and self.project != Path.cwd() else ""
        used += f", with the run's own {_listed(self.kept)}" if self.kept else ""
        changes = _changes(self.stored, stored_form(settings.stored(*TESTED)))
        return f"Using {used}. {f'Changed: {_listed(changes)}' if changes else 'No setting has changed'}."


def _changes(then: Tree, now: Tree) -> list[str]:
    changes = []
    for group in TESTED:
        old, new = then.get(group) or {}, now.get(group) or {}
        if option_name(old) != option_name(new):
            changes.append(f"{group} from {option_name(old)} to {option_name(new)}")
        elif isinstance(old, dict):
            before, after = dict(leaves(old)), dict(leaves({key: new[key] for key in new if key in old}))
            for keys in before | after:
                was, value = (None if tree.get(keys) == {} else tree.get(keys) for tree in (before, after))
                if was != value:
                    # The variable's earlier value may have been stored in its place.
                    earlier = "" if "${oc.env:" in str(value) else f" from {_text(was)}"
                    changes.append(f"{'.'.join((group, *keys))}{earlier} to {_text(value)}")
    return changes


def _text(value: Any) -> str:
    return "null" if value is None else repr(value)


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - MOST_SHOWN} more" if len(items) > MOST_SHOWN else ""
    return ", ".join(items[:MOST_SHOWN]) + more
