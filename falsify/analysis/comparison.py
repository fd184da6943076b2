"""Runs gathered by their settings. Only runs that differ in nothing but the seed are averaged."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from falsify.core.arrays import Array
from falsify.core.options import GROUPS
from falsify.store.records import Record, same_results

Key = frozenset[tuple[str, str]]
VERSION = "version"
PROBLEM = ("system.", "controller.", "ev.", VERSION)
"""The settings that say what is tested. The others say how it is searched."""
_NO_PART_IN_THE_SEARCH = ("seed", "gate", "analysis")
POINTS = 60
"""Of each discovery curve."""


class Mean(NamedTuple):
    mean: Array
    margin: Array
    """Half the width of Student's 95% interval; NaN for one run."""
    runs: int

    @classmethod
    def of(cls, values: Array) -> "Mean":
        """Over the first axis."""
        runs = len(values)
        with np.errstate(over="ignore", invalid="ignore"):
            spread = values.std(axis=0, ddof=1) if runs > 1 else np.full(values.shape[1:], np.nan)
            return cls(values.mean(axis=0), stdtrit(runs - 1, 0.975) * spread / np.sqrt(runs), runs)


@dataclass(frozen=True)
class Row:
    problem: str
    method: str
    """Both name only the settings that tell this row from the others."""
    runs: list[Record]

    def mean(self, figure: str) -> Mean | None:
        """Over the runs that have this figure: one that found nothing has no first failure."""
        values = [value for run in self.runs if (value := run.figures[figure]) is not None]
        return Mean.of(np.array(values, dtype=float)) if values else None

    @cached_property
    def curves(self) -> dict[str, tuple[Array, Mean]]:
        """Distinct failures by `simulations` and by `seconds`. A run that has ended keeps its last count."""
        found = [run.discovery for run in self.runs if run.discovery]
        if len(found) < len(self.runs):
            return {}
        simulations = np.unique(np.linspace(0, max(run.clock[-1][0] for run in found), POINTS + 1).round())
        seconds = max(1e-6, *(run.clock[-1][1] for run in found)) * np.geomspace(1e-3, 1, POINTS + 1)
        by_simulations = Mean.of(np.array([run.by_simulations(simulations) for run in found]))
        by_seconds = Mean.of(np.array([run.by_seconds(seconds) for run in found]))
        return {"simulations": (simulations, by_simulations), "seconds": (seconds, by_seconds)}


def gather(records: Sequence[Record]) -> tuple[list[Row], list[Record]]:
    """The rows, by problem, and the runs left out for repeating another: they would narrow the intervals."""
    groups: dict[Key, list[Record]] = defaultdict(list)
    alike: dict[tuple[Key, str | None], list[Record]] = defaultdict(list)
    repeats = []
    for record in records:
        items = record.settings.items()
        key = frozenset(item for item in items if item[0].partition(".")[0] not in _NO_PART_IN_THE_SEARCH)
        if any(same_results(record, other) for other in alike[key, record.seed]):
            repeats.append(record)
        else:
            alike[key, record.seed].append(record)
            groups[key].append(record)
    groups = {
        key | version: same for key, runs in groups.items() for version, same in _versions(runs).items()
    }
    rows: dict[str, list[Row]] = defaultdict(list)
    for (problem, method), runs in zip(_labels(list(map(dict, groups))), groups.values(), strict=True):
        rows[problem].append(Row(problem, method, runs))
    return [row for same in rows.values() for row in same], repeats


def _versions(runs: list[Record]) -> dict[Key, list[Record]]:
    """Runs with the same settings and seed but other results are of different versions of the system.

    A sweep's jobs share a version. Where their folders do not tell the versions apart, no runs are averaged.
    """
    if len({run.seed for run in runs}) == len(runs):
        return {frozenset(): runs}
    by_sweep = len({(run.path.parent, run.seed) for run in runs}) == len(runs)
    versions = defaultdict(list)
    for run in runs:
        versions[frozenset([(VERSION, str(run.path.parent if by_sweep else run.path))])].append(run)
    return versions


def _labels(rows: list[dict[str, str]]) -> list[tuple[str, str]]:
    """A setting is named if it varies among the rows that have the same system and the same option."""

    def scope(row: dict[str, str], key: str) -> tuple[str | None, ...]:
        group, _, name = key.partition(".")
        return key, row.get("system.name"), None if name == "name" else row.get(f"{group}.name")

    order = {group: rank for rank, group in enumerate(("system", "controller", "ev", "sampler", "prior"))}
    keys = sorted(
        {key for row in rows for key in row},
        key=lambda key: (order.get(key.partition(".")[0], len(order)), not key.endswith(".name"), key),
    )
    values = defaultdict(set)
    for row in rows:
        for key in keys:
            values[scope(row, key)].add(row.get(key))
    names = {f"{group}.name": group for group in GROUPS}
    labels = []
    for row in rows:
        shown = [k for k in keys if k in ("system.name", "sampler.name") or len(values[scope(row, k)]) > 1]
        words = {key: f"{names.get(key, key)}={row.get(key, 'null')}" for key in shown}
        problem = [words.pop(key) for key in shown if key.startswith(PROBLEM)]
        labels.append((" ".join(problem), " ".join(words.values())))
    return labels
