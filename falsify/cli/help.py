"""The text of `--help`."""

import re
from collections.abc import Sequence
from importlib.resources import files
from textwrap import indent
from typing import NamedTuple


class Command(NamedTuple):
    summary: str
    examples: tuple[str, ...]
    stored: bool = False
    """Whether it starts from the settings of the run that `source` names: see `falsify.commands.source`."""
    today: bool = False
    """Whether it then reads the files that those came from, as they are today."""


COMMANDS = {
    "run": Command(
        "Search for failures and write a run folder.",
        (
            "falsify run system=mppi sampler=ula2",
            "falsify run system=mppi system.track=my_centerline.csv ev.count=3 budget=500",
            "falsify run -m system=lqr sampler=random,ula1,ula2 'seed=range(3)'",
            "falsify run config=outputs/EARLIER_RUN/config.yaml seed=1",
            "falsify run out=outputs/EARLIER_RUN resume=true budget=5000",
        ),
    ),
    "compare": Command(
        "Compare the runs below a folder: means over seeds with intervals, and discovery curves.",
        ("falsify compare source=outputs", "falsify compare 'source=[before,after]' out=comparison"),
    ),
    "suite": Command(
        "Save some of a run's failures as a regression suite that is fit to commit.",
        (
            "falsify suite out=tests/suite",
            "falsify suite source=outputs/EARLIER_RUN count=20 out=tests/suite",
        ),
        stored=True,
    ),
    "replay": Command(
        "Simulate stored failures again on today's code, and write JUnit XML.",
        (
            "falsify replay source=outputs/EARLIER_RUN 'ids=[12]'",
            "falsify replay source=outputs/EARLIER_RUN controller.samples=512",
            "falsify replay source=tests/suite baseline=tests/baseline.csv fail_on=new",
        ),
        stored=True,
        today=True,
    ),
    "estimate": Command(
        "Estimate the probability of failure under the prior, with a 95% interval.",
        (
            "falsify estimate system=lqr budget=20000",
            "falsify estimate config=falsify.yaml budget=20000",
        ),
    ),
    "deploy": Command(
        "Export failures, each with a control that passes, for F1Tenth, AutoRally or OpenSCENARIO.",
        (
            "falsify deploy source=outputs/RUN target=f1tenth count=10",
            "falsify deploy target=f1tenth 'floor=[12,8]' select=worst",
            "falsify deploy target=autorally 'ids=[12,40]'",
        ),
        stored=True,
    ),
    "score": Command(
        "Score a logged drive of an exported scenario, and draw it over the prediction.",
        ("falsify score source=exports/failure_12 log=drive.csv",),
    ),
    "repair": Command(
        "Tune the controller against a run's failures, and compare before and after on fresh scenarios.",
        (
            "falsify repair",
            "falsify repair source=outputs/RUN 'tune.margin=[0.3,1.5]' 'tune.crash_weight=[10,300]' keep.speed=-2%",
            "falsify repair system.kwargs.gain=2.0 'tune.gain=[0.5,8]' keep.trip_time=+5%",
        ),
        stored=True,
        today=True,
    ),
    "init": Command(
        "Write a small project for your own system: model.py and falsify.yaml.",
        (),
    ),
}
"""Each is the module of its name in `falsify.commands`, whose `execute` takes the composed config."""

SEARCHES = ("run", "estimate")
"""The commands that record a search, which can be resumed and compared."""
GROUP_NAMES = ("system", "controller", "ev", "prior", "sampler")


def root_config(command: str) -> str:
    """A command with keys of its own has a root config of its name."""
    return command if (files("falsify.conf") / f"{command}.yaml").is_file() else "config"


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
For completion in bash, add to ~/.bashrc: eval "$(falsify --completion)"

Exit status: 0 done, 1 a gate tripped, 2 bad input, 3 the simulator erred, 130 interrupted."""


def own_settings(command: str) -> str:
    """The YAML of the command's keys, with its comments."""
    text = (files("falsify.conf") / f"{root_config(command)}.yaml").read_text(encoding="utf-8")
    return (
        "out: null" if command == "init" else text.partition("\n\n")[2].partition("\nhydra:")[0].strip("\n")
    )


def command_help(name: str, words: Sequence[str] = ()) -> str:
    """Also the settings of the options that `words` choose."""
    command, sweeps = COMMANDS[name], name != "compare"
    if name == "init":
        return (
            f"{command.summary}\n\nUsage: falsify init [out=DIR]\n\nExample:\n  falsify init out=my_project"
        )
    parts = [command.summary, f"Usage: falsify {name}{' [-m]' * sweeps} [key=value ...]"]
    if root_config(name) == "config":
        options = "\n".join(f"  {group + '=':<13}{', '.join(choices(group))}" for group in GROUP_NAMES)
        hint = f"Each brings settings of its own: see `falsify {name} system=lqr sampler=ula2 --help`."
        parts.append(f"Choices:\n{options}\n  {hint}")
    parts.append(f"Settings:\n{indent(own_settings(name), '  ')}")
    for group, _, option in (word.partition("=") for word in words):
        if group in GROUP_NAMES and option in choices(group):
            parts.append(f"Settings of {group}={option}:\n{indent(_option_settings(group, option), '  ')}")
    if command.today:
        parts.append(
            "All else is read from the project's files as they are today, unless you override it: "
            "controller.KEY=VALUE.\nconfig=null uses the settings stored with the source."
        )
    elif command.stored:
        parts.append(
            "All else is as in the source's config.yaml, unless you override it: controller.KEY=VALUE."
        )
    parts.append("--cfg job prints the settings that would be used, and runs nothing.")
    if sweeps:
        parts.append("-m sweeps over values separated by commas, with a folder for each job.")
    return "\n\n".join([*parts, "\n  ".join(["Examples:", *command.examples])])


def _option_settings(group: str, option: str) -> str:
    """Its YAML and that of the files it builds on, with the keys as the command line has them."""
    text = (files("falsify.conf") / group / f"{option}.yaml").read_text(encoding="utf-8")
    lines, sections, top = [], list[str](), "" if "@package _global_" in text else f"{group}."
    for line in text.splitlines():
        key, _, value = line.strip().partition(":")
        if part := re.fullmatch(r"  - ([a-z][\w/]*)", line):
            lines += _option_settings(group, part[1]).splitlines()
        elif key.isidentifier() and key != "name":
            sections = [*sections[: (len(line) - len(line.lstrip())) // 2], key]
            # A mapping's own line is shown only for its comment.
            if value.partition("#")[0].strip():
                lines.append(f"{top}{'.'.join(sections)}:{value}")
            elif value and len(sections) > 1:
                lines.append(value.strip())
    return "\n".join({line.partition(":")[0]: line for line in lines}.values())
