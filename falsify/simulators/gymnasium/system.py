"""`system=gymnasium`: a policy in a Gymnasium environment."""

from dataclasses import replace
from pathlib import Path

from falsify.core.abilities import Film
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.reference import is_live
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.ev.disturbances import Disturbance, fitted
from falsify.ev.inputs import Input, Inputs
from falsify.execution.executor import Executor
from falsify.execution.place import Place
from falsify.requirements.judge import Judge
from falsify.simulators.black_box import BlackBox
from falsify.simulators.gymnasium.disturbances import KINDS
from falsify.simulators.gymnasium.environment import Environment
from falsify.simulators.gymnasium.filming import Camera
from falsify.simulators.gymnasium.inputs import trial_scenarios
from falsify.simulators.gymnasium.policy_file import PolicyFile
from falsify.simulators.gymnasium.settings import GymnasiumConfig
from falsify.simulators.inputs import build_space
from falsify.simulators.job import Job


class Episodes(BlackBox):
    _camera: Camera | None = None

    def film(self, ev: Array, noise_seed: int) -> Film:
        self._camera = self._camera or Camera(self._job, self._executor.place)
        return self._camera.film(ev, noise_seed)

    def close(self) -> None:
        super().close()
        if self._camera:
            self._camera.close()


def environment_of(config: GymnasiumConfig) -> Environment:
    """Without inputs or requirements."""
    policy_file = PolicyFile.of(config) if isinstance(config.policy, Path) else None
    code = {"env": config.env, "policy": config.policy, "setup": config.setup, "signals": config.signals}
    return Environment(
        config.env,
        config.dt,
        config.steps,
        policy_file,
        trials=[{"seed": 0}],
        code={role: x for role, x in code.items() if isinstance(x, str) and ":" in x},  # An id names no code.
        kwargs=config.kwargs or {},
    )


def build(config: GymnasiumConfig, settings: Settings) -> System:
    disturbances = fitted(settings.disturbances or {}, KINDS, "system=gymnasium")
    if not (disturbances or config.inputs or config.low or config.high or settings.ev.name == "signal"):
        raise InputError(
            "There is nothing to search over. Add a disturbance, such as 'disturbances.action_delay=[0,0.1]', or "
            "search the episode's seed with 'system.inputs={seed:{low:0,high:1000000,integer:true}}'."
        )
    judge, environment = Judge.parse(config.requirements, config.threshold), environment_of(config)
    duration = _duration(environment, config, settings, disturbances)
    space = build_space(config, settings, duration, named=True, disturbances=disturbances)
    environment = replace(
        environment,
        trials=trial_scenarios(space),
        names=space.names,
        signal_names=tuple(item.name for item in space.inputs if item.interpolation),
        requirements=list(judge.requirements.values()),
        disturbances=disturbances,
    )
    system = Episodes.of(Job(environment, space, judge), settings)
    system.seed_is_scenario = bool(disturbances)
    return system


def _duration(
    environment: Environment, config: GymnasiumConfig, settings: Settings, given: dict[str, Disturbance]
) -> float | None:
    """What the points of disturbances span, unless `ev.duration` says so."""
    if getattr(settings.ev, "duration", None) or not any(form.is_signal for form in given.values()):
        return None
    if config.steps and config.dt:
        return config.steps * config.dt
    if config.inputs:  # The constructor may need them.
        space = Inputs.of([Input(name, variable) for name, variable in config.inputs.items()])
        environment = replace(environment, trials=trial_scenarios(space), names=space.names)
    signals = (*given, *(getattr(settings.ev, "signals", None) or ()))
    environment = replace(environment, names=(*environment.names, *signals), disturbances=given)
    in_process = not config.isolate or any(map(is_live, environment.code.values()))
    return float(Executor(0 if in_process else 1, place=Place.current()).call(environment.duration, ()))
