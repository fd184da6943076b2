"""`system=function`: a cost that the user wrote in plain Python, NumPy or JAX."""

from falsify.core.problem import System
from falsify.core.settings import Settings
from falsify.core.user_code import Reference
from falsify.requirements.judge import Judge
from falsify.systems.blackbox import config as own
from falsify.systems.blackbox.python import PythonConfig, build_python

CONTROLLERS = ()
PRIORS = own.PRIORS


class Config(PythonConfig):
    cost: Reference


def build(config: Config, settings: Settings) -> System:
    return build_python(config, settings, config.cost, Judge.parse(None, config.threshold))
