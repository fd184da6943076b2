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
    return guarded(lambda: _dispatch(words)).code


def _dispatch(words: list[str]) -> Status:
    if words[:1] == ["--complete"] or words == ["--completion"]:
        from falsify.cli import completion

        # Bash adds the command, the word to complete and the one before it.
        lines = completion.complete("".join(words[2:3])) if words[0] == "--complete" else [completion.SCRIPT]
        sys.stdout.writelines(f"{line}\n" for line in lines)
        return Status.DONE
    shown, package = _take(words, "--cfg", "-c"), _take(words, "--package", "-p")
    flags = [word for word in words if word.startswith("-")]
    command, *overrides = [word for word in words if not word.startswith("-")] or [""]
    if "--version" in flags:
        print(f"falsify {__version__}")
        return Status.DONE
    if not words or command == "help" or {"-h", "--help"} & set(flags):
        if command == "help" and overrides:
            command, *overrides = overrides
        print(command_help(command, overrides) if command in COMMANDS else overview())
        return Status.DONE
    if command not in COMMANDS:
        problem = f"Unknown command '{command}'" if command else "No command given"
        raise InputError(f"{problem}. Choose from: {', '.join(COMMANDS)}.")
    for flag in flags:
        if flag not in ("-m", "--multirun") and not (shown and flag == "--resolve"):
            raise InputError(
                f"Unknown option {flag}. Settings are key=value: see `falsify {command} --help`."
            )

    if shown is not None or package is not None:
        if shown != "job" or {"-m", "--multirun"} & set(flags):
            raise InputError("`--cfg job` prints the settings of one job. Write it so, without -m.")
        from falsify.api.launch import one_job

        print(one_job(command, overrides).as_yaml(package))
        return Status.DONE
    from falsify.api.launch import launch
    from falsify.api.sweep import sweep

    return (sweep if flags else launch)(command, overrides).ending or Status.DONE


def _take(words: list[str], *names: str) -> str | None:
    """Remove an option that has a value from the words, and return that value."""
    for index, word in enumerate(words):
        name, joined, value = word.partition("=")
        if name in names:
            value = value if joined else "".join(words[index + 1 : index + 2])
            del words[index : index + (1 if joined else 2)]
            return value
    return None
