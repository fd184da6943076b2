"""From overrides to one config.

Each of these wins over the one before: the defaults, the user's options, the files of settings, `+experiment=`, and
the other overrides.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import chdir
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from falsify.commands.settings import sections
from falsify.config import values
from falsify.config.checkout import read_in_checkout
from falsify.config.logs import CHECK, WITHOUT_REQUIREMENTS, for_command, for_logs
from falsify.config.options import chooses, compose_options, is_experiment
from falsify.config.overrides import Override, given, given_path, parse
from falsify.config.settings_file import PROJECT_FILE, SettingsFile, read_file
from falsify.core.environment import escaped
from falsify.core.errors import InputError
from falsify.core.interpolation import resolve
from falsify.core.nested import ABSENT, KeyPath, Tree, get, leaves, mapped, merged, put
from falsify.core.options import GROUPS, completed, option, option_name
from falsify.core.settings import ORDERED, RECORDED, Origin, Settings

_AS_FALSIFY_DOES = {("job", "chdir"): False, ("output_subdir",): None}
_FOR_HYDRA = ("launcher", "sweeper", "job", "job_logging", "hydra_logging", "searchpath", "run", "sweep")
"""The parts of Hydra's own settings that a launcher or falsify may read."""


@dataclass
class Draft:
    """The settings of the options and the files, before the overrides' values."""

    tree: Tree
    built_in: Tree
    """The defaults alone."""
    options: Tree
    """Those, with the user's options and experiments."""
    users: Tree
    """What the user's own files say."""

    def digest(self, keys: KeyPath) -> str | None:
        """Of what the user's files say of this setting, which is the same in a copy of the project."""
        said: Any = self.users
        for key in keys:
            if isinstance(said, dict):
                said = get(said, [key])
        if said is ABSENT:
            return None
        text = json.dumps(said, default=str, ensure_ascii=False).replace(escaped(str(Path.cwd())), "")
        return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:8]

    def set_values(self, overrides: Sequence[Override]) -> list[KeyPath]:
        """Returns the keys that were set."""
        ours = []
        for override in (item for item in overrides if not chooses(item)):
            if override.key.startswith("hydra."):
                put(self.tree, override.key.split("."), override.value)
            else:
                ours.append(override)
        return values.apply(self.tree, ours, self.options, self.built_in)


def compose(overrides: Sequence[str | Override], command: str = "run") -> Tree:
    parsed = parse(overrides)
    if Settings not in sections(command):
        tree = defaults(command)
        values.apply(tree, parsed, {}, defaults(command))
        return resolve(tree)
    file = named_file(parsed)
    settings = draft(parsed, [file] if file else [], command)
    typed = settings.set_values(parsed)
    if command == CHECK:
        refuse_ignored(settings.tree.pop("hydra", None) or {})
        return for_logs(settings.tree)
    if file and file.is_stored:
        return finish(settings, repeated(file.origin, parsed, typed))
    origin = Origin(
        project=str(Path.cwd()),
        config=str(file.path) if file else None,
        standalone=not file and ("config" in given(parsed) or PROJECT_FILE.is_file()),
    )
    return finish(settings, with_overrides(origin, parsed, typed, settings))


def defaults(command: str, names: Mapping[str, Any] | None = None) -> Tree:
    """Of a command, and of these options."""
    tree = {key: value for section in sections(command) for key, value in section.defaults().items()}
    for group, name in (names or {}).items():
        tree[group] = {"name": name} | option(group, name).defaults()
    return mapped(merged(tree, option("system", names["system"]).run_defaults) if names else tree, str)


def named_file(overrides: Sequence[Override]) -> SettingsFile | None:
    """That of `config=FILE`."""
    return read_in_checkout(Path(path).expanduser()) if (path := given_path(overrides, "config")) else None


def chosen_by(overrides: Sequence[Override]) -> dict[str, Any]:
    """By group, the options that these overrides and their experiments choose."""
    choices = [override for override in overrides if chooses(override)]
    if not any(map(is_experiment, choices)):
        return {group: name for group, name in given(choices).items() if group in GROUPS}
    composed = compose_options(choices)
    return composed.names() | {group: name for group, name in composed.choices.items() if group in GROUPS}


def draft(overrides: Sequence[Override], files: Sequence[SettingsFile], command: str = "run") -> Draft:
    removed = {item.key for item in overrides if chooses(item) and item.prefix == "~"}
    choices = [item for item in _choices(overrides) if item.prefix != "~"]
    names = {group: name for file in files for group, name in file.names.items() if group not in removed}
    names |= chosen_by(choices)
    if command == CHECK:
        names.setdefault("system", WITHOUT_REQUIREMENTS)
    others = [override for override in choices if override.key not in GROUPS]
    chosen = [Override(group, name) for group, name in names.items()]
    own = compose_options([*chosen, *(override for override in others if not is_experiment(override))])
    experiment = _experiment(others) if any(map(is_experiment, others)) else {}
    built_in = defaults(command, completed(own.names()))
    said: Tree = {}
    for file in files:
        content = for_command(file, command)
        for group in content.keys() & GROUPS:
            # One of the user's own, in `conf/`, is chosen by its file's name and has the name of a built-in.
            fitting = (None, option_name(built_in.get(group)), names.get(group))
            section = content.pop(group)
            # The file's settings for one option mean nothing to another.
            if isinstance(section, dict) and option_name(section) in fitting and group not in removed:
                content[group] = section
        said = merged(said, content)
    said = _without_names(merged(said, experiment))
    options = merged(built_in, own.tree)
    tree = merged(options, said)
    for keys in ORDERED:  # A file's inputs come in its own order, whatever the options list.
        if isinstance(listed := get(said, keys), dict):
            put(tree, keys, dict.fromkeys(listed) | get(tree, keys))
    return Draft(
        tree, built_in, merged(options, _without_names(experiment)), merged(_without_names(own.tree), said)
    )


def _choices(overrides: Sequence[Override]) -> list[Override]:
    """Those that choose a job's options, as a launcher does not."""
    return [item for item in overrides if chooses(item) and not item.key.startswith("hydra/")]


def _experiment(overrides: Sequence[Override]) -> Tree:
    """What the experiments themselves say, without the options that they choose."""
    chosen = compose_options(overrides).choices.keys() & GROUPS
    return compose_options([*overrides, *parse(f"~{group}" for group in sorted(chosen))]).tree


def _without_names(tree: Tree) -> Tree:
    unnamed = {
        group: {key: value for key, value in tree[group].items() if key != "name"}
        for group in GROUPS
        if isinstance(tree.get(group), dict)
    }
    return {key: value for key, value in tree.items() if key not in GROUPS} | unnamed


def with_overrides(
    origin: Origin, overrides: Sequence[Override], typed: Sequence[KeyPath], files: Draft | None
) -> Origin:
    """With what the command line added to the files."""
    before = parse(origin.options)
    chosen = _choices([*before, *overrides])
    options = tuple({str(item) if is_experiment(item) else item.key: str(item) for item in chosen}.values())
    changed = {item.key for item in before if str(item) not in options}
    kept = {key: was for key, was in origin.overrides.items() if key.partition(".")[0] not in changed}
    for keys in typed:
        if (field := Settings.model_fields.get(keys[0])) and keys[0] != "out" and not field.exclude:
            kept[".".join(keys)] = files.digest(keys) if files else None
    return origin.model_copy(update={"options": options, "overrides": dict(sorted(kept.items()))})


def repeated(origin: Origin | None, overrides: Sequence[Override], typed: Sequence[KeyPath]) -> Origin | None:
    """Stored settings that are used again still come from where they first did."""
    if not origin:
        return None
    try:
        with chdir(origin.project or "."):
            files = draft(parse(origin.options), [read_file(Path(origin.config))] if origin.config else [])
            return with_overrides(origin, overrides, typed, files)
    except (InputError, OSError):  # The stored settings need none of those files.
        return with_overrides(origin, overrides, typed, None)


def finish(settings: Draft, origin: Origin | None) -> Tree:
    tree = deepcopy(settings.tree)
    hydra = tree.pop("hydra", None) or {}
    refuse_ignored(hydra)
    tree.pop("config", None)
    if tree["out"] is None and get(hydra, ("run", "dir")) is not ABSENT:
        tree["out"] = hydra["run"]["dir"]
    if recorded := tree.keys() & RECORDED:
        raise InputError(f"Unknown key '{min(recorded)}'. It is falsify's own note on stored settings.")
    _mark_removed(tree, settings.built_in)
    return resolve(tree) | ({"origin": origin} if origin else {})


def refuse_ignored(hydra: Any) -> None:
    for keys, value in leaves(hydra) if isinstance(hydra, dict) else ():
        honoured = value == _AS_FALSIFY_DOES[keys] if keys in _AS_FALSIFY_DOES else keys[0] in _FOR_HYDRA
        if not honoured:
            raise InputError(f"hydra.{'.'.join(keys)} would have no effect on falsify. Remove it.")


def _mark_removed(tree: Tree, built_in: Tree) -> None:
    """A default requirement that is removed stays as null, or it would come back with the stored settings."""
    keys = ("system", "requirements")
    if isinstance(named := get(tree, keys), dict):
        usual = get(built_in, keys)
        removed = dict.fromkeys(usual) if isinstance(usual, dict) else {}
        put(tree, keys, removed | {name: text for name, text in named.items() if text is not None})
