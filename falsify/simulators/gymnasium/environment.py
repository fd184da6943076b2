"""A policy in a Gymnasium environment as a simulator, with one episode for each scenario."""

import inspect
import math
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from falsify.core.errors import InputError
from falsify.core.reference import is_live
from falsify.ev.disturbances import Disturbance, kind_of
from falsify.execution.bundle import Dependencies, Relocate
from falsify.execution.user_code import describe, load_function, parameters
from falsify.execution.workers import SimulationError
from falsify.requirements.stl.formula import Formula, Temporal
from falsify.requirements.traces import Terminated, Unfinished
from falsify.simulators.gymnasium.checks import (
    check_new_attributes,
    count_repeats,
    find_observer,
    with_physics,
)
from falsify.simulators.gymnasium.disturbances import PHYSICAL, Links
from falsify.simulators.gymnasium.env import is_reusable, registered, step_limit, step_time
from falsify.simulators.gymnasium.episode import Episode, Hook, NoClock, Plan
from falsify.simulators.gymnasium.inputs import Scenario, as_attributes, play, route
from falsify.simulators.gymnasium.policy_file import PolicyFile
from falsify.simulators.job import Simulator

MAX_STEPS = 10_000
"""Without `system.steps`, an episode that lasts longer is broken off."""
_ROUNDING = 0.999  # A window that is meant to end with a step may fall short of it by this factor.


@dataclass
class Environment(Simulator):
    env: str
    dt: float | None
    steps: int | None
    policy_file: PolicyFile | None
    trials: list[Scenario]
    names: tuple[str, ...] = ()
    """Of all inputs, with the disturbances."""
    signal_names: tuple[str, ...] = ()
    requirements: list[Formula] = field(default_factory=list)
    disturbances: Mapping[str, Disturbance] = field(default_factory=dict)

    def dependencies(self) -> Dependencies:
        return super().dependencies()._replace(files=self.policy_file.files if self.policy_file else ())

    def relocated(self, relocate: Relocate) -> Self:
        policy_file = self.policy_file and self.policy_file.relocated(relocate)
        return replace(super().relocated(relocate), policy_file=policy_file)

    def start(self) -> bool:
        plan, hooks, known = self._loaded()
        if self.policy_file:
            with plan.open(self.trials[0]) as episode:
                begin = self.policy_file.load(episode.env)
            plan = replace(plan, new_policy=lambda: Hook(begin()))
        each_step = {name for hook in hooks if hook is not plan.setup for name in hook.names}
        plan = self._with_inputs(plan, hooks, each_step, known)
        check_new_attributes(plan, self.trials, hooks)
        if plan.setup or plan.attributes:
            plan = replace(plan, observe=find_observer(plan, self.trials))
        if not self.dt:
            plan = self._with_clock(plan, each_step)
        physical = {name: form for name, form in self.disturbances.items() if kind_of(name) in PHYSICAL}
        plan = with_physics(replace(plan, links=Links(self.disturbances)), physical, self.trials)
        if self.disturbances or plan.bodies or plan.timed_inputs or plan.timed_requirements:
            start = play(plan, self.trials[0], until=lambda: True)
            if isinstance(start, InputError):  # The scenarios will report any other fault.
                raise start
        # Whoever is handed the environment may change it for good.
        handed = "env" in self.code or plan.setup or plan.signals or "env" in hooks[0].names
        self._reuses = not (handed or plan.arguments or not all(map(str.isidentifier, plan.attributes)))
        self.plan = self._reusing(plan)
        return "seed" not in self.names

    def __call__(self, inputs: dict[str, Any], seed: int) -> Any:
        if self.plan.kwargs is not self.kwargs:  # They have been tuned.
            self.plan = self._reusing(replace(self.plan, kwargs=self.kwargs))
        with self.plan.open({"seed": seed} | inputs) as episode:
            deque(episode.steps(), maxlen=0)
            return self.output(episode)

    def output(self, episode: Episode) -> Any:
        signals = episode.signals()
        self._check_windows(episode.late, signals["time"][1] - signals["time"][0])
        if not (episode.terminated or episode.truncated or self.steps):
            reason = f"The episode had not ended after {MAX_STEPS:,} steps. Give its length as system.steps."
            if "return" in self.plan.read and "return" not in signals:
                raise SimulationError(reason)
            return Unfinished(signals, reason)
        if "reward" in signals and signals["reward"].ndim == 1:
            signals.setdefault("return", signals["reward"][1:].sum(dtype=float))
        return Terminated(signals) if episode.terminated else signals

    def duration(self) -> float:
        """Of an episode that does not end early. It needs no `start`."""
        plan = self._loaded()[0]
        with plan.open(self.trials[0]) as episode:
            with suppress(Exception):  # It may need options.
                episode.reset()
            steps = min(filter(None, [self.steps, step_limit(episode.env)]), default=None)
            dt = self.dt or count_repeats(plan, self.trials) * (step_time(episode.env) or 0)
        if not dt:
            raise NoClock
        if not steps:
            raise InputError(
                "A disturbance with points spans the episode, and the environment does not say how long that is. "
                "Give system.steps."
            )
        return steps * dt

    def _loaded(self) -> tuple[Plan, list[Hook], list[str]]:
        """A plan that makes the environment, the user's functions with the policy first, and its arguments."""
        # The user's files come first, since one of them may register the environment.
        new_policy = self._policy_code()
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
        named = [
            x for x in parameters(constructor).values() if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
        ]
        required = {x.name for x in named if x.default is x.empty} - plan.kwargs.keys()
        plan = replace(
            plan, arguments=tuple(x for x in self._unclaimed(hooks) if x.partition(".")[0] in required)
        )
        try:
            with plan.open(self.trials[0]):
                pass
        except Exception as error:
            advice = "" if "env" in self.code else " An id from another package is written PACKAGE:ID."
            raise InputError(f"Cannot make system.env={self.env}: {describe(error)}{advice}") from error
        return plan, hooks, [x.name for x in named]

    def _policy_code(self) -> Callable[[], Hook]:
        """A class is made anew for each episode, so that no memory outlasts one."""
        if self.policy_file:
            return lambda: Hook(lambda observation: None)  # until the environment's spaces are known
        policy = load_function(self.code["policy"])
        if inspect.isclass(policy):
            new: Any = policy
            hook = self._hook("policy", new(), "observation")
            return lambda: replace(hook, function=new())
        hook = self._hook("policy", policy, "observation")
        return lambda: hook

    def _hook(self, role: str, function: Any, first: str) -> Hook:
        offered = {*self.names, "env", "seed", "time", "observation", "info"}
        return Hook.of(self.code[role], function, first, offered)

    def _unclaimed(self, hooks: list[Hook]) -> list[str]:
        """The inputs that no function of the user's names, and so go to the environment."""
        claimed = {"seed", *self.disturbances, *(name for hook in hooks for name in hook.names)}
        return [name for name in self.names if name not in claimed]

    def _with_inputs(self, plan: Plan, hooks: list[Hook], each_step: set[str], known: list[str]) -> Plan:
        names = self._unclaimed(hooks)
        if constants := [name for name in names if name not in self.signal_names]:
            plan = route(plan, constants, self.trials, known + [x for hook in hooks for x in hook.parameters])
        plan = as_attributes(plan, [name for name in names if name in self.signal_names], self.trials)
        for name in self.signal_names:
            if name not in (*each_step, *plan.attributes, *self.disturbances):
                raise InputError(
                    f"Nothing reads the signal '{name}' as it changes. Give system.policy a parameter of that "
                    "name, or name it after an attribute of the environment."
                )
        return plan

    def _with_clock(self, plan: Plan, each_step: set[str]) -> Plan:
        delayed = any(kind_of(name).endswith("_delay") for name in self.disturbances)
        return replace(
            plan,
            repeats=count_repeats(plan, self.trials),
            timed_inputs=delayed
            or bool(self.signal_names)
            or ("time" in each_step and "time" not in self.names),
            timed_requirements="time" in plan.read or any(map(_has_interval, self._operators)),
        )

    def _reusing(self, plan: Plan) -> Plan:
        if not self._reuses:
            return plan
        if is_reusable(env := plan.make(**plan.kwargs)):
            return replace(plan, reused=env)
        env.close()
        return replace(plan, reused=None)

    @cached_property
    def _operators(self) -> list[Temporal]:
        return [x for formula in self.requirements for x in formula.walk() if isinstance(x, Temporal)]

    def _check_windows(self, late: set[str], first_step: float) -> None:
        """What only `step` reports, such as the reward, is of the whole step: the first one begins at time 0."""
        for node in self._operators if not late.isdisjoint(self.plan.read) else ():
            needed = late.intersection(name.partition("[")[0] for name in node.signals)
            if needed and _reach(node) < _ROUNDING * first_step:
                raise SimulationError(
                    f"'{min(needed)}' has no value until the first step ends at time {first_step:g}, so none in "
                    f"the window [{node.start:g}, {node.end:g}]. Widen the window."
                )


def _reach(node: Temporal) -> float:
    return max(inner.end for inner in node.walk() if isinstance(inner, Temporal))


def _has_interval(node: Temporal) -> bool:
    return node.start > 0 or 0 < node.end < math.inf
