"""`system=simulator`: a user's function that returns time stamps and signals, judged by requirements."""

from pydantic import PositiveFloat

from falsify.core.problem import System
from falsify.core.settings import Settings
from falsify.core.user_code import Reference
from falsify.requirements.config import Requirements
from falsify.requirements.judge import Judge
from falsify.systems.blackbox import config as own
from falsify.systems.blackbox.python import PythonConfig, build_python

CONTROLLERS = ()
PRIORS = own.PRIORS


class Config(PythonConfig):
    simulate: Reference
    requirements: Requirements
    step: PositiveFloat | None
    smoothing: PositiveFloat


def build(config: Config, settings: Settings) -> System:
    judge = Judge.parse(config.requirements, config.threshold)
    step = {"step": config.step} if config.step else {}
    system = build_python(config, settings, config.simulate, judge, config.smoothing, **step)
    return own.halving(system, config, settings, config.step)
