"""What a case tells `deploy`, `score` and `Driver`. Its settings name a module, whose `EXPORTER` is one of these."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from falsify.core.arrays import Array
from falsify.core.controller import Observation
from falsify.core.errors import InputError
from falsify.core.options import installed, option
from falsify.core.settings import Settings
from falsify.ev.disturbances import Kind
from falsify.export.autorally import AutoRally
from falsify.export.f1tenth import F1Tenth
from falsify.export.scenario import Expected, Export, Layout, Trajectory
from falsify.export.scoring import CRASH, Score
from falsify.export.system import TargetSystem
from falsify.export.target import Custom, Target
from falsify.geometry.track import Track
from falsify.vehicles.single_track import VEHICLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Reading(NamedTuple):
    """What `Driver` knows of the car at one time."""

    time: float
    step: int
    state: Array
    """That of a single-track car."""
    speed: float
    scan: Array | None
    conditions: Mapping[str, float]
    """The value of each disturbance."""
    key: Array


class Control(NamedTuple):
    """The run's controller, as `Driver` needs it."""

    controller: Any
    observe: Callable[[Reading, Observation], Observation]
    """It is also given its last observation, which is empty at first."""
    accel: tuple[float, float]
    """The limits of the acceleration [m/s^2]."""
    end: float
    """The time from which the car brakes, since there is nothing more to follow [s]."""
    dt: float
    world: Any = None
    """What is `Disturbable`, with its `kinds` of disturbance."""
    kinds: Mapping[str, Kind] = MappingProxyType({})
    grip: Callable[[Mapping[str, float], Array], float] = lambda conditions, point: 1.0
    """The factor on the friction under these conditions at this point."""
    scan_angles: Array = np.zeros(0)


class Exporter(ABC):
    """The defaults are those of a small car on a lab's floor."""

    system: Callable[[Any, Settings, str, float | None], TargetSystem]
    """From the run's system and settings, the target's vehicle, and a scale. None is the one that suits it."""
    targets: Mapping[str, type[Target]] = {"f1tenth": F1Tenth, "autorally": AutoRally}
    """The built-in ones that fit. Any other fits if it has one of the `vehicles`."""
    vehicles: tuple[str, ...] = tuple(VEHICLES)
    on_floor = True
    """Whether scenarios can be scaled, and are measured out on a floor."""
    sheet = "export/sheet.html"
    opponent = "the opponent"
    """What to call the other car."""

    def default_target(self, source: Any) -> str:
        return next(iter(self.targets))

    def target(self, choice: str) -> tuple[str, Target]:
        """The target that `target=` stands for, with the name to record."""
        if choice in self.targets:
            return choice, self.targets[choice]()
        offered = installed("target")
        if ":" not in choice and choice not in offered:
            names = " or ".join([*self.targets, *offered])
            raise InputError(f"target={choice} does not fit this run. Use target={names}, or FILE.py:CLASS.")
        own = Custom(offered.get(choice, choice))
        if own.vehicle not in self.vehicles:
            needed = " or ".join(self.vehicles)
            raise InputError(f"target={choice} has the vehicle {own.vehicle}, but this run needs {needed}.")
        return choice if choice in offered else own.name, own

    @abstractmethod
    def control(self, export: Export, settings: Settings, dt: float | None) -> Control:
        """`settings` have only the system, the EV and the controller. Only a race can be given another `dt`."""

    @abstractmethod
    def score(self, layout: Layout, track: Track | None, driven: Trajectory, tolerance: float = 0.0) -> Score:
        """`driven` begins at time 0. A real car stops at what it hits, so a miss within `tolerance` is no pass."""

    def describe(self, layout: Layout, result: Score | Expected) -> str:
        """An outcome in words, for the pages and the terminal."""
        if result.outcome == "undecided":
            return f"No verdict: {result.cause}"
        if result.outcome == "passed":
            return f"Passes, with {-result.cost:.2f} m to spare after {result.time:.1f} s"
        if result.cause == "stall":
            return f"Fails: it stops or turns back short of an obstacle after {result.time:.1f} s"
        if result.cause == CRASH:
            return f"Fails: the gym reports a crash after {result.time:.1f} s"
        disc = layout.opponent and not layout.opponent_heading
        other = self.opponent if disc or result.cause == "opponent" else "an obstacle"
        what = "the track's edge" if result.cause == "off_track" else other
        verb = f"comes within {-layout.threshold:.2f} m of" if layout.threshold < 0 else "hits"
        return f"Fails: it {verb} {what} after {result.time:.1f} s"

    def draw(self, export: Export, log: Trajectory | None = None, moment: float = 0.0) -> "Figure":
        """The scenario, and over it any logged drive with its car at the `moment`."""
        from falsify.export.drawing import from_above  # Matplotlib is slow to import.

        return from_above(export, log, moment)


def exporter_of(system: Any) -> Exporter:
    """By the system's name."""
    if not (module := option("system", system).exporter):
        raise InputError(f"system={system} has no exports.")
    return importlib.import_module(module).EXPORTER
