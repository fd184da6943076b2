"""From a command's words to its config, and from that to its exit status."""

import importlib
import shlex
import sys
from collections.abc import Sequence
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from falsify.cli.compose import Memo, compose
from falsify.cli.help import COMMANDS, SEARCHES, root_config
from falsify.cli.outline import outline
from falsify.cli.project import with_project_file
from falsify.cli.today import compose_again
from falsify.cli.tree import ABSENT, get
from falsify.cli.words import given, given_path, quoted, with_out
from falsify.commands.assemble import read_settings
from falsify.commands.source import locate, newest_run
from falsify.commands.status import Status
from falsify.core.environment import escaped, hiding, mapped
from falsify.core.errors import InputError
from falsify.core.runtime import configure_jax
from falsify.core.settings import FREE_KEYS, RECORDED, Settings
from falsify.store.run_folder import RunFolder, holds_run, read_sweep


def launch(command: str, words: Sequence[str]) -> Status:
    return execute(command, _one_job(command, words))


def show(command: str, words: Sequence[str], package: str | None) -> Status:
    """`--cfg job`: print the settings that the command would use."""
    config = _one_job(command, words)
    written = config.get("references") or mapped(config, escaped)
    settings = {key: value for key, value in written.items() if key not in (*RECORDED, "basis")}
    if (part := get(settings, package.split(".") if package else ())) is ABSENT:
        raise InputError(f"--package {package} names no setting. Choose from: {', '.join(settings)}.")
    with hiding(config.get("variables", {})):
        print(OmegaConf.to_yaml(part).rstrip() if isinstance(part, dict | list) else part)
    return Status.DONE


def _one_job(command: str, words: Sequence[str]) -> dict[str, Any]:
    words = with_out(words, sweeping=False)
    for key in given(words):
        if key.startswith(("hydra/launcher", "hydra.launcher", "hydra/sweeper", "hydra.sweeper")):
            raise InputError("A launcher runs the jobs of a sweep. Add -m.")
        if key.startswith("hydra.job.env"):
            raise InputError(
                f"{key} has an effect only under a sweep's launcher. Set the variable in the shell."
            )
    if command not in SEARCHES:
        return configure(command, words)
    if given(words).get("resume", "").lower() == "true":
        return _resuming(command, words)
    return configure(command, with_project_file(words))


def configure(command: str, words: Sequence[str], memo: Memo | None = None) -> dict[str, Any]:
    if not COMMANDS[command].stored:
        return compose(words, root_config(command), memo)
    if "resume" in given(words):
        raise InputError(f"`falsify {command}` cannot resume. Run it again, with a new out=DIR.")
    source = locate(given_path(with_source(words), "source"))
    words = [*words, f"source={quoted(source)}"]
    return compose_again(
        source, words, root_config(command), COMMANDS[command].today, {} if memo is None else memo
    )


def with_source(words: Sequence[str]) -> list[str]:
    if given(words).get("source", "") not in ("", "null"):
        return list(words)
    source = newest_run(command="run")
    print(f"Reading the newest run, {source}.", file=sys.stderr)
    return [*words, f"source={quoted(source)}"]


def precheck(config: dict[str, Any]) -> Settings | None:
    """Refuse a bad setting before the command's imports, which take seconds."""
    configure_jax()
    if "system" not in config:
        return None
    with hiding(config.get("variables", {})), _in_project(config):
        return read_settings(
            {key: value for key, value in config.items() if key in Settings.model_fields}, outline
        )


def execute(command: str, config: dict[str, Any]) -> Status:
    settings = precheck(config)
    own = {key: value for key, value in config.items() if key != "basis" and (settings or key != "variables")}
    if settings and settings.references and settings.resume and settings.out and _holds_values(settings.out):
        own |= {"references": (), "environment": ()}
    with hiding(config.get("variables", {})):
        if settings and "basis" in config:
            config["basis"].announce(settings)
        with _in_project(config):
            status: Status = importlib.import_module(f"falsify.commands.{command}").execute(own)
    return status


def _holds_values(out: Path) -> bool:
    """Whether a run there has values where today's settings have variables. It is compared by those values."""
    return holds_run(out) and "${oc.env:" not in str(RunFolder(out).read_config())


def _in_project(config: dict[str, Any]) -> Any:
    """The project's files name their paths from its folder, and so may its code."""
    project = config["basis"].project if "basis" in config else None
    return chdir(project) if project else nullcontext()


def _resuming(command: str, words: Sequence[str]) -> dict[str, Any]:
    """`out` defaults to the newest run, and words that describe no run stand for the one that is there."""
    described = {key.partition(".")[0] for key in given(words)} - {*FREE_KEYS, "out", "resume", "report"}
    if given(words).get("config") == "null":
        described.remove("config")
    named = given_path(words, "out")
    if named and "${" in named:
        return configure(command, with_project_file(words))
    out = Path(named).expanduser() if named else newest_run("out", command)
    if sweep := read_sweep(out):
        again = shlex.quote(f"out={out}")
        raise InputError(f"{out} holds a sweep. Run `{sweep['typed']}` again with {again} resume=true.")
    if not holds_run(out):
        print(f"There is nothing to resume in {out}, so the run starts afresh.", file=sys.stderr)
        return configure(command, with_project_file(words))
    print(f"Resuming {out}.", file=sys.stderr)
    words = [*words, f"out={quoted(out)}"]
    if described:
        return configure(command, with_project_file(words))
    return compose_again(out, words, "config", True, {}, resuming=True)
