"""Finding the run that a command is about."""

from pathlib import Path

from falsify.core.errors import InputError
from falsify.store.run_folder import OUTPUTS, RunFolder, find_runs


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
