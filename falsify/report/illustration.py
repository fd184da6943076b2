"""What a system may add to the page: pictures of what only it knows. Matplotlib is not imported here."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem
from falsify.ev.composite import scenes
from falsify.report import tables

MOST_PICTURES = 12
FEW_PICTURES = 3
"""Of other failures, on a page that shows the examples of causes."""


class Subject(NamedTuple):
    """The finished search that a page is about."""

    problem: Problem
    evaluations: Evaluations
    summary: Mapping[str, Any]
    ids: list[int]
    """The scenarios that the page draws one by one."""
    traces: Mapping[str, Array]
    """With a row for each of them. It is empty unless the system is `Traced`."""
    overview: bool = True
    """Whether the page shows where the failures lie. If not, `evaluations` may be just those to draw."""

    @property
    def scenes(self) -> Array:
        """Of the evaluations: their EVs without any disturbances."""
        return scenes(self.problem.system.space, self.evaluations.ev)

    def having(self, name: str) -> list[int]:
        """Those of `ids` in whose trace this has a value. A controller that ends its process leaves only NaN."""
        return [scenario for scenario in self.ids if np.isfinite(self.trace(scenario)[name]).any()]

    def trace(self, scenario: int) -> dict[str, Array]:
        return {name: rows[self.ids.index(scenario)] for name, rows in self.traces.items()}

    def signals(self, scenario: int, prefix: str) -> dict[str, Array]:
        """The traces whose names have this prefix, up to where their `time` is NaN. There are none if it always is."""
        trace = self.trace(scenario)
        names = [name for name in trace if name.startswith(prefix)]
        if not names or not (kept := np.isfinite(trace[f"{prefix}time"])).any():
            return {}
        return {name.removeprefix(prefix): trace[name][kept] for name in names}


class Captioned(NamedTuple):
    url: str
    caption: str


class Illustration(NamedTuple):
    overviews: Sequence[Captioned] = ()
    """Where the failures lie."""
    drawings: Mapping[int, Any] = MappingProxyType({})
    """A `falsify.report.scenario.Drawing` of each of the subject's `ids` that can be drawn."""
    scene: Mapping[str, Any] = MappingProxyType({})
    """What is the same in all scenarios, such as a track's edges. It is stored with the traces."""


@runtime_checkable
class Illustrated(Protocol):
    def illustrate(self, subject: Subject) -> Illustration: ...


def drawn(summary: Mapping[str, Any]) -> list[int]:
    """The scenarios that a run's page draws one by one, besides the examples of its causes."""
    return sorted({*pictured_failures(summary), *(each["id"] for each in summary.get("cost_quantiles", []))})


def pictured_failures(summary: Mapping[str, Any]) -> list[int]:
    failures = [*tables.listed_findings(summary), *summary.get("game", {}).get("worst", [])]
    most = FEW_PICTURES if (summary.get("explanation") or {}).get("causes") else MOST_PICTURES
    return list(dict.fromkeys(failure["id"] for failure in failures))[:most]


def traced(summary: Mapping[str, Any]) -> list[int]:
    """The scenarios of traces.npz."""
    failures = [*summary["findings"], *summary.get("game", {}).get("worst", [])]
    return sorted({*list(dict.fromkeys(x["id"] for x in failures))[:MOST_PICTURES], *drawn(summary)})
