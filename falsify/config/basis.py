"""The line that says which settings a stored run is used with, and how they differ from the stored ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from falsify.core.nested import KeyPath, Tree, leaves
from falsify.core.options import GROUPS, option_name
from falsify.core.section import Choice
from falsify.core.settings import TESTED, Settings
from falsify.store.run_folder import stored_form


@dataclass(frozen=True)
class Basis:
    """What a command's settings were read from, beside the stored ones."""

    project: Path | None
    """The folder to work in, unless it is the working folder."""
    files: list[str]
    """Empty if the stored settings are used."""
    stored: Tree
    kept: list[str]
    """The stored settings that win over those files."""
    unplaced: list[KeyPath]
    """Stored settings that are back at their defaults, though they may never have been in those files."""

    def describe(self, settings: Settings, as_found: Settings) -> str:
        """A setting that is left open, and then filled in as it was for the stored scenarios, has not changed."""
        used = f"today's {' and '.join(self.files)}" if self.files else "the stored settings"
        used += f" in {self.project}" if self.project else ""
        used += f", with the run's own {', '.join(self.kept)}" if self.kept else ""
        effective = set(self._changes(as_found))
        changes = ", ".join(change for change in self._changes(settings) if change in effective)
        return f"Using {used}. {f'Changed: {changes}' if changes else 'No setting has changed'}."

    def _changes(self, settings: Settings) -> Iterator[str]:
        today = stored_form(settings.stored(*TESTED))
        for group in TESTED:
            old, new = self.stored.get(group) or {}, today.get(group) or {}
            if group in GROUPS and option_name(old) != option_name(new):
                yield f"{group} from {option_name(old)} to {option_name(new)}"
            elif isinstance(old, dict):
                if group not in GROUPS:  # A new key of an option is only newer than the run.
                    yield from (f"{group}.{name} is added" for name in new if name not in old)
                before, after = dict(leaves(old)), dict(leaves({key: new[key] for key in new if key in old}))
                section = getattr(settings, group)
                former = section.former_defaults_of(old) if isinstance(section, Choice) else {}
                for keys in before | after:
                    was, value = before.get(keys), after.get(keys)
                    if value is None and (keys[0], was) in former.items():
                        continue  # Today's default is left open, and is filled in as the earlier one.
                    if was != value and _text(was) != _text(value):
                        # The variable's earlier value may have been stored in its place.
                        earlier = "" if "${oc.env:" in str(value) else f" from {_text(was)}"
                        yield f"{'.'.join((group, *keys))}{earlier} to {_text(value)}"


def _text(value: Any) -> str:
    return "null" if value in (None, {}) else repr(value)
