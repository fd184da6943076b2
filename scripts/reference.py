"""Prints the manual's reference, from the classes of the settings."""

import inspect
from collections.abc import Iterator

from falsify.cli.help import COMMANDS, shown
from falsify.commands.settings import OPTIONS, ConfigFile, StoredRun
from falsify.core.nested import leaves
from falsify.core.options import GROUPS, built_in
from falsify.core.section import Section, SystemChoice
from falsify.core.settings import Settings
from falsify.simulators.settings import BlackBoxConfig

INTRODUCTION = """\
# Reference of the settings

`scripts/reference` writes this page from the code. `falsify COMMAND --help` prints the same, and so does
`falsify run system=lqr --help` for one option. A default of `???` means that you must give a value. Where a
system lists the options that it takes, the first is its default.
"""


def table(*sections: type[Section], group: str = "", known: frozenset[str] = frozenset()) -> str:
    rows = [row for section in sections for row in section.described(*filter(None, [group]))]
    lines = [f"`{key}`|`{shown(default)}`|{text}\n" for key, default, text in rows if key not in known]
    return "".join(["Key|Default|Meaning\n-|-|-\n", *lines]) if lines else ""


def fitting(system: type[SystemChoice]) -> str:
    """The options that fit a system, and its defaults for other settings."""
    sentences = [
        f"With `ev={ev}` it takes `prior={','.join(priors)}`." for ev, priors in system.priors.items()
    ]
    if system.controllers:
        sentences.insert(0, f"It takes `controller={','.join(system.controllers)}`.")
    if defaults := [f"`{'.'.join(keys)}={shown(value)}`" for keys, value in leaves(system.run_defaults)]:
        sentences.append(f"It sets {', '.join(defaults)}.")
    return " ".join(sentences)


def parts() -> Iterator[str]:
    yield INTRODUCTION
    yield "## `falsify run` and `falsify estimate`\n"
    yield table(ConfigFile, Settings)
    yield "## Commands that start from a run\n"
    yield "`suite`, `replay`, `repair` and `deploy` take these, and any setting of the run.\n"
    yield table(StoredRun)
    for command, options in OPTIONS.items():
        yield f"## `falsify {command}`\n\n{COMMANDS[command].summary}\n"
        yield table(options)
    yield "## All black-box systems\n"
    yield "`function`, `simulator`, `program`, `gymnasium` and `fmu` all have these settings."
    yield fitting(BlackBoxConfig).replace("it takes", "each takes") + "\n"
    yield table(BlackBoxConfig, group="system")
    common = frozenset(key for key, _, _ in BlackBoxConfig.described("system"))
    for group in GROUPS:
        for name, option in built_in(group).items():
            text, black_box = inspect.cleandoc(option.__doc__ or ""), issubclass(option, BlackBoxConfig)
            if issubclass(option, SystemChoice) and not black_box:
                text += f" {fitting(option)}"
            yield f"## `{group}={name}`\n\n{text}\n"
            yield table(option, group=group, known=common if black_box else frozenset())


if __name__ == "__main__":
    print("\n".join(filter(None, parts())), end="")
