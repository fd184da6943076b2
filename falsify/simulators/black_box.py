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
from falsify.simulators.job import Job, Request, Task, Tuning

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

    def __init__(
        self, job: Job, executor: Executor, refine: Refinement | None, batch: int | None = None, rows: int = 1
    ) -> None:
        """`batch` is the most rows of one call to a vectorised simulator, and `rows` keep one process busy."""
        self.space, self.threshold = job.space, job.judge.threshold
        self.width, self.requirements = rows * (executor.workers or 1), job.judge.requirements
        self._job = replace(job, space=replace(job.space, constraints=(), region=None))
        self._executor, self._refine, self._batch, self._rows = executor, refine, batch, rows
        self._pool: Pool | None = None
        self._seeded = self._judged_any = False
        self._tuning: Tuning | None = None

    @classmethod
    def of(
        cls, job: Job, settings: Settings, refine: Refinement | None = None, batch: int | None = None
    ) -> Self:
        """It runs where the settings say."""
        executor = choose_executor("system", settings, job.dependencies().references, settings.workers)
        return cls(job, executor, refine, batch)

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
            self._seeded |= pool.start()
            self._pool = pool
        self.width = self._rows * self._pool.size

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        return self._results(ev, noise_seed, Request(gradient=gradient))

    def out_of_range(self, ev: Array) -> Array:
        return self.space.out_of_range(ev)

    def repeat(self, ev: Array, noise_seed: Array) -> Results:
        return self._results(ev, noise_seed, Request(drew=True))

    def measure(self, ev: Array, noise_seed: Array, names: Sequence[str]) -> Results:
        return self._results(ev, noise_seed, Request(measures=tuple(names)))

    def tune(self, tuning: Tuning) -> None:
        """Simulate with these values from now on, in the same processes. Give the same keys every time."""
        self._tuning = tuning

    def record(self, ev: Array, noise_seed: Array) -> Results | None:
        return self._results(ev, noise_seed, Request(signals=True)) if self.requirements else None

    def refined(self) -> System | None:
        if self._refine is None:
            return None
        self.close()  # a simulator may allow only so many copies at once
        return self._refine()

    def _results(self, ev: Array, noise_seed: Array, request: Request) -> Results:
        self.prepare(request.gradient)
        batch = Task(slice(0, len(ev)), ev, noise_seed, request, self._tuning)
        verdicts, replies, mismatches = self._job.judge.blank(len(ev)), [], []
        for task, answer in self._run_vectorized(batch) if self._job.vectorized else self._run_singly(batch):
            if isinstance(answer, float):
                verdicts.cost[task.rows] = answer
            elif isinstance(answer, Fault):
                verdicts.err(task.rows, answer.message)
            elif isinstance(answer, SignalError):
                verdicts.err(task.rows, str(answer))
                mismatches.append(answer)
            else:
                replies += answer

        gradient = np.zeros(ev.shape) if request.gradient else None
        measures = np.full((len(ev), len(request.measures)), np.nan)
        for reply in replies:
            verdicts.put(reply.rows, reply.verdicts)
            self.shadowing = self.shadowing.union(reply.verdicts.shadowing)
            self._seeded |= reply.drew
            if reply.measures is not None:
                measures[reply.rows] = reply.measures
            if gradient is not None and reply.gradient is not None:
                gradient[reply.rows] = reply.gradient
        # Once the requirements have fitted some trace, one that they do not fit is that scenario's fault.
        self._judged_any |= bool(np.isfinite(verdicts.cost).any())
        if mismatches and not self._judged_any:
            raise InputError(str(mismatches[0]))
        details = self._job.judge.columns(verdicts) | dict(zip(request.measures, measures.T, strict=True))
        if request.signals:
            details["signals"] = np.array([replies[0].signals if replies else None])
        return Results(verdicts.cost, gradient=gradient, details=details)

    def _run_singly(self, batch: Task) -> Iterator[tuple[Task, Any]]:
        tasks = [
            Task(slice(row, row + 1), ev, seed, batch.request, batch.tuning)
            for row, (ev, seed) in enumerate(zip(batch.ev.tolist(), batch.seed.tolist(), strict=True))
        ]
        return zip(tasks, self._map(tasks), strict=True)

    def _run_vectorized(self, batch: Task) -> Iterator[tuple[Task, Any]]:
        count, columns = batch.ev.shape
        # Whole chunks of compiled code, since a gradient's last bit can depend on its place in one.
        waiting = batch.split(max(1, min(math.ceil(count / self.width) * self._rows, self._batch or count)))
        while waiting:
            tasks = []
            for task in waiting:
                # With as many rows as columns, code that mixes up the two axes would return the right shape.
                # JAX code is traced for one row, so it cannot.
                square = 1 < len(task.ev) == columns and not self.differentiable
                tasks += _halves(task) if square else [task]
            waiting = []
            for task, answer in zip(tasks, self._map(tasks), strict=True):
                # One scenario that raises, hangs or crashes must not take the rest of its batch with it.
                if isinstance(answer, Fault) and len(task.ev) > 1:
                    waiting += _halves(task)
                else:
                    yield task, answer

    def _map(self, tasks: list[Task]) -> list[Any]:
        assert self._pool is not None
        return self._pool.map(tasks)


def _halves(task: Task) -> list[Task]:
    count = len(task.ev)
    return [task.part(0, count // 2), task.part(count // 2, count)]
