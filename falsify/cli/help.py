"""The text of `--help`."""

from importlib.resources import files
from typing import NamedTuple


class Command(NamedTuple):
    summary: str
    examples: tuple[str, ...]
    stored: bool = False
    """Whether it starts from the settings of the run that `source` names: see `falsify.commands.source`."""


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
    "repair": Command(
        "Tune the controller against a run's failures, and compare before and after on fresh scenarios.",
        (
            "falsify repair",
            "falsify repair source=outputs/RUN 'tune.margin=[0.3,1.5]' 'tune.crash_weight=[10,300]' keep.speed=-2%",
            "falsify repair system.kwargs.gain=2.0 'tune.gain=[0.5,8]' keep.trip_time=+5%",
        ),
        stored=True,
    ),
    "init": Command(
        "Write a small project for your own system: model.py and falsify.yaml.",
        (),
    ),
}
"""Each is the module of its name in `falsify.commands`, whose `execute` takes the composed config."""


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

Exit status: 0 done, 1 a gate tripped, 2 bad input, 3 the simulator erred, 130 interrupted."""


def command_help(name: str) -> str:
    command = COMMANDS[name]
    if name == "init":
        return f"{command.summary}\n\nUsage: falsify init [out=DIR]"
    root = root_config(name)
    text = (files("falsify.conf") / f"{root}.yaml").read_text(encoding="utf-8")
    settings = text.partition("\n\n")[2].partition("\nhydra:")[0].strip("\n").replace("\n", "\n  ")
    parts = [command.summary, f"Usage: falsify {name} [-m] [key=value ...]"]
    if root == "config":
        groups = ("system", "controller", "ev", "prior", "sampler")
        options = "\n".join(f"  {group + '=':<13}{', '.join(choices(group))}" for group in groups)
        parts.append(f"Choices (each brings settings of its own, such as sampler.chains):\n{options}")
    parts.append(f"Settings:\n  {settings}")
    if command.stored:
        parts.append(
            "All else is as in the source's config.yaml, unless you override it: controller.KEY=VALUE."
        )
    parts.append("-m sweeps over values separated by commas, with a folder for each job.")
    return "\n\n".join([*parts, "\n  ".join(["Examples:", *command.examples])])
