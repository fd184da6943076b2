"""`falsify lap`: whether a controller laps the empty track from rest, how fast, and what stops it."""

from contextlib import closing
from typing import Any

from falsify.cases.racing import lap_report
from falsify.cases.racing.settings import RaceConfig
from falsify.cases.racing.stints import MOST_INCIDENTS
from falsify.cases.racing.system import Race
from falsify.commands import results
from falsify.commands.gating import exit_status
from falsify.commands.settings import LapOptions
from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.export.templates import render
from falsify.report.terminal import activity, console, plain_table, short_path
from falsify.requirements.gate import Decision, Gate
from falsify.store.run_folder import FORMAT, RunFolder, hidden_in, require_unused

HEADER = ["Time [s]", "Place", "Speed [m/s]", "What happened"]
AFTER = (
    f"After a crash or a stall the car sets off again further on, from rest, up to {MOST_INCIDENTS} times."
)


def lap(settings: Settings, options: LapOptions) -> results.Lap:
    if not isinstance(settings.system, RaceConfig):
        raise InputError(f"`falsify lap` is for system=mppi, and system={settings.system.name} has no track.")
    require_unused(settings.out)
    with activity("Driving"), closing(Race(settings.model_copy(update={"workers": 1}))) as race:
        stints = race.drive(options.laps)
    summary = {"format": FORMAT} | lap_report.summary_of(race, stints, options.laps)
    summary |= {"system": race.track_facts(), "disturbances": _applied(race)}

    folder = RunFolder.create(settings.out, "lap", settings.stored())
    folder.write_json("lap.json", summary)
    folder.write_table("lap.csv", lap_report.COLUMNS, lap_report.table_of(race, stints))
    summary = hidden_in(summary)
    incidents = [
        [f"{x['time']:.2f}", x["place"], f"{x['speed']:.1f}", x["what"]] for x in summary["incidents"]
    ]
    headline, figures, out = _headline(summary), _figures(summary), console()
    if settings.report == "full":
        from falsify.report.pictures import data_url  # Bad input should not wait for Matplotlib.

        (folder.path / "lap.png").write_bytes(
            picture := lap_report.picture_of(race, stints, summary["incidents"])
        )
        shown = {
            "headline": headline,
            "figures": figures,
            "incidents": incidents,
            "header": HEADER,
            "after": AFTER,
        }
        folder.write_text("report.html", render("cases/racing/lap.html", picture=data_url(picture), **shown))
        out.print(plain_table(["The lap", ""], figures))
        for time, place, speed, what in incidents:
            out.print(f"At {time} s, {place}, {speed} m/s: {what}", soft_wrap=True)
    out.print(headline, style="bold", soft_wrap=True)
    if settings.report == "full":
        out.print(f"Next: open {short_path(folder.path) / 'report.html'} to see the lap.", soft_wrap=True)
    decision = Decision(Gate(summary["status"]), summary["reason"], summary["errored"])
    error = next((x["what"] for x in summary["incidents"] if x["cause"] == "error"), "")
    return results.Lap(folder.path, exit_status(decision, gated=True), summary=summary, error=error)


def _applied(race: Race) -> dict[str, Any]:
    """A range has its nominal value, and no opponent takes part."""
    if not race.disturbances:
        return {}
    inputs = race.disturbances.inputs.inputs
    return {x.name: x.variable.nominal for x in inputs if not x.name.startswith("opponent")}


def _headline(summary: dict[str, Any]) -> str:
    times, count = summary["lap_times"], len(summary["incidents"])
    incidents = f"{count} incident{'s' * (count > 1)}"
    if not summary["lapped"]:
        return f"It does not lap{' again' * bool(times)}: {incidents}."
    listed = ", then ".join(f"{time:.2f} s" for time in times)
    return f"It laps from rest in {listed}{f', with {incidents}' * bool(count)}."


def _figures(summary: dict[str, Any]) -> list[list[str]]:
    clearance = summary["least_clearance"]
    figures = {
        "top_speed": f"{summary['top_speed']:.1f} m/s",
        "least_clearance": "none" if clearance is None else f"{clearance:z.2f} m",
        "start": "x={:.2f}, y={:.2f}, heading={:.2f}".format(*summary["start"]),
        **summary["system"],
        "lap_length": f"{summary['system']['lap_length']:.1f} m",
    }
    if given := summary["disturbances"]:
        figures["disturbances"] = ", ".join(f"{name}={value}" for name, value in given.items())
    return [[name.replace("_", " ").capitalize(), str(value)] for name, value in figures.items()]
