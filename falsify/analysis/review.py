"""What a system may add to the results of a search, from what only it knows."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem
from falsify.core.settings import Settings


class Review(NamedTuple):
    summary: dict[str, Any]
    """More entries for summary.json."""
    columns: dict[str, Array]
    """More for failures.csv, with a row for each failure in the order of simulation."""
    files: dict[str, Mapping[str, Array]]
    """More `.npz` files, by name."""
    seconds: dict[str, float]
    """Time that it spent, by stage."""


@runtime_checkable
class Reviewed(Protocol):
    def review(self, problem: Problem, settings: Settings, evaluations: Evaluations) -> Review: ...
