"""A function for each command.

Each takes the command line's words as text, and settings as keywords. Bad input raises `InputError`.
Simulations that erred raise `SimulatorError` once all is saved, unless `allow_errors`.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from hydra.core.global_hydra import GlobalHydra

from falsify.api.results import (
    Comparison,
    Deployment,
    Estimate,
    Repair,
    Replay,
    Result,
    Run,
    Score,
    SimulatorError,
)
from falsify.api.words import Words
from falsify.cli.launch import launch
from falsify.cli.words import given, given_path, quoted, with_out
from falsify.commands.source import newest_run
from falsify.commands.status import Status
from falsify.core.errors import InputError
from falsify.core.randomness import generators_kept
from falsify.core.user_code import providing
from falsify.store.run_folder import OUTPUTS, make_folder

Kind = TypeVar("Kind", bound=Result)
Source = str | os.PathLike[str] | None
"""A result, or its folder. None is the newest run."""
Word = str | Callable[..., Any]


def run(*words: Word, allow_errors: bool = False, **settings: Any) -> Run:
    """Search for failures: `run(cost, low=[0, 0], high=[1, 1])`, or `run(system="mppi", budget=500)`.

    A function given first is the cost or, with `requirements`, the simulator.
    """
    return _call("run", Run, *_with_function(words, settings), allow_errors)


def estimate(*words: Word, allow_errors: bool = False, **settings: Any) -> Estimate:
    """The probability of failure under the prior, with a 95% interval. It takes what `run` takes."""
    return _call("estimate", Estimate, *_with_function(words, settings), allow_errors)


def sweep(*words: Word, allow_errors: bool = False, **settings: Any) -> Comparison:
    """`run` for each combination of the words' values: `sweep(cost, "seed=range(5)", low=[0], high=[1])`."""
    from falsify.cli.sweep import sweep as start

    return _call("run", Comparison, *_with_function(words, settings), allow_errors, start=start)


def compare(*sources: str | os.PathLike[str], **settings: Any) -> Comparison:
    """One table and one page over these runs, or over all runs below these folders."""
    return _call("compare", Comparison, (), ({"source": sources} if sources else {}) | settings, False)


def suite(source: Source = None, *words: str, allow_errors: bool = False, **settings: Any) -> Result:
    """Save some of a run's failures as a regression suite."""
    return _call("suite", Result, words, {"source": source} | settings, allow_errors)


def replay(source: Source = None, *words: str, allow_errors: bool = False, **settings: Any) -> Replay:
    """Simulate a run's or a suite's failures again, on today's code and with these settings."""
    return _call("replay", Replay, words, {"source": source} | settings, allow_errors)


def repair(source: Source = None, *words: str, allow_errors: bool = False, **settings: Any) -> Repair:
    """Tune the controller against a run's failures: `repair(run, tune={"gain": [0.5, 8]})`."""
    return _call("repair", Repair, words, {"source": source} | settings, allow_errors)


def deploy(source: Source = None, *words: str, allow_errors: bool = False, **settings: Any) -> Deployment:
    """Export failures, one folder each: `deploy(run, target="f1tenth", count=5)`."""
    return _call("deploy", Deployment, words, {"source": source} | settings, allow_errors)


def score(source: str | os.PathLike[str], *words: str, **settings: Any) -> Score:
    """Score a logged drive of an exported scenario: `score(folder, log="drive.csv")`."""
    return _call("score", Score, words, {"source": source} | settings, False)


def _with_function(words: Sequence[Any], settings: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """A function is a whole problem, so the working folder's falsify.yaml is not read for it."""
    keys = {*settings, *given([word for word in words if isinstance(word, str)])}
    keys |= set(system) if isinstance(system := settings.get("system"), Mapping) else set()
    signals = any("requirements" in key.split(".") for key in keys)
    if words and callable(words[0]):
        words, settings = words[1:], {"simulate" if signals else "cost": words[0]} | settings
    if settings.keys() & {"cost", "simulate"}:
        named = isinstance(system, str) or "name" in keys or ("system" in keys and system is None)
        own = ["system=simulator" if "simulate" in settings else "system=function"] * (not named)
        words = [*own, *["config=null"] * ("config" not in keys), *words]
    return words, settings


def _call(
    command: str,
    kind: type[Kind],
    words: Sequence[Any],
    settings: Mapping[str, Any],
    allow_errors: bool,
    start: Callable[[str, Sequence[str]], Status] = launch,
) -> Kind:
    for word in words:
        if not isinstance(word, str) or "=" not in word:
            raise InputError(f"{word!r} is no setting. Give a function first, then 'key=value' or keywords.")
    translated, source = Words(), settings.get("source")
    line = with_out([*words, *translated.of(settings)], sweeping=start is not launch)
    carried = source.objects if isinstance(source, Result) else {}
    objects = {**carried, **translated.objects}
    current = {reference: item.today() for reference, item in objects.items()}
    with _folder(command, line) as out, providing(current), _globals_kept():
        status = start(
            command, [*(word for word in line if not word.startswith("out=")), f"out={quoted(out)}"]
        )
    result = kind(out, status.code, objects)
    if status == Status.INTERRUPTED:
        raise KeyboardInterrupt(f"What was found is saved in {out}.")
    if status in (Status.BAD_INPUT, Status.OUR_FAULT):
        error = InputError if status == Status.BAD_INPUT else RuntimeError
        raise error(f"Some jobs of the sweep did not run, as printed above. The others are in {out}.")
    if status == Status.SIMULATOR_ERRED and not allow_errors:
        errors = result.table("errors.csv") if (out / "errors.csv").is_file() else []
        first = f"\n{errors[0]['message']}" if errors and errors[0].get("message") else ""
        raise SimulatorError(
            f"Simulations erred: see {out}. To go on regardless, pass allow_errors=True.{first}", result
        )
    return result


@contextmanager
def _folder(command: str, words: Sequence[str]) -> Iterator[Path]:
    """The result must know its folder, so a new one is chosen here. Bad input leaves none behind."""
    if named := given_path(words, "out"):
        yield Path(named).expanduser().absolute()
    elif given(words).get("resume", "").lower() == "true":
        yield newest_run("out", command).absolute()
    else:
        ours = [] if OUTPUTS.exists() else [OUTPUTS.absolute()]
        ours.insert(0, make_folder(None, command).absolute())
        try:
            yield ours[0]
        except BaseException:
            with suppress(OSError):  # It holds results.
                for folder in ours:
                    folder.rmdir()
            raise


@contextmanager
def _globals_kept() -> Iterator[None]:
    """The caller's own Hydra, and the generators that each simulation seeds."""
    hydra = GlobalHydra.instance().hydra
    try:
        with generators_kept():
            yield
    finally:
        GlobalHydra.instance().hydra = hydra
