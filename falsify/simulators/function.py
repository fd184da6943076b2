"""`system=function`: a cost that the user wrote in plain Python, NumPy or JAX."""

from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.requirements.judge import Judge
from falsify.simulators.python import build_python
from falsify.simulators.settings import FunctionConfig


def build(config: FunctionConfig, settings: Settings) -> System:
    return build_python(config, settings, config.cost, Judge.parse(None, config.threshold))
