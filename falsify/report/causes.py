"""What the terminal and the pages say of causes."""

import shlex
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from falsify.report import tables
from falsify.report.terminal import say, short_path, show_figures

NO_SIMULATOR = "falsify cannot simulate this system"
EXAMPLES = Path("causes")
"""In a run's folder: the suite that holds each cause's smallest example."""
MOST_LEVELS = 8
"""A signal that takes more values in turn is described, and not listed."""


def replay_command(suite: Path, number: int) -> str:
    return shlex.join(["falsify", "replay", f"source={suite}", f"ids=[{number}]"])


def accounts_for(cause: Mapping[str, Any], explanation: Mapping[str, Any]) -> str:
    count, total = cause["failures"], explanation["failures_by_requirement"][cause["requirement"]]
    least = "at least " if explanation["unexamined"] and count < total else ""
    return f"It accounts for {least}{count:,} of {total:,} such failures."


def example_table(cause: Mapping[str, Any], explanation: Mapping[str, Any]) -> tables.Table:
    """Where the smallest example is not nominal. Obstacles have no nominal place, and the sentence gives theirs."""
    nominal = explanation["nominal"]
    rows = [
        [name, _value(value), _value(nominal[name])]
        for name, value in cause["minimal"].items()
        if name in nominal and value != nominal[name]
    ]
    return ["Input", "Smallest example" if cause["least"] else "Example", "Nominal"], rows


def _value(value: Any) -> str:
    """A signal is a list of its points, in which `50 x3` stands for three in a row."""
    if not isinstance(value, list):
        return f"{value:z.6g}" if isinstance(value, float) else str(value)
    runs = [(_value(level), len(list(same))) for level, same in groupby(value)]
    if len(runs) == 1:
        return f"{runs[0][0]} throughout"
    if len(runs) <= MOST_LEVELS:
        return f"[{', '.join(level if count == 1 else f'{level} x{count}' for level, count in runs)}]"
    if all(isinstance(level, float) for level in value):
        return f"between {min(value):.4g} and {max(value):.4g}"
    return f"one of {', '.join(dict.fromkeys(level for level, _ in runs))}"


def details(cause: Mapping[str, Any], explanation: Mapping[str, Any]) -> list[str]:
    """The sentences that follow a cause's own."""
    lines = (
        [f"Where on the lap: {cause['place']}."] if cause.get("place", "") not in cause["sentence"] else []
    )
    if alone := cause.get("alone"):
        rates = ", ".join(f"{tables.likelihood(figures)} with #{one} alone" for one, figures in alone.items())
        lines.append(f"It fails {rates}, and {tables.likelihood(cause['together'])} with both.")
    lines.append(accounts_for(cause, explanation))
    if mildest := cause.get("mildest"):
        amount = f"{mildest['input']} at {mildest['value']:.3g} {mildest['unit']}".strip()
        place = mildest["place"] and f", and failed at {mildest['place']}"
        lines.append(f"The mildest of them, id {mildest['id']}, had {amount}{place}.")
    return lines


def headline(explanation: Mapping[str, Any]) -> str:
    """Of `falsify explain`."""
    count, total = len(explanation["causes"]), explanation["failures"]
    if not total:
        return "The run has no failures to explain."
    failures = f"{total:,} {'failures' if total > 1 else 'failure'}"
    if not count:
        return f"Found no cause for the run's {failures}."
    return f"Found {count} {'causes' if count > 1 else 'cause'} of the run's {failures}."


def remarks(explanation: Mapping[str, Any], run: Path | str | None = None) -> list[str]:
    """What the causes leave open, in sentences. `run` is the folder of a run, which only looked briefly."""
    command = shlex.join(["falsify", "explain", f"source={run}"])
    if skipped := explanation.get("skipped"):
        advice = "" if skipped == NO_SIMULATOR else f" To find them: `{command}`"
        return [f"Causes were not looked for, because {skipped}.{advice}"]
    lines, total = [], explanation["failures"]
    if explanation.get("changed"):
        lines.append(
            "Today's system no longer gives the stored results. All that is said here is of today's."
        )
    if count := explanation["not_repeated"]:
        lines.append(f"{count:,} of the stored failures passed when they were simulated again.")
    if names := explanation["nominal_does_not_pass"]:
        listed = ", ".join(f"`{name}`" for name in names)
        lines.append(
            f"The nominal scenario itself does not pass {listed}. "
            "If it is not the undisturbed one, give that with `falsify explain nominal.NAME=VALUE`."
        )
    if run and (count := explanation["unexamined"]):
        left = f"left {count:,} of {total:,} failures unexamined, so there may be more"
        result = left if explanation["causes"] else "found none"
        lines.append(f"A brief look for causes {result}. To go on: `{command}`")
    elif count := explanation["unexplained"]:
        unexamined = explanation["unexamined"]
        more = f" {unexamined:,} of them were not examined before it ended. A larger budget reaches more."
        lines.append(f"{count:,} of {total:,} failures remain unexplained.{more if unexamined else ''}")
    elif total:
        lines.append("No failure remains unexplained.")
    return lines


def show_causes(explanation: Mapping[str, Any], suite: Path) -> None:
    """`suite` is the folder that holds the smallest examples."""
    for cause in explanation["causes"]:
        say(f"\nCause {cause['id']}: {cause['sentence']}", "bold")
        header, rows = example_table(cause, explanation)
        if rows:
            say(f"  {header[1]}: {', '.join(f'{name}={value}' for name, value, _ in rows)}")
        for line in details(cause, explanation):
            say(f"  {line}")
        say(f"  To repeat it: {replay_command(suite, cause['id'])}")
    if explanation["causes"]:
        say("")


def show_run(summary: Mapping[str, Any], folder: Path) -> None:
    """The verdict, then the causes, and then the figures."""
    folder = short_path(folder)
    say(tables.verdict(summary), "bold")
    if avoidable := tables.avoidability(summary):
        say(avoidable)
    if explanation := summary.get("explanation"):
        show_causes(explanation, folder / EXAMPLES)
        for line in remarks(explanation, folder):
            say(line)
    show_figures(summary, folder)


def show_explanation(explanation: Mapping[str, Any], folder: Path) -> None:
    say(headline(explanation), "bold")
    show_causes(explanation, folder)
    for line in remarks(explanation):
        say(line)
    if envelope := explanation["envelope"]:
        say(f"\nSafe envelope: {envelope['sentence']}", "bold")
        for line in envelope["not_tested"]:
            say(f"  {line}", "dim")
    say(f"\nSaved explain.json in {folder}, after {explanation['simulations']:,} simulations.")
    say(f"Next: open {folder / 'report.html'}.")
