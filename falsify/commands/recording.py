"""A search that is recorded in a run folder as it goes: what commands that simulate have in common."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from falsify import __version__
from falsify.commands.assemble import build_problem
from falsify.commands.status import Status
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import Problem, Sampler
from falsify.core.settings import GROUPS, Settings
from falsify.metrics.summary import counts
from falsify.report.terminal import activity, console, progress_bar
from falsify.search.loop import Limits, Stop, search
from falsify.store.run_folder import FORMAT, RunFolder, require_unused


class Recording:
    problem: Problem
    folder: RunFolder

    def __init__(self, settings: Settings) -> None:
        self.settings, self._began = settings, time.perf_counter()
        self.seconds = dict.fromkeys(("prior", "compile", "search", "analysis", "total"), 0.0)
        self.stop = Stop.RUNNING

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - began

    @contextmanager
    def building(self) -> Iterator[Problem]:
        """The problem, for as long as it is needed."""
        if self.settings.out:
            require_unused(self.settings.out)
        system = self.settings.system.build(self.settings)
        try:
            with self.timed("prior"), activity("Preparing the prior (trained once, then cached)"):
                self.problem = build_problem(self.settings, system)
            yield self.problem
        finally:
            system.close()

    def search(self, sampler: Sampler, label: str) -> Evaluations:
        """The folder is made only now, so that bad input leaves none behind."""
        settings = self.settings
        with self.timed("compile"), activity("Compiling the simulator"):
            self.problem.system.prepare(sampler.uses_gradient)
        self.folder = RunFolder.create(settings.out, label, settings.model_dump(mode="json", exclude={"out"}))
        limits = Limits(settings.budget, settings.stop_after, settings.time_limit)
        with self.timed("search"), progress_bar("Searching", settings.budget) as progress:
            evaluations, self.stop = search(self.problem, sampler, limits, progress, self._checkpoint)
        if evaluations is None:
            raise KeyboardInterrupt
        self._checkpoint(evaluations)
        return evaluations

    def summary(self, evaluations: Evaluations) -> dict[str, Any]:
        options = {group: getattr(self.settings, group) for group in GROUPS}
        self.seconds["total"] = time.perf_counter() - self._began
        return {
            "format": FORMAT,
            "versions": {"falsify": __version__, "python": platform.python_version()}
            | {name: version(name) for name in ("jax", "numpy")},
            "choices": {group: option.name for group, option in options.items() if option},
            "seed": self.settings.seed,
            "threshold": self.problem.system.threshold,
            "stopped": str(self.stop),
            **counts(evaluations),
            "system": dict(self.problem.system.facts()),
            "prior_quality": dict(self.problem.prior.quality),
            "seconds": self.seconds,
        }

    def status(self, evaluations: Evaluations) -> Status:
        """Also shows the first error, which is in the user's own words where their code raised it."""
        errored = evaluations.outcome == Outcome.ERRORED
        if errored.any():
            row = int(errored.argmax())
            message = evaluations.details["message"][row] if "message" in evaluations.details else ""
            stopped = "The first simulations all erred, so the search stopped. " * (self.stop == Stop.ERRORS)
            text = f"{stopped}The first error, in scenario {row}:\n{message or 'The cost is not a finite number.'}"
            console(stderr=True).print(text, soft_wrap=True)
        if self.stop == Stop.INTERRUPTED:
            return Status.INTERRUPTED
        return Status.SIMULATOR_ERRED if errored.any() else Status.DONE

    def _checkpoint(self, evaluations: Evaluations) -> None:
        self.folder.write_evaluations(evaluations)
        self.folder.write_errors(evaluations, self.problem.system.space)
        if self.stop == Stop.RUNNING:
            self.folder.write_failures(evaluations, self.problem.system.space, {})
        self.folder.write_json("summary.json", self.summary(evaluations))
