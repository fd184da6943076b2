"""The settings of a stored run as they are today: its files are read again, under what its command line set."""

import os
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

from falsify.config.basis import TESTED, Basis
from falsify.config.checkout import MODEL_KEYS, in_this_checkout, read_in_checkout, refuse_stray
from falsify.config.compose import Draft, draft, finish, named_file, repeated, with_overrides
from falsify.config.inferred_origin import assumed_origin, likely_sources, likeness, unplaced
from falsify.config.overrides import PATHS, Override, given, parse
from falsify.config.settings_file import PROJECT_FILE, SettingsFile, own_option, read_file
from falsify.config.values import keys_of
from falsify.core.environment import escaped, mapped
from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.core.options import GROUPS
from falsify.core.settings import ORDERED, Origin
from falsify.core.tree import ABSENT, Keys, Tree, get, merged, option_name, put


def compose_again(
    source: Path, overrides: Sequence[Override], command: str, today: bool, resuming: bool = False
) -> tuple[Tree, Basis]:
    """`today` says whether the project's files are read without being named."""
    project, stored = in_this_checkout(read_file(source / "config.yaml"))
    if not project:
        refuse_stray(stored)
    named, typed_in = named_file(overrides), Path.cwd()
    if resuming:  # The time limit of its first command is used up.
        origin = stored.origin and _without(stored.origin, lambda key: key == "time_limit")
        stored = SettingsFile(stored.path, stored.content | {"time_limit": None}, origin)
    today = bool(named) or (today and "config" not in given(overrides))
    with chdir(project or typed_in):
        origin, files = _sources(stored, named, overrides) if today else (None, [named] if named else [])
        kept: list[str] = []
        if origin:
            replaced = {item.key for item in overrides if not item.prefix.startswith("+")}
            options = [
                item for item in parse(origin.options) if item.key not in replaced and item not in overrides
            ]
            settings = draft([*options, *overrides], files, command)
            origin, kept = _keep_overrides(settings, origin, stored)
            if not resuming:
                _keep_order(settings.tree, stored.content)
        else:
            settings = draft(overrides, [stored, *files], command)
        for name in {"out", "resume"} - (named.content.keys() if named else set()):
            settings.tree[name] = settings.built_in[name]  # The project's are meant for its searches.
        settings.tree.get("hydra", {}).pop("run", None)
        typed = settings.set_values(overrides)
        if Path.cwd() != typed_in:
            _anchor(settings.tree, typed, typed_in)
        chosen = named or own_option("system", given(overrides).get("system"))
        guessed = origin and not chosen and (not stored.origin or stored.origin.config != origin.config)
        doubtful = unplaced(stored.content, settings, typed) if guessed else ()
        used = [os.path.relpath(file.path) for file in files]
        if origin:
            used += [
                str(path) for item in parse(origin.options) if (path := own_option(item.key, item.value))
            ]
            origin = with_overrides(origin, overrides, typed, settings)
        else:
            typed += [keys for file in files for keys, _ in leaves(file.content) if keys[-1] != "name"]
            origin = repeated(stored.origin, overrides, typed)
        config = finish(settings, origin)
    if typed_in != (project or typed_in):
        for name in config.keys() & PATHS:
            config[name] = config[name] and str(typed_in / Path(str(config[name])).expanduser())
    return config, Basis(project, tuple(used), stored.content, tuple(kept), doubtful)


def _sources(
    stored: SettingsFile, named: SettingsFile | None, overrides: Sequence[Override]
) -> tuple[Origin | None, list[SettingsFile]]:
    """The files to read, and what is kept of the stored settings. Without an origin, all of them are."""
    origin = stored.origin
    if named and origin and origin.config == str(named.path):
        return _under(origin, named), [named]
    if named and (
        option_name(named.content.get("system")) or (not origin and likeness(stored, [], [named]) == "same")
    ):
        return assumed_origin(stored, [named], []), [named]
    if named:  # It only changes some settings.
        origin, files = _sources(stored, None, overrides)
        return origin and _under(origin, named, origin.config), [*files, named]
    if own_option("system", system := given(overrides).get("system")):
        return assumed_origin(stored, [], [Override("system", system)]), []
    if origin and origin.config:
        return origin, [_read_again(stored, origin)]
    if origin and (origin.standalone or not PROJECT_FILE.is_file()):
        return origin, []
    if origin:  # The file is newer than the run.
        file = read_file(PROJECT_FILE)
        if likeness(stored, [], [file]) == "same":
            return assumed_origin(stored, [file], []), [file]
        return origin, []
    return likely_sources(stored)


def _read_again(stored: SettingsFile, origin: Origin) -> SettingsFile:
    if not Path(str(origin.config)).is_file():
        raise InputError(
            f"{stored.path.parent} was made from {origin.config}, which is gone. "
            "Name today's settings with config=FILE, or use the stored ones with config=null."
        )
    file = read_in_checkout(Path(str(origin.config)))
    system, typed = option_name(file.content.get("system")), given(parse(origin.options)).get("system")
    if file.path == PROJECT_FILE.resolve() and system and typed not in (None, system):
        raise InputError(
            f"{stored.path.parent} is about system={typed}, and {PROJECT_FILE} is now about system={system}. "
            f"Test that with config={PROJECT_FILE}, or use the stored settings with config=null."
        )
    return file


def _under(origin: Origin, file: SettingsFile, config: Any = ABSENT) -> Origin:
    """Without what the run's command line set and this file sets too."""
    named = {group for group in GROUPS if option_name(file.content.get(group))}
    said = [
        ".".join(map(str, keys)) + "."
        for keys, _ in leaves(file.content)
        if keys[0] not in GROUPS or keys[1:]
    ]
    options = tuple(str(item) for item in parse(origin.options) if item.key not in named)
    update = {
        "project": str(Path.cwd()),
        "config": str(file.path) if config is ABSENT else config,
        "options": options,
    }
    return _without(origin, lambda key: f"{key}.".startswith(tuple(said))).model_copy(update=update)


def _without(origin: Origin, dropped: Callable[[str], bool]) -> Origin:
    return origin.model_copy(
        update={"overrides": {k: was for k, was in origin.overrides.items() if not dropped(k)}}
    )


def _keep_overrides(settings: Draft, origin: Origin, stored: SettingsFile) -> tuple[Origin, list[str]]:
    """What the run's command line set stays, unless the files have since been changed on that very setting."""
    tree, then, overrides, shown = settings.tree, stored.content, dict[str, str | None](), []
    for key, was in origin.overrides.items():
        keys = keys_of(key, then)
        if keys[0] in GROUPS and option_name(tree.get(keys[0])) != option_name(then.get(keys[0])):
            continue
        now, value = settings.digest(keys), get(then, keys)
        if now not in (was, None) and keys not in MODEL_KEYS:
            if was is None and isinstance(value, dict):  # Of a mapping, the entries that the files give.
                put(tree, keys, merged(value, get(settings.users, keys)))
                overrides |= {
                    f"{key}.{name}": None for name in value if get(settings.users, (*keys, name)) is ABSENT
                }
            continue
        overrides[key] = now
        if keys[:2] in ORDERED and len(keys) > 3 and isinstance(ends := get(tree, keys[:3]), list):
            put(tree, keys[:3], dict(zip(("low", "high"), ends, strict=False)))
        put(tree, keys, value)
        if keys[0] in TESTED and now:
            shown.append(key)
    return origin.model_copy(update={"overrides": overrides}), shown


def _keep_order(tree: Tree, stored: Tree) -> None:
    """Stored scenarios have their inputs in the order of the time."""
    for keys in ORDERED:
        new, old = get(tree, keys), get(stored, keys)
        if isinstance(new, dict) and isinstance(old, dict) and old.keys() <= new.keys():
            put(tree, keys, dict.fromkeys(old) | new)


def _anchor(tree: Tree, typed: Sequence[Keys], folder: Path) -> None:
    """A file that the command line names is found from where the command was typed."""

    def anchored(text: str) -> str:
        file = folder / (text.rpartition(":")[0] if ".py:" in text else text)
        exists = os.path.isfile(file)  # noqa: PTH113, which never raises
        return str(Path(escaped(str(folder)), text)) if exists else text

    for keys in typed:
        if keys[0] in (*GROUPS, "target"):
            put(tree, keys, mapped(get(tree, keys), anchored))
