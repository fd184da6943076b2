"""A system, a prior over its scenarios, and the interface of whatever searches them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome, Results
from falsify.core.prior import Prior
from falsify.core.space import Space


class Variation(NamedTuple):
    """A change of conditions, to learn what kind of failure a scenario is."""

    present: Array | None = None
    """Which obstacles are there (n, k). The others still decide where the scenario starts."""
    noise: float = 0.0
    """The strength of random disturbances to the dynamics; 1 is the system's idea of real hardware."""


class System(ABC):
    """A controller in its environment. A scenario is an EV and a noise seed, and nothing else.

    A scenario's result never depends on which others share its batch.
    """

    space: Space
    threshold: float = 0.0
    differentiable: bool = False
    stochastic: bool = False
    """Whether the noise seed matters."""
    runs_user_code: bool = False
    """If so, nothing is assumed of it that can be checked."""
    requirements: Mapping[str, Any] = MappingProxyType({})
    """The formulas that judge it, by name. It has none if the user's code gives a cost."""
    shadowing: frozenset[str] = frozenset()
    """The signals so far that requirements read from the simulator, though an input has the same name."""
    has_witness: bool = True
    """False if `witness` knows nothing of a requirement that is in force, so that its pass proves nothing."""
    noisy: bool = False
    """Whether `vary` can disturb the dynamics."""
    width: int = 1
    """How many scenarios it simulates at once: smaller batches leave it partly idle."""
    seconds: float = 1.0
    """Roughly what one simulation takes. Stated and not measured, so that results never depend on a clock."""
    allowances: Mapping[str, str] = MappingProxyType({})
    """Its measures of nominal performance, and by how much a repair may change each: "-5%", "+20%" or "+0.1"."""

    @abstractmethod
    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        """Simulate EVs (n, ...) with their seeds (n,)."""

    def repeat(self, ev: Array, noise_seed: Array) -> Results:
        """Simulate scenarios again as a check, from which the system may learn that it is `stochastic`."""
        return self.simulate(ev, noise_seed)

    def out_of_range(self, ev: Array) -> Array:
        """For each stored scenario, why today's settings no longer allow it, or "" if they do."""
        return np.full(len(ev), "")

    def incidents(self) -> Mapping[Outcome, str]:
        """A sentence for a failure and for an error in simulations that the system ran to prepare itself."""
        return {}

    def vary(self, ev: Array, noise_seed: Array, variation: Variation) -> Results:
        """Simulate under changed conditions. A system ignores those that it does not know."""
        return self.simulate(ev, noise_seed)

    def measure(self, ev: Array, noise_seed: Array, names: Sequence[str]) -> Results:
        """Simulate, with these measures of performance among the details."""
        return self.simulate(ev, noise_seed)

    def prepare(self, gradient: bool) -> None:  # noqa: B027
        """Compile or start up, so that the search's time is the search's alone."""

    def close(self) -> None:  # noqa: B027
        """Stop whatever `prepare` started."""

    def trace(self, ev: Array, noise_seed: Array) -> Mapping[str, Array]:
        """What happened in each scenario, as arrays of n rows for the report. Costs n simulations."""
        return {}

    def record(self, ev: Array, noise_seed: Array) -> Results | None:
        """Simulate one scenario, and keep `time` and its signals by name in the detail `signals`."""
        return None

    def refined(self) -> "System | None":
        """A new system with half the time step, if that is a setting of this one."""
        return None

    def witness(self, ev: Array, noise_seed: Array) -> Results | None:
        """The same scenarios under a more careful driver, if there is one: a pass proves them avoidable."""
        return None

    def facts(self) -> Mapping[str, float | str]:
        """What `prepare` and the defaults settled on, for the summary."""
        return {}

    def scene(self) -> Mapping[str, Array]:
        """What is the same in all scenarios, such as the track's edges, for the report."""
        return {}


class Proposal(NamedTuple):
    latent: Array
    noise_seed: Array


class Sampler(Protocol):
    """Proposes scenarios and learns from their results; the search loop does the simulating.

    Its proposals follow from its seed and from what it was told, never from the clock. The last batch may
    be cut short by the budget, and is then not told.
    """

    uses_gradient: bool

    def ask(self) -> Proposal:
        """At least one point, all inside the prior's support."""

    def tell(self, evaluations: Evaluations) -> None:
        """The results of the whole of the last proposal, in order."""


def noise_seeds(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(2**31, size=count, dtype=np.uint32)


@dataclass(frozen=True)
class Problem:
    system: System
    prior: Prior

    def evaluate(self, latent: Array, noise_seed: Array, gradient: bool = False) -> Evaluations:
        ev = self.prior.decode(latent)
        results = self.system.simulate(ev, noise_seed, gradient)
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
