"""`-m`: a job for each combination of values, run here or by one of Hydra's launchers."""

import math
import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from falsify.api.launch import execute, job_of
from falsify.api.launchers import for_hydra, launch_jobs
from falsify.commands.problem_cache import sharing
from falsify.commands.results import Comparison
from falsify.commands.settings import OF_A_RUN, SEARCHES, UNSWEPT
from falsify.commands.status import Status, guarded, worst
from falsify.config.job import Job, Say, say, with_source
from falsify.config.overrides import Override, alternatives, given, given_path, parse, with_out
from falsify.core.errors import InputError
from falsify.store.digests import UserFiles
from falsify.store.run_folder import SWEEP, RunFolder, holds_run, read_sweep, require_unused

MOST_JOBS = 100_000
Typed = list[str]
"""The typed overrides of one job, as sweep.json holds them."""


@dataclass(frozen=True)
class _Sweep:
    """What all jobs share. A launcher sends it to other processes."""

    command: str
    common: list[Override]
    objects: Mapping[str, Any]
    folder: Path = Path()
    unswept: frozenset[str] = frozenset()
    began: float = field(default_factory=time.time)

    def configure(self, typed: Typed, say: Say = lambda text: None) -> Job:
        return replace(job_of(self.command, [*parse(typed), *self.common], say), objects=self.objects)

    def run(self, number: int, typed: Typed, job: Job | None = None) -> Status:
        """Returns its status rather than raising, so that the other jobs still run."""
        own: dict[str, Any] = {"out": str(self.folder / str(number))}
        if self.command in SEARCHES:
            # The sweep has checked the folder, and a job that Slurm starts again must carry on in it.
            own["resume"] = True
            if "report" not in given([*parse(typed), *self.common]):
                own["report"] = "brief"
        print(f"Job {number}: {' '.join(text for text in typed if text not in self.unswept)}", flush=True)

        def action() -> Status:
            ready = job or self.configure(typed)
            return execute(replace(ready, config=ready.config | own)).ending or Status.DONE

        with sharing(self.began):
            # A launcher ends a job that it has queued again with SystemExit, which must reach it.
            return guarded(action, (Exception, SystemExit) if job else (Exception,))

    def run_stored(self, number: int) -> Status:
        return self.run(number, (read_sweep(self.folder) or {})["jobs"][number])


def sweep(
    command: str, overrides: Sequence[str | Override], objects: Mapping[str, Any] | None = None
) -> Comparison:
    """Overrides that are text may list several values."""
    if command in UNSWEPT:
        raise InputError(f"`falsify {command}` has nothing to sweep over. Drop -m.")
    texts = [item for item in overrides if isinstance(item, str)]
    swept = [text for text in texts if not _is_about_the_sweep(text)]
    common = with_out(parse(item for item in overrides if item not in swept), "hydra.sweep.dir")
    typed = _combinations(swept)
    if command in OF_A_RUN and "source" not in given(parse(typed[0])):
        common = with_source(common)
    shared = _Sweep(command, [item for item in common if not _is_for_hydra(item.key)], objects or {})
    say_once = cache(say)
    jobs = [shared.configure(each, say_once) for each in typed]
    _require_one_sound(jobs)
    launcher, named = for_hydra(command, [*parse(typed[0]), *common])
    if named and not given_path(common, "out"):
        shared = replace(shared, common=[*shared.common, named])
    out = None
    if given_path(shared.common, "out"):  # It may refer to the time, or to the settings of the first job.
        out = Path(str(shared.configure(typed[0]).config["out"])).expanduser()

    with _folder(out, len(jobs), bool(jobs[0].config.get("resume"))) as folder:
        if earlier := read_sweep(folder.path):
            order = _order(earlier, command, typed)
            typed, jobs = [typed[index] for index in order], [jobs[index] for index in order]
            _require_same(folder.path, jobs)
        line = shlex.join(["falsify", command, "-m", *texts])
        folder.write_json(SWEEP, {"command": command, "typed": line, "jobs": typed})
        unswept = frozenset.intersection(*map(frozenset, typed)) if len(typed) > 1 else frozenset()
        return _run(replace(shared, folder=folder.path.absolute(), unswept=unswept), typed, jobs, launcher)


def _folder(out: Path | None, count: int, resume: bool) -> AbstractContextManager[RunFolder]:
    if resume and not out:
        raise InputError("resume=true needs the sweep's folder: add out=DIR.")
    if out and resume and read_sweep(out):
        return RunFolder(out).locked()
    if out:
        for place in (out, *(out / str(number) for number in range(count))):
            require_unused(place)
    return RunFolder.claim(out, "sweep")


def _is_for_hydra(key: str) -> bool:
    """Its search path says where a job's options are, so that belongs to the job."""
    return key.startswith(("hydra.", "hydra/")) and key != "hydra.searchpath"


def _is_about_the_sweep(text: str) -> bool:
    key = text.lstrip("+~").partition("=")[0]
    return key in ("out", "resume") or _is_for_hydra(key)


def _combinations(texts: Sequence[str]) -> list[Typed]:
    values = [alternatives(text, MOST_JOBS + 1) for text in texts]
    if not 0 < math.prod(map(len, values)) <= MOST_JOBS:
        raise InputError(f"A sweep needs from 1 to {MOST_JOBS:,} jobs. Check its lists and ranges.")
    return list(map(list, product(*values)))


def _require_one_sound(jobs: Sequence[Job]) -> None:
    """A mistake that all jobs share is refused before any starts."""
    for job in jobs[1:]:
        with suppress(InputError):
            job.checked()
            return
    jobs[0].checked()


def _order(stored: Mapping[str, Any], command: str, typed: list[Typed]) -> list[int]:
    """Earlier jobs keep their folders, so a resumed sweep may add seeds or other values."""
    earlier, jobs = (
        [{key: repr(value) for key, value in given(parse(job)).items()} for job in some]
        for some in (stored["jobs"], typed)
    )
    keys = {key for job in (*earlier, *jobs) for key in job}
    swept = [key for key in keys if any(len({job.get(key) for job in some}) > 1 for some in (earlier, jobs))]
    places: dict[tuple[str | None, ...], list[int]] = {}
    for index, job in enumerate(jobs):
        places.setdefault(tuple(map(job.get, swept)), []).append(index)
    order: list[int] = []
    for job in earlier:
        if stored["command"] != command or not (same := places.get(tuple(map(job.get, swept)))):
            raise InputError(
                f"Cannot resume the sweep: these settings leave out its job {len(order)}. "
                f"Add resume=true to its command, `{stored['typed']}`, or choose a new out=DIR."
            )
        order.append(same.pop(0))
    return order + sorted(set(range(len(jobs))) - set(order))


def _require_same(folder: Path, jobs: Sequence[Job]) -> None:
    """Each earlier job would refuse other settings itself, but the new ones would run beside them.

    The first that began stands for all, since `_order` has matched the settings that differ between jobs.
    """
    from falsify.commands.resume import require_same

    for number, job in enumerate(jobs):
        if holds_run(run := folder / str(number)):
            settings, _ = job.checked()
            with job.in_project():
                return require_same(RunFolder(run), settings, job.command, UserFiles(settings).digests)


def _run(shared: _Sweep, typed: list[Typed], jobs: list[Job], launcher: list[Override] | None) -> Comparison:
    searching, statuses = shared.command in SEARCHES, list[Status]()
    try:
        if launcher:
            statuses = launch_jobs(launcher, shared.run_stored, len(jobs), shared.folder)
        while len(statuses) < len(jobs) and Status.INTERRUPTED not in statuses:
            number = len(statuses)
            statuses.append(shared.run(number, typed[number], jobs[number]))
        if Status.INTERRUPTED in statuses:
            raise KeyboardInterrupt
    except (KeyboardInterrupt, OSError):
        if searching:
            say(f"To carry on, run the same command with {shlex.quote(f'out={shared.folder}')} resume=true")
        raise
    result = _compare(shared.folder, statuses) if searching else Comparison(shared.folder, rows=[])
    for status in (Status.NO_VERDICT, Status.SIMULATOR_ERRED, Status.BAD_INPUT, Status.OUR_FAULT):
        if numbers := [str(number) for number, ended in enumerate(statuses) if ended == status]:
            say(f"Status {status.code}, for {status.meaning}, in job {', '.join(numbers)}.")
    return replace(result, ending=worst(statuses))


def _compare(folder: Path, statuses: list[Status]) -> Comparison:
    from falsify.commands.compare import publish, read_rows

    try:
        rows, notes = read_rows([folder])
    except InputError:
        if worst(statuses) == Status.DONE:
            raise
        return Comparison(folder, rows=[])  # No job finished, and each has said why.
    print()
    return publish(rows, notes, RunFolder(folder))
