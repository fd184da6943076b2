"""A function for each command.

Each takes overrides as on the command line, and settings as keywords. Bad input raises `InputError`.
Simulations that erred raise `SimulatorError` once all is saved, unless `allow_errors`.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from falsify.api import sweep as sweeping
from falsify.api.keywords import Keywords
from falsify.api.launch import launch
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
)
from falsify.commands.status import Status
from falsify.config.overrides import Override
from falsify.core.errors import InputError
from falsify.execution.randomness import generators_kept

Source = str | os.PathLike[str] | None
"""A result, or its folder. None is the newest run."""
Argument = str | Callable[..., Any]
"""An override as on the command line. The first may be the function to test."""


def run(*overrides: Argument, allow_errors: bool = False, **settings: Any) -> Run:
    """Search for failures: `run(cost, low=[0, 0], high=[1, 1])`, or `run(system="mppi", budget=500)`.

    A function given first is the cost or, with `requirements`, the simulator.
    """
    return _call("run", *_with_function(overrides, settings), allow_errors)


def estimate(*overrides: Argument, allow_errors: bool = False, **settings: Any) -> Estimate:
    """The probability of failure under the prior, with a 95% interval. It takes what `run` takes."""
    return _call("estimate", *_with_function(overrides, settings), allow_errors)


def lap(*overrides: str, allow_errors: bool = False, **settings: Any) -> Lap:
    """Drive round the empty track from rest: `lap("system.track=map.yaml", controller="drivers.py:Mine").time`."""
    return _call("lap", overrides, settings, allow_errors)


def sweep(*overrides: Argument, allow_errors: bool = False, **settings: Any) -> Comparison:
    """`run` for each combination of the values that they list: `sweep(cost, "seed=range(5)", low=[0], high=[1])`."""
    return _call("run", *_with_function(overrides, settings), allow_errors, start=sweeping.sweep)


def compare(*sources: str | os.PathLike[str], **settings: Any) -> Comparison:
    """One table and one page over these runs, or over all runs below these folders."""
    return _call("compare", (), ({"source": sources} if sources else {}) | settings, False)


def explain(
    source: Source = None, *overrides: str, allow_errors: bool = False, **settings: Any
) -> Explanation:
    """The causes of a run's failures, and a region in which the system is safe: `explain(run, budget=2000)`."""
    return _call("explain", overrides, {"source": source} | settings, allow_errors)


def diff(
    old: Source | Argument = None,
    new: Source | Argument = None,
    *overrides: str,
    allow_errors: bool = False,
    **settings: Any,
) -> Diff:
    """Two versions on the same scenarios. Each is a project's folder, a file of settings, a run or a function."""
    return _call("diff", overrides, {"old": old, "new": new} | settings, allow_errors)


def check(
    logs: str | os.PathLike[str], *overrides: str, allow_errors: bool = False, **settings: Any
) -> Check:
    """Judge logged traces: `check("drives", requirements={"clear": "always gap > 2"})`."""
    return _call("check", overrides, {"logs": logs} | settings, allow_errors)


def suite(source: Source = None, *overrides: str, allow_errors: bool = False, **settings: Any) -> Result:
    """Save some of a run's failures as a regression suite."""
    return _call("suite", overrides, {"source": source} | settings, allow_errors)


def replay(source: Source = None, *overrides: str, allow_errors: bool = False, **settings: Any) -> Replay:
    """Simulate a run's or a suite's failures again, on today's code and with these settings."""
    return _call("replay", overrides, {"source": source} | settings, allow_errors)


def repair(source: Source = None, *overrides: str, allow_errors: bool = False, **settings: Any) -> Repair:
    """Tune the controller against a run's failures: `repair(run, tune={"gain": [0.5, 8]})`."""
    return _call("repair", overrides, {"source": source} | settings, allow_errors)


def deploy(source: Source = None, *overrides: str, allow_errors: bool = False, **settings: Any) -> Deployment:
    """Export failures, one folder each: `deploy(run, target="f1tenth", count=5)`."""
    return _call("deploy", overrides, {"source": source} | settings, allow_errors)


def drive(
    source: str | os.PathLike[str], *overrides: str, allow_errors: bool = False, **settings: Any
) -> Drives:
    """Drive exports in the installed F1Tenth gym, and score each: `drive(exports, controller="mine.py:Racer")`."""
    return _call("drive", overrides, {"source": source} | settings, allow_errors)


def score(source: str | os.PathLike[str], *overrides: str, **settings: Any) -> Score:
    """Score a logged drive of an exported scenario: `score(folder, log="drive.csv")`."""
    return _call("score", overrides, {"source": source} | settings, False)


def _with_function(
    overrides: Sequence[Any], settings: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """A function is a whole problem, so the working folder's falsify.yaml is not read for it."""
    keys = {*settings, *(text.partition("=")[0] for text in overrides if isinstance(text, str))}
    keys |= set(system) if isinstance(system := settings.get("system"), Mapping) else set()
    signals = any("requirements" in key.split(".") for key in keys)
    if overrides and callable(overrides[0]):
        overrides, settings = overrides[1:], {"simulate" if signals else "cost": overrides[0]} | settings
    if settings.keys() & {"cost", "simulate"}:
        if not (isinstance(system, str) or "name" in keys or ("system" in keys and system is None)):
            settings = {"system.name": "simulator" if "simulate" in settings else "function"} | settings
        settings = settings if "config" in keys else {"config": None} | settings
    return overrides, settings


def _call(
    command: str,
    overrides: Sequence[Any],
    settings: Mapping[str, Any],
    allow_errors: bool,
    start: Callable[[str, Sequence[str | Override], Mapping[str, Any]], Result] = launch,
) -> Any:
    for text in overrides:
        if not isinstance(text, str) or "=" not in text:
            raise InputError(f"{text!r} is no setting. Give a function first, then 'key=value' or keywords.")
    keywords, results = Keywords(settings), (x for x in settings.values() if isinstance(x, Result))
    objects = {key: item for result in results for key, item in result.objects.items()} | keywords.objects
    # A version is the function that it was run with, even if its name now stands for another.
    targets = {key: item.target if command == "diff" else item.today() for key, item in objects.items()}
    with generators_kept():  # Each simulation seeds them.
        result = start(command, [*overrides, *keywords.overrides], targets)
    result.objects = objects
    if result.ending == Status.INTERRUPTED:
        raise KeyboardInterrupt(f"What was found is saved in {result.path}.")
    if result.ending in (Status.BAD_INPUT, Status.OUR_FAULT):
        error = InputError if result.ending == Status.BAD_INPUT else RuntimeError
        raise error(f"Some jobs of the sweep did not run, as printed above. The others are in {result.path}.")
    if result.ending == Status.SIMULATOR_ERRED and not allow_errors:
        advice = f"Some results are errors: see {result.path}. To go on regardless, pass allow_errors=True."
        raise SimulatorError(f"{advice}\n{result.error}".rstrip(), result)
    return result
