"""Matching stored settings to files that they do not record as their origin."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from falsify.config.basis import TESTED
from falsify.config.checkout import MODEL_KEYS, same_inputs
from falsify.config.compose import Draft, draft
from falsify.config.overrides import Override, given
from falsify.config.settings_file import OPTIONS, PROJECT_FILE, SettingsFile, own_option, read_file
from falsify.config.values import keys_of
from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.core.options import GROUPS
from falsify.core.reference import UNNAMED
from falsify.core.settings import Origin
from falsify.core.tree import ABSENT, MISSING, Keys, Tree, get, option_name

_SCENARIO = (
    *(("system", key) for key in ("inputs", "low", "high")),
    *(("ev", key) for key in ("count", "points", "signals", "duration")),
)
"""Stored scenarios mean nothing without these."""
_OF_THE_TRACK = tuple(("system", key) for key in ("track_width", "reverse", "section", "vehicle"))


def likely_sources(stored: SettingsFile) -> tuple[Origin | None, list[SettingsFile]]:
    """For stored settings that do not say where they came from: the project's files that are about the same model."""
    files = [read_file(PROJECT_FILE)] if PROJECT_FILE.is_file() else []
    alike = likeness(stored, [], files) if files else "other"
    if alike == "same":
        return assumed_origin(stored, files, []), files
    if (
        files
        and "system" not in files[0].content
        and alike == "other"
        and "controller" not in files[0].content
    ):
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


def unplaced(stored: Tree, today: Draft, typed: Sequence[Keys]) -> tuple[Keys, ...]:
    """The stored settings that today's files leave out. Each was either deleted from them, or typed for the run."""
    return tuple(
        keys
        for keys, value in leaves(stored)
        if keys[0] in TESTED and option_name(stored[keys[0]]) == option_name(today.tree.get(keys[0]))
        if value not in (None, {})
        and today.digest(keys) is None
        and not _is_same(get(today.tree, keys), value)
        if not any(keys[: len(other)] == other for other in typed)
    )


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
    if option_name(today.tree.get("system")) != option_name(then.get("system")):
        listed = isinstance(get(today.tree, ("system", "inputs")), dict)
        return "unclear" if listed and same_inputs(today.tree, then) else "other"
    differing = [old for new, old in pairs if new not in (ABSENT, MISSING) and not _is_same(new, old)]
    if any(option_name(file.content.get("controller")) for file in files):
        names = [option_name(tree.get("controller")) for tree in (today.tree, then)]
        differing += names[1:] if names[0] != names[1] else []
    if not differing:
        return "same"
    if not same_inputs(today.tree, then):
        return "other"
    gone = (
        isinstance(old, str) and ".py:" in old and not Path(old.rpartition(":")[0]).exists()
        for old in differing
    )
    return "same" if all(gone) else "unclear"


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
    then, named = (
        stored.content,
        {group for file in files for group in GROUPS if option_name(file.content.get(group))},
    )
    names = {
        group: option_name(then.get(group)) for group in GROUPS if group not in named | given(chosen).keys()
    }
    usual = draft(chosen, files)
    if option_name(usual.tree.get("system")) != option_name(then.get("system")):
        names = {group: name for group, name in names.items() if group in ("system", "ev")}
    others = {
        group: name for group, name in names.items() if name and name != option_name(usual.tree.get(group))
    }
    options = [*chosen, *(Override(group, name) for group, name in others.items())]
    today = draft(options, files)
    keys = [*MODEL_KEYS, *(keys for keys, value in leaves(today.tree) if value == MISSING)]
    keys += [keys for keys, _ in leaves(then) if keys[0] not in TESTED or keys[0] in others]
    listed = any(get(today.users, keys) not in (ABSENT, None) for keys in _SCENARIO[:3])
    keys += _SCENARIO[3:] if listed else _SCENARIO
    if (
        get(then, ("system", "track")) not in (ABSENT, None)
        and get(today.users, ("system", "track")) is ABSENT
    ):
        keys += _OF_THE_TRACK
    for key in stored.origin.overrides if stored.origin else ():
        if (typed := keys_of(key, then))[1:2] not in (("kwargs",), ("params",), ("requirements",)):
            keys.append(typed)
    same = {group for group in GROUPS if option_name(today.tree.get(group)) == option_name(then.get(group))}
    kept = (
        ".".join(path)
        for path in keys
        if (path[0] in same or path[0] not in GROUPS) and path[-1] != "name"
        if get(then, path) is not ABSENT and get(today.users, path) in (ABSENT, MISSING)
    )
    config = str(files[0].path) if files else None
    return Origin(
        project=str(Path.cwd()),
        config=config,
        options=tuple(map(str, options)),
        overrides=dict.fromkeys(kept),
    )
