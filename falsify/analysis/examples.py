"""Each cause's smallest example, simulated once more to see what happens in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from falsify.analysis.explanation.causes import CauseSearch
from falsify.analysis.explanation.experiments import readings
from falsify.analysis.explanation.isolation import Cause
from falsify.analysis.trials import Likelihood
from falsify.core.abilities import Recorded, Traced, Variation, Varied
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.scenarios import Scenarios
from falsify.core.system import System

MOST_EXAMPLES = 8
"""Of the causes that account for most failures. Each takes a simulation, and a screen of the page."""


@runtime_checkable
class Inspected(Protocol):
    def inspect(self, ev: Array, noise_seed: Array, variation: Variation) -> Mapping[str, Array]:
        """As `trace` under changed conditions, with each signal that requirements read as `signal.NAME`."""


@runtime_checkable
class Located(Protocol):
    """Its results have the detail `station`: how far along a course the scenario failed."""

    def place_at(self, station: float) -> str:
        """In the words that users have for places there."""


def place_of(system: System, one: Evaluations) -> str:
    """Where one scenario failed, if the system can say. Results from before stations were stored cannot."""
    if isinstance(system, Located) and "station" in one.details:
        return system.place_at(float(one.details["station"][0]))
    return ""


@dataclass
class Example:
    cause: Cause
    evaluation: Evaluations
    """One row."""
    variation: Variation
    """What is there in it."""
    signals: Mapping[str, Array] = field(default_factory=dict)
    """As a `Recorded` system gives them."""
    traces: Mapping[str, Array] = field(default_factory=dict)
    """As a `Traced` system gives them, with one row."""
    figures: dict[str, Any] = field(default_factory=dict)
    """More for the cause's entry in the summary."""


class Examples:
    """What is known grows in place, so that an interrupt keeps it. Simulations are noted in the search's budget."""

    def __init__(self, search: CauseSearch) -> None:
        self.search, self._system, self._trials = (
            search,
            search.design.problem.system,
            search.simulations.budget,
        )
        self.seen: list[Example] = []

    def observe(self, simulations: int) -> None:
        """With no more than so many simulations. Pictures come before the rates of obstacles alone."""
        design, limit = self.search.design, self._trials.spent + simulations
        for cause in self.search.causes[: min(MOST_EXAMPLES, simulations)]:
            variation = design.variation(cause.example.point[None])
            example = Example(cause, self.search.simulations.evaluation(cause.example), variation)
            self._watch(example)
            self.seen.append(example)
        for example in self.seen:
            self._try_alone(example, limit)

    def add_figures(self, entries: list[dict[str, Any]]) -> None:
        """To the causes' entries, which are in the search's order."""
        for entry, example in zip(entries, self.seen, strict=False):
            entry |= example.figures

    def _watch(self, example: Example) -> None:
        system, one = self._system, example.evaluation
        if isinstance(system, Recorded) and (results := system.record(one.ev, one.noise_seed)):
            one = Scenarios(one.ev, one.noise_seed).with_results(results, system.threshold)
            # A system that does not repeat itself may pass this time, and those signals would show nothing.
            example.signals = (results.details["signals"][0] or {}) if one.failed[0] else {}
        elif isinstance(system, Inspected):
            present = example.variation.present
            example.traces = dict(system.inspect(one.ev, one.noise_seed, example.variation))
            example.traces |= {} if present is None else {"present": present}
        elif isinstance(system, Traced) and not self.search.design.presences:
            example.traces = system.trace(one.ev, one.noise_seed)
        else:
            return
        self._trials.note(-1, "signals", one)

    def _try_alone(self, example: Example, limit: int) -> None:
        """Each of a pair of obstacles without the other, and both, all on the same fresh seeds."""
        there = example.variation.present
        if there is None or there.sum() != 2 or not isinstance(self._system, Varied):
            return
        noise, likelihood = self.search.noise, example.cause.likelihood
        if noise and not (likelihood and likelihood.trials):
            return
        seeds = (
            noise.measuring[: likelihood.trials] if noise and likelihood else example.evaluation.noise_seed
        )
        if self._trials.spent + 2 * len(seeds) > limit:
            return
        scenarios, alone = Scenarios(example.evaluation.ev.repeat(len(seeds), axis=0), seeds), {}
        variation = self.search.design.variation(np.tile(example.cause.example.point, (len(seeds), 1)))
        for obstacle in np.flatnonzero(there[0]).tolist():
            present = np.tile(np.arange(there.size) == obstacle, (len(seeds), 1))
            results = self._system.vary(scenarios.ev, seeds, variation._replace(present=present))
            found = scenarios.with_results(results, self._system.threshold)
            self._trials.note(-1, f"alone [{obstacle}]", found)
            broken = readings(self._system, found).get(example.cause.requirement)
            failures = int(broken.broken.sum()) if broken else 0
            alone[str(obstacle)] = Likelihood(failures, int(found.judged.sum())).figures(exact=not noise)
        example.figures |= {
            "alone": alone,
            "together": (likelihood or Likelihood(1, 1)).figures(exact=not noise),
        }
