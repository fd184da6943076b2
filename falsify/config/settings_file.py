"""`config=FILE`: settings from a YAML file, laid between the options and the command line."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from falsify.config.yaml_file import read_yaml
from falsify.core.environment import unescaped
from falsify.core.errors import InputError
from falsify.core.nested import Tree, mapped, put
from falsify.core.options import GROUPS, built_in, installed, option_name
from falsify.core.section import check
from falsify.core.settings import RECORDED, Origin
from falsify.store.run_folder import holds_run

PROJECT_FILE = Path("falsify.yaml")
OPTIONS = Path("conf")
"""The folder of the user's own options and experiments."""


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    content: Tree
    origin: Origin | None = None
    """Of a file that falsify wrote."""

    @property
    def names(self) -> dict[str, Any]:
        """By group, the options that it chooses."""
        return {group: name for group in GROUPS if (name := option_name(self.content.get(group)))}

    @property
    def is_stored(self) -> bool:
        """Whether it is that of a run or a suite."""
        folder = self.path.parent
        return self.path.name == "config.yaml" and (holds_run(folder) or (folder / "suite.json").is_file())


def read_file(path: Path) -> SettingsFile:
    content = read_yaml(path)
    if not content or content.get("system", True) in (None, {}):  # Or the default system would be tested.
        empty = "has nothing under `system`" if content else "holds no settings"
        raise InputError(
            f"config={path} {empty}. Describe your system there, or read no file with config=null."
        )
    origin = content.get("origin")
    origin = check(Origin, mapped(origin, unescaped), "origin") if isinstance(origin, dict) else None
    settings = {key: value for key, value in content.items() if key not in RECORDED}
    for group in GROUPS:
        if source := plugin_named(group, option_name(settings.get(group))):
            put(settings, (group, "name"), "custom")
            put(settings, (group, "source"), source)
    return SettingsFile(path.resolve(), settings, origin)


def own_option(group: str, name: Any) -> Path | None:
    """The user's file that `GROUP=NAME` chooses, if it chooses one."""
    path, ours = OPTIONS / group / f"{name}.yaml", group in GROUPS and str(name) in built_in(group)
    return path if not ours and os.path.isfile(path) else None  # noqa: PTH113, which never raises


def plugin_named(group: str, name: Any) -> str | None:
    """The reference that `GROUP=NAME` stands for, if that names the user's class or an installed one."""
    if group not in GROUPS or "custom" not in built_in(group) or not isinstance(name, str):
        return None
    if name in built_in(group) or own_option(group, name):
        return None
    return name if ":" in name else installed(group).get(name)
