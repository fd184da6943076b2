"""`falsify deploy`: failures as scenarios for another simulator or a real car."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from falsify.analysis.modes import find_modes
from falsify.analysis.regression import require_fit
from falsify.commands.results import Deployment
from falsify.commands.source import Source
from falsify.commands.status import Status
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.options import built_in, option
from falsify.core.settings import Settings
from falsify.export.atomic import clear_abandoned, output_folder, publishing
from falsify.export.settings import Request
from falsify.report.terminal import activity, console, plain_table, progress_bar, short_path
from falsify.requirements.settings import defaults_of
from falsify.store.run_folder import OUTPUTS, require_unused

if TYPE_CHECKING:
    from falsify.export.scenario import Export
    from falsify.export.selection import Selection


def deploy(source: Source, request: Request) -> Deployment:
    settings, name = source.settings, short_path(source.folder.path)
    clear_abandoned(settings.out)
    _check(settings, request)
    run = source.folder.read_evaluations()
    ids = _exportable(run, settings, request, name)

    from falsify.export import floor, folders, selection  # Bad input should not wait for JAX.
    from falsify.export.exporter import exporter_of

    exporter = exporter_of(settings.system.name)
    if not exporter.on_floor and (request.floor or request.scale):
        raise InputError(
            f"system={settings.system.name} is exported at full size. Leave out floor and scale."
        )
    with source.system() as system:
        label, target = exporter.target(request.target or exporter.default_target(system))
        require_fit(system, run.ev)
        modes = np.full(len(run), -1)
        modes[run.failed] = find_modes(run[run.failed], system.space).label
        if request.mode is not None and not len(ids := ids[modes[ids] == request.mode]):
            raise InputError(
                f"mode={request.mode} has no failure to export. Modes go from 0 to {modes.max()}."
            )
        if not request.ids and not run.stalled[ids].all():  # A lab's time is better spent on crashes.
            ids = ids[~run.stalled[ids]]
        build = partial(exporter.system, system, settings, target.vehicle)
        with closing(floor.shrunk_to_fit(build, request, run.ev[ids])) as on_target:
            target.check(on_target.track, request.location or settings.out or Path.cwd())
            with activity("Compiling the simulator"):
                on_target.prepare(gradient=False)
            chooser = selection.Selection(on_target, request, settings, run, system.space, modes)
            stored = settings.stored("controller")["controller"]
            header = {"target": label, "controller": str(stored.get("source", stored["name"]))}
            header |= {"source": str(source.folder.path.absolute())}
            header |= {"project": str(Path.cwd())} if on_target.runs_user_code else {}
            folder = output_folder(settings.out, f"{settings.system.name}_{label}")
            write = partial(folders.write_folder, exporter=exporter, target=target)
            out, exports = _export(chooser, ids, folder, header, write)
    if error := next(iter(chooser.errors), ""):
        print(
            f"{len(chooser.errors):,} simulations on the target erred. The first:\n{error}", file=sys.stderr
        )
    status, shortfall = Status.SIMULATOR_ERRED if error else Status.DONE, _shortfall(chooser, len(ids))
    if not exports:
        if error:
            return Deployment(settings.out or OUTPUTS, status, error=error, rows=[])
        raise InputError(f"Nothing to export from {name} for target={label}. {shortfall}")
    rows = folders.write_index(out, exports, chooser.skipped)
    _show(chooser, exports, shortfall, short_path(out))
    return Deployment(out, status, error=error, rows=rows)


def _export(
    chooser: "Selection",
    ids: Array,
    folder: AbstractContextManager[Path],
    header: Mapping[str, str],
    write: Callable[[Path, "Export"], None],
) -> tuple[Path, list["Export"]]:
    """Each pair is saved as soon as it is chosen, and the first makes the folder."""
    from falsify.export.folders import write_index

    request, out, exports = chooser.request, Path(), list["Export"]()
    try:
        with progress_bar("Trying failures on the target", request.wanted) as progress, ExitStack() as stack:
            for done, pair in enumerate(chooser.choose(ids), 1):
                out = out if exports else stack.enter_context(folder)
                new = list(chooser.exports(pair, request.location or out.absolute(), **header))
                with publishing(out) as hidden:
                    for export in new:
                        write(hidden / export.scenario.name, export)
                    write_index(hidden, exports + new, chooser.skipped)
                exports += new
                progress(done)
    except KeyboardInterrupt:
        if exports:
            print(f"The {len(exports)} finished folder(s) are in {short_path(out)}.", file=sys.stderr)
        raise
    return out, exports


def _check(settings: Settings, request: Request) -> None:
    if not settings.system.exporter:
        systems = ", ".join(name for name in built_in("system") if option("system", name).exporter)
        raise InputError(
            f"system={settings.system.name} has no track, path or lead car to export: `falsify deploy` takes "
            f"runs of system={systems}. The inputs of its failures are in failures.csv."
        )
    if request.type and settings.ev.name != "static":
        raise InputError(
            f"type={request.type} is about obstacles, and this run has ev={settings.ev.name}. Leave it out."
        )
    if request.type and (settings.disturbances or getattr(settings.system, "opponent", False)):
        raise InputError(
            f"type={request.type} is for runs without disturbances or an opponent. Leave it out."
        )
    if settings.out:
        require_unused(settings.out)


def _exportable(run: Evaluations, settings: Settings, request: Request, name: Path) -> Array:
    """The ids that were asked for, or else those of all failures of the default requirements, worst first."""
    for row in request.ids or ():
        if row >= len(run) or not run.failed[row]:
            raise InputError(f"Id {row} is no failure of {name}. Choose ids from its failures.csv.")
    ids = np.array(list(dict.fromkeys(request.ids))) if request.ids else run.worst_failures()
    if not len(ids):
        raise InputError(f"Nothing to export: {name} found no failure in {len(run):,} simulations.")
    if not (results := run.requirement_results()):  # Such a run counted only the default ones.
        return ids
    defaults = [results[key][ids] == "failed" for key in defaults_of(settings.system) if key in results]
    scored = np.any(defaults, axis=0)
    if not (scored.all() if request.ids else scored.any()):
        raise InputError(
            f"Cannot export {'all of these ids' if request.ids else name}: `falsify score` cannot judge a "
            "requirement of your own, so its failures are not exported."
        )
    return ids[scored]


def _shortfall(chooser: "Selection", candidates: int) -> str:
    request, skipped = chooser.request, chooser.skipped
    if request.ids:
        return " ".join(f"Not {row}: {reason}." for row, reason in skipped.items())
    tried = f"Of {candidates:,} failures, {len(chooser.chosen) + len(skipped):,} were tried"
    reasons = [f"for {count:,}, {reason}" for reason, count in Counter(skipped.values()).most_common()]
    text = f"{tried}: {'; '.join(reasons)}." if reasons else f"{tried}."
    if len(chooser.chosen) == request.wanted:
        return text
    otherwise = ", or take any that still fail with select=worst" if request.likely else ""
    return f"{text} Search for longer{otherwise}. {chooser.system.advice}".rstrip()


def _chance(likelihood: Mapping[str, float]) -> str:
    return f"{likelihood['share']:.0%} ({100 * likelihood['low']:.0f}-{100 * likelihood['high']:.0f})"


def _show(chooser: "Selection", exports: Sequence["Export"], shortfall: str, folder: Path) -> None:
    out, first, rows = console(), exports[0].scenario, []
    start = "from rest" if first.run_up else "from the run's starts"
    out.print(
        f"Simulated again for target={first.target}: at scale {first.scale:.3g}, {start}.", style="bold"
    )
    for pair in chooser.chosen:
        expected = pair.failure.expected
        control = _chance(pair.control.expected.likelihood) if pair.control else "none found"
        figures = [f"{expected.cost:.4g}", _chance(expected.likelihood), expected.avoidable, control]
        rows.append([str(pair.id), str(pair.mode), expected.cause.replace("_", " "), *figures])
    header = ["Id", "Mode", "Cause", "Cost", "Fails with noise", "Avoidable", "Control fails"]
    out.print(plain_table(header, rows))
    if shortfall:
        out.print(shortfall, soft_wrap=True)
    count, wanted = len(chooser.chosen), chooser.request.wanted
    fewer = f" of the {wanted} asked for" if count < wanted else ""
    done = f"Exported {count}{fewer}, with {len(exports) - count} control(s), to {folder}."
    out.print(done, style="bold", soft_wrap=True)
    in_gym = (
        f", or run `falsify drive {shlex.quote(f'source={folder}')}`" if first.target == "f1tenth" else ""
    )
    out.print(
        f"Next: open {folder / first.name / 'sheet.html'} to see how to set it up{in_gym}.", soft_wrap=True
    )
