"""Matching stored settings to files that they do not record as their origin."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from falsify.config.checkout import MODEL_KEYS, same_inputs
from falsify.config.compose import Draft, draft
from falsify.config.overrides import Override, given
from falsify.config.settings_file import OPTIONS, PROJECT_FILE, SettingsFile, own_option, read_file
from falsify.config.values import keys_of
from falsify.core.errors import InputError
from falsify.core.nested import ABSENT, MISSING, KeyPath, Tree, get, leaves
from falsify.core.options import GROUPS, option_name
from falsify.core.reference import UNNAMED
from falsify.core.settings import TESTED, Origin

_INPUTS = tuple(("system", key) for key in ("inputs", "low", "high"))
_OF_THE_EV = tuple(("ev", key) for key in ("count", "points", "signals", "duration"))
"""Stored scenarios mean nothing without these and the inputs."""
_TRACK = ("system", "track")
_OF_THE_TRACK = tuple(("system", key) for key in ("track_width", "reverse", "section", "vehicle"))


def likely_sources(stored: SettingsFile) -> tuple[Origin | None, list[SettingsFile]]:
    """For stored settings that do not say where they came from: the project's files that are about the same model."""
    files = [read_file(PROJECT_FILE)] if PROJECT_FILE.is_file() else []
    alike = likeness(stored, [], files) if files else "other"
    if alike == "same":
        return assumed_origin(stored, files, []), files
    if files and alike == "other" and files[0].content.keys().isdisjoint({"system", "controller"}):
        return None, files
    fitting = _fitting_options(stored)
    if len(fitting) == 1:
        return assumed_origin(stored, [], fitting), []
    if fitting or alike == "unclear":
        choices = " or ".join(list(map(str, fitting)) or [f"config={PROJECT_FILE}"])
        raise InputError(
            f"{stored.path.parent} does not record where its settings came from, and "
            f"{'several options fit it' if fitting else f'{PROJECT_FILE} names another model or controller'}. "
            f"Test today's with {choices}, or use the stored settings with config=null."
        )
    return None, []


def unplaced(stored: Tree, today: Draft, typed: Sequence[KeyPath]) -> list[KeyPath]:
    """The stored settings that today's files leave out. Each was either deleted from them, or typed for the run."""
    return [
        keys
        for keys, value in leaves(stored)
        if keys[0] in TESTED and keys[0] in _same_options(today.tree, stored)
        if value not in (None, {})
        and today.digest(keys) is None
        and not _is_same(get(today.tree, keys), value)
        if not any(keys[: len(other)] == other for other in typed)
    ]


def _same_options(today: Tree, stored: Tree) -> set[str]:
    return {group for group in GROUPS if option_name(today.get(group)) == option_name(stored.get(group))}


def _fitting_options(stored: SettingsFile) -> list[Override]:
    """The user's systems that name the stored model and inputs, or of those the ones that have not changed."""
    fitting, unchanged = [], []
    names = [path.stem for path in sorted(OPTIONS.glob("system/*.yaml")) if own_option("system", path.stem)]
    for choice in (Override("system", name) for name in names):
        with suppress(InputError):
            said = draft([choice], []).users
            named = any(get(said, keys) is not ABSENT for keys in MODEL_KEYS)
            if named and same_inputs(said, stored.content) and likeness(stored, [choice], []) == "same":
                fitting.append(choice)
                if all(_is_same(value, get(stored.content, keys)) for keys, value in leaves(said)):
                    unchanged.append(choice)
    return unchanged or fitting


def likeness(
    stored: SettingsFile, chosen: Sequence[Override], files: Sequence[SettingsFile]
) -> Literal["same", "other", "unclear"]:
    """Whether these are about the stored model. Another one with the same inputs may be its successor."""
    today, then = draft(chosen, files), stored.content
    pairs = [(get(today.users, keys), get(then, keys)) for keys in MODEL_KEYS]
    if any(str(old).startswith(f"{UNNAMED}:") for _, old in pairs):
        return "other"
    same = _same_options(today.tree, then)
    if "system" not in same:
        listed = isinstance(get(today.tree, ("system", "inputs")), dict)
        return "unclear" if listed and same_inputs(today.tree, then) else "other"
    other_model = any(new not in (ABSENT, MISSING) and not _is_same(new, old) for new, old in pairs)
    other_controller = "controller" not in same and any("controller" in file.names for file in files)
    if not (other_model or other_controller):
        return "same"
    return "unclear" if same_inputs(today.tree, then) else "other"


def _is_same(new: Any, old: Any) -> bool:
    """A stored path is absolute, a stored command is a list, and a stored input has the long form."""
    if isinstance(old, dict) and not isinstance(new, dict):
        return list(old.values()) in (new, [[new]], [new])
    if isinstance(new, str) and "${" in new:
        return True  # Its value is not known yet.
    if isinstance(old, list):
        words = shlex.split(new) if isinstance(new, str) else new
        return isinstance(words, list) and old in (words, list(map(str, words)))
    if isinstance(new, str) and isinstance(old, str):
        return new == old or Path(new).expanduser().resolve() == Path(old).resolve()
    return bool(new == old)


def assumed_origin(stored: SettingsFile, files: Sequence[SettingsFile], chosen: Sequence[Override]) -> Origin:
    """An origin for settings that may not have come from these files.

    A setting that the files leave out may have been deleted from them, so it returns to its default. Kept are
    only the model, the form of its scenarios and the search.
    """
    then, named = stored.content, {*given(chosen), *(group for file in files for group in file.names)}
    usual = _same_options(draft(chosen, files).tree, then)
    groups = GROUPS if "system" in usual else ("system", "ev")  # The others may not fit today's system.
    others = {group: name for group, name in stored.names.items() if group in {*groups} - named - usual}
    options = [*chosen, *(Override(group, name) for group, name in others.items())]
    today = draft(options, files)
    keys = [*MODEL_KEYS, *_OF_THE_EV, *(keys for keys, value in leaves(today.tree) if value == MISSING)]
    keys += [keys for keys, _ in leaves(then) if keys[0] not in TESTED or keys[0] in others]
    if all(get(today.users, keys) in (ABSENT, None) for keys in _INPUTS):
        keys += _INPUTS
    if get(then, _TRACK) not in (ABSENT, None) and get(today.users, _TRACK) is ABSENT:
        keys += _OF_THE_TRACK
    for key in stored.origin.overrides if stored.origin else ():
        if (typed := keys_of(key, then))[1:2] not in (("kwargs",), ("params",), ("requirements",)):
            keys.append(typed)
    changed = set(GROUPS) - _same_options(today.tree, then)
    kept = (
        ".".join(path)
        for path in keys
        if path[0] not in changed and path[-1] != "name"
        if get(then, path) is not ABSENT and get(today.users, path) in (ABSENT, MISSING)
    )
    return Origin(
        project=str(Path.cwd()),
        config=str(files[0].path) if files else None,
        options=tuple(map(str, options)),
        overrides=dict.fromkeys(kept),
    )
