"""Commands that take `source=DIR`: finding that run, and its settings as they stand today.

Such a command has a root config `conf/NAME.yaml` that lists `config` among its defaults and adds `source` and
keys of its own, and is marked `stored` in `falsify.cli.help.COMMANDS`. Its `execute` then gets the
settings that `falsify.cli.today` composes, and runs in the project's folder.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from falsify.commands.assemble import Checked, check, read_settings
from falsify.core.errors import InputError
from falsify.core.problem import System
from falsify.core.settings import Settings
from falsify.store.origin import require_same_columns
from falsify.store.run_folder import OUTPUTS, RunFolder, find_runs


@dataclass(frozen=True)
class Source:
    folder: RunFolder
    settings: Settings
    """With the command line's overrides. `out` is the command's own."""

    @contextmanager
    def system(self) -> Iterator[System]:
        """A scenario is an EV and a noise seed, so simulating stored ones needs no prior and no training."""
        system = self.settings.system.build(self.settings)
        try:
            yield system
        finally:
            system.close()


def open_source(config: Mapping[str, Any], model: type[Checked]) -> tuple[Source, Checked]:
    """The stored run, and the command's own keys: the fields of `model`."""
    own = check(model, {key: config[key] for key in model.model_fields})
    others = model.model_fields.keys() - Settings.model_fields.keys() | {"source"}
    settings = read_settings({key: value for key, value in config.items() if key not in others})
    folder = RunFolder(Path(config["source"]))
    require_same_columns(folder.read_config(), settings)
    return Source(folder, as_found(settings, folder)), own


def as_found(settings: Settings, folder: RunFolder) -> Settings:
    """What a system would otherwise guess, such as a map's direction, stays as it was for the stored scenarios."""
    if not hasattr(settings.system, "as_found") or not isinstance(
        stored := folder.read_config().get("system"), dict
    ):
        return settings
    facts = (folder.read_json("summary.json", quiet=True) or {}).get("system") or {}
    return settings.model_copy(update={"system": settings.system.as_found(stored, facts)})


def newest_run(key: str = "source", command: str | None = None) -> Path:
    """Of those that `command` made, if there are any. An estimate must not hide the search before it."""
    # From a subfolder, those of the project around it.
    projects = (folder for folder in Path.cwd().parents if (folder / "falsify.yaml").is_file())
    in_subfolder = not OUTPUTS.is_dir() and not Path("falsify.yaml").is_file()
    outputs = next(projects, Path()) / OUTPUTS if in_subfolder else OUTPUTS
    runs = [path for path in find_runs(outputs) if (path / "evaluations.npz").is_file()]
    if not runs:
        raise InputError(
            f"There is no run in {OUTPUTS}/. Name one with {key}=DIR, or start with `falsify run`."
        )
    runs.sort(key=lambda path: ((path / "evaluations.npz").stat().st_mtime_ns, path), reverse=True)
    return next((path for path in runs if command in (None, _made_by(path))), runs[0])


def _made_by(path: Path) -> str:
    return str((RunFolder(path).read_json("summary.json", quiet=True) or {}).get("command", "run"))


def locate(text: str | None) -> Path:
    """The folder that `source` names, which must have a config.yaml."""
    path = Path(text).expanduser() if text else newest_run(command="run")
    if (path / "config.yaml").is_file():
        return path
    if not path.is_dir():
        raise InputError(f"source={path} is not a folder. Name the folder of a run.")
    below = next(find_runs(path), None)
    advice = (
        f"Name one of the runs below it, such as source={below}." if below else "Name the folder of a run."
    )
    raise InputError(f"source={path} has no config.yaml. {advice}")
