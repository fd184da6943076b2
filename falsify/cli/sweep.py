"""`-m`: a job for each combination of values, run here or by one of Hydra's launchers."""

import re
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from falsify.cli.compose import choice_words, draft, named_file, refuse_ignored, set_values
from falsify.cli.help import COMMANDS, SEARCHES, root_config
from falsify.cli.launch import configure, execute, precheck, with_source
from falsify.cli.options import hydra_app
from falsify.cli.project import with_project_file
from falsify.cli.tree import get
from falsify.cli.words import expand, given, given_path, key_of, quote_paths, quoted, with_out
from falsify.commands.shelf import Shelf, sharing
from falsify.commands.status import Status, guarded, worst
from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.core.settings import FREE_KEYS
from falsify.store.run_folder import SWEEP, RunFolder, make_folder, read_sweep, require_unused

MOST_JOBS = 100_000
Job = list[str]
"""Its words, without `out`, `resume` and Hydra's own."""


def sweep(command: str, words: Sequence[str]) -> Status:
    if command in ("compare", "init"):
        raise InputError(f"`falsify {command}` has nothing to sweep over. Drop -m.")
    typed = shlex.join(["falsify", command, "-m", *words])
    words = with_out(words, sweeping=True)
    words = quote_paths(with_project_file(words) if command in SEARCHES else words)
    if COMMANDS[command].stored:
        words = with_source(words)
    # Hydra's search path says where a job's options are, so it is one of the job's words.
    apart = [word for word in words if re.match(r"hydra[./](?!searchpath)", key_of(word))]
    jobs = _split([word for word in words if word not in apart and key_of(word) not in ("out", "resume")])
    resume = [word for word in words if key_of(word) == "resume"]
    configs = _compose_all(command, jobs, resume)
    launcher, named = _for_hydra(command, jobs[0], apart)
    if given_path(words, "out"):
        named = next(word for word in reversed(words) if key_of(word) == "out")
    # It may refer to the time, or to the settings of the first job.
    out = Path(str(configure(command, [*jobs[0], named])["out"])).expanduser() if named else None

    resumed = bool(configs[0].get("resume"))
    if resumed and not out:
        raise InputError("resume=true needs the sweep's folder: add out=DIR.")
    earlier = out and resumed and read_sweep(out)
    if out and not earlier:
        for place in (out, *(out / str(number) for number in range(len(jobs)))):
            require_unused(place)
    folder = RunFolder(out if out and earlier else make_folder(out, "sweep"))
    with folder.locked():
        order = _order(folder, command, jobs) if earlier else range(len(jobs))
        if not earlier:
            require_unused(folder.path)
        jobs, configs = [jobs[index] for index in order], [configs[index] for index in order]
        folder.write_json(SWEEP, {"command": command, "typed": typed, "jobs": jobs})
        return _run(command, folder, jobs, configs, launcher)


def _split(words: list[str]) -> list[Job]:
    with hydra_app() as app:
        overrides = OverridesParser.create(app.config_loader).parse_overrides(words)
        count = 1
        for override in overrides:
            if override.is_discrete_sweep():
                values = zip(range(MOST_JOBS + 1), override.sweep_iterator(), strict=False)
                count *= sum(1 for _ in values)
        if not 0 < count <= MOST_JOBS:
            raise InputError(f"A sweep needs from 1 to {MOST_JOBS:,} jobs. Check its lists and ranges.")
        return BasicSweeper.split_arguments(overrides, None)[0]


def _compose_all(command: str, jobs: list[Job], more: list[str]) -> list[dict[str, Any]]:
    """A misspelt name is refused before any job starts, and so is a mistake that all jobs share."""
    configs = [configure(command, [*job, *more]) for job in jobs]
    for config in configs[1:]:
        with suppress(InputError):
            precheck(config)
            return configs
    precheck(configs[0])
    return configs


def _for_hydra(command: str, job: Job, for_hydra: list[str]) -> tuple[list[str] | None, str | None]:
    """The overrides that choose a launcher, or None to run the jobs here, and the word for `hydra.sweep.dir`.

    An option of the user's may set either.
    """
    job = [] if COMMANDS[command].stored else expand(job)
    files = [file] if (file := named_file(job)) else []
    chosen = choice_words([*job, *for_hydra], files, root_config(command))
    settings = draft(chosen, files, root_config(command))
    keys = [
        *given(for_hydra),
        *(".".join(keys) for keys, _ in leaves({"hydra": settings.users.get("hydra", {})})),
    ]
    if settings.options.sweeper != "basic" or any(key.startswith("hydra.sweeper.params") for key in keys):
        raise InputError("Give the values to sweep on the command line: Hydra's sweepers are not used.")
    if "hydra.sweep.subdir" in keys:
        raise InputError("hydra.sweep.subdir has no effect: job N writes the folder N. Remove it.")
    here = settings.options.launcher == "basic"
    for key in keys:
        if here and key.startswith(("hydra.launcher.", "hydra.job.env")):
            raise InputError(f"{key} has an effect only under a launcher. Choose one: hydra/launcher=joblib.")
    set_values(settings, for_hydra)
    refuse_ignored(settings.tree.get("hydra"))
    folder = get(settings.users, ("hydra", "sweep", "dir"))
    words = [*chosen, *(word for word in for_hydra if word not in chosen)]
    return None if here else words, f"out={QuotedString(folder, Quote.single).with_quotes()}" if isinstance(
        folder, str
    ) else None


def _order(folder: RunFolder, command: str, jobs: list[Job]) -> list[int]:
    """Earlier jobs keep their folders, so a resumed sweep may add seeds or other values."""
    stored = folder.read_json(SWEEP) or {}
    earlier: list[Job] = stored.get("jobs", [])
    keys = {key for job in (*earlier, *jobs) for key in given(job)}
    swept = {key for key in keys for some in (earlier, jobs) if len({given(j).get(key) for j in some}) > 1}
    free = {key for key in keys - swept if key.partition(".")[0] in (*FREE_KEYS, "report")}
    places: dict[frozenset[str], list[int]] = {}

    def identity(job: Job) -> frozenset[str]:
        return frozenset(word for word in job if key_of(word) not in free)

    for index, job in enumerate(jobs):
        places.setdefault(identity(job), []).append(index)
    order: list[int] = []
    for job in earlier:
        if stored.get("command") != command or not places.get(identity(job)):
            raise InputError(
                f"Cannot resume {folder.path}: these settings leave out its job {len(order)}. "
                f"Add resume=true to its command, `{stored.get('typed')}`, or choose a new out=DIR."
            )
        order.append(places[identity(job)].pop(0))
    return order + sorted(set(range(len(jobs))) - set(order))


def _run(
    command: str,
    folder: RunFolder,
    jobs: list[Job],
    configs: list[dict[str, Any]],
    launcher: list[str] | None,
) -> Status:
    shared = set.intersection(*map(set, jobs)) if len(jobs) > 1 else set()
    try:
        if launcher:
            statuses = _launch(command, folder, len(jobs), shared, launcher)
        else:
            with sharing({}):
                statuses = [_job(command, folder, n, jobs[n], shared, c) for n, c in enumerate(configs)]
    except KeyboardInterrupt:
        if command in SEARCHES:
            words = shlex.join([f"out={folder.path}", "resume=true"])
            print(f"To carry on, run the same command with {words}", file=sys.stderr)
        raise
    if command in SEARCHES:
        statuses.append(guarded(partial(_compare, folder, statuses)))
    for status in (Status.NO_VERDICT, Status.SIMULATOR_ERRED, Status.BAD_INPUT, Status.OUR_FAULT):
        if numbers := [str(n) for n, ended in enumerate(statuses[: len(jobs)]) if ended == status]:
            print(
                f"Status {status.code}, for {status.meaning}, in job {', '.join(numbers)}.", file=sys.stderr
            )
    return worst(statuses)


def _compare(folder: RunFolder, statuses: list[Status]) -> Status:
    from falsify.commands.compare import publish, read_rows

    try:
        rows, notes = read_rows([folder.path])
    except InputError:
        if worst(statuses) == Status.DONE:
            raise
        return Status.DONE  # No job finished, and each has said why.
    print()
    publish(rows, notes, folder)
    return Status.DONE


def _job(
    command: str, folder: RunFolder, number: int, words: Job, shared: set[str], config: dict[str, Any] | None
) -> Status:
    """Returns its status rather than raising, so that the sweep's other jobs still run."""
    own: dict[str, Any] = {"out": str(folder.path.absolute() / str(number))}
    if command in SEARCHES:
        # The sweep has checked the folder, and a job that Slurm starts again must carry on in it.
        own |= {"resume": True} | ({} if "report" in given(words) else {"report": "brief"})
    print(f"Job {number}: {' '.join(word for word in words if word not in shared)}", flush=True)
    # A launcher ends a job that it has queued again with SystemExit, which must reach it.
    faults = (Exception, SystemExit) if config else (Exception,)
    status = guarded(lambda: execute(command, (config or configure(command, words)) | own), faults)
    if status == Status.INTERRUPTED and config:
        raise KeyboardInterrupt
    return status


def _launch(command: str, folder: RunFolder, count: int, shared: set[str], words: list[str]) -> list[Status]:
    """The launcher only numbers the jobs. Each reads its words from the sweep's folder."""
    root, path = root_config(command), folder.path.absolute()
    with hydra_app() as app:
        config = app.compose_config(root, [*words, f"hydra.sweep.dir={quoted(path)}"], RunMode.MULTIRUN)
        launcher = Plugins.instance().instantiate_launcher(
            HydraContext(app.config_loader, Callbacks(config)),
            partial(_launched, command, path, shared, time.time()),
            config,
        )
        logs = config.hydra.launcher.get("submitit_folder")
        if logs:
            print(f"Waiting for the jobs. Their output goes to {logs.removesuffix('/%j')}", flush=True)
        try:
            returns = launcher.launch([list(config.hydra.overrides.task)] * count, initial_job_idx=0)
            statuses = [job.return_value for job in returns]
        except Exception as error:
            raise OSError(
                f"The launcher stopped: {str(error).strip()}\nWhat the jobs had saved is in {path}."
                + " Add resume=true to carry on." * (command in SEARCHES)
            ) from error
    if Status.INTERRUPTED in statuses:
        raise KeyboardInterrupt
    return statuses


def _launched(command: str, path: Path, shared: set[str], started: float, _: DictConfig) -> Status:
    folder, number = RunFolder(path), HydraConfig.get().job.num
    with sharing(_shelf(started)):
        return _job(command, folder, number, (folder.read_json(SWEEP) or {})["jobs"][number], shared, None)


@lru_cache(maxsize=1)
def _shelf(started: float) -> Shelf:
    """A launcher's process may serve many jobs, and then another sweep."""
    return {}
