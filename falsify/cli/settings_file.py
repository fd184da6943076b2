"""`config=FILE`: settings from a YAML file, laid between the defaults and the command line."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.core.settings import GROUPS, HERE, ORDERED


def given(overrides: Sequence[str]) -> dict[str, str]:
    """The text after each key on the command line."""
    pairs = (word.lstrip("+~").partition("=") for word in overrides)
    return {key: value.strip("'\"") for key, _, value in pairs}


def given_path(overrides: Sequence[str], key: str) -> str | None:
    """The one path that Hydra's overrides give for a key, free of quotes and escapes."""
    words = [word for word in overrides if word.partition("=")[0] == key]
    try:
        override = OverridesParser.create().parse_override(words[-1]) if words else None
    except HydraException as error:
        raise InputError(f"Cannot read {words[-1]}. Quote the path: \"{key}='a (b)'\".") from error
    if override and override.is_sweep_override():
        raise InputError(f"{key} takes one path here. If it has a comma, quote it: \"{key}='a,b'\".")
    return str(override.value()) if override and override.value() not in (None, "") else None


def file_choices(overrides: Sequence[str], path: str | None = None) -> list[str]:
    """Overrides for the options that the file chooses, where the command line chooses none."""
    words, path = given(overrides), path or given_path(overrides, "config")
    content = _read(path) if path else {}
    names = {group: _name(content.get(group)) for group in GROUPS if group not in words}
    return [f"{group}={name}" for group, name in names.items() if name]


def apply_file(config: DictConfig, path: str, overrides: Sequence[str], over_stored: bool = False) -> None:
    content, words = _read(path), given(overrides)
    for group in GROUPS.keys() & content.keys():
        # The file's settings for one option mean nothing to another that the command line chose.
        chosen = config[group].name if config.get(group) else None
        # One of the user's own, in `conf/`, is chosen by its file's name and has the name of a built-in.
        fitting = (None, chosen, words.get(group))
        if not isinstance(content[group], dict) or _name(content[group]) not in fitting:
            del content[group]
        elif content[group].pop("name", None) and over_stored:
            _forget(config, group, content[group], words)
    for key, value in leaves(content):
        parents = {".".join(key[:depth]) for depth in range(1, len(key) + 1)} - GROUPS.keys()
        if parents & words.keys():
            continue
        dotted = ".".join(key)
        if not (below := [word for word in words if word.startswith(f"{dotted}.")]):
            _assign(config, key, value)
        elif value not in (None, {}):  # The file's `kwargs: null` gives way to `kwargs.gain=2`.
            raise InputError(
                f"{below[0]} would drop {dotted}={value!r} of {path}. "
                f"Write that as `name: value` pairs there, or give the whole of {dotted} here."
            )
    if not over_stored:
        _keep_order(config, content)


def _keep_order(config: DictConfig, content: dict[Any, Any]) -> None:
    """The command line is composed first, so an input that it changes would move to the first column."""
    for group, key in ORDERED:
        listed = content.get(group, {}).get(key)
        if isinstance(listed, dict) and isinstance(config[group].get(key), DictConfig):
            inputs: Any = OmegaConf.to_container(config[group][key])
            if listed.keys() <= inputs.keys():
                config[group][key] = dict.fromkeys(listed) | inputs


def _forget(config: DictConfig, group: str, section: dict[str, Any], words: Collection[str]) -> None:
    """A file that names an option lists all of its arguments, so one deleted from the file is not replayed."""
    for key in ("kwargs", "params", "requirements"):
        earlier, path = config[group].get(key), f"{group}.{key}"
        if (
            isinstance(earlier, DictConfig)
            and path not in words
            and (key != "requirements" or key in section)
        ):
            for name in list(earlier):
                if not any(f"{word}.".startswith(f"{path}.{name}.") for word in words):
                    del earlier[name]


def _assign(section: DictConfig, key: Sequence[str], value: Any) -> None:
    """Unlike a merge, it lets an input be `[low, high]` in one file and `{low, high}` in another."""
    for part in key[:-1]:
        if not isinstance(section.get(part), DictConfig):
            section[part] = {}
        section = section[part]
    if value != {} or not isinstance(section.get(key[-1]), DictConfig):
        section[key[-1]] = value


def _name(section: Any) -> Any:
    return section.get("name") if isinstance(section, dict) else section


def _read(path: str) -> dict[Any, Any]:
    try:
        content = OmegaConf.to_container(OmegaConf.load(path))
    except (OSError, UnicodeError, YAMLError, OmegaConfBaseException, RecursionError) as error:
        raise InputError(f"Cannot read config={path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"config={path} must hold `key: value` lines, not a list.")
    if not content or content.get("system", True) in (None, {}):  # Or the default system would be tested.
        empty = "has nothing under `system`" if content else "holds no settings"
        raise InputError(
            f"config={path} {empty}. Describe your system there, or read no file with config=null."
        )
    return _anchored(content, str(Path(path).resolve().parent))


def _anchored(value: Any, folder: str) -> Any:
    if isinstance(value, dict):
        return {key: _anchored(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder) for item in value]
    if isinstance(value, str) and value.startswith(HERE):
        return os.path.normpath(folder.replace("${", r"\${") + value.removeprefix(HERE))
    return value
