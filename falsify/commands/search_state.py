"""How a search stands, and its summary, whether falsify simulates or a study is told the results."""

import platform
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, Self

from falsify import __version__
from falsify.analysis.checks import Checks
from falsify.analysis.summary import counts
from falsify.commands.gating import exit_status
from falsify.commands.results import Run
from falsify.commands.status import Status
from falsify.core.abilities import SelfPreparing
from falsify.core.evaluations import Evaluations, Outcome, error_message
from falsify.core.options import GROUPS
from falsify.core.problem import Problem
from falsify.core.settings import Settings
from falsify.report.terminal import console
from falsify.requirements import gate
from falsify.search.loop import Stop
from falsify.store.discovery import Discovery
from falsify.store.run_folder import (
    FORMAT,
    RunFolder,
    named_columns,
    stored_form,
)
from falsify.store.tables import Table

OTHER_ERRORS = 3
"""The most that are shown after the first. errors.csv has them all."""


class SearchState:
    problem: Problem
    folder: RunFolder
    _checks: Checks

    def __init__(self, settings: Settings, command: str = "run") -> None:
        self.settings, self._command, self._began = settings, command, time.perf_counter()
        self.seconds = dict.fromkeys(("prior", "compile", "search", "analysis", "total"), 0.0)
        self.stop, self.discovery = Stop.RUNNING, Discovery()
        self.more: dict[str, Any] = {}
        """Further entries of the summary."""

    @classmethod
    def of(cls, settings: Settings, problem: Problem, folder: RunFolder) -> Self:
        state = cls(settings)
        state.problem, state.folder, state._checks = problem, folder, Checks(problem.system)
        return state

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - began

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
            **self.more,
        }

    def result(self, summary: dict[str, Any], evaluations: Evaluations, failures: Table) -> Run:
        """Also shows the first error, which is in the user's own words where their code raised it."""
        error, errored = "", evaluations.outcome == Outcome.ERRORED
        if errored.any():
            row = int(errored.argmax())
            error = f"The first error, in scenario {row}:\n{error_message(evaluations.details, row)}"
            stopped = "The first simulations all erred, so the search stopped. "
            console(stderr=True).print(stopped + error if self.stop == Stop.ERRORS else error, soft_wrap=True)
            for line in _other_errors(evaluations):
                console(stderr=True).print(line, soft_wrap=True)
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


def _other_errors(evaluations: Evaluations) -> list[str]:
    """The commonest errors that end otherwise than the first, which may be a mere timeout."""
    rows = (evaluations.outcome == Outcome.ERRORED).nonzero()[0]
    endings = [error_message(evaluations.details, row).strip().rpartition("\n")[2] for row in rows]
    examples: dict[str, str] = {}
    alike = (examples.setdefault(_error_kind(ending), ending) for ending in endings)
    others = Counter(ending for ending in alike if ending != endings[0])
    return [f"{count:,} more: {ending}" for ending, count in others.most_common(OTHER_ERRORS)]


def _error_kind(message: str) -> str:
    """Without the paths and decimal numbers, since each scenario has its own temporary files and inputs."""
    return " ".join(word for word in message.split() if not re.search(r"[/\\]|\d\.\d", word))
