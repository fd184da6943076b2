"""Find the scenarios in which an autonomous system's controller fails.

    run = falsify.run(lambda x: x[0] + x[1] - 1.8, low=[0, 0], high=[1, 1], budget=200)
    print(run.failures[0])

Each command is a function here, and `load` opens the folder that one left. A `Study` is a search that you drive
yourself. `System`, `Prior` and their kin are for plugins.
"""

import importlib
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from falsify.api.functions import (
        check,
        compare,
        deploy,
        diff,
        drive,
        estimate,
        explain,
        lap,
        repair,
        replay,
        run,
        score,
        suite,
        sweep,
    )
    from falsify.api.study import Study
    from falsify.commands.results import (
        Check,
        Comparison,
        Deployment,
        Diff,
        Drives,
        Estimate,
        Explanation,
        Lap,
        Repair,
        Replay,
        Result,
        Run,
        Score,
        SimulatorError,
        load,
    )
    from falsify.core.errors import InputError
    from falsify.core.evaluations import Evaluations, Results
    from falsify.core.prior import Prior
    from falsify.core.problem import Problem
    from falsify.core.space import Space
    from falsify.core.system import System
    from falsify.ev.inputs import Inputs
    from falsify.export.target import Target

__version__ = "0.5.1"
IMPORTED_AT = time.time_ns()
"""A file of the package that has changed since then may not be the code that runs."""
__all__ = [
    "Check",
    "Comparison",
    "Deployment",
    "Diff",
    "Drives",
    "Estimate",
    "Evaluations",
    "Explanation",
    "InputError",
    "Inputs",
    "Lap",
    "Prior",
    "Problem",
    "Repair",
    "Replay",
    "Result",
    "Results",
    "Run",
    "Score",
    "SimulatorError",
    "Space",
    "Study",
    "System",
    "Target",
    "check",
    "compare",
    "deploy",
    "diff",
    "drive",
    "estimate",
    "explain",
    "lap",
    "load",
    "repair",
    "replay",
    "run",
    "score",
    "suite",
    "sweep",
]
_MODULES = (
    "core.errors",
    "core.system",
    "core.problem",
    "ev.inputs",
    "commands.results",
    "api.functions",
    "api.study",
    "export.target",
)
"""Where to look for those names, lightest first."""


def __getattr__(name: str) -> Any:
    """The API's imports wait until it is used, so that `import falsify` and `--help` are instant."""
    if name not in __all__:
        raise AttributeError(f"module 'falsify' has no attribute '{name}'")
    # A function's name, such as `check`, may mean something else in the other modules.
    places = ("commands.results", "api.functions") if name.islower() else _MODULES
    modules = (vars(importlib.import_module(f"falsify.{module}")) for module in places)
    return next(names[name] for names in modules if name in names)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
