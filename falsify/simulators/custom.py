"""The user's own kind of system: a subclass of `falsify.System`, built as `Class(**params)`."""

from dataclasses import replace

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.settings import Settings
from falsify.core.space import Space
from falsify.core.system import System
from falsify.execution.plugins import Loaded
from falsify.execution.randomness import seeded
from falsify.simulators.settings import CustomSystemConfig


def build(config: CustomSystemConfig, settings: Settings) -> System:
    plugin = Loaded(config, System)

    class Checked(plugin.cls):  # type: ignore[name-defined]
        runs_user_code = True

        def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
            with plugin.running("simulate"):
                results = super().simulate(ev.copy(), noise_seed.copy(), gradient)
            if not isinstance(results, Results):
                raise InputError(f"{config.source}.simulate must return falsify.Results(cost).")
            slope = plugin.numbers("simulate's gradient", results.gradient, *ev.shape) if gradient else None
            return replace(results, cost=plugin.numbers("simulate", results.cost, len(ev)), gradient=slope)

    with plugin.running("__init__"):
        system = seeded(0, lambda: Checked(**config.params))
    if not isinstance(getattr(system, "space", None), Space):
        raise InputError(f"{config.source} needs a `space`, such as falsify.Inputs.declare(speed=[5, 30]).")
    if config.threshold is not None:
        system.threshold = config.threshold
    return system
