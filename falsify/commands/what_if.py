"""The part of `falsify replay` that changes inputs, and gives traces and pictures."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from falsify.analysis.replay import detail
from falsify.analysis.what_if import changed, observe
from falsify.commands.assemble import build_prior
from falsify.commands.settings import ReplayOptions
from falsify.core.abilities import Bounded
from falsify.core.errors import InputError
from falsify.core.evaluations import OUTCOME_NAMES
from falsify.core.problem import Problem
from falsify.core.scenarios import Scenarios
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.report import what_if as report
from falsify.report.terminal import activity, console, plain_table, say
from falsify.store.run_folder import RunFolder
from falsify.store.suite import StoredScenarios
from falsify.store.tables import Table, write_table

MOST_SCENARIOS = 24
"""Each gets up to two pictures and two files."""


class WhatIf(NamedTuple):
    title: str
    versions: list[report.Version]
    tables: Mapping[str, Table]
    """By the name of their file."""
    page: str

    @property
    def outcomes(self) -> list[str]:
        """Of the changed scenarios."""
        return [each.outcome for each in self.versions if each.version == "changed"]

    def write(self, folder: RunFolder) -> None:
        for name, table in self.tables.items():
            (folder.path / name).parent.mkdir(exist_ok=True)
            write_table(folder.path / name, table)
        folder.write_text("report.html", self.page)

    def show(self) -> None:
        say(self.title, "bold")
        console().print(plain_table(*report.summary(self.versions)))


def versions_of(stored: StoredScenarios, system: System, options: ReplayOptions) -> dict[str, Scenarios]:
    """It simulates nothing, so bad input is refused at once."""
    if len(stored) > MOST_SCENARIOS:
        raise InputError(
            f"These are {len(stored):,} scenarios, and at most {MOST_SCENARIOS} can be traced. "
            f"Choose some, as in 'ids=[{stored.id[0]}]'."
        )
    if not _changes(options):
        return {"original": stored}
    other = changed(stored, system.space, options.input or {}, options.noise_seed)
    return {"original": stored, "changed": other}


def what_if(
    stored: StoredScenarios,
    versions: Mapping[str, Scenarios],
    system: System,
    settings: Settings,
    options: ReplayOptions,
) -> WhatIf:
    """A scenario outside today's ranges is simulated too, since that may be the very question."""
    order = np.arange(len(versions) * len(stored)).reshape(len(versions), -1).T.ravel()
    scenarios = Scenarios.concatenate(list(versions.values()))[order]
    with activity("Tracing"):
        observed = observe(system, scenarios)
    found, rows, tables = observed.evaluations, [], dict[str, Table]()
    outside = system.out_of_range(found.ev) if isinstance(system, Bounded) else [""] * len(found)
    for row, (number, version) in enumerate((n, name) for n in stored.id.tolist() for name in versions):
        trace = f"traces/{number}_{version}.csv" if observed.signals[row] else ""
        tables |= {trace: observed.signals[row]} if trace else {}
        notes = filter(None, [detail(found, row), outside[row] and f"out of range: {outside[row]}"])
        outcome, cost = str(OUTCOME_NAMES[found.outcome[row]]), float(found.cost[row])
        rows.append(report.Version(number, version, outcome, cost, "; ".join(notes), trace))
    tables["what_if.csv"] = report.table(rows, observed, system)
    with activity("Drawing the report"):
        page = report.page(
            rows,
            observed,
            system,
            lambda: Problem(system, build_prior(settings, system)),
            _changes(options),
        )
    return WhatIf(report.title(_changes(options)), rows, tables, page)


def _changes(options: ReplayOptions) -> dict[str, Any]:
    return (options.input or {}) | ({} if options.noise_seed is None else {"noise_seed": options.noise_seed})
