"""`system=function` and `system=simulator`: a user's function, in Python or JAX, that returns a cost or signals."""

from dataclasses import dataclass
from typing import Any

from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.execution.executor import choose_executor
from falsify.execution.runtime import uses_float64
from falsify.execution.user_code import check_call, load_function, parameters
from falsify.requirements.judge import Judge
from falsify.simulators.black_box import BlackBox, at_half_step
from falsify.simulators.inputs import build_space
from falsify.simulators.jitted import JittedBlackBox, JittedJob
from falsify.simulators.job import Job, Simulator
from falsify.simulators.settings import FunctionConfig, SimulatorConfig

COST_CHUNK, TRACE_CHUNK = 64, 16
"""Scenarios in one compiled call. Fewer where each holds whole signals in memory."""


@dataclass
class Function(Simulator):
    names: tuple[str, ...] | None
    """Of its inputs; None if it takes a vector."""

    def start(self) -> bool:
        reference, names = self.code["function"], [*(self.names or ()), *self.kwargs]
        self._function = load_function(reference)
        self._seeded = "seed" in parameters(self._function) and "seed" not in names
        positional = ["x"] if self.names is None else []
        check_call(reference, self._function, positional, [*names, "seed"] if self._seeded else names)
        return self._seeded

    def __call__(self, inputs: Any, seed: Any) -> Any:
        extra = self.kwargs | {"seed": seed} if self._seeded else self.kwargs
        return self._function(inputs, **extra) if self.names is None else self._function(**inputs, **extra)


def build(config: FunctionConfig | SimulatorConfig, settings: Settings) -> System:
    if isinstance(config, SimulatorConfig):
        reference, step, smoothing = config.simulate, config.step, config.smoothing
        judge = Judge.parse(config.requirements, config.threshold)
    else:
        reference, step, smoothing = config.cost, None, 0.0
        judge = Judge({}, config.threshold)
    space, refine = build_space(config, settings), at_half_step(config, settings, step)
    kwargs, fixed = config.kwargs or {}, {"step": step} if step else {}
    if taken := kwargs.keys() & {*space.names, *fixed}:
        raise InputError(
            f"system.kwargs.{min(taken)} has the name of an input, or of system.step. Keep one of them."
        )
    names = space.names if space.named else None
    function = Function(
        names, code={"function": reference}, kwargs=kwargs | fixed, vectorized=config.vectorized
    )
    if config.backend != "jax":
        return BlackBox.of(Job(function, space, judge, config.batch), settings, refine)
    chunk = config.batch or (TRACE_CHUNK if judge.requirements else COST_CHUNK)
    threads, workers = (1, settings.workers) if settings.dask.scheduler else (settings.workers, None)
    job = JittedJob(
        function, space, judge, chunk=chunk, threads=threads, smoothing=smoothing, float64=uses_float64()
    )
    return JittedBlackBox(job, choose_executor("system", settings, [reference], workers), refine)
