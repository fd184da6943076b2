"""A system that runs a user's code, and carries on whatever that code does."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.section import Choice
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.ev.inputs import Inputs
from falsify.execution.executor import Executor, choose_executor
from falsify.execution.workers import Fault, Pool
from falsify.requirements.stl.exact import SignalError
from falsify.simulators.job import Job, Reply, Request, Tuning

Refinement = Callable[[], System]
"""Builds the same system with half the time step."""

FIRST_ROWS = 16
"""In a call of a vectorised function, however slow it is, if the search has proposed so many."""
MOST_TOGETHER = 64
"""A larger `batch` is a limit on memory, and says nothing of how many scenarios cost the same as one."""


def at_half_step(config: Choice, settings: Settings, step: float | None) -> Refinement | None:
    """For a system whose time step is `system.step`."""
    return partial(config.model_copy(update={"step": step / 2}).build, settings) if step else None


class BlackBox(System):
    space: Inputs
    runs_user_code = True
    allowances: Mapping[str, str] = MappingProxyType({})
    shadowing: frozenset[str] = frozenset()

    def __init__(self, job: Job, executor: Executor, refine: Refinement | None, rows: int = 1) -> None:
        """So many `rows` keep one process busy."""
        self.space, self.threshold, self.requirements = job.space, job.judge.threshold, job.judge.requirements
        self.judge, self.itemised = job.judge, bool(self.requirements)
        self._job = replace(job, space=replace(job.space, constraints=(), region=None))
        self._executor, self._refine, self._rows = executor, refine, rows
        self._pool: Pool | None = None
        self._seeded = self._judged_any = self._axes_known = False
        self._lock, self._calls, self._mismatches = threading.RLock(), 0, 0
        self._tuning: Tuning = {}

    @classmethod
    def of(cls, job: Job, settings: Settings, refine: Refinement | None = None) -> Self:
        """It runs where the settings say."""
        executor = choose_executor("system", settings, job.dependencies().references, settings.workers)
        if not job.vectorized:
            return cls(job, executor, refine)
        rows = job.batch or max(FIRST_ROWS, getattr(settings.sampler, "chains", None) or 1)
        system = cls(job, executor, refine, rows)
        system.least_batch = min(job.batch or 1, MOST_TOGETHER)
        return system

    @property
    def concurrency(self) -> int:  # type: ignore[override]
        """A cluster's workers come and go."""
        return pool.size if (pool := self._pool) else self._executor.workers or 1

    @property
    def width(self) -> int:  # type: ignore[override]
        return self._rows * self.concurrency

    @property
    def stochastic(self) -> bool:
        """Only the loaded code can tell."""
        self.prepare(gradient=False)
        return self._seeded

    @stochastic.setter
    def stochastic(self, value: bool) -> None:
        self._seeded = value

    def prepare(self, gradient: bool) -> None:
        with self._lock:
            if self._pool is None:
                pool = self._executor.pool(self._job)
                seeded, self._batch = pool.start()
                self._pool, self._seeded = pool, self._seeded or seeded

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        return self._results(ev, noise_seed, gradient=gradient)

    def simulate_monitored(self, ev: Array, noise_seed: Array) -> Results:
        return self._results(ev, noise_seed, monitored=True)

    def out_of_range(self, ev: Array) -> Array:
        return self.space.out_of_range(ev)

    def repeat(self, ev: Array, noise_seed: Array) -> Results:
        return self._results(ev, noise_seed, drew=True)

    def measure(self, ev: Array, noise_seed: Array, names: Sequence[str]) -> Results:
        return self._results(ev, noise_seed, measures=tuple(names))

    def measure_tuned(self, tuning: Tuning, ev: Array, noise_seed: Array, names: Sequence[str]) -> Results:
        return self._results(ev, noise_seed, measures=tuple(names), tuning=tuning)

    def tune(self, tuning: Tuning) -> None:
        """Simulate with these values from now on, in the same processes. Give the same keys every time."""
        self._tuning = tuning

    def record(self, ev: Array, noise_seed: Array) -> Results | None:
        return self._results(ev, noise_seed, signals=True) if self.requirements else None

    def refined(self) -> System | None:
        if self._refine is None:
            return None
        self.close()  # a simulator may allow only so many copies at once
        return self._refine()

    def _results(self, ev: Array, noise_seed: Array, **wanted: Any) -> Results:
        request = Request(self._tuning)._replace(**wanted)
        with self._lock:
            self.prepare(request.gradient)
            self._calls += 1
        try:
            answers = list(self._answers(ev, noise_seed, request))
            with self._lock:
                return self._merged(answers, ev, request)
        finally:
            with self._lock:
                self._calls -= 1

    def _merged(self, answers: list[tuple[slice, Any]], ev: Array, request: Request) -> Results:
        verdicts, mismatches, signals = self.judge.blank(len(ev), request.monitored), [], None
        gradient = np.zeros(ev.shape) if request.gradient else None
        measures = np.full((len(ev), len(request.measures)), np.nan)
        for rows, answer in answers:
            if isinstance(answer, float):
                verdicts.cost[rows] = answer
            elif isinstance(answer, Fault):
                verdicts.err(rows, answer.message)
            elif isinstance(answer, SignalError):
                verdicts.err(rows, str(answer))
                mismatches.append(answer)
            else:
                verdicts.put(rows, answer.verdicts)
                self.shadowing = self.shadowing.union(answer.verdicts.shadowing)
                self._seeded, signals = self._seeded or answer.drew, answer.signals
                if answer.measures is not None:
                    measures[rows] = answer.measures
                if gradient is not None:
                    gradient[rows] = answer.gradient
        # Once the requirements have fitted some trace, one that they do not fit is that scenario's fault.
        self._judged_any |= bool(np.isfinite(verdicts.cost).any())
        self._mismatches += len(mismatches)
        others_may_fit = self._calls > 1 and self._mismatches < self.width
        if mismatches and not self._judged_any and not others_may_fit:
            raise InputError(str(mismatches[0]))
        details = self.judge.columns(verdicts) | dict(zip(request.measures, measures.T, strict=True))
        if request.signals:
            details["signals"] = np.array([signals])
        return Results(verdicts.cost, gradient=gradient, details=details)

    def _answers(self, ev: Array, seed: Array, request: Request) -> Iterator[tuple[slice, Any]]:
        if not (pool := self._pool):
            raise CancelledError
        count, columns = ev.shape
        if not self._job.vectorized:
            tasks = [(*scenario, request) for scenario in zip(ev.tolist(), seed.tolist(), strict=True)]
            yield from zip(_cut(slice(0, count), 1), pool.map(tasks), strict=True)
            return
        # Whole chunks of compiled code, since a gradient's last bit can depend on its place in one.
        unit = self._rows if self.differentiable else self.least_batch
        share = max(1, min(math.ceil(count / (unit * pool.size)) * unit, self._batch or count))
        waiting = _cut(slice(0, count), share)
        while waiting:
            parts = []
            for rows in waiting:
                # With as many rows as columns, code that mixes up the two axes would return the right shape.
                # JAX code is traced for one row, so it cannot, and nor can code that got another shape right.
                square = len(ev[rows]) == columns and not (self.differentiable or self._axes_known)
                parts += _halves(rows) if square else [rows]
            waiting, answers = [], pool.map([(ev[rows], seed[rows], request) for rows in parts])
            for rows, answer in zip(parts, answers, strict=True):
                # One scenario that raises, hangs or crashes must not take the rest of its batch with it.
                if isinstance(answer, Fault) and len(ev[rows]) > 1:
                    waiting += _halves(rows)
                    continue
                if (
                    isinstance(answer, Reply)
                    and len(ev[rows]) > 1
                    and np.isfinite(answer.verdicts.cost).any()
                ):
                    self._axes_known = True
                yield rows, answer


def _cut(rows: slice, size: int) -> list[slice]:
    return [slice(first, min(first + size, rows.stop)) for first in range(rows.start, rows.stop, size)]


def _halves(rows: slice) -> list[slice]:
    return _cut(rows, math.ceil((rows.stop - rows.start) / 2))
