"""A system with a prior over its scenarios, and the interface of whatever searches them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from falsify.core.abilities import Monitored
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Results
from falsify.core.prior import Prior
from falsify.core.system import System


class Proposal(NamedTuple):
    latent: Array
    noise_seed: Array


class Sampler(Protocol):
    """Proposes scenarios and learns from their results; the search loop does the simulating.

    `ask` and `tell` take turns unless it `may_run_ahead`, and the last batches may never be told. Proposals follow
    from the seed and from what was told, never from the clock, as a run resumes by telling it all again.
    """

    uses_gradient: bool

    def ask(self) -> Proposal:
        """At least one point, all inside the prior's support."""

    def tell(self, evaluations: Evaluations) -> None:
        """The results of the whole of the oldest proposal that it has not been told, in order."""


@runtime_checkable
class OrderFree(Protocol):
    """A sampler that may be asked at any time, and told any results in any order, even those it never asked for."""

    order_free: Literal[True]


COST = "cost"
"""Names a system's cost beside its requirements, and stands for them if it has none."""


class History(NamedTuple):
    """Results from before this search, perhaps of another version of the system."""

    latent: Array
    noise_seed: Array
    """Negative where it is not known."""
    costs: Mapping[str, Array]
    """By column: `cost`, and minus each `robustness.NAME` that is known."""

    def rows(self, rows: Array) -> "History":
        costs = {name: column[rows] for name, column in self.costs.items()}
        return History(self.latent[rows], self.noise_seed[rows], costs)


@runtime_checkable
class WarmStarting(Protocol):
    def warm_start(self, history: History) -> None:
        """Before its first `ask`."""


def may_run_ahead(sampler: Sampler) -> bool:
    """Whether it may be asked now, while results are due. One that only sometimes may has a property `ready`."""
    return isinstance(sampler, OrderFree) or getattr(sampler, "ready", False)


def uses_traces(sampler: Sampler) -> bool:
    """A sampler may set `uses_traces` in place of `uses_gradient`, to be told what a `Monitored` system keeps."""
    return getattr(sampler, "uses_traces", False) and not sampler.uses_gradient


def noise_seeds(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(2**31, size=count, dtype=np.uint32)


@dataclass(frozen=True)
class Problem:
    system: System
    prior: Prior

    def evaluate(
        self, latent: Array, noise_seed: Array, gradient: bool = False, monitored: bool = False
    ) -> Evaluations:
        ev = self.prior.decode(latent)
        return self.table(latent, ev, noise_seed, self.simulate(ev, noise_seed, gradient, monitored))

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool, monitored: bool) -> Results:
        if monitored and isinstance(self.system, Monitored):
            return self.system.simulate_monitored(ev, noise_seed)
        return self.system.simulate(ev, noise_seed, gradient)

    def table(self, latent: Array, ev: Array, noise_seed: Array, results: Results) -> Evaluations:
        slope = latent[:, :0] if results.gradient is None else self.prior.pull_back(latent, results.gradient)
        return Evaluations(
            latent=latent,
            ev=ev,
            noise_seed=noise_seed,
            cost=results.cost,
            outcome=results.outcome(self.system.threshold),
            guide=results.cost if results.guide is None else results.guide,
            gradient=slope,
            details=results.details,
        )
