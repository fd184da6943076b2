"""A user's Python function as a simulator."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.execution.executor import choose_executor
from falsify.execution.runtime import uses_float64
from falsify.execution.user_code import load
from falsify.requirements.judge import Judge
from falsify.simulators.black_box import BlackBox
from falsify.simulators.inputs import build_black_box, build_space
from falsify.simulators.jitted import JittedBlackBox, JittedJob
from falsify.simulators.job import Job, Simulator
from falsify.simulators.settings import PythonConfig


def load_function(reference: str) -> Callable[..., Any]:
    function = load(reference)
    if not callable(function):
        raise InputError(f"{reference} is a {type(function).__name__}, not a function.")
    return function


def parameters(function: Callable[..., Any]) -> Collection[str]:
    try:
        return inspect.signature(function).parameters.keys()
    except ValueError:  # compiled functions may have no signature
        return ()


def check_call(reference: str, function: Callable[..., Any], *arguments: str, names: Collection[str]) -> None:
    try:
        inspect.signature(function).bind(*arguments, **dict.fromkeys(names))
    except TypeError as error:
        call = (
            f"{reference.rpartition(':')[2]}({', '.join([*arguments, *(f'{name}=...' for name in names)])})"
        )
        raise InputError(f"{reference} is called as {call}, which it does not take: {error}.") from error
    except ValueError:
        pass


@dataclass
class Function(Simulator):
    reference: str
    names: tuple[str, ...] | None
    """Of its inputs; None if it takes a vector."""
    vectorized: bool = False
    kwargs: dict[str, Any] = field(default_factory=dict)
    """More arguments, the same in every call."""

    def start(self) -> bool:
        self._function = load_function(self.reference)
        self._seeded = "seed" in parameters(self._function) and "seed" not in [
            *(self.names or ()),
            *self.kwargs,
        ]
        names = [*(self.names or ()), *self.kwargs, *["seed"] * self._seeded]
        check_call(self.reference, self._function, *["x"] * (self.names is None), names=names)
        return self._seeded

    def __call__(self, inputs: Any, seed: Any) -> Any:
        extra = self.kwargs | {"seed": seed} if self._seeded else self.kwargs
        return self._function(inputs, **extra) if self.names is None else self._function(**inputs, **extra)

    def references(self) -> list[str]:
        return [self.reference]

    def moved(self, move: Callable[[str], str]) -> Self:
        return replace(self, reference=move(self.reference))


def build_python(
    config: PythonConfig,
    settings: Settings,
    reference: str,
    judge: Judge,
    smoothing: float = 0.0,
    **fixed: Any,
) -> BlackBox:
    space = build_space(config, settings)
    kwargs = config.kwargs or {}
    for name in kwargs.keys() & {*space.names, *fixed}:
        raise InputError(
            f"system.kwargs.{name} has the name of an input, or of system.step. Keep one of them."
        )
    function = Function(reference, space.names if space.named else None, config.vectorized, kwargs | fixed)
    if config.backend != "jax":
        return build_black_box(config, settings, Job(function, space, judge), config.batch)
    chunk = config.batch or (16 if judge.requirements else 64)
    threads, workers = (1, settings.workers) if settings.dask.scheduler else (settings.workers, None)
    job = JittedJob(function, space, judge, chunk, threads, smoothing, float64=uses_float64())
    return JittedBlackBox(job, choose_executor("system", settings, job.references(), workers))
