"""A user's JAX function: compiled, batched and differentiated. JAX is imported only where it runs."""

from dataclasses import dataclass, replace
from typing import Any

from loky import cpu_count

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.execution.executor import Executor
from falsify.simulators.black_box import BlackBox, Refinement
from falsify.simulators.job import Job, Reply, Request, Tuning


@dataclass(kw_only=True)
class JittedJob(Job):
    chunk: int
    threads: int | None
    smoothing: float
    float64: bool = True
    """How JAX is set before the code is imported. The code may set it otherwise, as it would on its own."""
    gradient: bool = False
    """Whether to compile the gradient on starting, so that no timeout counts the compiler's time."""

    @property
    def vectorized(self) -> bool:
        return True

    def start(self) -> tuple[bool, int | None]:
        from falsify.simulators.traced import Traced, default_precision

        with default_precision(self.float64):
            seeded, _ = super().start()
            self._traced = Traced(self)
        self._tune(self.tuning)
        return seeded, self._traced.batch

    def _tune(self, tuning: Tuning) -> None:
        self._traced.compile(tuning)
        super()._tune(tuning)

    def _run(self, ev: Array, seed: Array, request: Request) -> Reply:
        output, gradient = self._traced.run(ev, seed, request.gradient)
        return replace(self._judge(ev, request, output), gradient=gradient)


class JittedBlackBox(BlackBox):
    """On one machine, one process at most: it runs the compiled code on as many threads as there are workers."""

    differentiable = True
    _job: JittedJob

    def __init__(self, job: JittedJob, executor: Executor, refine: Refinement | None) -> None:
        for item in job.space.inputs:
            if any(isinstance(choice, str) for choice in item.variable.choices or ()):
                raise InputError(
                    f"JAX code cannot take the text choices of '{item.name}'. Use numbers for them."
                )
        super().__init__(job, executor, refine, rows=job.chunk * (job.threads or cpu_count()))

    def prepare(self, gradient: bool) -> None:
        if gradient and not self._job.gradient:
            self._recompile(gradient=True)
        super().prepare(gradient)

    def tune(self, tuning: Tuning) -> None:
        """It starts with the values as arguments, so that code that needs them as constants is found out."""
        if tuning.keys() != self._job.tuning.keys():
            self._recompile(tuning=tuning)
        super().tune(tuning)

    def _recompile(self, **changes: Any) -> None:
        self.close()
        self._job = replace(self._job, **changes)
