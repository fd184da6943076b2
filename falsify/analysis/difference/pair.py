"""Two versions as one system, which fails where they disagree, so that any sampler can search for that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from falsify.analysis.difference.settings import SIDES, naming
from falsify.analysis.paired import Changes
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Results
from falsify.core.scenarios import Scenarios
from falsify.core.system import System

DIRECTIONS = ("broken", "mended")


@dataclass
class _Objectives:
    """What a sampler reads of a judge."""

    requirements: Sequence[str]
    threshold: float = 0.0
    predicates: Mapping[str, object] = field(default_factory=dict)


class Pair(System):
    """Its details hold both versions' whole results, which `sides` takes apart again."""

    itemised = True

    def __init__(self, old: System, new: System, names: Sequence[str]) -> None:
        """`names` are the requirements that are the same in both."""
        self.versions, self.names, self.space = (old, new), list(names), old.space
        self.seconds, self.least_batch = old.seconds + new.seconds, max(old.least_batch, new.least_batch)
        self.aim_at(names)

    @property
    def width(self) -> int:  # type: ignore[override]
        return max(system.width for system in self.versions)

    @property
    def concurrency(self) -> int:  # type: ignore[override]
        """Each thread runs one version and then the other, so no more than `workers` simulate at once."""
        return min(system.concurrency for system in self.versions)

    @property
    def stochastic(self) -> bool:  # type: ignore[override]
        """A version may show only as it runs that it draws random numbers."""
        return any(system.stochastic for system in self.versions)

    def close(self) -> None:
        for system in self.versions:
            system.close()

    def aim_at(self, names: Sequence[str]) -> None:
        """A search takes each of these requirements twice: to see it broken, and to see it mended."""
        self.judge = _Objectives([f"{direction} {name}" for direction in DIRECTIONS for name in names])

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        scenarios, details = Scenarios(ev, noise_seed), dict[str, Array]()
        old, new = (self._simulate(side, scenarios) for side in SIDES)
        for side, found in zip(SIDES, (old, new), strict=True):
            own = {"cost": found.cost, "outcome": found.outcome, **found.details}
            details |= {f"{side}/{key}": column for key, column in own.items()}
        cost = np.full(len(ev), -np.inf if self.names else -1.0)
        for name in self.names:
            changes, (before, after) = Changes.between(old, new, name), self.margins(old, new, name)
            apart = {"broken": np.maximum(-before, after), "mended": np.maximum(before, -after)}
            for direction, margin in apart.items():
                met, size = getattr(changes, direction), np.fmax(np.abs(margin), np.finfo(np.float32).tiny)
                details[f"robustness.{direction} {name}"] = margin = np.where(met, -size, size)
                details[f"result.{direction} {name}"] = np.where(met, "failed", "passed")
                cost = np.maximum(cost, -margin)
        cost[~(np.isfinite(old.cost) & np.isfinite(new.cost))] = np.nan
        return Results(cost, unconverged=~(old.judged & new.judged), details=details)

    def _simulate(self, side: str, scenarios: Scenarios) -> Evaluations:
        system = self.versions[SIDES.index(side)]
        with naming(side):
            results = system.simulate(scenarios.ev, scenarios.noise_seed)
        return scenarios.with_results(results, system.threshold)

    def simulate_monitored(self, ev: Array, noise_seed: Array) -> Results:
        return self.simulate(ev, noise_seed)

    def margins(self, old: Evaluations, new: Evaluations, name: str) -> tuple[Array, Array]:
        """Negative where that version breaks the requirement."""
        before, after = (
            found.robustness.get(name, -found.cost).astype(float) + system.threshold
            for found, system in zip((old, new), self.versions, strict=True)
        )
        return before, after


def sides(both: Evaluations) -> tuple[Evaluations, Evaluations]:
    def of(prefix: str) -> Evaluations:
        own = {key.removeprefix(prefix): x for key, x in both.details.items() if key.startswith(prefix)}
        cost, outcome = own.pop("cost"), own.pop("outcome")
        return replace(both, cost=cost, guide=cost, outcome=outcome, details=own)

    return of("old/"), of("new/")
