"""The `falsify` command. Heavy imports wait until a command runs, so that help is instant."""

import signal
import sys
from collections.abc import Sequence

from falsify import __version__
from falsify.cli.help import COMMANDS, command_help, overview
from falsify.commands.status import Status, guarded
from falsify.core.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    # A scheduler's SIGTERM ends a run as Ctrl-C does: with its results saved.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return int(guarded(lambda: _dispatch(words)))


def _dispatch(words: list[str]) -> Status:
    flags = [word for word in words if word.startswith("-")]
    command, *overrides = [word for word in words if not word.startswith("-")] or [""]
    if "--version" in flags:
        print(f"falsify {__version__}")
        return Status.DONE
    if not words or command == "help" or {"-h", "--help"} & set(flags):
        print(command_help(command) if command in COMMANDS else overview())
        return Status.DONE
    if command not in COMMANDS:
        problem = f"Unknown command '{command}'" if command else "No command given"
        raise InputError(f"{problem}. Choose from: {', '.join(COMMANDS)}.")
    for flag in flags:
        if flag not in ("-m", "--multirun"):
            raise InputError(
                f"Unknown option {flag}. Settings are key=value: see `falsify {command} --help`."
            )

    from falsify.cli.launch import launch

    return launch(command, overrides, sweep=bool(flags))
