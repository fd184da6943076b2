"""A search that is recorded in a run folder as it goes: what commands that simulate have in common."""

import logging
import platform
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from falsify import __version__
from falsify.analysis.checks import SEARCH_SHARE, Checks
from falsify.analysis.summary import counts
from falsify.commands import problem_cache
from falsify.commands.assemble import build_problem
from falsify.commands.gating import exit_status
from falsify.commands.history import keep_history, read_history
from falsify.commands.results import Run
from falsify.commands.resume import require_same, verified
from falsify.commands.status import Status
from falsify.core.abilities import SelfPreparing
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome, error_message
from falsify.core.options import GROUPS
from falsify.core.problem import COST, History, Problem, Sampler
from falsify.core.settings import Settings
from falsify.report.terminal import activity, console, progress_bar, short_path
from falsify.requirements import gate
from falsify.search.loop import Limits, Stop, search
from falsify.search.samplers.random import Random
from falsify.search.schedule import usual_lookahead
from falsify.store.digests import UserFiles
from falsify.store.discovery import Discovery
from falsify.store.journal import Journal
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

log = logging.getLogger(__name__)


class Recording:
    """Call `search` inside `building`."""

    problem: Problem
    folder: RunFolder
    _checks: Checks
    _journal: Journal

    def __init__(self, settings: Settings, command: str = "run") -> None:
        self.settings, self._command, self._began = settings, command, time.perf_counter()
        self.seconds = dict.fromkeys(("prior", "compile", "search", "analysis", "total"), 0.0)
        self.stop, self.discovery = Stop.RUNNING, Discovery()
        self._files, self._held, self._config_written = UserFiles(settings), ExitStack(), False
        self._history: History | None = None
        self._more: dict[str, Any] = {}
        """Further entries of the summary."""
        out = settings.out
        self._resumed = RunFolder(out) if settings.resume and out and holds_run(out) else None

    @classmethod
    def of_study(
        cls, settings: Settings, problem: Problem, folder: RunFolder, trials: dict[str, int]
    ) -> Self:
        """For the summary and the report of a search that others drive. `trials` counts those without a result."""
        recording = cls(settings)
        recording.problem, recording.folder, recording._checks = problem, folder, Checks(problem.system)
        recording._more = {"study": trials}
        return recording

    def read_history(self) -> History | None:
        """It is kept with the results."""
        if history := read_history(self.settings, self.problem, self._resumed):
            failures = int(np.sum(history.costs[COST] > self.problem.system.threshold))
            self._history, self._more = (
                history,
                {"history": {"results": len(history.latent), "failures": failures}},
            )
        return history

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
                verified(folder, folder.read_evaluations(), checks := Checks(system))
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
        settings = self.settings = settings.model_copy(update={"lookahead": self._lookahead(sampler)})
        earlier, rows = self._begin(label)
        limits = Limits(settings.budget, settings.stop_after, settings.time_limit, settings.lookahead)
        with progress_bar("Searching", settings.budget) as show:
            last = time.perf_counter()

            def progress(done: int, failures: int) -> None:
                nonlocal last
                show(done, failures)
                now = time.perf_counter()
                self.discovery.advance(done, now - last)
                last = now

            evaluations, stop = search(
                self.problem,
                sampler,
                limits,
                progress,
                self._checkpoint,
                earlier,
                rows,
                self._journal.add,
                self._check,
            )
        if evaluations is None:
            raise KeyboardInterrupt
        self._end(evaluations, stop)
        return evaluations

    def _lookahead(self, sampler: Sampler) -> int:
        """It is stored, so that a run resumes and repeats alike with any number of workers."""
        lookahead, usual = self.settings.lookahead, usual_lookahead(self.problem.system)
        if lookahead is None:
            stored = self._resumed.read_config().get("lookahead") or 0 if self._resumed else usual
            lookahead = stored if isinstance(stored, int) and stored >= 0 else usual
        if lookahead < usual and not isinstance(sampler, Random):
            log.warning(
                "With lookahead=%d some workers will wait. lookahead=%d keeps all busy.", lookahead, usual
            )
        return lookahead

    def _begin(self, label: str) -> tuple[Evaluations, Array] | tuple[None, None]:
        """The results to carry on from, and their rows.

        The folder is made only now, so that bad input leaves none behind.
        """
        self.folder = self._resumed or self._held.enter_context(RunFolder.claim(self.settings.out, label))
        self._journal = Journal(self.folder)
        if not self._resumed or not (stored := self._journal.with_table()):
            self._write_config()
            return None, None
        earlier = verified(self.folder, stored[0], self._checks)
        self._checks.simulations = 0  # The summary is to be that of an unbroken run.
        self.discovery = (Discovery.read(self.folder) or Discovery()).rewound(len(earlier))
        self._began -= self.discovery.clock[-1][1]
        return earlier, stored[1]

    def _check(self, evaluations: Evaluations) -> None:
        """Once: as soon as workers are spare, or else at the end."""
        if not self._checks.simulations:
            self._checks.check_repeats(evaluations, SEARCH_SHARE)

    def _checkpoint(self, evaluations: Evaluations) -> None:
        self._save(evaluations)
        self.folder.write_failures(evaluations, self.problem.system.space, {})
        self.folder.write_json("summary.json", self.summary(evaluations))

    def _end(self, evaluations: Evaluations, stop: Stop) -> None:
        """The results are saved first, but the summary says that the search has ended only after the check."""
        self.stop = stop
        self._save(evaluations)
        if stop != Stop.INTERRUPTED:
            self._journal.remove()
            try:
                with activity("Checking that the system repeats itself"):
                    self._check(evaluations)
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
            **self._more,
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
        keep_history(self._history, self.folder)
        self._config_written = True

    def _save(self, evaluations: Evaluations) -> None:
        if not self._config_written:  # Only now, so that a refusal to resume leaves the folder as it was.
            self._write_config()
        self.folder.write_json(FILES, self._files.digests_to_store())
        self.discovery.write(self.folder)
        self.folder.write_evaluations(evaluations)
        self._journal.forget(len(evaluations))
        self.folder.write_errors(evaluations, self.problem.system.space)
