"""What a system may offer beyond simulating. It has an ability if it has its methods, and need not inherit it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome, Results
from falsify.core.nested import KeyPath
from falsify.core.system import System


class Variation(NamedTuple):
    """A change of conditions, to learn what kind of failure a scenario is."""

    present: Array | None = None
    """Which obstacles are there (n, k). The others still decide where the scenario starts."""
    noise: float = 0.0
    """The strength of random disturbances to the dynamics; 1 is the system's idea of real hardware."""
    opposed: Array | None = None
    """In which scenarios (n,) the opponent is there, if the system has one."""


@runtime_checkable
class Varied(Protocol):
    def vary(self, ev: Array, noise_seed: Array, variation: Variation) -> Results:
        """Simulate under changed conditions."""


@runtime_checkable
class Opposed(Protocol):
    opposed: bool
    """Whether its scenarios have an opponent, which a `Variation` can take away."""


@runtime_checkable
class Obstructed(Protocol):
    """A space whose EVs (k, 2) are the centres of obstacles, which an analysis may misplace or take away."""

    radius: float


@runtime_checkable
class Witnessed(Protocol):
    def witness(self, ev: Array, noise_seed: Array) -> Results | None:
        """The same scenarios under a more careful driver: a pass proves them avoidable.

        None if that driver knows nothing of a requirement that is in force.
        """


@runtime_checkable
class Bounded(Protocol):
    def out_of_range(self, ev: Array) -> Array:
        """For each stored scenario, why today's settings no longer allow it, or "" if they do."""


@runtime_checkable
class Recorded(Protocol):
    def record(self, ev: Array, noise_seed: Array) -> Results | None:
        """Simulate one scenario, and keep `time` and its signals by name in the detail `signals`, if it has any."""


@runtime_checkable
class Traced(Protocol):
    def trace(self, ev: Array, noise_seed: Array) -> Mapping[str, Array]:
        """What happens over time in each scenario, for traces.npz and for the system's own pictures.

        Without those, the page draws each `signal.NAME` against `signal.time`, with any `witness.NAME` beside it.
        """


class Film(NamedTuple):
    times: Sequence[float] = ()
    frames: Sequence[Array] = ()
    """Each is (height, width, 3)."""
    lacking: str = ""
    """Why there are none, if the simulator offers to draw and could not."""


@runtime_checkable
class Filmed(Protocol):
    def film(self, ev: Array, noise_seed: int) -> Film:
        """A few of the simulator's own pictures of one failure, up to the moment when it fails."""


@runtime_checkable
class Monitored(Protocol):
    judge: Any
    """The `Judge` of its requirements."""
    itemised: bool
    """Whether a search should take them one by one. The defaults of a built-in system add up to one cost."""

    def simulate_monitored(self, ev: Array, noise_seed: Array) -> Results:
        """Simulate, and keep each requirement's predicates over time in the detail `predicates.NAME`."""


@runtime_checkable
class Refinable(Protocol):
    def refined(self) -> System | None:
        """A new system with half the time step, if that is a setting of this one."""


@runtime_checkable
class Tunable(Protocol):
    """For `falsify repair`."""

    allowances: Mapping[str, str]
    """Its measures of nominal performance, and by how much a repair may change each: "-5%", "+20%" or "+0.1"."""

    def measure(self, ev: Array, noise_seed: Array, names: Sequence[str]) -> Results:
        """Simulate, with these measures of performance among the details. `prepare` need not come first."""

    def tune(self, tuning: Mapping[KeyPath, float]) -> None:
        """From now on the user's code has these values, by their paths below its group of the settings."""


@runtime_checkable
class TunedByCall(Protocol):
    def measure_tuned(
        self, tuning: Mapping[KeyPath, float], ev: Array, noise_seed: Array, names: Sequence[str]
    ) -> Results:
        """`measure` with these values for this call alone, so that workers can try several settings at once."""


@runtime_checkable
class Audited(Protocol):
    """It watches the user's simulator for what would make stored results misleading."""

    shadowing: frozenset[str]
    """The signals so far that requirements read from the simulator, though an input has the same name."""

    def repeat(self, ev: Array, noise_seed: Array) -> Results:
        """Simulate scenarios again as a check, from which the system may learn that it is `stochastic`."""


@runtime_checkable
class SelfDeclaring(Protocol):
    """Its code declares its inputs, so the stored settings cannot show that they have changed."""

    declared: Mapping[str, Mapping[str, list[str] | None]]
    """The inputs in order, each with its `choices` as text."""


@runtime_checkable
class SelfPreparing(Protocol):
    """It settles some things for itself, perhaps by simulations of its own such as a lap without obstacles."""

    def facts(self) -> Mapping[str, float | str]:
        """What it settled on, for the summary."""

    def incidents(self) -> Mapping[Outcome, str]:
        """A sentence for a failure and for an error in those simulations."""
