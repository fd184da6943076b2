"""From a command's words to its config, and from that to its exit status."""

import importlib
import shlex
import sys
from collections.abc import Sequence
from contextlib import chdir, nullcontext, redirect_stderr, redirect_stdout
from copy import deepcopy
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from omegaconf import OmegaConf

from falsify.cli.compose import compose
from falsify.cli.help import COMMANDS, SEARCHES, root_config
from falsify.cli.options import OPTIONS
from falsify.cli.outline import outline
from falsify.cli.project import with_project_file
from falsify.cli.today import compose_again
from falsify.cli.tree import ABSENT, get, put
from falsify.cli.words import given, given_path, quoted, with_out
from falsify.commands.assemble import read_settings
from falsify.commands.source import as_found, locate, newest_run
from falsify.commands.status import Status
from falsify.core.environment import escaped, hiding, mapped, unescaped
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


def configure(command: str, words: Sequence[str]) -> dict[str, Any]:
    if not COMMANDS[command].stored:
        return compose(words, root_config(command))
    if "resume" in given(words):
        raise InputError(f"`falsify {command}` cannot resume. Run it again, with a new out=DIR.")
    source = locate(given_path(with_source(words), "source"))
    words = [*words, f"source={quoted(source)}"]
    return compose_again(source, words, root_config(command), COMMANDS[command].today)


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
    if command == "replay" and config["basis"].unplaced:
        _refuse_doubtful_pass(config)
    return _execute(command, config)


def _refuse_doubtful_pass(config: dict[str, Any]) -> None:
    """A replay must not pass only because a setting that was typed for the run is taken for a deleted one."""
    basis, as_stored = config["basis"], deepcopy(config)
    for keys in basis.unplaced:
        put(as_stored, keys, mapped(get(basis.stored, keys), unescaped))
    listed = ", ".join(".".join(keys) for keys in basis.unplaced)
    print(f"Checking whether the stored {listed} would change the result.", file=sys.stderr)
    if _trial(as_stored) == Status.GATE and _trial(config) == Status.DONE:
        raise InputError(
            f"{config['source']} fails with its stored {listed}, and passes with {basis.files[0]}, which leaves "
            "that out. If it still holds, write it there or type it here. If you removed it, add "
            f"{_word_for(Path(basis.files[0]))}."
        )


def _word_for(file: Path) -> str:
    return f"system={file.stem}" if file.parent == OPTIONS / "system" else f"config={file}"


def _trial(config: dict[str, Any]) -> Status:
    """The status of a replay that leaves no output."""
    with TemporaryDirectory() as out, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        try:
            return _execute("replay", config | {"out": out})
        except InputError:
            return Status.BAD_INPUT


def _execute(command: str, config: dict[str, Any]) -> Status:
    settings = precheck(config)
    own = {key: value for key, value in config.items() if key != "basis" and (settings or key != "variables")}
    if settings and settings.references and settings.resume and settings.out and _holds_values(settings.out):
        own |= {"references": (), "environment": ()}
    with hiding(config.get("variables", {})):
        if settings and "basis" in config:
            # A suite stores what its run had guessed of a map. Leaving that open today changes nothing.
            suite = Path(config.get("source", ""), "suite.json")
            pinned = suite.is_file() and "direction" in config["basis"].stored.get("system", {})
            config["basis"].announce(as_found(settings, RunFolder(suite.parent)) if pinned else settings)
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
    return compose_again(out, words, "config", True, resuming=True)
