"""What a system may add to the page: pictures of what only it knows. Matplotlib is not imported here."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, runtime_checkable

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem

MOST_PICTURES = 12


class Subject(NamedTuple):
    """The finished search that a page is about."""

    problem: Problem
    evaluations: Evaluations
    summary: Mapping[str, Any]
    ids: list[int]
    """The scenarios that the page draws one by one."""
    traces: Mapping[str, Array]
    """With a row for each of them. It is empty unless the system is `Traced`."""

    def trace(self, scenario: int) -> dict[str, Array]:
        return {name: rows[self.ids.index(scenario)] for name, rows in self.traces.items()}


class Captioned(NamedTuple):
    url: str
    caption: str


class Illustration(NamedTuple):
    overview: Captioned | None = None
    """Where the failures lie."""
    scatter: Captioned | None = None
    """In place of the page's own, which is of the space's features."""
    drawings: Mapping[int, Any] = MappingProxyType({})
    """A `falsify.report.scenario.Drawing` of each of the subject's `ids`."""
    section: str = ""
    """HTML that shows the failures, in place of the page's own row of drawings."""
    scene: Mapping[str, Any] = MappingProxyType({})
    """What is the same in all scenarios, such as a track's edges. It is stored with the traces."""


@runtime_checkable
class Illustrated(Protocol):
    def illustrate(self, subject: Subject) -> Illustration: ...


def pictured(summary: Mapping[str, Any]) -> list[int]:
    failures = [*summary["findings"], *summary.get("game", {}).get("worst", [])]
    shown = [*failures[:MOST_PICTURES], *summary.get("cost_quantiles", [])]
    return sorted({item["id"] for item in shown})
