"""`system=gymnasium`: a policy in a Gymnasium environment, one episode for each scenario."""

import inspect
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from falsify.core.errors import InputError
from falsify.core.reference import is_live
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.execution.user_code import describe, load_function, parameters
from falsify.execution.workers import SimulationError
from falsify.requirements.judge import Judge
from falsify.requirements.stl.formula import Formula, Temporal
from falsify.requirements.traces import Terminated, Unfinished
from falsify.simulators.black_box import BlackBox
from falsify.simulators.gymnasium.checks import check_new_attributes, count_repeats, find_observer
from falsify.simulators.gymnasium.env import registered
from falsify.simulators.gymnasium.episode import Hook, NoClock, Plan, Sample
from falsify.simulators.gymnasium.inputs import Scenario, play, route, trial_scenarios
from falsify.simulators.gymnasium.settings import GymnasiumConfig
from falsify.simulators.inputs import build_space
from falsify.simulators.job import Job, Simulator

MAX_STEPS = 10_000
"""Without `system.steps`, an episode that lasts longer is broken off."""
_ROUNDING = 0.999  # A window that is meant to end with a step may fall short of it by this factor.


@dataclass
class Environment(Simulator):
    env: str
    dt: float | None
    steps: int | None
    names: tuple[str, ...]
    signal_names: tuple[str, ...]
    requirements: list[Formula]
    trials: list[Scenario]

    def start(self) -> bool:
        # The user's files come first, since one of them may register the environment.
        policy = load_function(self.code["policy"])

        def new_policy() -> Hook:
            """A class is made anew, so that no memory outlasts an episode."""
            return self._hook("policy", policy() if inspect.isclass(policy) else policy, "observation")

        setup, signals = (
            self._hook(role, load_function(self.code[role]), "env") if role in self.code else None
            for role in ("setup", "signals")
        )
        if ".py:" in self.env or is_live(self.env):
            make = constructor = load_function(self.code["env"])
        else:
            make, constructor = registered(self.env)
        read = {name.partition("[")[0] for formula in self.requirements for name in formula.signals}
        plan = Plan(make, self.kwargs, new_policy, setup, signals, self.steps or MAX_STEPS, read, self.dt)
        hooks = [hook for hook in (new_policy(), setup, signals) if hook]
        each_step = {name for hook in hooks if hook is not setup for name in hook.names}
        if unread := [name for name in self.signal_names if name not in each_step]:
            raise InputError(
                f"Nothing reads the signal '{unread[0]}' as it changes. Give system.policy a parameter of that name."
            )
        plan = self._with_inputs(plan, hooks, constructor)
        check_new_attributes(plan, self.trials, hooks)
        if setup:
            plan = replace(plan, observe=find_observer(plan, self.trials))
        self._plan = plan if self.dt else self._with_clock(plan, each_step)
        return "seed" not in self.names

    def __call__(self, inputs: dict[str, Any], seed: int) -> Any:
        with replace(self._plan, kwargs=self.kwargs).open({"seed": seed} | inputs) as episode:
            samples = list(episode.samples())
        signals = self._columns(samples)
        if episode.outcome["terminated"]:
            return Terminated(signals)
        if episode.ended or self.steps:
            return signals
        return Unfinished(
            signals, f"The episode had not ended after {MAX_STEPS:,} steps. Give its length as system.steps."
        )

    def _hook(self, role: str, function: Any, first: str) -> Hook:
        offered = {*self.names, "env", "seed", "time", "observation", "info"}
        return Hook(self.code[role], function, first, offered)

    def _with_inputs(self, plan: Plan, hooks: list[Hook], constructor: Any) -> Plan:
        """Those that no function of the user's names go to the environment."""
        claimed = {"seed", *(name for hook in hooks for name in hook.names)}
        names = [name for name in self.names if name not in claimed]
        named = [
            x for x in parameters(constructor).values() if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
        ]
        required = {x.name for x in named if x.default is x.empty} - plan.kwargs.keys()
        plan = replace(plan, arguments=tuple(name for name in names if name.partition(".")[0] in required))
        try:
            with plan.open(self.trials[0]):
                pass
        except Exception as error:
            advice = "" if "env" in self.code else " An id from another package is written PACKAGE:ID."
            raise InputError(f"Cannot make system.env={self.env}: {describe(error)}{advice}") from error
        known = [x.name for x in named] + [name for hook in hooks for name in hook.parameters]
        return route(plan, names, self.trials, known) if names else plan

    def _with_clock(self, plan: Plan, each_step: set[str]) -> Plan:
        plan = replace(
            plan,
            repeats=count_repeats(plan, self.trials),
            timed_inputs=bool(self.signal_names) or ("time" in each_step and "time" not in self.names),
            timed_requirements="time" in plan.read or any(map(_has_interval, self._operators)),
        )
        if plan.timed_inputs or plan.timed_requirements:
            start = play(plan, self.trials[0], until=lambda: True)
            if isinstance(start, NoClock):  # The scenarios will report any other fault.
                raise start
        return plan

    @cached_property
    def _operators(self) -> list[Temporal]:
        return [x for formula in self.requirements for x in formula.walk() if isinstance(x, Temporal)]

    def _columns(self, samples: list[Sample]) -> dict[str, Any]:
        """What only `step` reports, such as the reward, is of the whole step: the first one begins at time 0."""
        late = samples[1].keys() - samples[0].keys()
        first_step = samples[1]["time"] - samples[0]["time"]
        for node in self._operators:
            needed = late.intersection(name.partition("[")[0] for name in node.signals)
            if needed and _reach(node) < _ROUNDING * first_step:
                raise SimulationError(
                    f"'{min(needed)}' has no value until the first step ends at time {first_step:g}, so none in "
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


def build(config: GymnasiumConfig, settings: Settings) -> System:
    space = build_space(config, settings, named=True)
    judge = Judge.parse(config.requirements, config.threshold)
    code = {"env": config.env, "policy": config.policy, "setup": config.setup, "signals": config.signals}
    environment = Environment(
        config.env,
        config.dt,
        config.steps,
        space.names,
        signal_names=tuple(item.name for item in space.inputs if item.interpolation),
        requirements=list(judge.requirements.values()),
        trials=trial_scenarios(space),
        code={role: text for role, text in code.items() if text and ":" in text},  # A bare id names no code.
        kwargs=config.kwargs or {},
    )
    return BlackBox.of(Job(environment, space, judge), settings)
