"""The settings of a stored run as they are today: its files are read again, under what its command line set."""

import os
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from falsify.commands.settings import OPTIONS
from falsify.config.basis import Basis
from falsify.config.checkout import MODEL_KEYS, in_this_checkout, read_in_checkout, refuse_stray
from falsify.config.compose import Draft, draft, finish, named_file, repeated, with_overrides
from falsify.config.inferred_origin import assumed_origin, likely_sources, likeness, unplaced
from falsify.config.overrides import PATHS, Override, given, parse
from falsify.config.settings_file import PROJECT_FILE, SettingsFile, own_option, read_file
from falsify.config.values import keys_of
from falsify.core.environment import escaped
from falsify.core.errors import InputError
from falsify.core.nested import ABSENT, KeyPath, Tree, get, leaves, mapped, merged, put
from falsify.core.options import GROUPS, option_name
from falsify.core.settings import ORDERED, TESTED, Origin, Settings, inputs_section


def compose_again(
    source: Path, overrides: Sequence[Override], command: str, today: bool, resuming: bool = False
) -> tuple[Tree, Basis]:
    """`today` says whether the project's files are read without being named."""
    project, stored = in_this_checkout(read_file(source / "config.yaml"))
    if not project:
        refuse_stray(stored)
    named, typed_in = named_file(overrides), Path.cwd()
    project = None if project == typed_in else project
    if resuming:  # The time limit of its first command is used up.
        origin = stored.origin and _without(stored.origin, ["time_limit"])
        stored = SettingsFile(stored.path, stored.content | {"time_limit": None}, origin)
    today = bool(named) or (today and "config" not in given(overrides))
    with chdir(project or typed_in):
        origin, files = _sources(stored, named, overrides) if today else (None, [])
        used, kept, doubtful = [os.path.relpath(file.path) for file in files], list[str](), list[KeyPath]()
        if origin:
            options = parse(origin.options)
            used += [str(path) for item in options if (path := own_option(item.key, item.value))]
            replaced = {item.key for item in overrides if not item.prefix.startswith("+")}
            options = [item for item in options if item.key not in replaced and item not in overrides]
            settings = draft([*options, *overrides], files, command)
            origin, kept = _keep_overrides(settings, origin, stored)
            if not resuming:
                _keep_order(settings.tree, stored.content)
        else:
            settings = draft(overrides, [stored, *files], command)
        for name in {"out", "resume"}.difference(named.content if named else ()):
            settings.tree[name] = settings.built_in[name]  # The project's are meant for its searches.
        if own := OPTIONS.get(command):  # Such as the `budget` of explain, which is not that of the search.
            settings.tree |= {key: x for key, x in own.defaults().items() if key in Settings.model_fields}
        put(settings.tree, ("hydra", "run"), ABSENT)
        typed = settings.set_values(overrides)
        if origin:
            chosen = named or own_option("system", given(overrides).get("system"))
            if not chosen and (not stored.origin or stored.origin.config != origin.config):
                doubtful = unplaced(stored.content, settings, typed)
            origin = with_overrides(origin, overrides, typed, settings)
        else:
            said = [keys for file in files for keys, _ in leaves(file.content) if keys[-1] != "name"]
            origin = repeated(stored.origin, overrides, typed + said)
        if project:
            _anchor(settings.tree, typed, typed_in)
        config = finish(settings, origin)
    if project:
        for name in config.keys() & PATHS:
            config[name] = config[name] and str(typed_in / Path(str(config[name])).expanduser())
    return config, Basis(project, used, stored.content, kept, doubtful)


def _sources(
    stored: SettingsFile, named: SettingsFile | None, overrides: Sequence[Override]
) -> tuple[Origin | None, list[SettingsFile]]:
    """The files to read, and what is kept of the stored settings. Without an origin, all of them are."""
    origin = stored.origin
    if named:
        if origin and origin.config == str(named.path):
            return _under(origin, named), [named]
        if "system" in named.names or (not origin and likeness(stored, [], [named]) == "same"):
            return assumed_origin(stored, [named], []), [named]
        origin, files = _sources(stored, None, overrides)  # It only changes some settings.
        return origin and _under(origin, named), [*files, named]
    if own_option("system", system := given(overrides).get("system")):
        return assumed_origin(stored, [], [Override("system", system)]), []
    if not origin:
        return likely_sources(stored)
    if origin.config:
        return origin, [_read_again(stored, origin)]
    if PROJECT_FILE.is_file() and not origin.standalone:  # The file is newer than the run.
        files = [read_file(PROJECT_FILE)]
        if likeness(stored, [], files) == "same":
            return assumed_origin(stored, files, []), files
    return origin, []


def _read_again(stored: SettingsFile, origin: Origin) -> SettingsFile:
    if not Path(str(origin.config)).is_file():
        raise InputError(
            f"{stored.path.parent} was made from {origin.config}, which is gone. "
            "Name today's settings with config=FILE, or use the stored ones with config=null."
        )
    file = read_in_checkout(Path(str(origin.config)))
    system, typed = file.names.get("system"), given(parse(origin.options)).get("system")
    if file.path == PROJECT_FILE.resolve() and system and typed not in (None, system):
        raise InputError(
            f"{stored.path.parent} is about system={typed}, and {PROJECT_FILE} is now about system={system}. "
            f"Test that with config={PROJECT_FILE}, or use the stored settings with config=null."
        )
    return file


def _under(origin: Origin, file: SettingsFile) -> Origin:
    """Without what the run's command line set and this file sets too."""
    said = [".".join(keys) for keys, _ in leaves(file.content) if keys[0] not in GROUPS or keys[1:]]
    options = tuple(str(item) for item in parse(origin.options) if item.key not in file.names)
    return _without(origin, said).model_copy(update={"project": str(Path.cwd()), "options": options})


def _without(origin: Origin, keys: Sequence[str]) -> Origin:
    """Nor what is below those keys."""
    dropped = tuple(f"{key}." for key in keys)
    kept = {key: was for key, was in origin.overrides.items() if not f"{key}.".startswith(dropped)}
    return origin.model_copy(update={"overrides": kept})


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
        entry = keys[: len(inputs_section(keys)) + 1]
        if 1 < len(entry) < len(keys) and isinstance(ends := get(tree, entry), list):
            put(tree, entry, dict(zip(("low", "high"), ends, strict=False)))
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


def _anchor(tree: Tree, typed: Sequence[KeyPath], folder: Path) -> None:
    """A file that the command line names is found from where the command was typed."""

    def anchored(text: str) -> str:
        file = folder / (text.rpartition(":")[0] if ".py:" in text else text)
        exists = os.path.isfile(file)  # noqa: PTH113, which never raises
        return str(Path(escaped(str(folder)), text)) if exists else text

    for keys in typed:
        if keys[0] in (*GROUPS, "target"):
            put(tree, keys, mapped(get(tree, keys), anchored))
