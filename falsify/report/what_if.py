"""Scenarios as they were stored, beside the same with inputs changed: a table and a page."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from falsify.analysis.what_if import Observed, Signals, named_inputs
from falsify.core.problem import Problem
from falsify.core.system import System
from falsify.report import sheet, tables
from falsify.report.illustration import Illustrated, Subject
from falsify.requirements.stl.blame import blame


class Version(NamedTuple):
    """One simulation of a stored scenario."""

    id: int
    version: str
    """`original` or `changed`."""
    outcome: str
    cost: float
    detail: str
    trace: str
    """The name of its CSV file, if it has signals."""


def table(versions: Sequence[Version], observed: Observed, system: System) -> dict[str, Any]:
    found = observed.evaluations
    columns: dict[str, Any] = dict(zip(Version._fields, zip(*versions, strict=True), strict=True))
    columns |= {"noise_seed": found.noise_seed}
    columns |= {f"robustness.{name}": margins for name, margins in found.robustness.items()}
    return columns | {
        f"input.{name}": column for name, column in named_inputs(system.space, found.ev).items()
    }


def summary(versions: Sequence[Version]) -> tables.Table:
    rows = [
        [str(x.id), x.version, x.outcome, tables.number(x.cost), x.detail.split("\n")[-1][:80]]
        for x in versions
    ]
    return ["Id", "Scenario", "Outcome", "Cost", "Detail"], rows


def title(changes: Mapping[str, Any]) -> str:
    listed = " and ".join(f"{name} is {value}" for name, value in changes.items())
    return f"What if {listed}?" if changes else "Replayed scenarios"


def page(
    versions: Sequence[Version],
    observed: Observed,
    system: System,
    problem: Callable[[], Problem],
    changes: Mapping[str, Any],
) -> str:
    """`problem` may have to train a prior, so it is asked for only if the system draws its own pictures."""
    from falsify.report import scenario  # Matplotlib is slow to import.

    found, rows = observed.evaluations, list(range(len(versions)))
    drawings: dict[int, Any] = {}
    if isinstance(system, Illustrated):
        subject = Subject(problem(), found, {}, rows, observed.traces, overview=False)
        drawings |= system.illustrate(subject).drawings
    tolerance = scenario.tolerance(system)
    scenarios = {x.id: [row for row in rows if versions[row].id == x.id] for x in versions}
    for alike in scenarios.values():
        broken = {
            row: scenario.broken_formulas(system, found[row : row + 1])
            for row in alike
            if observed.signals[row] and row not in drawings
        }
        # A version that passes shows the signals to blame in the other first, too.
        first = [name for row in broken for name in _to_blame(broken[row], observed.signals[row], tolerance)]
        for row, formulas in broken.items():
            signals = observed.signals[row]
            signals = {name: signals[name] for name in (*first, *signals) if name in signals}
            drawings[row] = scenario.still(scenario.signals(signals, {}, formulas, tolerance))
    inputs = {"noise_seed": found.noise_seed.astype(str), **named_inputs(system.space, found.ev)}
    figures = {f"robustness of {name}": margins for name, margins in found.robustness.items()} | inputs
    return sheet.render(
        "what_if.html",
        title=title(changes),
        scenarios=scenarios,
        versions=versions,
        drawings=drawings,
        figures={name: list(map(tables.number, column.tolist())) for name, column in figures.items()},
        number=tables.number,
        changed=bool(changes),
    )


def _to_blame(formulas: Sequence[Any], signals: Signals, tolerance: float) -> list[str]:
    recorded = (formula for formula in formulas if signals.keys() >= set(formula.signals))
    parts = [part for formula in recorded for part in blame(formula, signals, tolerance)]
    return [name for part in sorted(parts, key=lambda part: part.premise) for name in part.signals]
