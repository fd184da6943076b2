"""What the terminal says of causes."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from falsify.report.terminal import say

NO_SIMULATOR = "falsify cannot simulate this system"
EXAMPLES = Path("causes")
"""In a run's folder: the suite that holds each cause's smallest example."""


def replay_command(suite: Path, number: int) -> str:
    return shlex.join(["falsify", "replay", f"source={suite}", f"ids=[{number}]"])


def accounts_for(cause: Mapping[str, Any], explanation: Mapping[str, Any]) -> str:
    count, total = cause["failures"], explanation["failures_by_requirement"][cause["requirement"]]
    least = "at least " if explanation["unexamined"] and count < total else ""
    return f"It accounts for {least}{count:,} of {total:,} such failures."


def remarks(explanation: Mapping[str, Any]) -> list[str]:
    """What the causes leave open, in sentences."""
    if skipped := explanation.get("skipped"):
        advice = "" if skipped == NO_SIMULATOR else " `falsify explain` finds them."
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
    if not total:
        lines.append("The run has no failures to explain.")
    elif count := explanation["unexplained"]:
        unexamined = explanation["unexamined"]
        more = f" {unexamined:,} of them were not examined: give `falsify explain` a larger budget."
        lines.append(f"{count:,} of {total:,} failures remain unexplained.{more if unexamined else ''}")
    else:
        lines.append("No failure remains unexplained.")
    return lines


def show_causes(explanation: Mapping[str, Any], suite: Path) -> None:
    """`suite` is the folder that holds the smallest examples."""
    for cause in explanation["causes"]:
        say(cause["sentence"], "bold")
        say(f"  {accounts_for(cause, explanation)} To repeat it: {replay_command(suite, cause['id'])}")
    for line in remarks(explanation):
        say(line)


def show_explanation(explanation: Mapping[str, Any], folder: Path) -> None:
    show_causes(explanation, folder)
    if envelope := explanation["envelope"]:
        say(envelope["sentence"], "bold")
        for line in envelope["not_tested"]:
            say(f"  {line}", "dim")
    say(f"Saved explain.json in {folder}, after {explanation['simulations']:,} simulations.")
