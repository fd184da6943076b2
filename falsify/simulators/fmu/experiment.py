"""How an FMU is simulated: the interface, the solver and the times, from the settings and its description."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.simulators.fmu.settings import FmuConfig, SolverName

log = logging.getLogger(__name__)

MAX_STEPS = 10_000_000
MANY_STEPS = 500_000
"""A simulation of so many takes seconds."""
MANY_INTERNAL_STEPS = 1e9
"""A simulation of so many takes minutes."""
DEFAULT_STEPS = 1000
"""For a model that states no step."""
TOLERANCE = 1e-5
"""For a model that states none."""
TIGHTER = 0.01
"""The factor on the tolerance when a failure is confirmed."""
_TIGHTEST = 1e-13
_ROUNDING = 1e-6
"""The share of a step by which rounding may move a time."""


@dataclass(frozen=True)
class Experiment:
    """Times are the model's own, in seconds."""

    start: float
    duration: float
    step: float
    tolerance: float | None
    solver: SolverName | None
    """None for co-simulation."""
    internal_step: float | None = None
    """Every step must be a multiple of it."""
    constant_step: bool = False

    @property
    def slack(self) -> float:
        """Times that are closer than this are the same."""
        return min(_ROUNDING * self.step, 1e-9 * self.duration) + 4 * math.ulp(self.start)

    @property
    def stop(self) -> float:
        """A last step that the FMU could not take is left out."""
        unit = self.step if self.constant_step else self.internal_step
        return self.start + (_round_down(self.duration, unit) if unit else self.duration)

    def times(self, changes: Array) -> Array:
        """The regular samples, and the first time at which the FMU can take each change of an input."""
        regular = self.start + self.step * np.arange(math.floor(self.duration / self.step + _ROUNDING) + 1)
        times = np.append(regular[regular < self.stop - self.slack], self.stop)
        if self.constant_step:
            return times
        if unit := self.internal_step:
            changes = self.start + unit * np.ceil((changes - self.start - self.slack) / unit)
        changes = np.unique(changes[changes < self.stop])
        changes = changes[np.diff(changes, prepend=-np.inf) > self.slack]
        places = np.searchsorted(times, changes - self.slack)
        new = times[places] > changes + self.slack
        return np.insert(times, places[new], changes[new])

    def finer(self) -> Self:
        """By model exchange, since shorter exchanges need not shorten the step of an FMU's own solver."""
        tolerance = max(TIGHTER * (self.tolerance or TOLERANCE), _TIGHTEST)
        return replace(
            self,
            step=self.step / 2,
            tolerance=tolerance,
            solver="cvode",
            internal_step=None,
            constant_step=False,
        )


def plan(config: FmuConfig, description: Any, signal_duration: float | None) -> Experiment:
    start = _stated(description, "startTime")
    duration = config.duration or signal_duration or _stated(description, "stopTime") - start
    if duration <= 0:
        raise InputError(f"{config.path} does not say how long to simulate. Give system.duration in seconds.")
    step = config.step or _stated(description, "stepSize") or duration / DEFAULT_STEPS
    tolerance = config.tolerance or _stated(description, "tolerance") or None
    if _co_simulates(config, description):
        if internal := _internal_step(description):
            step = max(_round_down(step, internal), internal)
            if config.step and not math.isclose(step, config.step, rel_tol=_ROUNDING):
                log.warning(
                    "The FMU advances in steps of %g s, so system.step is taken as %g.", internal, step
                )
        constant = not description.coSimulation.canHandleVariableCommunicationStepSize
        preferred = _stated(description, "stepSize") or step
        if constant and not internal and not math.isclose(_round_down(step, preferred), step):
            log.warning(
                "The FMU prefers steps of %g s. Check that it can take system.step=%g.", preferred, step
            )
        experiment = Experiment(start, duration, step, tolerance, None, internal, constant)
    else:
        experiment = Experiment(start, duration, step, tolerance, config.solver or "cvode")
    if not 1 - _ROUNDING <= duration / step <= MAX_STEPS + 1:
        raise InputError(
            f"system.duration={duration:g} must be from 1 to {MAX_STEPS:,} times system.step={step:g}."
        )
    if duration / step > MANY_STEPS and not config.step:
        log.warning("The model's step of %g s makes simulations slow. Consider a longer system.step.", step)
    if experiment.internal_step and duration / experiment.internal_step > MANY_INTERNAL_STEPS:
        log.warning(
            "The FMU takes %.0e internal steps in each simulation. Consider a shorter system.duration, "
            "or model exchange.",
            duration / experiment.internal_step,
        )
    return experiment


def _co_simulates(config: FmuConfig, description: Any) -> bool:
    if config.solver and config.interface == "co_simulation":
        raise InputError(
            "In co-simulation the FMU uses its own solver. Drop system.solver or system.interface."
        )
    if config.solver or config.interface == "model_exchange":
        if description.modelExchange is None:
            setting = "solver" if config.solver else "interface"
            raise InputError(
                f"{config.path} is for co-simulation only, with its own solver. Drop system.{setting}."
            )
        return False
    if description.coSimulation is None:
        if config.interface == "co_simulation":
            raise InputError(f"{config.path} is for model exchange only. Drop system.interface.")
        return False
    internal = _internal_step(description)
    if not (config.step and internal) or _round_down(config.step, internal):
        return True
    problem = (
        f"In co-simulation the FMU advances in steps of {internal:g} s, above system.step={config.step:g}"
    )
    if config.interface == "co_simulation" or description.modelExchange is None:
        raise InputError(f"{problem}. Make that a multiple of {internal:g}, or leave it out.")
    log.warning("%s, so model exchange is used.", problem)
    return False


def _internal_step(description: Any) -> float | None:
    """FMI 2 has no attribute for it. Simulink's exporters state it as the default step."""
    if declared := float(description.coSimulation.fixedInternalStepSize or 0):
        return declared
    from_simulink = "Simulink" in (description.generationTool or "")
    return (_stated(description, "stepSize") or None) if from_simulink else None


def _stated(description: Any, name: str) -> float:
    """In the model's default experiment, or 0."""
    return float(getattr(description.defaultExperiment, name, None) or 0)


def _round_down(time: float, unit: float) -> float:
    return unit * math.floor(time / unit + _ROUNDING)
