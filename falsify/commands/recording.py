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
from falsify.commands.resume import earlier_results, require_same, verified
from falsify.commands.status import Status
from falsify.core.abilities import SelfPreparing
from falsify.core.evaluations import Evaluations, Outcome, error_message
from falsify.core.options import GROUPS
from falsify.core.problem import Problem, Sampler
from falsify.core.settings import Settings
from falsify.report.terminal import activity, console, progress_bar, short_path
from falsify.requirements import gate
from falsify.search.loop import Limits, Stop, search
from falsify.store.discovery import Discovery
from falsify.store.origin import FILES, Outputs, file_digests
from falsify.store.run_folder import (
    FORMAT,
    RunFolder,
    holds_run,
    make_folder,
    named_columns,
    require_unused,
    stored_form,
)
from falsify.store.tables import Table


class Recording:
    problem: Problem
    folder: RunFolder
    _checks: Checks

    def __init__(self, settings: Settings, command: str = "run") -> None:
        self.settings, self._began = settings, time.perf_counter()
        self.seconds = dict.fromkeys(("prior", "compile", "search", "analysis", "total"), 0.0)
        self.stop, self.discovery = Stop.RUNNING, Discovery()
        self._command, self._digests = command, file_digests(settings)
        self._outputs = Outputs(settings)
        self._held, self._described = ExitStack(), False
        self._first_error = ""
        self._earlier: Evaluations | None = None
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
            require_same(folder, self.settings, self._command, self._digests)
            summary, budget = folder.read_json("summary.json", quiet=True) or {}, self.settings.budget
            spent = summary.get("simulations") == folder.read_config().get("budget") == budget
            stopped = summary.get("stopped")
            ended = stopped == Stop.STOP_AFTER or (stopped == Stop.BUDGET and spent)
            if not ended or summary.get("report") not in ("full", self.settings.report):
                return None
            with closing(self.settings.system.build(self.settings)) as system:
                verified(folder, folder.read_evaluations(), checks := Checks(system))
                return summary | {"checks": summary.get("checks", {}) | checks.seen()}

    @contextmanager
    def building(self) -> Iterator[Problem]:
        """The problem, and the folder's lock, for as long as they are needed."""
        with self._held:
            if self._resumed:
                self._held.enter_context(self._resumed.locked())
                require_same(self._resumed, self.settings, self._command, self._digests)
                self._earlier = earlier_results(self._resumed, self.settings.budget)
            elif self.settings.out:
                require_unused(self.settings.out)
            shared = problem_cache.take(self.settings, self._digests)
            system = shared.system if shared else self.settings.system.build(self.settings)
            self._held.callback(system.close)
            with self.timed("prior"), activity("Preparing the prior (trained once, then cached)"):
                self.problem = shared or build_problem(self.settings, system)
            problem_cache.put(self.settings, self._digests, self.problem)
            self._checks = Checks(system)
            try:
                yield self.problem
            except (OSError, KeyboardInterrupt):
                self._advise()
                raise
            if self.stop in (Stop.INTERRUPTED, Stop.TIME_LIMIT):
                self._advise()

    def search(self, sampler: Sampler, label: str) -> Evaluations:
        """The folder is made only now, so that bad input leaves none behind."""
        settings = self.settings
        with self.timed("compile"), activity("Compiling the simulator"):
            self.problem.system.prepare(sampler.uses_gradient)
            if sampler.uses_gradient:  # Or the prior's own compilation would count as searching.
                prior = self.problem.prior
                latent = prior.sample(np.random.default_rng(0), 1)
                prior.pull_back(latent, np.zeros_like(prior.decode(latent)))
        if self._resumed and self._earlier:
            self._earlier = verified(self._resumed, self._earlier, self._checks)
            self._checks.simulations = 0  # The summary is to be that of an unbroken run.
        self._open_folder(label)
        limits = Limits(settings.budget, settings.stop_after, settings.time_limit)
        clock = self.discovery.clock
        (known, before), began = clock[-1], time.perf_counter()
        with progress_bar("Searching", settings.budget) as show:

            def progress(done: int, failures: int) -> None:
                nonlocal began
                show(done, failures)
                if done <= known:  # The time that these took is on the clock already.
                    began = time.perf_counter()
                else:
                    clock.append((done, round(before + time.perf_counter() - began, 6)))
                    self.seconds["search"] = clock[-1][1]

            evaluations, self.stop = search(
                self.problem, sampler, limits, progress, self._checkpoint, self._earlier
            )
        self._earlier = None
        if evaluations is None:
            raise KeyboardInterrupt
        for row in np.flatnonzero(evaluations.outcome == Outcome.ERRORED)[:1]:
            self._first_error = (
                f"The first error, in scenario {row}:\n{error_message(evaluations.details, row)}"
            )
        self._check(evaluations)
        return evaluations

    def _check(self, evaluations: Evaluations) -> None:
        """The results are saved first, but the summary says that the search has ended only after the check."""
        self._save(evaluations)
        if self.stop != Stop.INTERRUPTED:
            try:
                with activity("Checking that the system repeats itself"):
                    self._checks.check_repeats(evaluations, SEARCH_SHARE)
            except KeyboardInterrupt:
                self.stop = Stop.INTERRUPTED
        self.folder.write_json("summary.json", self.summary(evaluations))

    def summary(self, evaluations: Evaluations) -> dict[str, Any]:
        system = self.problem.system
        options = {group: getattr(self.settings, group) for group in GROUPS}
        self.seconds["total"] = time.perf_counter() - self._began
        return {
            "format": FORMAT,
            "command": self._command,
            "versions": {"falsify": __version__, "python": platform.python_version()}
            | {name: version(name) for name in ("jax", "numpy")},
            "choices": {group: option.label for group, option in options.items() if option},
            "seed": self.settings.seed,
            "threshold": self.problem.system.threshold,
            "stopped": str(self.stop),
            **counts(evaluations, self.problem.system.requirements),
            "checks": self._checks.figures(),
            "system": dict(system.facts()) if isinstance(system, SelfPreparing) else {},
            "prior_quality": dict(self.problem.prior.quality),
            "seconds": self.seconds,
        }

    def result(self, summary: dict[str, Any], evaluations: Evaluations, failures: Table) -> Run:
        config = stored_form(self.settings.stored())
        config.pop("origin", None)
        return Run(
            self.folder.path,
            self.status(summary),
            error=self._first_error,
            summary=summary,
            config=config,
            evaluations=named_columns(evaluations),
            failure_table=failures,
        )

    def status(self, summary: dict[str, Any]) -> Status:
        """Also shows the first error, which is in the user's own words where their code raised it."""
        if self._first_error:
            stopped = "The first simulations all erred, so the search stopped. " * (self.stop == Stop.ERRORS)
            console(stderr=True).print(stopped + self._first_error, soft_wrap=True)
        if self.stop == Stop.INTERRUPTED:
            return Status.INTERRUPTED
        return exit_status(gate.of_search(summary), self.settings.gate)

    def _open_folder(self, label: str) -> None:
        if self._resumed:
            self.folder = self._resumed
        else:
            self.folder = RunFolder(make_folder(self.settings.out, label))
            self._held.enter_context(self.folder.locked())
            require_unused(self.folder.path)  # Another process may have been here since we first looked.
        if not self._earlier:
            self._describe()
            return
        known, stored = len(self._earlier), Discovery.read(self.folder) or Discovery()
        self.seconds["search"] = before = stored.seconds(known)
        self._began -= before
        self.discovery.clock = [mark for mark in stored.clock if mark[0] < known] + [(known, before)]

    def _describe(self) -> None:
        self.folder.write_json(FILES, self._digests)
        self.folder.write_config(self.settings.stored())
        self._described = True

    def _advise(self) -> None:
        if self._described and self.settings.report == "full":
            path = short_path(self.folder.path)
            words = ["falsify", self._command, f"config={path / 'config.yaml'}", f"out={path}", "resume=true"]
            console(stderr=True).print(f"To carry on: {shlex.join(words)}", soft_wrap=True)

    def _checkpoint(self, evaluations: Evaluations) -> None:
        self._save(evaluations)
        self.folder.write_failures(evaluations, self.problem.system.space, {})
        self.folder.write_json("summary.json", self.summary(evaluations))

    def _save(self, evaluations: Evaluations) -> None:
        if not self._described:  # Only now, so that a refusal to resume leaves the folder as it was.
            self._describe()
        self.folder.write_json(FILES, self._outputs.left_out(self._digests))
        self.discovery.write(self.folder)
        self.folder.write_evaluations(evaluations)
        self.folder.write_errors(evaluations, self.problem.system.space)
