"""The user's own YAML in the working folder: `falsify.yaml`, and options under `conf/`."""

import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from falsify.cli.settings_file import file_choices, given
from falsify.core.errors import InputError
from falsify.core.settings import GROUPS

SETTINGS = Path("falsify.yaml")
OPTIONS = Path("conf")


def with_project_file(words: Sequence[str]) -> list[str]:
    """Adds `config=falsify.yaml`, unless the words name another file or a system that it is not about."""
    keys, word = given(words), f"config={SETTINGS}"
    if "config" in keys or not SETTINGS.is_file():
        return list(words)
    ours = given(file_choices([word])).get("system")
    if ours and keys.get("system", ours) != ours:
        print(f"Not reading {SETTINGS}, which is for system={ours}.", file=sys.stderr)
        return list(words)
    print(f"Reading {SETTINGS}.", file=sys.stderr)
    return [word, *words]


def note_unread(words: Sequence[str]) -> None:
    """Whoever has just edited the file would take the stored settings' verdict for today's."""
    if "config" not in given(words) and SETTINGS.is_file():
        print(f"Using the source's settings. For today's, add config={SETTINGS}.", file=sys.stderr)


def refuse_shadowed(overrides: Sequence[str]) -> None:
    """Hydra would take the built-in option, and say nothing of the user's file of the same name."""
    for group, names in given(overrides).items():
        for name in names.split(",") if group in GROUPS else ():
            own, built_in = OPTIONS / group / f"{name}.yaml", files("falsify.conf") / group / f"{name}.yaml"
            if own.is_file() and built_in.is_file() and own.read_bytes() != built_in.read_bytes():
                raise InputError(f"{own} has the name of the built-in {group}={name}. Rename your file.")
