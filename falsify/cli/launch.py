"""From a command's words to its config, and from that to its exit status."""

import importlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from falsify.cli.compose import Memo, compose, quote_paths, quoted
from falsify.cli.help import COMMANDS, SEARCHES, root_config
from falsify.cli.outline import outline
from falsify.cli.project import note_unread, with_project_file
from falsify.cli.settings_file import given, given_path
from falsify.commands.status import Status
from falsify.core.errors import InputError
from falsify.core.runtime import configure_jax
from falsify.core.settings import FREE_KEYS, Settings


def launch(command: str, words: Sequence[str]) -> Status:
    if any(key.startswith(("hydra/launcher", "hydra.launcher")) for key in given(words)):
        raise InputError("A launcher runs the jobs of a sweep. Add -m.")
    if command in SEARCHES:
        words = with_project_file(words)
        if given(words).get("resume", "").lower() == "true":
            words = _resuming(command, words)
    elif command in ("replay", "repair"):
        note_unread(words)
    return execute(command, configure(command, words))


def configure(command: str, words: Sequence[str], memo: Memo | None = None) -> dict[str, Any]:
    if not COMMANDS[command].stored:
        return compose(words, root_config(command), memo=memo)
    from falsify.commands.source import locate

    if "resume" in given(words):
        raise InputError(f"`falsify {command}` cannot resume. Run it again, with a new out=DIR.")
    source = locate(given_path(quote_paths(with_source(words)), "source"))
    return compose([*words, f"source={quoted(source)}"], root_config(command), source / "config.yaml", memo)


def with_source(words: Sequence[str]) -> list[str]:
    from falsify.commands.source import newest_run

    if given(words).get("source", "") not in ("", "null"):
        return list(words)
    source = newest_run(command="run")
    print(f"Reading the newest run, {source}.", file=sys.stderr)
    return [*words, f"source={quoted(source)}"]


def precheck(config: dict[str, Any]) -> None:
    """Refuse a bad setting before the command's imports, which take seconds."""
    configure_jax()
    if "system" in config:
        from falsify.commands.assemble import read_settings

        read_settings({key: value for key, value in config.items() if key in Settings.model_fields}, outline)


def execute(command: str, config: dict[str, Any]) -> Status:
    precheck(config)
    return importlib.import_module(f"falsify.commands.{command}").execute(config)


def _resuming(command: str, words: Sequence[str]) -> list[str]:
    """`out` defaults to the newest run, and words that describe no run stand for the one that is there."""
    from falsify.commands.source import newest_run
    from falsify.store.run_folder import SWEEP, RunFolder, holds_run

    keys, named = given(words), given_path(quote_paths(words), "out")
    out = Path(named).expanduser() if named else newest_run("out", command)
    if sweep := RunFolder(out).read_json(SWEEP):
        again = shlex.quote(f"out={out}")
        raise InputError(f"{out} holds a sweep. Run `{sweep.get('typed')}` again with {again} resume=true.")
    if not holds_run(out):
        print(f"There is nothing to resume in {out}, so the run starts afresh.", file=sys.stderr)
        return list(words)
    print(f"Resuming {out}.", file=sys.stderr)
    if {key.partition(".")[0] for key in keys} - {*FREE_KEYS, "out", "resume", "report"}:
        return [*words, f"out={quoted(out)}"]
    return [f"config={quoted(out / 'config.yaml')}", "time_limit=null", *words, f"out={quoted(out)}"]
