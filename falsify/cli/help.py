"""The text of `--help`."""

from importlib.resources import files
from typing import NamedTuple


class Command(NamedTuple):
    summary: str
    examples: tuple[str, ...]


COMMANDS = {
    "run": Command(
        "Search for failures and write a run folder.",
        (
            "falsify run system=mppi sampler=ula2",
            "falsify run system=mppi system.track=my_centerline.csv ev.count=3 budget=500",
            "falsify run -m system=lqr sampler=random,ula1,ula2 'seed=range(3)'",
            "falsify run config=outputs/EARLIER_RUN/config.yaml seed=1",
        ),
    ),
    "estimate": Command(
        "Estimate the probability of failure under the prior, with a 95% interval.",
        (
            "falsify estimate system=lqr budget=20000",
            "falsify estimate config=falsify.yaml budget=20000",
        ),
    ),
    "init": Command(
        "Write a small project for your own system: model.py and falsify.yaml.",
        (),
    ),
}
"""Each is the module of its name in `falsify.commands`, whose `execute` takes the composed config."""


def choices(group: str) -> list[str]:
    names = (entry.name for entry in (files("falsify.conf") / group).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def overview() -> str:
    commands = "\n".join(f"  {name:<10}{command.summary}" for name, command in COMMANDS.items())
    return f"""\
Find the scenarios in which an autonomous system's controller fails.

Usage: falsify COMMAND [-m] [key=value ...]

Commands:
{commands}

`falsify COMMAND --help` lists a command's choices and settings.

Exit status: 0 done, 1 a gate tripped, 2 bad input, 3 the simulator erred, 130 interrupted."""


def command_help(name: str) -> str:
    command = COMMANDS[name]
    if name == "init":
        return f"{command.summary}\n\nUsage: falsify init [out=DIR]"
    groups = ("system", "controller", "ev", "prior", "sampler")
    options = "\n".join(f"  {group + '=':<13}{', '.join(choices(group))}" for group in groups)
    root = (files("falsify.conf") / "config.yaml").read_text(encoding="utf-8")
    settings = root[root.index("\nconfig:") : root.index("\nhydra:")].strip("\n").replace("\n", "\n  ")
    examples = "\n  ".join(command.examples)
    return f"""\
{command.summary}

Usage: falsify {name} [-m] [key=value ...]

Choices (each brings settings of its own, such as sampler.chains):
{options}

Settings:
  {settings}

-m sweeps over values separated by commas, with a folder for each job.

Examples:
  {examples}"""
