"""From the overrides of `falsify diff` to the settings of two versions, each read in its own folder."""

import os
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import indent
from typing import Any, NamedTuple

from falsify.analysis.difference.settings import SIDES, DiffOptions, naming
from falsify.commands.results import Result
from falsify.commands.source import Source
from falsify.config.checkout import MODEL_KEYS, in_this_checkout
from falsify.config.compose import compose
from falsify.config.job import Job, configure
from falsify.config.overrides import Override, given, parse, path_override
from falsify.config.settings_file import PROJECT_FILE, read_file
from falsify.core.environment import hiding
from falsify.core.errors import InputError
from falsify.core.nested import get
from falsify.core.settings import Settings
from falsify.store.digests import UserFiles
from falsify.store.run_folder import RunFolder, holds_run

_UNUSED = ("stop_after", "time_limit", "resume", "start_from", "analysis")
"""Settings of a search that would mean nothing here. A test that stopped on its results would not be valid."""


class _Side(NamedTuple):
    name: str
    label: str
    project: Path
    job: Job
    run: tuple[Path, Job] | None
    """If it is a stored run: its folder, and its settings without overrides."""


@dataclass(frozen=True)
class DiffJob(Job):
    sides: Sequence[_Side] = ()
    plain: bool = False

    def as_yaml(self) -> str:
        parts = [super().as_yaml()]
        for side in self.sides:
            with _reading(side.name, side.project):
                parts.append(f"{side.name}_settings:\n{indent(side.job.as_yaml(), '  ')}")
        return "\n".join(parts)

    def execute(self) -> Result:
        options, settings = self.checked()[1], [self._settings(side) for side in self.sides]
        from falsify.commands.diff import Version, diff  # It takes seconds to import.

        old, new = (Version(x.label, each, x.project) for x, each in zip(self.sides, settings, strict=True))
        with hiding(old.settings.variables | new.settings.variables):
            return diff(old, new, options, self.plain)

    def _settings(self, side: _Side) -> Settings:
        with _reading(side.name, side.project):
            settings = replace(side.job, objects=self.objects).checked()[0]
            if not side.run:
                return settings
            folder, stored = side.run
            _require_unchanged(folder, replace(stored, objects=self.objects).checked()[0])
            return Source.open(folder, settings).settings


def configure_diff(overrides: Sequence[Override]) -> DiffJob:
    own = [item for item in overrides if item.key in DiffOptions.model_fields]
    config = compose(own, "diff")
    others = [item for item in overrides if item.key not in (*SIDES, "out")]
    if not any(config[side] or _meant_for(side, others) for side in SIDES):
        raise InputError(
            "Name the versions, as in `falsify diff old=../main new=.`, or change one: new.KEY=VALUE."
        )
    common = [item for item in others if item.key.partition(".")[0] not in SIDES]
    for side in SIDES:
        _refuse_unused(_meant_for(side, others), (*_UNUSED, *DiffOptions.model_fields, "sampler"), f"{side}.")
    _refuse_unused(common, _UNUSED, "")
    if (sampler := given(common).get("sampler", "auto")) not in ("auto", "random"):
        raise InputError("`falsify diff` takes sampler=auto, or sampler=random for plain draws alone.")
    common.append(Override("budget", config["budget"]))
    sides = [_side(side, config[side], common, _meant_for(side, others)) for side in SIDES]
    return DiffJob("diff", config, sides=sides, plain=sampler == "random")


def _meant_for(side: str, overrides: Sequence[Override]) -> list[Override]:
    start = f"{side}."
    mine = (item for item in overrides if item.key.startswith(start))
    return parse(x._replace(key=x.key.removeprefix(start), typed=x.typed.replace(start, "", 1)) for x in mine)


def _refuse_unused(overrides: Sequence[Override], keys: Sequence[str], prefix: str) -> None:
    for item in overrides:
        if item.key.partition(".")[0] in keys:
            raise InputError(f"{prefix}{item.key} would have no effect on `falsify diff`. Remove it.")


def _side(name: str, named: Any, common: list[Override], own: list[Override]) -> _Side:
    text, overrides = str(named or "."), [*common, *own]
    path, project, first, run = Path(text).expanduser().resolve(), Path.cwd(), list[Override](), None
    if path.is_file() and path.name == "config.yaml" and holds_run(path.parent):
        path = path.parent
    if holds_run(path):
        with _reading(name, path):  # The checkout around the run, and not the one around the working folder.
            project = in_this_checkout(read_file(path / "config.yaml"))[0] or project
        first = [path_override("config", path / "config.yaml")]
        with _reading(name, project):
            run = path, configure("run", first)
    elif path.is_file():
        project, first = _project_of(name, path), [path_override("config", path)]
    elif path.is_dir():
        chosen = given(overrides).keys() & {"system", "config"}
        if not (path / PROJECT_FILE).is_file() and not chosen:
            raise InputError(
                f"{name}={text} holds no {PROJECT_FILE} and no run. Name a project, a file or a run."
            )
        project = path
    elif ":" in text:
        signals = any("requirements" in item.key.split(".") for item in overrides)
        system, key = ("simulator", "system.simulate") if signals else ("function", "system.cost")
        first = [Override("config", None), Override("system", system), path_override(key, text)]
    else:
        raise InputError(
            f"{name}={text} does not exist. Name a project's folder, a file of settings or a run."
        )
    if run or path.is_file():
        _refuse_unused(overrides, ["config"], "With a file or a run as a version, ")
    with _reading(name, project):
        job = configure("run", [*first, *overrides], say=lambda text: None)
    return _Side(name, " ".join([text, *map(str, own)]), project, job, run)


def _project_of(name: str, file: Path) -> Path:
    """The nearest folder above a file of settings that has the code which it names, or else its project."""
    with _reading(name, Path.cwd()):
        content = read_file(file).content
    values = (get(content, keys) for keys in MODEL_KEYS)
    words = [w for value in values for w in (value if isinstance(value, list) else str(value).split())]
    sources = [str(word).rpartition(":")[0] or str(word) for word in words]
    modules = [source.partition(".")[0] for source in sources if "/" not in source]
    names = [x for x in (*sources, *modules, *(f"{x}.py" for x in modules)) if x and not os.path.isabs(x)]  # noqa: PTH117
    for folder in file.parents:
        is_project = folder == Path.cwd() or (folder / PROJECT_FILE).is_file() or (folder / ".git").exists()
        if is_project or any(os.path.exists(folder / each) for each in names):  # noqa: PTH110, which never raises
            return folder
    return file.parent


def _require_unchanged(folder: Path, settings: Settings) -> None:
    if changed := RunFolder(folder).changed_files(UserFiles(settings).digests):
        raise InputError(
            f"the files of {changed[0]} have changed since {folder} was run, and a run keeps no code. "
            "Name a checkout of that version, as made by `git worktree add ../before COMMIT`."
        )


@contextmanager
def _reading(side: str, folder: Path) -> Iterator[None]:
    with naming(side), chdir(folder):
        yield
