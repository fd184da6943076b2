"""A system that runs a user's code, and carries on whatever that code does."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from falsify.simulators.job import Job, Request, Tuning

Refinement = Callable[[], System]
"""Builds the same system with half the time step."""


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
        self.space, self.threshold = job.space, job.judge.threshold
        self.width, self.requirements = rows * (executor.workers or 1), job.judge.requirements
        self.judge, self.itemised = job.judge, bool(self.requirements)
        self._job = replace(job, space=replace(job.space, constraints=(), region=None))
        self._executor, self._refine, self._rows = executor, refine, rows
        self._pool: Pool | None = None
        self._seeded = self._judged_any = False
        self._tuning: Tuning = {}

    @classmethod
    def of(cls, job: Job, settings: Settings, refine: Refinement | None = None) -> Self:
        """It runs where the settings say."""
        executor = choose_executor("system", settings, job.dependencies().references, settings.workers)
        return cls(job, executor, refine)

    @property
    def stochastic(self) -> bool:
        """Only the loaded code can tell."""
        self.prepare(gradient=False)
        return self._seeded

    @stochastic.setter
    def stochastic(self, value: bool) -> None:
        self._seeded = value

    def prepare(self, gradient: bool) -> None:
        if self._pool is None:
            pool = self._executor.pool(self._job)
            seeded, self._batch = pool.start()
            self._pool, self._seeded = pool, self._seeded or seeded
        self.width = self._rows * self._pool.size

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
        request = Request(self._tuning, **wanted)
        self.prepare(request.gradient)
        verdicts, mismatches, signals = self.judge.blank(len(ev), request.monitored), [], None
        gradient = np.zeros(ev.shape) if request.gradient else None
        measures = np.full((len(ev), len(request.measures)), np.nan)
        for rows, answer in self._answers(ev, noise_seed, request):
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
        if mismatches and not self._judged_any:
            raise InputError(str(mismatches[0]))
        details = self.judge.columns(verdicts) | dict(zip(request.measures, measures.T, strict=True))
        if request.signals:
            details["signals"] = np.array([signals])
        return Results(verdicts.cost, gradient=gradient, details=details)

    def _answers(self, ev: Array, seed: Array, request: Request) -> Iterator[tuple[slice, Any]]:
        assert self._pool is not None
        count, columns = ev.shape
        if not self._job.vectorized:
            tasks = [(*scenario, request) for scenario in zip(ev.tolist(), seed.tolist(), strict=True)]
            yield from zip(_cut(slice(0, count), 1), self._pool.map(tasks), strict=True)
            return
        # Whole chunks of compiled code, since a gradient's last bit can depend on its place in one.
        share = max(1, min(math.ceil(count / self.width) * self._rows, self._batch or count))
        waiting = _cut(slice(0, count), share)
        while waiting:
            parts = []
            for rows in waiting:
                # With as many rows as columns, code that mixes up the two axes would return the right shape.
                # JAX code is traced for one row, so it cannot.
                square = len(ev[rows]) == columns and not self.differentiable
                parts += _halves(rows) if square else [rows]
            waiting, answers = [], self._pool.map([(ev[rows], seed[rows], request) for rows in parts])
            for rows, answer in zip(parts, answers, strict=True):
                # One scenario that raises, hangs or crashes must not take the rest of its batch with it.
                if isinstance(answer, Fault) and len(ev[rows]) > 1:
                    waiting += _halves(rows)
                else:
                    yield rows, answer


def _cut(rows: slice, size: int) -> list[slice]:
    return [slice(first, min(first + size, rows.stop)) for first in range(rows.start, rows.stop, size)]


def _halves(rows: slice) -> list[slice]:
    return _cut(rows, math.ceil((rows.stop - rows.start) / 2))
