"""A search that is recorded in a run folder as it goes: what commands that simulate have in common."""

import logging
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from falsify.analysis.checks import SEARCH_SHARE, Checks
from falsify.commands import problem_cache
from falsify.commands.assemble import build_problem
from falsify.commands.history import keep_history, read_history
from falsify.commands.resume import require_same, verified
from falsify.commands.search_state import SearchState
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import COST, History, Problem, Sampler
from falsify.core.settings import Settings
from falsify.report.terminal import activity, console, progress_bar, short_path
from falsify.search.loop import Limits, Stop, search
from falsify.search.samplers.random import Random
from falsify.search.schedule import Storage, usual_lookahead
from falsify.store.digests import UserFiles
from falsify.store.discovery import Discovery
from falsify.store.journal import Journal
from falsify.store.run_folder import (
    FILES,
    RunFolder,
    holds_run,
    require_unused,
)

log = logging.getLogger(__name__)


class Recording(SearchState):
    """Call `search` inside `building`."""

    _journal: Journal

    def __init__(self, settings: Settings, command: str = "run") -> None:
        super().__init__(settings, command)
        self._files, self._held, self._config_written = UserFiles(settings), ExitStack(), False
        self._history: History | None = None
        out = settings.out
        self._resumed = RunFolder(out) if settings.resume and out and holds_run(out) else None

    def read_history(self) -> History | None:
        """It is kept with the results."""
        if history := read_history(self.settings, self.problem, self._resumed):
            failures = int(np.sum(history.costs[COST] > self.problem.system.threshold))
            self._history = history
            self.more["history"] = {"results": len(history.latent), "failures": failures}
        return history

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
        # A cluster may not have all of its workers yet, and how many it has must not change the results.
        usual = usual_lookahead(self.problem.system, settings.workers if settings.dask.scheduler else None)
        _warn_of_waiting(sampler, lookahead := self._lookahead(usual), usual)
        self.settings = settings.model_copy(update={"lookahead": lookahead})
        earlier, rows = self._begin(label)
        limits = Limits(settings.budget, settings.stop_after, settings.time_limit, lookahead)
        with progress_bar("Searching", settings.budget) as show:
            last = time.perf_counter()

            def progress(done: int, failures: int) -> None:
                nonlocal last
                show(done, failures)
                now = time.perf_counter()
                self.discovery.advance(done, now - last)
                last = now

            storage = Storage(earlier, rows, self._checkpoint, self._journal.add)
            evaluations, stop = search(self.problem, sampler, limits, progress, storage, self._check)
        if usual_lookahead(self.problem.system) > usual:  # A cluster has grown.
            _warn_of_waiting(sampler, lookahead, usual_lookahead(self.problem.system))
        if evaluations is None:
            raise KeyboardInterrupt
        self._end(evaluations, stop)
        return evaluations

    def _lookahead(self, usual: int) -> int:
        """It is stored, so that a run resumes and repeats alike with any number of workers."""
        if self.settings.lookahead is not None:
            return self.settings.lookahead
        stored = self._resumed.read_config().get("lookahead") or 0 if self._resumed else usual
        return stored if isinstance(stored, int) and stored >= 0 else usual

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


def _warn_of_waiting(sampler: Sampler, lookahead: int, usual: int) -> None:
    if lookahead < usual and not isinstance(sampler, Random):
        log.warning("With lookahead=%d some workers wait. lookahead=%d keeps all busy.", lookahead, usual)
