"""One command with its settings: which files they are read from, and the checked objects that they become."""

import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from falsify.commands.settings import OF_A_RUN, OF_A_SYSTEM, OF_TODAY, OPTIONS
from falsify.config.basis import Basis
from falsify.config.checking import read_settings
from falsify.config.compose import chosen_by, compose
from falsify.config.logs import CHECK
from falsify.config.overrides import Override, given, given_path, path_override
from falsify.config.settings_file import PROJECT_FILE, read_file
from falsify.config.today import compose_again
from falsify.core.environment import escaped, hidden, hiding
from falsify.core.errors import InputError
from falsify.core.nested import Tree, mapped
from falsify.core.section import check
from falsify.core.settings import FREE_KEYS, RECORDED, Settings
from falsify.store.lookup import locate, newest_run
from falsify.store.run_folder import RunFolder, holds_run, holds_study, read_sweep

Say = Callable[[str], None]


def say(text: str) -> None:
    print(text, file=sys.stderr)


@dataclass(frozen=True)
class Job:
    command: str
    config: Tree
    basis: Basis | None = None
    """If it starts from stored settings."""
    objects: Mapping[str, Any] = field(default_factory=dict)
    """The Python objects that references in the config stand for."""

    @contextmanager
    def in_project(self) -> Iterator[None]:
        """The project's files name their paths from its folder, and so may its code. Secrets are hidden meanwhile."""
        with hiding(self.config.get("variables", {})), chdir((self.basis and self.basis.project) or "."):
            yield

    def as_yaml(self) -> str:
        """With references in place of the environment's values."""
        written = self.config.get("references") or mapped(self.config, escaped)
        settings = {key: value for key, value in written.items() if key not in RECORDED}
        with self.in_project():
            return hidden(OmegaConf.to_yaml(settings).rstrip())

    def checked(self) -> tuple[Any, Any]:
        """The settings of the search and the command's own options. Either may be None."""
        model, config = OPTIONS.get(self.command), self.config
        own = model.model_fields.keys() if model else set[str]()
        with self.in_project():
            options = model and check(model, {key: config[key] for key in own}, objects=self.objects)
            if "system" not in config or "system" in own:
                return None, options
            others = {key: value for key, value in config.items() if key not in {*own, "source"}}
            return _as_stored(read_settings(others, self.objects)), options


def configure(command: str, overrides: Sequence[Override], say: Say = say) -> Job:
    if command in OF_A_RUN:
        if "resume" in given(overrides):
            raise InputError(f"`falsify {command}` cannot resume. Run it again, with a new out=DIR.")
        source = locate(str(given_path(with_source(overrides, say), "source")))
        overrides = [*overrides, path_override("source", source)]
        return Job(command, *compose_again(source, overrides, command, command in OF_TODAY))
    if command in (*OF_A_SYSTEM, CHECK):
        overrides = with_project_file(overrides, say)
    return Job(command, compose(overrides, command))


def configure_resuming(command: str, overrides: Sequence[Override]) -> Job:
    """`out` defaults to the newest run, and overrides that describe no run stand for the one that is there."""
    keys, named = given(overrides), given_path(overrides, "out")
    if named and "${" in named:
        return configure(command, overrides)
    out = Path(named).expanduser() if named else newest_run("out", command)
    if sweep := read_sweep(out):
        again = shlex.quote(f"out={out}")
        raise InputError(f"{out} holds a sweep. Run `{sweep['typed']}` again with {again} resume=true.")
    if not holds_run(out):
        say(f"There is nothing to resume in {out}, so the run starts afresh.")
        return configure(command, overrides)
    say(f"Resuming {out}.")
    overrides = [*overrides, path_override("out", out)]
    described = {key.partition(".")[0] for key in keys} - {*FREE_KEYS, "out", "resume", "report", "config"}
    if described or keys.get("config"):
        return configure(command, overrides)
    return Job(command, *compose_again(out, overrides, command, today=True, resuming=True))


def configure_study(overrides: Sequence[Override], new: Sequence[Override] = ()) -> Job:
    """Overrides that describe no system stand for the study that is there. Others come after `new`."""
    parsed = list(overrides)
    out = Path(given_path(parsed, "out") or "study").expanduser()
    parsed.append(path_override("out", out))
    if holds_study(out) and not any(
        key.partition(".")[0] in ("system", "ev", "config") for key in given(parsed)
    ):
        return configure("run", [path_override("config", out / "config.yaml"), *parsed])
    return configure("run", [*(item for item in new if item.key not in given(parsed)), *parsed])


def with_source(overrides: Sequence[Override], say: Say = say) -> list[Override]:
    if given(overrides).get("source") not in ("", None):
        return list(overrides)
    source = newest_run(command="run")
    say(f"Reading the newest run, {source}.")
    return [*overrides, path_override("source", source)]


def with_project_file(overrides: Sequence[Override], say: Say = say) -> list[Override]:
    """Adds `config=falsify.yaml`, unless the overrides name another file or a system that it is not about."""
    if "config" in given(overrides) or not PROJECT_FILE.is_file():
        return list(overrides)
    ours = read_file(PROJECT_FILE).names.get("system")
    if ours and chosen_by(overrides).get("system", ours) != ours:
        say(f"Not reading {PROJECT_FILE}, which is for system={ours}.")
        return list(overrides)
    say(f"Reading {PROJECT_FILE}.")
    return [path_override("config", PROJECT_FILE), *overrides]


def _as_stored(settings: Settings) -> Settings:
    """A run to resume that has values where today's settings have variables is compared by those values."""
    if not (settings.references and settings.resume and settings.out and holds_run(settings.out)):
        return settings
    has_values = "${oc.env:" not in str(RunFolder(settings.out).read_config())
    return settings.model_copy(update={"references": (), "environment": ()}) if has_values else settings
