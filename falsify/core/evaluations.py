"""Simulated scenarios and their verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Self

import numpy as np

from falsify.core.arrays import Array


class Outcome(IntEnum):
    PASSED = 0
    FAILED = 1
    UNAVOIDABLE = 2
    UNCONVERGED = 3
    ERRORED = 4


OUTCOME_NAMES = np.array([outcome.name.lower() for outcome in Outcome])


def error_message(details: Mapping[str, Array], row: int) -> str:
    return str(details["message"][row] if "message" in details else "") or "The cost is not a finite number."


def _stalled(details: Mapping[str, Array], count: int) -> Array:
    return details["cause"] == "stall" if "cause" in details else np.zeros(count, bool)


@dataclass(frozen=True)
class Results:
    """What a simulator returns for n scenarios. A scenario that crashed has a NaN cost."""

    cost: Array
    guide: Array | None = None
    """A smooth stand-in for the cost, in the same units. The cost itself if absent."""
    gradient: Array | None = None
    """Of the guide with respect to the EV, when asked for."""
    unavoidable: Array | bool = False
    unconverged: Array | bool = False
    details: Mapping[str, Array] = field(default_factory=dict)
    """More arrays of n rows to store, such as `cause` or `message`. The same keys on every call."""

    @property
    def stalled(self) -> Array:
        """Rows in which the car stopped making progress, whatever their outcome."""
        return _stalled(self.details, len(self.cost))

    def message(self, row: int) -> str:
        """Why this scenario errored."""
        return error_message(self.details, row)

    def outcome(self, threshold: float) -> Array:
        """The one place where verdicts are made: a failure is a cost strictly above the threshold."""
        outcome = np.where(self.cost > threshold, Outcome.FAILED, Outcome.PASSED)
        outcome = np.where(self.unconverged, Outcome.UNCONVERGED, outcome)
        outcome = np.where(self.unavoidable, Outcome.UNAVOIDABLE, outcome)
        return np.where(np.isfinite(self.cost), outcome, Outcome.ERRORED).astype(np.int8)


@dataclass(frozen=True)
class Evaluations:
    """A table of simulations, one per row."""

    latent: Array
    ev: Array
    noise_seed: Array
    cost: Array
    outcome: Array
    guide: Array
    gradient: Array
    """Of the guide with respect to the latent point; it has no columns if none was asked for."""
    details: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cost)

    def __getitem__(self, rows: slice | Array) -> Self:
        return self.from_columns({name: column[rows] for name, column in self.columns().items()})

    @property
    def failed(self) -> Array:
        return self.outcome == Outcome.FAILED

    @property
    def judged(self) -> Array:
        """Rows that say something about the controller: those that passed or failed."""
        return self.outcome <= Outcome.FAILED

    @property
    def stalled(self) -> Array:
        """Rows in which the car stopped making progress, whatever their outcome."""
        return _stalled(self.details, len(self.cost))

    def count(self, outcome: Outcome) -> int:
        return int(np.count_nonzero(self.outcome == outcome))

    def worst_failures(self) -> Array:
        """The failures' row numbers, highest cost first."""
        ids = np.flatnonzero(self.failed)
        return ids[np.argsort(-self.cost[ids], kind="stable")]

    def requirement_results(self) -> dict[str, Array]:
        """For each requirement by name, if there are any: passed, failed, vacuous or errored in each row."""
        details = self.details.items()
        return {key.removeprefix("result."): column for key, column in details if key.startswith("result.")}

    @property
    def robustness(self) -> dict[str, Array]:
        """For each requirement by name, if there are any: its margin in each row, negative where it is broken."""
        details = self.details.items()
        return {key.removeprefix("robustness."): x for key, x in details if key.startswith("robustness.")}

    def untested_premises(self, requirement: str) -> Array:
        """For each row, a bit for each premise that never held. Without that column, all bits or none."""
        stored = self.details.get(f"untested.{requirement}")
        return -(self.details[f"result.{requirement}"] == "vacuous").astype(int) if stored is None else stored

    def columns(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in _COLUMNS} | dict(self.details)

    @classmethod
    def from_columns(cls, columns: Mapping[str, Array]) -> Self:
        details = {name: column for name, column in columns.items() if name not in _COLUMNS}
        return cls(**{name: columns[name] for name in _COLUMNS}, details=details)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        tables = [part.columns() for part in parts]
        return cls.from_columns({name: np.concatenate([t[name] for t in tables]) for name in tables[0]})


_COLUMNS = tuple(column.name for column in fields(Evaluations) if column.name != "details")
