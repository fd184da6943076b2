"""The `falsify` command. Heavy imports wait until a command runs, so that help is instant."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence

from falsify import __version__
from falsify.cli.help import COMMANDS, command_help, overview
from falsify.commands.status import Status, guarded
from falsify.core.errors import InputError

FULL_COLLECTION_THRESHOLD = 100
"""In place of Python's 10, with which the libraries' half a million objects are looked through again and again as they
are imported. Young objects keep Python's thresholds, since a simulator's garbage may hold large arrays."""


def main(arguments: Sequence[str] | None = None) -> int:
    # A scheduler's SIGTERM ends a run as Ctrl-C does: with its results saved.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if arguments is None:  # The process is the command's own.
        gc.set_threshold(*gc.get_threshold()[:2], FULL_COLLECTION_THRESHOLD)
    words = list(sys.argv[1:] if arguments is None else arguments)
    return guarded(lambda: _dispatch(words)).code


def _dispatch(words: list[str]) -> Status:
    if words[:1] == ["--complete"] or words == ["--completion"]:
        from falsify.cli import completion

        # Bash adds the command, the word to complete and the one before it.
        lines = completion.complete("".join(words[2:3])) if words[0] == "--complete" else [completion.SCRIPT]
        sys.stdout.writelines(f"{line}\n" for line in lines)
        return Status.DONE
    flags, rest = _parse(words)
    command, *overrides = rest or [""]
    if flags.version:
        print(f"falsify {__version__}")
    elif not words or command == "help" or flags.help:
        if command == "help" and overrides:
            command, *overrides = overrides
        print(command_help(command, overrides) if command in COMMANDS else overview())
    elif command not in COMMANDS:
        problem = f"Unknown command '{command}'" if command else "No command given"
        raise InputError(f"{problem}. Choose from: {', '.join(COMMANDS)}.")
    elif unknown := [word for word in overrides if word.startswith("-")]:
        raise InputError(
            f"Unknown option {unknown[0]}. Settings are key=value: see `falsify {command} --help`."
        )
    else:
        from falsify.api.launch import launch, one_job
        from falsify.api.sweep import sweep

        if not flags.cfg:
            return (sweep if flags.multirun else launch)(command, overrides).ending or Status.DONE
        print(one_job(command, overrides).as_yaml())
    return Status.DONE


def _parse(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """The flags, which may stand anywhere, and the other words."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for names in (["--help", "-h"], ["--version"], ["--resolve"]):  # The settings are always shown resolved.
        parser.add_argument(*names, action="store_true")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--multirun", "-m", action="store_true")
    mode.add_argument("--cfg", "-c", choices=["job"])
    try:
        return parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise InputError(f"{error}.") from error
