"""`falsify drive`: exports in the user's F1Tenth gym. Each drive is saved as it ends, so a later command carries on."""

import hashlib
import importlib.util
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, chdir, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from falsify.commands.gating import exit_status
from falsify.commands.results import Drives
from falsify.commands.score import compared, write_page
from falsify.commands.status import Status
from falsify.core.environment import hiding
from falsify.core.errors import InputError
from falsify.core.files import replacing
from falsify.core.settings import Settings
from falsify.execution.executor import Executor
from falsify.execution.place import Place
from falsify.execution.workers import Fault, Pool
from falsify.export.atomic import clear_abandoned
from falsify.export.gym_drive import Drive, GymJob, Task
from falsify.export.scenario import Export, write_columns
from falsify.export.settings import DriveOptions
from falsify.export.templates import render
from falsify.report.terminal import console, plain_table, progress_bar, say, short_path
from falsify.requirements import gate
from falsify.store.digests import UserFiles
from falsify.store.run_folder import OUTPUTS, RunFolder, make_folder, require_unused

PACKAGES = {"main": "f110_gym", "v1.0.0": "f1tenth_gym"}
"""By the gym's branch."""
SUMMARY, TABLE, LOG, SCORE = "drives.json", "drives.csv", "log.csv", "score.json"
COLUMNS = (
    "scenario",
    "role",
    "expected_outcome",
    "outcome",
    "as_expected",
    "cause",
    "time",
    "cost",
    "crashed",
    "error",
)
Row = dict[str, Any]
ControllerOf = Callable[[Mapping[str, Any]], tuple[Any, Mapping[str, str]]]
"""From an export's settings to the controller's, and the environment's variables that these read."""


@dataclass(frozen=True)
class _Entry:
    export: Export
    controller: Any
    project: Path
    """Where the controller runs."""

    @property
    def name(self) -> str:
        return self.export.scenario.name

    @property
    def task(self) -> Task:
        return Task(self.export.location, self.controller)


def drive(options: DriveOptions, controller_of: ControllerOf, replaced: bool) -> Drives:
    """A controller that is not `replaced` runs in the folder in which it was searched."""
    branch, entries, variables = _branch(options.branch), list[_Entry](), dict[str, str]()
    for export in _exports(options):
        project = Path(export.scenario.project or ".")
        project = project if project.is_dir() and not replaced else Path()
        controller, read = controller_of(export.scenario.settings)
        entries.append(_Entry(export, controller, project.absolute()))
        variables |= read
    first = entries[0].controller
    summary = {"source": str(options.source), "branch": branch, "seed": options.seed}
    summary |= {
        "controller": str(getattr(first, "source", first.name)),
        "identity": _identity(options, branch, entries),
    }
    out, rows, interrupted = _unfinished(options, str(summary["identity"])), dict[str, Row](), False
    require_unused(None if out else options.out)
    with hiding(variables), _driving(options, PACKAGES[branch]) as run, ExitStack() as stack:
        run(entries[0], start_only=True)
        claim = RunFolder(out).locked() if out else RunFolder.claim(options.out, "drive")
        folder = stack.enter_context(claim)
        try:
            rows = _kept(folder, entries, run) if out else {}
            _save(folder, summary, entries, rows)
            with progress_bar("Driving in the gym", len(entries)) as progress:
                for entry in (entry for entry in entries if entry.name not in rows):
                    rows[entry.name] = _record(folder, entry, run(entry), options.report == "full")
                    _save(folder, summary, entries, rows)
                    progress(len(rows))
        except KeyboardInterrupt:
            interrupted = True
        decision, summary = _save(folder, summary, entries, rows, finished=not interrupted)
        ordered = [rows[entry.name] for entry in entries if entry.name in rows]
        error = next((row["error"] for row in ordered if row.get("error")), "")
        _show(folder, summary, entries, ordered, error)
        if interrupted:
            say("Interrupted. Give the same command again to carry on.", stderr=True)
        status = Status.INTERRUPTED if interrupted else exit_status(decision, gated=True)
        return Drives(folder.path, status, summary=summary, error=error)


def _branch(asked: str | None) -> str:
    for branch in [asked] if asked else PACKAGES:
        if importlib.util.find_spec(PACKAGES[branch]):
            return branch
    raise InputError(
        f"The F1Tenth gym{f' of branch={asked}' if asked else ''} is not installed beside falsify. Install its branch "
        f"{asked or 'main or v1.0.0'} from github.com/f1tenth/f1tenth_gym, or put it on PYTHONPATH."
    )


def _exports(options: DriveOptions) -> list[Export]:
    """Each control before its failure."""
    clear_abandoned(source := options.source)
    below = [path.parent for path in source.glob("[!.]*/scenario.json")]
    exports = [
        Export.read(folder)
        for folder in ([source] if (source / "scenario.json").exists() else below or [source])
    ]
    names: dict[str, Path] = {}
    for export in exports:
        scenario, folder = export.scenario, export.location
        if not all((folder / f"{scenario.name}_map.{suffix}").is_file() for suffix in ("yaml", "png")):
            raise InputError(
                f"{folder} has no map for the gym. Export it with `falsify deploy target=f1tenth`."
            )
        if options.dt and not scenario.on_track:
            raise InputError(
                f"{folder} has a path with a point for each step, so its dt is fixed. Leave out dt."
            )
        if (other := names.setdefault(scenario.name, folder)) != folder:
            raise InputError(f"{other} and {folder} are both {scenario.name}. Drive them one at a time.")
    return sorted(exports, key=lambda export: (export.scenario.id, export.scenario.role))


def _identity(options: DriveOptions, branch: str, entries: list[_Entry]) -> str:
    """A digest of what the drives depend on, as far as files and settings show it."""
    digest, digests = hashlib.sha256(repr((branch, options.seed, options.dt)).encode()), {}
    for entry in entries:
        if (settings := json.dumps(entry.controller.model_dump(mode="json"))) not in digests:
            with chdir(entry.project):
                digests[settings] = UserFiles(Settings.model_construct(controller=entry.controller)).digests
        digest.update(f"{settings}{digests[settings]}{entry.export.scenario.model_dump_json()}".encode())
        digest.update((entry.export.location / f"{entry.name}_map.png").read_bytes())
    return digest.hexdigest()[:16]


def _unfinished(options: DriveOptions, identity: str) -> Path | None:
    """Where the same command was interrupted."""
    for path in [options.out] if options.out else sorted(OUTPUTS.glob("*_drive*"), reverse=True):
        stored = RunFolder(path).read_json(SUMMARY, quiet=True) or {}
        if options.resume and stored.get("finished") is False:
            if stored.get("identity") == identity:
                return path
            if options.out:
                raise InputError(
                    f"out={path} has unfinished drives, but the exports, the controller or the settings have changed "
                    "since. Name a new folder."
                )
    return None


@contextmanager
def _driving(options: DriveOptions, package: str) -> Iterator[Callable[..., Any]]:
    """A function from an entry to its `Drive` or `Fault`. Only `controller.isolate=false` drives in this process."""
    pools: dict[tuple[Path, bool], Pool] = {}

    def run(entry: _Entry, start_only: bool = False) -> Any:
        key = entry.project, getattr(entry.controller, "isolate", True)
        with chdir(entry.project):
            if key not in pools:
                executor = Executor(1, options.timeout, place=Place.current()) if key[1] else Executor(0)
                job = GymJob(package, entry.task, options.seed, options.dt)
                pools[key] = stack.enter_context(closing(executor.pool(job)))
                pools[key].start()
            return None if start_only else pools[key].map([entry.task])[0]

    with ExitStack() as stack:
        yield run


def _kept(folder: RunFolder, entries: list[_Entry], run: Callable[..., Any]) -> dict[str, Row]:
    """The finished drives, if the first still goes as it did. No list of files shows every change to a controller."""
    stored = {
        entry.name: RunFolder(folder.path / entry.name).read_json(SCORE, quiet=True) for entry in entries
    }
    if not (rows := {name: row for name, row in stored.items() if row}):
        return {}
    again = run(first := next(entry for entry in entries if entry.name in rows))
    if isinstance(again, Drive) and _digest(again) == rows[first.name].get("digest"):
        say(
            f"Carrying on in {short_path(folder.path)}, after {len(rows)} of {len(entries)} drives.",
            stderr=True,
        )
        return rows
    say(
        f"{first.name} no longer goes as it did in {short_path(folder.path)}, so all are driven again.",
        stderr=True,
    )
    for name in rows:
        for file in (SCORE, LOG, "report.html"):
            (folder.path / name / file).unlink(missing_ok=True)
    return {}


def _digest(driven: Drive) -> str:
    return hashlib.sha256(b"".join(column.tobytes() for column in driven.log.values())).hexdigest()[:16]


def _record(folder: RunFolder, entry: _Entry, driven: Drive | Fault, page: bool) -> Row:
    """score.json is written last, and so marks a drive as finished. An error has none, and is tried again."""
    scenario = entry.export.scenario
    if isinstance(driven, Fault):
        known = {
            "scenario": scenario.name,
            "role": scenario.role,
            "expected_outcome": scenario.expected.outcome,
        }
        return known | {"outcome": "errored", "error": driven.message}
    own = RunFolder(make_folder(folder.path / scenario.name, "", unused=False))
    with replacing(own.path / LOG) as scratch:
        write_columns(scratch, driven.log)
    row = compared(entry.export, driven.log, driven.score)
    row |= {"role": scenario.role, "crashed": driven.crashed, "digest": _digest(driven)}
    if page:
        figures = [["The gym reports a crash", "yes" if driven.crashed else "no"]]
        write_page(own, entry.export, driven.log, driven.score, figures, own.path / LOG)
    own.write_json(SCORE, row)
    return row


def _save(
    folder: RunFolder, summary: Row, entries: list[_Entry], rows: Mapping[str, Row], finished: bool = False
) -> tuple[gate.Decision, Row]:
    ordered = [rows[entry.name] for entry in entries if entry.name in rows]
    outcomes = [row["outcome"] for row in ordered]
    decision = gate.of_replay([(outcome, gate.of_case(outcome, True, False)) for outcome in outcomes])
    if not finished:
        decision = gate.decide(f"Only {len(rows)} of the {len(entries)} drives are finished.", "", "")
    summary = summary | {"finished": finished, "status": int(decision.gate), "reason": decision.reason}
    for role in ("failure", "control"):
        own = [row["outcome"] for row in ordered if row["role"] == role]
        counts = {outcome: own.count(outcome) for outcome in ("failed", "passed", "undecided", "errored")}
        summary[f"{role}s"] = {"driven": len(own), **counts}
    folder.write_json(SUMMARY, summary)  # First, since it marks the folder as one to carry on in.
    folder.write_table(TABLE, COLUMNS, [[row.get(name, "") for name in COLUMNS] for row in ordered])
    return decision, summary


def _show(folder: RunFolder, summary: Row, entries: list[_Entry], rows: list[Row], error: str) -> None:
    failures, controls = summary["failures"], summary["controls"]
    headline = (
        f"{failures['failed']} of {failures['driven']} failures recur, "
        f"and {controls['passed']} of {controls['driven']} controls pass."
    )
    header, table = ["Scenario", "Outcome", "Cause", "Time [s]", "Clearance [m]", "As expected"], []
    on_track = {entry.name: entry.export.scenario.on_track for entry in entries}
    for row in rows:
        judged = row["outcome"] in ("passed", "failed")
        time = f"{row['time']:.2f}" if row["outcome"] == "failed" else ""
        room = f"{-row['cost']:.2f}" if row["outcome"] == "passed" and on_track[row["scenario"]] else ""
        agrees = ("yes" if row["as_expected"] else "no") if judged else ""
        table.append(
            [row["scenario"], row["outcome"], row.get("cause", "").replace("_", " "), time, room, agrees]
        )
    pages = [row["scenario"] for row in rows if (folder.path / row["scenario"] / "report.html").exists()]
    shown = {"summary": summary, "headline": headline, "header": header, "rows": table, "pages": pages}
    folder.write_text("report.html", render("export/drives.html", error=error, **shown))
    console().print(plain_table(header, table))
    if error:
        say(f"The first error:\n{error}", stderr=True)
    say(f"Driven by {summary['controller']} in the gym's branch {summary['branch']}.")
    say(headline, style="bold")
    if controls["failed"]:
        say("Where a control fails too, suspect the controller's setup before the scenario.")
    say(f"Next: open {short_path(folder.path) / 'report.html'}.")
