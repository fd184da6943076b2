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
    runs = [path for path in find_runs(outputs) if RunFolder(path).has_evaluations()]
    if not runs:
        raise InputError(
            f"There is no run in {OUTPUTS}/. Name one with {key}=DIR, or start with `falsify run`."
        )
    runs.sort(key=lambda path: ((path / "evaluations.npz").stat().st_mtime_ns, path), reverse=True)
    for path in runs:
        if command in (None, RunFolder(path).read_summary().get("command", "run")):
            return path
    return runs[0]


def locate(text: str) -> Path:
    """The folder that `source` names, which must have a config.yaml."""
    path = Path(text).expanduser()
    if (path / "config.yaml").is_file():
        return path
    if not path.is_dir():
        raise InputError(f"source={path} is not a folder. Name the folder of a run.")
    example = next(find_runs(path), None)
    advice = f"one of the runs below it, such as source={example}" if example else "the folder of a run"
    raise InputError(f"source={path} has no config.yaml. Name {advice}.")
