"""The little that every system must offer. What some offer besides is in `falsify.core.abilities`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from falsify.core.arrays import Array
from falsify.core.evaluations import Results
from falsify.core.space import Space


class System(ABC):
    """A controller in its environment. A scenario is an EV and a noise seed, and nothing else.

    A scenario's result never depends on which others share its batch.
    """

    space: Space
    threshold: float = 0.0
    """A cost above this is a failure."""
    requirements: Mapping[str, Any] = MappingProxyType({})
    """The formulas that judge it, by name. It has none if it gives a cost of its own."""
    differentiable: bool = False
    stochastic: bool = False
    """Whether the noise seed matters."""
    seed_is_scenario: bool = False
    """Whether the seed draws the start and the disturbances' noise, so that a search should choose among seeds."""
    noisy: bool = True
    """Whether its `vary`, if it has one, can disturb the dynamics."""
    runs_user_code: bool = False
    """If so, nothing is assumed of it that can be checked."""
    width: int = 1
    """How many scenarios it simulates at once: smaller batches leave it partly idle."""
    concurrency: int = 1
    """How many threads may simulate at once, each with its share of `width`, as where workers do the work."""
    least_batch: int = 1
    """The scenarios that a search should propose together, if fewer take as long."""
    simulates: bool = True
    """False if its results come from outside, as in a study."""
    seconds: float = 1.0
    """Roughly what one simulation takes. Stated and not measured, so that results never depend on a clock."""

    @property
    def gives_gradient(self) -> bool:
        """One that is not `differentiable` throughout may still know which way failure lies."""
        return self.differentiable

    @abstractmethod
    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        """Simulate EVs (n, ...) with their seeds (n,)."""

    def prepare(self, gradient: bool) -> None:  # noqa: B027
        """Compile or start up, so that the search's time is the search's alone."""

    def close(self) -> None:  # noqa: B027
        """Stop whatever `prepare` started."""
