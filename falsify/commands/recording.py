"""A search that is recorded in a run folder as it goes: what commands that simulate have in common."""

import platform
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.metadata import version
from typing import Any

import numpy as np

from falsify import __version__
from falsify.analysis.checks import SEARCH_SHARE, Checks
from falsify.analysis.summary import counts
from falsify.commands import problem_cache
from falsify.commands.assemble import build_problem
from falsify.commands.gating import exit_status
from falsify.commands.results import Run
from falsify.commands.resume import require_same, verified
from falsify.commands.status import Status
from falsify.core.abilities import SelfPreparing
from falsify.core.evaluations import Evaluations, Outcome, error_message
from falsify.core.options import GROUPS
from falsify.core.problem import Problem, Sampler
from falsify.core.settings import Settings
from falsify.report.terminal import activity, console, progress_bar, short_path
from falsify.requirements import gate
from falsify.search.loop import Limits, Stop, search
from falsify.store.digests import UserFiles
from falsify.store.discovery import Discovery
from falsify.store.run_folder import (
    FILES,
    FORMAT,
    RunFolder,
    holds_run,
    named_columns,
    require_unused,
    stored_form,
)
from falsify.store.tables import Table


class Recording:
    """Call `search` inside `building`."""

    problem: Problem
    folder: RunFolder
    _checks: Checks

    def __init__(self, settings: Settings, command: str = "run") -> None:
        self.settings, self._command, self._began = settings, command, time.perf_counter()
        self.seconds = dict.fromkeys(("prior", "compile", "search", "analysis", "total"), 0.0)
        self.stop, self.discovery = Stop.RUNNING, Discovery()
        self._files, self._held, self._config_written = UserFiles(settings), ExitStack(), False
        out = settings.out
        self._resumed = RunFolder(out) if settings.resume and out and holds_run(out) else None

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - began

    def finished(self) -> dict[str, Any] | None:
        """The summary of the run to resume, if nothing is left to do in it and its results are today's."""
        if not (folder := self._resumed):
            return None
        with folder.locked():
            require_same(folder, self.settings, self._command, self._files.digests)
            summary, budget = folder.read_summary(), self.settings.budget
            spent = summary.get("simulations") == folder.read_config().get("budget") == budget
            stopped = summary.get("stopped")
            ended = stopped == Stop.STOP_AFTER or (stopped == Stop.BUDGET and spent)
            if not ended or summary.get("report") not in ("full", self.settings.report):
                return None
            with closing(self.settings.system.build(self.settings)) as system:
                verified(folder, checks := Checks(system))
                return summary | {"checks": summary.get("checks", {}) | checks.seen()}

    @contextmanager
    def building(self) -> Iterator[Problem]:
        """The problem, and the folder's lock, for as long as they are needed."""
        with self._held:
            if self._resumed:
                self._held.enter_context(self._resumed.locked())
                require_same(self._resumed, self.settings, self._command, self._files.digests)
            else:
                require_unused(self.settings.out)
            shared = problem_cache.take(self.settings, self._files.digests)
            system = shared.system if shared else self.settings.system.build(self.settings)
            self._held.callback(system.close)
            with self.timed("prior"), activity("Preparing the prior (trained once, then cached)"):
                self.problem = shared or build_problem(self.settings, system)
            problem_cache.put(self.settings, self._files.digests, self.problem)
            self._checks = Checks(system)
            try:
                yield self.problem
            except (OSError, KeyboardInterrupt):
                self._advise()
                raise
            if self.stop in (Stop.INTERRUPTED, Stop.TIME_LIMIT):
                self._advise()

    def search(self, sampler: Sampler, label: str) -> Evaluations:
        settings, prior = self.settings, self.problem.prior
        with self.timed("compile"), activity("Compiling the simulator"):
            self.problem.system.prepare(sampler.uses_gradient)
            if sampler.uses_gradient:  # Or the prior's own compilation would count as searching.
                latent = prior.sample(np.random.default_rng(0), 1)
                prior.pull_back(latent, np.zeros_like(prior.decode(latent)))
        earlier = self._begin(label)
        limits = Limits(settings.budget, settings.stop_after, settings.time_limit)
        with progress_bar("Searching", settings.budget) as show:
            last = time.perf_counter()

            def progress(done: int, failures: int) -> None:
                nonlocal last
                show(done, failures)
                now = time.perf_counter()
                self.discovery.advance(done, now - last)
                last = now

            evaluations, stop = search(self.problem, sampler, limits, progress, self._checkpoint, earlier)
        if evaluations is None:
            raise KeyboardInterrupt
        self._end(evaluations, stop)
        return evaluations

    def _begin(self, label: str) -> Evaluations | None:
        """The results to carry on from. The folder is made only now, so that bad input leaves none behind."""
        self.folder = self._resumed or self._held.enter_context(RunFolder.claim(self.settings.out, label))
        if not self._resumed or not self.folder.has_evaluations():
            self._write_config()
            return None
        earlier = verified(self.folder, self._checks)
        self._checks.simulations = 0  # The summary is to be that of an unbroken run.
        self.discovery = (Discovery.read(self.folder) or Discovery()).rewound(len(earlier))
        self._began -= self.discovery.clock[-1][1]
        return earlier

    def _checkpoint(self, evaluations: Evaluations) -> None:
        self._save(evaluations)
        self.folder.write_failures(evaluations, self.problem.system.space, {})
        self.folder.write_json("summary.json", self.summary(evaluations))

    def _end(self, evaluations: Evaluations, stop: Stop) -> None:
        """The results are saved first, but the summary says that the search has ended only after the check."""
        self.stop = stop
        self._save(evaluations)
        if stop != Stop.INTERRUPTED:
            try:
                with activity("Checking that the system repeats itself"):
                    self._checks.check_repeats(evaluations, SEARCH_SHARE)
            except KeyboardInterrupt:
                self.stop = Stop.INTERRUPTED
        self.folder.write_json("summary.json", self.summary(evaluations))

    def summary(self, evaluations: Evaluations) -> dict[str, Any]:
        system = self.problem.system
        self.seconds |= {"search": self.discovery.clock[-1][1], "total": time.perf_counter() - self._began}
        return {
            "format": FORMAT,
            "command": self._command,
            "versions": {"falsify": __version__, "python": platform.python_version()}
            | {name: version(name) for name in ("jax", "numpy")},
            "choices": {group: option.label for group, option in self.settings if group in GROUPS and option},
            "seed": self.settings.seed,
            "threshold": system.threshold,
            "stopped": str(self.stop),
            **counts(evaluations, system.requirements),
            "checks": self._checks.figures(),
            "system": dict(system.facts()) if isinstance(system, SelfPreparing) else {},
            "prior_quality": dict(self.problem.prior.quality),
            "seconds": self.seconds,
        }

    def result(self, summary: dict[str, Any], evaluations: Evaluations, failures: Table) -> Run:
        """Also shows the first error, which is in the user's own words where their code raised it."""
        error, errored = "", evaluations.outcome == Outcome.ERRORED
        if errored.any():
            row = int(errored.argmax())
            error = f"The first error, in scenario {row}:\n{error_message(evaluations.details, row)}"
            stopped = "The first simulations all erred, so the search stopped. "
            console(stderr=True).print(stopped + error if self.stop == Stop.ERRORS else error, soft_wrap=True)
        config = stored_form(self.settings.stored())
        config.pop("origin", None)
        return Run(
            self.folder.path,
            self.status(summary),
            error=error,
            summary=summary,
            config=config,
            evaluations=named_columns(evaluations),
            failure_table=failures,
        )

    def status(self, summary: dict[str, Any]) -> Status:
        if self.stop == Stop.INTERRUPTED:
            return Status.INTERRUPTED
        return exit_status(gate.of_search(summary), self.settings.gate)

    def _advise(self) -> None:
        if self._config_written and self.settings.report == "full":
            path = short_path(self.folder.path)
            words = ["falsify", self._command, f"config={path / 'config.yaml'}", f"out={path}", "resume=true"]
            console(stderr=True).print(f"To carry on: {shlex.join(words)}", soft_wrap=True)

    def _write_config(self) -> None:
        self.folder.write_json(FILES, self._files.digests)
        self.folder.write_config(self.settings.stored())
        self._config_written = True

    def _save(self, evaluations: Evaluations) -> None:
        if not self._config_written:  # Only now, so that a refusal to resume leaves the folder as it was.
            self._write_config()
        self.folder.write_json(FILES, self._files.digests_to_store())
        self.discovery.write(self.folder)
        self.folder.write_evaluations(evaluations)
        self.folder.write_errors(evaluations, self.problem.system.space)
