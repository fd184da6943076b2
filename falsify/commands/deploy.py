"""`falsify deploy`: failures as scenarios for F1Tenth, AutoRally and OpenSCENARIO players."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from falsify.analysis.modes import find_modes
from falsify.analysis.regression import require_fit
from falsify.commands.results import Deployment
from falsify.commands.source import Source
from falsify.commands.status import Status
from falsify.core.abilities import SelfPreparing
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import OUTCOME_NAMES, Evaluations
from falsify.core.settings import Settings
from falsify.export.scenario import Export
from falsify.export.scratch import INDEX, clear_abandoned, publishing
from falsify.export.settings import Request
from falsify.export.wording import chance
from falsify.report.terminal import activity, console, plain_table, progress_bar, short_path
from falsify.store.run_folder import OUTPUTS, RunFolder, make_folder, require_unused

if TYPE_CHECKING:
    from falsify.export.selection import Selection

CARS = ("f1tenth", "autorally")
TARGETS = {"mppi": CARS, "lqr": CARS, "sqp": CARS, "acc": ("openscenario",)}
SCORED = ("no_collision", "on_track", "progress", "tracking")
"""The requirements that `falsify score` can judge from a logged drive."""
_NOT_SCORED = "`falsify score` cannot judge a requirement of your own, so its failures are not exported"


def deploy(source: Source, request: Request) -> Deployment:
    settings, name = source.settings, short_path(source.folder.path)
    _clear_up(settings.out)
    _check(settings, request)
    run = source.folder.read_evaluations()
    _check_failures(run, request, name)

    from falsify.export import folders, selection, staging  # Bad input should not wait for JAX.

    with source.system() as system:
        require_fit(system, run.ev)
        modes = np.full(len(run), -1)
        modes[run.failed] = find_modes(run[run.failed], system.space).label
        candidates = _candidates(run, modes, request)
        fitting, vehicle = (
            TARGETS[settings.system.name],
            str(isinstance(system, SelfPreparing) and system.facts().get("vehicle")),
        )
        target: str = request.target or (vehicle if vehicle in fitting else fitting[0])
        _check_location(request.location or settings.out or Path.cwd(), target)
        stage = staging.build_stage(system, settings, target, request, run.ev[candidates])
        write = folders.target_writer(target, stage)
        with activity("Compiling the simulator"):
            stage.prepare(gradient=False)
        chooser = selection.Selection(stage, request, settings, run, system.space, modes)
        with progress_bar("Trying failures on the target", request.wanted) as progress:
            for done, _ in enumerate(chooser.choose(candidates), 1):
                progress(done)
    if first := next(iter(chooser.errors), ""):
        print(
            f"{len(chooser.errors):,} simulations on the target erred. The first:\n{first}", file=sys.stderr
        )
    if not chooser.chosen:
        if chooser.errors:
            return Deployment(settings.out or OUTPUTS, Status.SIMULATOR_ERRED, error=first, rows=[])
        raise InputError(
            f"Nothing to export from {name} for target={target}. {_shortfall(chooser, len(candidates))}"
        )

    heading = {
        "target": target,
        "source": str(source.folder.path.absolute()),
        "controller": _controller(settings),
    }
    exports = [
        export
        for pair in chooser.chosen
        for export in folders.exports_of(pair, stage, source_cost=run.cost[pair.id], **heading)
    ]
    existed = settings.out and settings.out.exists()
    out = RunFolder(make_folder(settings.out, f"{settings.system.name}_{target}"))
    try:
        with activity("Writing the folders"), publishing(out.path) as scratch:
            folders.write_all(scratch, request.location or out.path.absolute(), exports, write)
            rows = RunFolder(scratch).write_table(INDEX, *_index(exports, chooser.skipped))
    except BaseException:
        if not existed:
            with suppress(OSError):
                out.path.rmdir()
        raise
    _show(chooser, exports, len(candidates), out.path)
    return Deployment(out.path, Status.SIMULATOR_ERRED if first else Status.DONE, error=first, rows=rows)


def _clear_up(out: Path | None) -> None:
    """After earlier deploys that were killed. No later one returns to a folder that was made in outputs/."""
    if out:
        clear_abandoned(out)
    for folder in OUTPUTS.glob("*/"):
        if clear_abandoned(folder):
            with suppress(OSError):
                folder.rmdir()


def _check(settings: Settings, request: Request) -> None:
    system = settings.system.name
    if system not in TARGETS:
        raise InputError(
            f"system={system} has no track, path or lead car to export: `falsify deploy` takes runs of "
            f"system={', '.join(TARGETS)}. The inputs of its failures are in failures.csv."
        )
    if request.target and request.target not in TARGETS[system]:
        raise InputError(
            f"target={request.target} does not fit system={system}. Use target={' or '.join(TARGETS[system])}."
        )
    if system == "acc" and (request.floor or request.scale):
        raise InputError("Car-following tests are exported at full size. Leave out floor and scale.")
    if request.type and settings.ev.name != "static":
        raise InputError(
            f"type={request.type} is about obstacles, and this run has ev={settings.ev.name}. Leave it out."
        )
    if settings.out:
        require_unused(settings.out)


def _check_failures(run: Evaluations, request: Request, name: Path) -> None:
    for row in request.ids or ():
        if row >= len(run) or not run.failed[row]:
            what = (
                f"its outcome is '{OUTCOME_NAMES[run.outcome[row]]}'"
                if row < len(run)
                else "there is no such scenario"
            )
            raise InputError(f"Id {row} is no failure of {name}: {what}. Choose ids from its failures.csv.")
    if not run.failed.any():
        raise InputError(f"Nothing to export: {name} found no failure in {len(run):,} simulations.")
    exportable = _exportable(run)
    if not (exportable[list(request.ids)].all() if request.ids else exportable.any()):
        raise InputError(f"Cannot export {'all of these ids' if request.ids else name}: {_NOT_SCORED}.")


def _exportable(run: Evaluations) -> Array:
    """A run with no requirements counted only such failures."""
    if not (results := run.requirement_results()):
        return run.failed
    return run.failed & np.any(
        [(result == "failed") & (name in SCORED) for name, result in results.items()], axis=0
    )


def _check_location(path: Path, target: str) -> None:
    if target == "autorally" and "$(" in str(path):
        raise InputError(f"roslaunch would take the `$(` in {path} for a command. Choose another out=DIR.")
    if target == "autorally" and any(mark.isspace() or mark in "'\"" for mark in str(path)):
        print(
            f"Gazebo cannot open a world in {path}, for its spaces or quotes. See location=DIR.",
            file=sys.stderr,
        )


def _candidates(run: Evaluations, modes: Array, request: Request) -> Array:
    if request.ids:
        return np.array(list(dict.fromkeys(request.ids)))
    ids = run.worst_failures()
    ids = ids[_exportable(run)[ids]]
    if request.mode is not None and request.mode > modes.max():
        raise InputError(f"mode={request.mode} does not exist: the run's modes go from 0 to {modes.max()}.")
    if request.mode is not None and not len(ids := ids[modes[ids] == request.mode]):
        raise InputError(f"Nothing to export from mode={request.mode}: {_NOT_SCORED}.")
    stalls = run.details["cause"][ids] == "stall" if "cause" in run.details else np.zeros(len(ids), bool)
    return ids if stalls.all() else ids[~stalls]  # A lab's time is better spent on crashes.


def _controller(settings: Settings) -> str:
    stored = settings.stored("controller")["controller"]
    return str(stored.get("source", stored["name"]))


def _index(exports: Sequence[Export], skipped: Mapping[int, str]) -> tuple[list[str], list[list[Any]]]:
    rows: list[list[Any]] = []
    for scenario in (export.scenario for export in exports):
        expected = scenario.expected
        figures = [
            expected.outcome,
            expected.cause,
            expected.cost,
            expected.likelihood["share"],
            expected.avoidable,
        ]
        rows.append(
            [scenario.id, scenario.role, scenario.name, scenario.mode, *figures, scenario.change or ""]
        )
    rows += [[row, "skipped", *[""] * 7, reason] for row, reason in skipped.items()]
    return [
        "id",
        "role",
        "folder",
        "mode",
        "expected",
        "cause",
        "cost",
        "likelihood",
        "avoidable",
        "note",
    ], rows


def _shortfall(chooser: "Selection", candidates: int) -> str:
    request, tried = chooser.request, len(chooser.chosen) + len(chooser.skipped)
    if request.ids:
        return " ".join(f"Not {row}: {reason}." for row, reason in chooser.skipped.items())
    reasons = "; ".join(
        f"for {count:,}, {reason}" for reason, count in Counter(chooser.skipped.values()).most_common()
    )
    text = f"Of {candidates:,} failures, {tried:,} were tried{': ' * bool(reasons)}{reasons}."
    if len(chooser.chosen) < request.wanted:
        text += " Search for longer" + (
            ", or take any that still fail with select=worst." if request.likely else "."
        )
        if chooser.settings.system.name == "mppi" and chooser.stage.scale != 1:
            text += (
                " Few failures survive rescaling: search on the lab's own system.track and system.vehicle."
            )
    return text


def _show(chooser: "Selection", exports: Sequence[Export], candidates: int, folder: Path) -> None:
    out, first, rows = console(), exports[0].scenario, []
    start = "from rest" if first.run_up else "from the run's starts"
    out.print(
        f"Simulated again for target={first.target}: at scale {first.scale:.3g}, {start}.", style="bold"
    )
    for pair in chooser.chosen:
        expected = pair.failure.expected
        control = chance(pair.control.expected.likelihood) if pair.control else "none found"
        figures = [f"{expected.cost:.4g}", chance(expected.likelihood), expected.avoidable, control]
        rows.append([str(pair.id), str(pair.mode), expected.cause.replace("_", " "), *figures])
    out.print(
        plain_table(["Id", "Mode", "Cause", "Cost", "Fails with noise", "Avoidable", "Control fails"], rows)
    )
    if shortfall := _shortfall(chooser, candidates):
        out.print(shortfall, soft_wrap=True)
    count, path = len(chooser.chosen), short_path(folder)
    fewer = f" of the {chooser.request.wanted} asked for" * (count < chooser.request.wanted)
    out.print(
        f"Exported {count}{fewer}, with {len(exports) - count} controls, to {path}.",
        style="bold",
        soft_wrap=True,
    )
    out.print(f"Next: open {path / first.name / 'sheet.html'} to see how to set it up.", soft_wrap=True)
