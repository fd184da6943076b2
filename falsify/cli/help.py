"""The text of `--help`. The overview imports nothing, so that it is instant."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class Command(NamedTuple):
    summary: str
    examples: tuple[str, ...]


COMMANDS = {
    "run": Command(
        "Search for failures and write a run folder.",
        (
            "falsify run system=mppi sampler=ula2",
            "falsify run system=mppi system.track=my_centerline.csv ev.count=3 budget=500",
            "falsify run system=mppi ev.count=0 'disturbances.action_delay=[0,0.2]'",
            "falsify run -m system=lqr sampler=random,ula1,ula2 'seed=range(3)'",
            "falsify run config=outputs/EARLIER_RUN/config.yaml seed=1",
            "falsify run out=outputs/EARLIER_RUN resume=true budget=5000",
        ),
    ),
    "lap": Command(
        "Drive a controller round the empty track from rest: its lap time, a picture, and each incident.",
        (
            "falsify lap controller=drivers.py:GapFollower system.track=map.yaml",
            "falsify lap system.start=raceline.csv laps=2 disturbances.action_delay=0.05",
        ),
    ),
    "explain": Command(
        "Find the causes of a run's failures by experiment, and a region in which the system is safe.",
        ("falsify explain", "falsify explain source=outputs/RUN budget=5000"),
    ),
    "diff": Command(
        "Run two versions on the same scenarios, and say which requirements got better or worse.",
        (
            "falsify diff old=../main new=. budget=500",
            "falsify diff old=outputs/EARLIER_RUN new=falsify.yaml",
        ),
    ),
    "check": Command(
        "Judge logged traces by the requirements, with no simulator, and write JUnit XML.",
        (
            "falsify check logs=drives",
            "falsify check logs=drive.csv 'system.requirements={clear:\"always gap > 2\"}'",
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
    ),
    "replay": Command(
        "Simulate stored failures again on today's code, and write JUnit XML.",
        (
            "falsify replay source=outputs/EARLIER_RUN 'ids=[12]'",
            "falsify replay source=outputs/EARLIER_RUN controller.samples=512",
            "falsify replay source=tests/suite baseline=tests/baseline.csv fail_on=new",
        ),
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
    ),
    "drive": Command(
        "Drive exports in your installed F1Tenth gym, with its lidar, and score each.",
        ("falsify drive source=exports", "falsify drive source=exports/failure_12 controller=mine.py:Racer"),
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
    ),
    "ask": Command(
        "Print scenarios for you to run, one line of JSON each. A new study takes the settings of `run`.",
        ("falsify ask count=4", "falsify ask out=track 'system.inputs={speed:[5,30]}'"),
    ),
    "tell": Command(
        "Give a study the result of a scenario that you ran.",
        (
            "falsify tell id=3 cost=-0.2",
            "falsify tell id=4 log=drive.csv",
            "falsify tell input.speed=28 cost=0.4",
        ),
    ),
    "study": Command(
        "List a study's open trials, and draw its report.",
        ("falsify study", "falsify study out=track gate=true"),
    ),
    "init": Command(
        "Write a small project for your own system, or for a trained policy.",
        ("falsify init out=my_project", "falsify init env=Hopper-v5 policy=hopper.zip"),
    ),
}


def overview() -> str:
    commands = "\n".join(f"  {name:<10}{command.summary}" for name, command in COMMANDS.items())
    return f"""\
Find the scenarios in which an autonomous system's controller fails.

Usage: falsify COMMAND [-m] [key=value ...]

Commands:
{commands}

`falsify COMMAND --help` lists a command's choices and settings.
For completion in bash, add to ~/.bashrc: eval "$(falsify --completion)"

Exit status: 0 done, 1 a failure at the gate, 2 bad input, 3 an error or no verdict, 130 interrupted."""


def choices(group: str) -> list[str]:
    from falsify.core.options import built_in, installed

    return sorted({*built_in(group), *installed(group)})


def disturbances(system: str) -> Mapping[str, Any]:
    """The kinds that a built-in system takes, by their keys."""
    from falsify.core.options import built_in

    kinds = getattr(built_in("system").get(system), "disturbable", {})
    return {f"disturbances.{name}": kind for name, kind in kinds.items()}


def command_help(name: str, overrides: Sequence[str] = ()) -> str:
    """Also the settings of the options that `overrides` choose."""
    from falsify.commands.settings import OF_A_RUN, OF_TODAY, SEARCHES, UNSWEPT, sections
    from falsify.core.options import GROUPS, built_in
    from falsify.core.settings import Settings

    command, sweeps = COMMANDS[name], name not in UNSWEPT
    parts = [command.summary, f"Usage: falsify {name}{' [-m]' if sweeps else ''} [key=value ...]"]
    if name in SEARCHES:
        options = "\n".join(f"  {group + '=':<13}{', '.join(choices(group))}" for group in GROUPS)
        hint = f"Each brings settings of its own: see `falsify {name} system=lqr sampler=ula2 --help`."
        parts.append(f"Choices:\n{options}\n  {hint}\n  Your own class is chosen as in sampler=my.py:Mine.")
    own = [section for section in sections(name) if section is not Settings or name in SEARCHES]
    parts.append(f"Settings:\n{_lines(row for section in own for row in section.described())}")
    for group, _, option in (text.partition("=") for text in overrides):
        if group in GROUPS and option in built_in(group):
            parts.append(f"Settings of {group}={option}:\n{_lines(built_in(group)[option].described(group))}")
        if group == "system" and (kinds := disturbances(option)):
            listed = "\n".join(f"  {key}  # {kind.help}" for key, kind in kinds.items())
            parts.append(f"Its disturbances, each a number or a range such as [0,0.1]:\n{listed}")
    if name == "lap":
        parts.append(
            "It takes `out`, `seed`, `report`, `disturbances`, and the settings of system=mppi and its controller."
        )
    if name in OF_A_RUN:
        origin = "read from today's project files" if name in OF_TODAY else "as stored with the run"
        parts.append(f"All else is {origin}, unless you override it: controller.KEY=VALUE.")
    parts.append("--cfg job prints the settings that would be used, and runs nothing.")
    if sweeps:
        parts.append("-m sweeps over values separated by commas, with a folder for each job.")
    return "\n\n".join([*parts, "\n  ".join(["Examples:", *command.examples])])


def shown(default: Any) -> str:
    """As a file of settings would have it."""
    return json.dumps(default).replace('"', "")


def _lines(rows: Iterable[tuple[str, Any, str]]) -> str:
    return "\n".join(f"  {key}: {shown(default)}  # {text}" for key, default, text in rows)
