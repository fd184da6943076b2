"""`config=FILE`: settings from a YAML file, laid between the options and the command line."""

from dataclasses import dataclass
from pathlib import Path

from falsify.cli.tree import Tree, anchored
from falsify.cli.yaml_file import read_yaml
from falsify.commands.assemble import check
from falsify.core.environment import mapped, unescaped
from falsify.core.errors import InputError
from falsify.core.settings import RECORDED, Origin
from falsify.store.run_folder import holds_run

PROJECT_FILE = Path("falsify.yaml")


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    content: Tree
    origin: Origin | None = None
    """Of a file that falsify wrote."""

    @property
    def is_stored(self) -> bool:
        """Whether it is that of a run or a suite."""
        folder = self.path.parent
        return self.path.name == "config.yaml" and (holds_run(folder) or (folder / "suite.json").is_file())


def read_file(path: Path) -> SettingsFile:
    content = read_yaml(path, f"config={path}")
    if not isinstance(content, dict):
        raise InputError(f"config={path} must hold `key: value` lines, not a list.")
    if not content or content.get("system", True) in (None, {}):  # Or the default system would be tested.
        empty = "has nothing under `system`" if content else "holds no settings"
        raise InputError(
            f"config={path} {empty}. Describe your system there, or read no file with config=null."
        )
    path = path.resolve()
    content = anchored(content, path.parent)
    origin = content.get("origin")
    if isinstance(origin, dict):
        origin = check(Origin, mapped(origin, unescaped), "origin")
    settings = {key: value for key, value in content.items() if key not in RECORDED}
    return SettingsFile(path, settings, origin if isinstance(origin, Origin) else None)
