"""A system that runs a user's code, and carries on whatever that code does."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.system import System
from falsify.ev.inputs import Inputs
from falsify.execution.executor import Executor
from falsify.execution.workers import Fault, Pool
from falsify.requirements.verdicts import Verdicts
from falsify.simulators.job import Job, Kind, Misfit, Task, Tuning


class BlackBox(System):
    space: Inputs
    runs_user_code = True
    allowances: Mapping[str, str] = MappingProxyType({})
    shadowing: frozenset[str] = frozenset()
    refine: Callable[[], System] | None = None
    """Builds the same system with half the time step."""

    def __init__(self, job: Job, executor: Executor, batch: int | None = None, rows: int = 1) -> None:
        """`batch` is the most rows of one call to a vectorised simulator, and `rows` keep one process busy."""
        self.space, self.threshold = job.space, job.judge.threshold
        self.width, self.requirements = rows * (executor.workers or 1), job.judge.requirements
        self._job = replace(job, space=replace(job.space, constraints=(), region=None))
        self._executor, self._batch, self._rows = executor, batch, rows
        self._pool: Pool | None = None
        self._seeded = self._fitted = False
        self._tuning: Tuning | None = None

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
        return self._results("gradient" if gradient else "judge", ev, noise_seed)

    def out_of_range(self, ev: Array) -> Array:
        return self.space.out_of_range(ev)

    def repeat(self, ev: Array, noise_seed: Array) -> Results:
        return self._results("repeat", ev, noise_seed)

    def measure(self, ev: Array, noise_seed: Array, names: Sequence[str]) -> Results:
        if tuple(names) != self._job.measures:
            self.close()
            self._job.measures = tuple(names)
        return self._results("measure", ev, noise_seed)

    def tune(self, tuning: Tuning) -> None:
        """Simulate with these values from now on, in the same processes. Give the same keys every time."""
        self._tuning = tuning

    def record(self, ev: Array, noise_seed: Array) -> Results | None:
        return self._results("record", ev, noise_seed) if self._job.judge.requirements else None

    def refined(self) -> System | None:
        if self.refine is None:
            return None
        self.close()  # a simulator may allow only so many copies at once
        return self.refine()

    def _results(self, kind: Kind, ev: Array, noise_seed: Array) -> Results:
        gradient = kind == "gradient"
        self.prepare(gradient)
        verdicts = self._job.judge.blank(len(ev))
        cost = verdicts.cost
        slope = np.zeros(ev.shape) if gradient else None
        misfits, signals = [], None
        names = self._job.measures if kind == "measure" else ()
        measures = np.full((len(ev), len(names)), np.nan)
        for rows, answer in self._answers(kind, ev, noise_seed):
            if isinstance(answer, float):
                cost[rows] = answer
            elif isinstance(answer, Verdicts):
                verdicts.put(rows, answer)
                signals = answer.signals
                self.shadowing = self.shadowing.union(answer.shadowing)
                self._seeded |= answer.drew
                if answer.measures is not None:
                    measures[rows] = answer.measures
                if slope is not None and answer.gradient is not None:
                    slope[rows] = answer.gradient
            else:
                verdicts.messages.update(dict.fromkeys(range(rows.start, rows.stop), answer.message))
                misfits += [answer.message] * isinstance(answer, Misfit)
        self._fitted |= bool(np.isfinite(cost).any())
        if misfits and not self._fitted:
            raise InputError(misfits[0])
        details = self._job.judge.columns(verdicts) | (
            {"signals": np.array([signals])} if kind == "record" else {}
        )
        details |= dict(zip(names, measures.T, strict=True))
        return Results(cost, gradient=slope, details=details)

    def _answers(self, kind: Kind, ev: Array, seed: Array) -> list[tuple[slice, Any]]:
        if not self._job.vectorized:
            tasks = [
                Task(kind, *scenario, self._tuning)
                for scenario in zip(ev.tolist(), seed.tolist(), strict=True)
            ]
            return [(slice(row, row + 1), answer) for row, answer in enumerate(self._map(tasks))]
        # Whole chunks of compiled code, since a gradient's last bit can depend on its place in one.
        size = max(1, min(math.ceil(len(ev) / self.width) * self._rows, self._batch or len(ev)))
        batches = [slice(first, min(first + size, len(ev))) for first in range(0, len(ev), size)]
        # With as many rows as columns, code that mixes up the two axes would return the right shape.
        # JAX code is traced for one row, so it cannot.
        square = 0 if self.differentiable else ev.shape[1]
        done = []
        while batches:
            batches = [b for r in batches for b in (_halves(r) if 1 < _size(r) == square else [r])]
            answers = self._map([Task(kind, ev[rows], seed[rows], self._tuning) for rows in batches])
            again = []
            for rows, answer in zip(batches, answers, strict=True):
                # One scenario that raises, hangs or crashes must not take the rest of its batch with it.
                if isinstance(answer, Fault) and _size(rows) > 1:
                    again += _halves(rows)
                else:
                    done.append((rows, answer))
            batches = again
        return done

    def _map(self, tasks: list[Task]) -> list[Any]:
        assert self._pool is not None
        try:
            return self._pool.map(tasks)
        except BaseException:
            self.close()  # or answers that are still on their way would be taken for the next batch's
            raise


def _size(rows: slice) -> int:
    return int(rows.stop - rows.start)


def _halves(rows: slice) -> list[slice]:
    middle = rows.start + _size(rows) // 2
    return [slice(rows.start, middle), slice(middle, rows.stop)]
