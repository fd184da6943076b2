"""Completion in bash, which runs `falsify --complete` at each Tab."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from falsify.cli.help import COMMANDS, choices, disturbances
from falsify.commands.settings import OF_A_SYSTEM, sections
from falsify.core.errors import InputError
from falsify.core.nested import get, leaves
from falsify.core.options import GROUPS
from falsify.core.settings import Settings

SCRIPT = "complete -o nospace -C 'falsify --complete' falsify"


def complete(current: str) -> list[str]:
    """`current` is what bash will replace: it cuts words at `=` and `:`."""
    line = os.environ.get("COMP_LINE", "")
    line = line[: int(os.environ.get("COMP_POINT", len(line)))]
    for ending in ("", "'", '"'):
        with suppress(ValueError):
            *words, word = shlex.split(f"{line}\0{ending}")
            word = word.removesuffix("\0")
            kept = len(word) - len(current.replace("\\", ""))
            found = sorted(
                text[max(kept, 0) :] for text in set(_candidates(words[1:], word)) if text.startswith(word)
            )
            return [
                text.rstrip(" ") if ending else text[:-1].replace(" ", "\\ ") + text[-1:] for text in found
            ]
    return []


def _candidates(words: Sequence[str], word: str) -> list[str]:
    """Whole words. Those after which nothing more can follow end in a space."""
    command, *overrides = [item for item in words if not item.startswith("-")] or [""]
    if command not in COMMANDS:
        return [f"{name} " for name in COMMANDS] if command in ("", "help") else []
    key, equals, value = word.partition("=")
    if not equals:
        return [name[: name.find(".", len(word)) + 1] or f"{name}=" for name in _settings(command, overrides)]
    earlier, comma, last = value.rpartition(",")
    start = f"{key}={earlier}{comma}"
    if key in GROUPS:
        own = [path.stem for path in Path("conf", key).glob("*.yaml")]
        if found := [f"{start}{name} " for name in (*choices(key), *own) if name.startswith(last)]:
            return found
    elif isinstance(default := _settings(command, overrides).get(key), int | float):
        return [f"{start}true ", f"{start}false "] if isinstance(default, bool) else []
    folder = last[: last.rfind("/") + 1]
    paths = Path(os.path.expanduser(folder)).glob("[!.]*")  # noqa: PTH111, which never raises
    return [f"{start}{folder}{path.name}{'/' if path.is_dir() else ''}" for path in paths]


def _settings(command: str, overrides: Sequence[str]) -> dict[str, object]:
    """The keys that the options chosen so far bring, with their defaults."""
    if command not in OF_A_SYSTEM:
        own = (section for section in sections(command) if section is not Settings)
        return {key: default for section in own for key, default, _ in section.described()}
    from falsify.config.compose import draft, named_file
    from falsify.config.job import with_project_file
    from falsify.config.overrides import parse

    chosen = [word.split(",")[0] for word in overrides if word.partition("=")[0] in (*GROUPS, "config")]
    with suppress(InputError):
        parsed = with_project_file(parse(chosen), lambda text: None)
        tree = draft(parsed, list(filter(None, [named_file(parsed)]))).options
        defaults = {".".join(keys): value for keys, value in leaves(tree) if keys[-1] != "name"}
        kinds = disturbances(str(get(tree, ("system", "name"))))
        return defaults | dict.fromkeys([*GROUPS, *kinds])
    return {}
