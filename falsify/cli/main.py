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
from falsify.execution.imports import Imports

NEW_OBJECTS = 50_000
"""Between garbage collections. The libraries make half a million that all stay, and with Python's usual threshold
looking through them again and again takes half a second."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Without arguments it is the process's own command, and nothing else runs there."""
    # A scheduler's SIGTERM ends a run as Ctrl-C does: with its results saved.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if arguments is not None:
        return guarded(lambda: _dispatch(list(arguments))).code
    gc.set_threshold(NEW_OBJECTS)
    status = guarded(lambda: _dispatch(sys.argv[1:]))
    # As it exits, Python would take most of a second to free the libraries' objects one by one. It leaves frozen ones
    # to the system. A user's code may rely on that last collection to close its files.
    if not Imports.has_loaded:
        gc.freeze()
    return status.code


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
