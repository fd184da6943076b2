"""`system=gymnasium`: a policy in a Gymnasium environment, one episode for each scenario."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from falsify.core.errors import InputError
from falsify.core.reference import is_live
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.execution.user_code import describe
from falsify.execution.workers import SimulationError
from falsify.requirements.judge import Judge
from falsify.requirements.stl.formula import Formula, Temporal
from falsify.requirements.traces import Terminated, Unfinished
from falsify.simulators import inputs as own
from falsify.simulators.gymnasium.checks import (
    check_clock,
    check_new_attributes,
    count_repeats,
    find_observer,
)
from falsify.simulators.gymnasium.env import registered
from falsify.simulators.gymnasium.episode import Hook, Plan, Sample, fresh
from falsify.simulators.gymnasium.inputs import Scenario, route, trial_scenarios
from falsify.simulators.job import Job, Simulator
from falsify.simulators.python import load_function
from falsify.simulators.settings import GymnasiumConfig

MAX_STEPS = 10_000
"""Without `system.steps`, an episode that lasts longer is broken off."""


@dataclass
class Environment(Simulator):
    config: GymnasiumConfig
    names: tuple[str, ...]
    signal_names: tuple[str, ...]
    requirements: list[Formula]
    trials: list[Scenario]
    kwargs: dict[str, Any] | None = None

    def start(self) -> bool:
        config, offered = self.config, {*self.names, "env", "seed", "time", "observation", "info"}
        # The user's files come first, since one of them may register the environment.
        new_policy = partial(fresh, config.policy, load_function(config.policy), offered)
        setup, signals = (
            Hook(reference, load_function(reference), "env", offered) if reference else None
            for reference in (config.setup, config.signals)
        )
        if "env" in self._code():
            make = load_function(config.env)
            constructor = _parameters(make)
        else:
            make, entry_point = registered(config.env)
            constructor = _parameters(entry_point)
        read = {name.partition("[")[0] for formula in self.requirements for name in formula.signals}
        steps = config.steps or MAX_STEPS
        plan = Plan(make, self.kwargs or {}, new_policy, setup, signals, steps, read, config.dt)
        hooks = [hook for hook in (new_policy(), setup, signals) if hook]
        each_step = {name for hook in hooks if hook is not setup for name in hook.names}
        for name in (name for name in self.signal_names if name not in each_step):
            raise InputError(
                f"Nothing reads the signal '{name}' as it changes. Give system.policy a parameter of that name."
            )
        plan = self._with_inputs(plan, hooks, constructor)
        check_new_attributes(plan, self.trials, hooks)
        if setup:
            plan = replace(plan, observe=find_observer(plan, self.trials))
        self._plan = plan if config.dt else self._with_clock(plan, each_step)
        return "seed" not in self.names

    def __call__(self, inputs: dict[str, Any], seed: int) -> Any:
        with replace(self._plan, kwargs=self.kwargs or {}).open({"seed": seed} | inputs) as episode:
            samples = list(episode.samples())
        signals = self._columns(samples)
        if episode.outcome["terminated"]:
            return Terminated(signals)
        if episode.ended or self.config.steps:
            return signals
        return Unfinished(
            signals, f"The episode had not ended after {MAX_STEPS:,} steps. Give its length as system.steps."
        )

    def references(self) -> list[str]:
        registers = [self.config.env] if ":" in self.config.env and "env" not in self._code() else []
        return [*self._code().values(), *registers]

    def moved(self, move: Callable[[str], str]) -> Self:
        code = {key: move(reference) for key, reference in self._code().items()}
        return replace(self, config=self.config.model_copy(update=code))

    def _code(self) -> dict[str, str]:
        made = ".py:" in self.config.env or is_live(self.config.env)
        keys = ["env"] * made + ["policy", "setup", "signals"]
        return {key: reference for key in keys if (reference := getattr(self.config, key))}

    def _with_inputs(self, plan: Plan, hooks: list[Hook], constructor: dict[str, inspect.Parameter]) -> Plan:
        """Those that no function of the user's names go to the environment."""
        claimed = {"seed", *(name for hook in hooks for name in hook.names)}
        names = [name for name in self.names if name not in claimed]
        required = {name for name, x in constructor.items() if x.default is x.empty} - plan.kwargs.keys()
        plan = replace(plan, arguments=tuple(name for name in names if name.partition(".")[0] in required))
        try:
            with plan.open(self.trials[0]):
                pass
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot make system.env={self.config.env}: {describe(error)}") from error
        known = [*constructor, *(name for hook in hooks for name in hook.parameters)]
        return route(plan, names, self.trials, known) if names else plan

    def _with_clock(self, plan: Plan, each_step: set[str]) -> Plan:
        plan = replace(
            plan,
            repeats=count_repeats(plan, self.trials),
            timed_inputs=bool(self.signal_names) or ("time" in each_step and "time" not in self.names),
            timed_requirements="time" in plan.read or any(map(_has_interval, self._operators)),
        )
        if plan.timed_inputs or plan.timed_requirements:
            check_clock(plan, self.trials)
        return plan

    @cached_property
    def _operators(self) -> list[Temporal]:
        return [
            node for formula in self.requirements for node in formula.walk() if isinstance(node, Temporal)
        ]

    def _columns(self, samples: list[Sample]) -> dict[str, Any]:
        """What only `step` reports, such as the reward, is of the whole step: the first one begins at time 0."""
        late = samples[1].keys() - samples[0].keys()
        first_step = samples[1]["time"] - samples[0]["time"]
        for node in self._operators:
            if _reach(node) < 0.999 * first_step:
                for name in late.intersection(name.partition("[")[0] for name in node.signals):
                    raise SimulationError(
                        f"'{name}' has no value until the first step ends at time {first_step:g}, so none in "
                        f"the window [{node.start:g}, {node.end:g}]. Widen the window."
                    )
        samples[0] = samples[1] | samples[0]
        columns = {name: [sample[name] for sample in samples if name in sample] for name in samples[0]}
        return {
            n: c for n, c in columns.items() if len(c) == len(samples) and len(set(map(np.shape, c))) == 1
        }


def _reach(node: Temporal) -> float:
    return max(inner.end for inner in node.walk() if isinstance(inner, Temporal))


def _has_interval(node: Temporal) -> bool:
    return node.start > 0 or 0 < node.end < math.inf


def _parameters(constructor: Callable[..., Any] | None) -> dict[str, inspect.Parameter]:
    with suppress(TypeError, ValueError):  # there is none, or it is compiled
        named = inspect.signature(constructor).parameters.items()  # type: ignore[arg-type]
        return {name: x for name, x in named if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)}
    return {}


def build(config: GymnasiumConfig, settings: Settings) -> System:
    space = own.build_space(config, settings, named=True)
    judge = Judge.parse(config.requirements, config.threshold)
    signals = tuple(item.name for item in space.inputs if item.interpolation)
    requirements = list(judge.requirements.values())
    environment = Environment(
        config, space.names, signals, requirements, trial_scenarios(space), config.kwargs
    )
    return own.build_black_box(config, settings, Job(environment, space, judge))
