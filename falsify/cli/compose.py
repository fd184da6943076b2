"""From words on the command line to one config.

Each of these wins over the one before: the options, the files of settings, `+experiment=`, and the other words.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import chdir
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from falsify.cli import overrides
from falsify.cli.checkout import read_in_checkout
from falsify.cli.interpolation import resolve
from falsify.cli.options import Options, chooses, load_options
from falsify.cli.settings_file import PROJECT_FILE, SettingsFile, read_file
from falsify.cli.tree import ABSENT, Keys, Tree, get, merged, option_name, put
from falsify.cli.words import expand, given, given_path, key_of, parse
from falsify.core.environment import escaped
from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.core.settings import GROUPS, ORDERED, RECORDED, Origin, Settings

_AS_FALSIFY_DOES = {("job", "chdir"): False, ("output_subdir",): None}
_FOR_HYDRA = ("launcher", "sweeper", "job", "job_logging", "hydra_logging", "searchpath", "run", "sweep")
"""The parts of Hydra's own settings that a launcher or falsify may read."""


@dataclass
class Draft:
    """The settings of the options and the files, before the command line's values."""

    options: Options
    tree: Tree
    users: Tree
    """What the user's own files say."""

    def digest(self, keys: Keys) -> str | None:
        """Of what the user's files say of this setting, which is the same in a copy of the project."""
        said: Any = self.users
        for key in keys:
            if isinstance(said, dict):
                said = get(said, [key])
        if said is ABSENT:
            return None
        text = json.dumps(said, default=str, ensure_ascii=False).replace(escaped(str(Path.cwd())), "")
        return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:8]


def compose(words: Sequence[str], root: str = "config") -> dict[str, Any]:
    words, file = expand(words), named_file(words)
    settings = draft(words, [file] if file else [], root)
    typed = set_values(settings, words)
    if "system" not in settings.tree:
        return finish(settings, None)
    if file and file.is_stored:
        return finish(settings, repeated(file.origin, words, typed))
    origin = Origin(
        project=str(Path.cwd()),
        config=str(file.path) if file else None,
        standalone=not file and ("config" in given(words) or PROJECT_FILE.is_file()),
    )
    return finish(settings, with_words(origin, words, typed, settings))


def named_file(words: Sequence[str]) -> SettingsFile | None:
    """That of `config=FILE`."""
    if not (path := given_path(words, "config")):
        return None
    return read_in_checkout(Path(path).expanduser())


def choice_words(words: Sequence[str], files: Sequence[SettingsFile], root: str) -> list[str]:
    """The words that choose options, and before them those that the files stand for."""
    chosen = [word for word in words if chooses(word)]
    taken = set(given(chosen))
    if any(word.startswith("+") for word in chosen):
        taken |= load_options(chosen, root).appended_choices.keys()
    names = {
        group: name for file in files for group in GROUPS if (name := option_name(file.content.get(group)))
    }
    return [*(f"{group}={name}" for group, name in names.items() if group not in taken), *chosen]


def draft(words: Sequence[str], files: Sequence[SettingsFile], root: str) -> Draft:
    chosen = choice_words(words, files, root)
    options = load_options(chosen, root)
    names, said = given(chosen) | options.appended_choices, dict[Any, Any]()
    for file in files:
        content = dict(file.content)
        for group in GROUPS.keys() & content.keys():
            # One of the user's own, in `conf/`, is chosen by its file's name and has the name of a built-in.
            fitting = (None, option_name(options.defaults.get(group)), names.get(group))
            section = content.pop(group)
            # The file's settings for one option mean nothing to another.
            if isinstance(section, dict) and option_name(section) in fitting and f"~{group}" not in words:
                content[group] = {key: value for key, value in section.items() if key != "name"}
        said = merged(said, content)
    said = merged(said, options.appended)
    tree = merged(options.defaults, said)
    for keys in ORDERED:  # A file's inputs come in its own order, whatever the options list.
        if isinstance(listed := get(said, keys), dict):
            put(tree, keys, dict.fromkeys(listed) | get(tree, keys))
    return Draft(options, tree, merged(options.own, said))


def set_values(settings: Draft, words: Sequence[str]) -> list[Keys]:
    """Returns the keys that the words set."""
    values = [parse(word) for word in words if not chooses(word) and not key_of(word).startswith("hydra.")]
    for word in words:
        if key_of(word).startswith("hydra.") and not chooses(word):
            put(settings.tree, key_of(word).split("."), parse(word).value())
    options = settings.options
    return overrides.apply(
        settings.tree, values, merged(options.defaults, options.appended), options.built_in
    )


def with_words(origin: Origin, words: Sequence[str], typed: Sequence[Keys], files: Draft | None) -> Origin:
    """With what the command line added to the files."""
    chosen = (
        word for word in (*origin.options, *words) if chooses(word) and not key_of(word).startswith("hydra/")
    )
    by_key = {word if word.startswith("+") else key_of(word): word for word in chosen}
    options = sorted(by_key.values(), key=lambda word: (word[0] == "+", "" if word[0] == "+" else word))
    changed = {key_of(word) for word in set(origin.options) - set(options)}
    kept = {key: was for key, was in origin.overrides.items() if key.partition(".")[0] not in changed}
    for keys in typed:
        if (
            keys[0] in Settings.model_fields
            and keys[0] != "out"
            and not Settings.model_fields[keys[0]].exclude
        ):
            kept[".".join(keys)] = files.digest(keys) if files else None
    return origin.model_copy(update={"options": tuple(options), "overrides": dict(sorted(kept.items()))})


def repeated(origin: Origin | None, words: Sequence[str], typed: Sequence[Keys]) -> Origin | None:
    """Stored settings that are used again still come from where they first did."""
    if not origin:
        return None
    try:
        with chdir(origin.project or "."):
            files = draft(origin.options, [read_file(Path(origin.config))] if origin.config else [], "config")
            return with_words(origin, words, typed, files)
    except (InputError, OSError):  # The stored settings need none of those files.
        return with_words(origin, words, typed, None)


def finish(settings: Draft, origin: Origin | None) -> dict[str, Any]:
    tree = deepcopy(settings.tree)
    hydra = tree.pop("hydra", None) or {}
    refuse_ignored(hydra)
    tree.pop("config", None)
    if "out" in tree and tree["out"] is None and get(hydra, ("run", "dir")) is not ABSENT:
        tree["out"] = hydra["run"]["dir"]
    for key in tree.keys() & RECORDED:
        raise InputError(f"Unknown key '{key}'. It is falsify's own note on stored settings.")
    _mark_removed(tree, settings.options.built_in)
    return resolve(tree) | ({"origin": origin} if origin else {})


def refuse_ignored(hydra: Any) -> None:
    for keys, value in leaves(hydra) if isinstance(hydra, dict) else ():
        if keys[0] not in _FOR_HYDRA if keys not in _AS_FALSIFY_DOES else value != _AS_FALSIFY_DOES[keys]:
            raise InputError(f"hydra.{'.'.join(keys)} would have no effect on falsify. Remove it.")


def _mark_removed(tree: Tree, built_in: Tree) -> None:
    """A default requirement that is removed stays as null, or it would come back with the stored settings."""
    keys = ("system", "requirements")
    if isinstance(named := get(tree, keys), dict):
        defaults = get(built_in, keys)
        removed = dict.fromkeys(defaults) if isinstance(defaults, dict) else {}
        put(tree, keys, removed | {name: text for name, text in named.items() if text is not None})


def defaults(words: Sequence[str]) -> dict[str, Any]:
    """By dotted key, the settings that these words' options bring."""
    file = named_file(words)
    tree = load_options(choice_words(expand(words), [file] if file else [], "config"), "config").defaults
    return {".".join(key): value for key, value in leaves(tree) if key[-1] != "name" and key[0] != "hydra"}
