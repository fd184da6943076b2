"""`system=simulator`: a user's function that returns time stamps and signals, judged by requirements."""

from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.requirements.judge import Judge
from falsify.simulators import inputs as own
from falsify.simulators.python import build_python
from falsify.simulators.settings import SimulatorConfig


def build(config: SimulatorConfig, settings: Settings) -> System:
    judge = Judge.parse(config.requirements, config.threshold)
    step = {"step": config.step} if config.step else {}
    system = build_python(config, settings, config.simulate, judge, config.smoothing, **step)
    return own.halving(system, config, settings, config.step)
