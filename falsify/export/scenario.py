"""`scenario.json` and `trajectory.csv`: what every exported folder says, whatever its target."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError, model_serializer, model_validator

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.section import damaged
from falsify.export.walls import WALLS, WalledTrack
from falsify.geometry.course import Course
from falsify.geometry.track import Track
from falsify.readers.centre_line import read_centre_line
from falsify.readers.files import read_text
from falsify.vehicles.parameters import with_parameters
from falsify.vehicles.single_track import VEHICLES, Vehicle

Triple = tuple[float, float, float]
Trajectory = dict[str, Array]
"""Columns by name, among them `time`, `x`, `y`, `heading` and `speed`."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Frame(_Record):
    """Where the person in the lab measures from, in the map's frame."""

    origin: Triple
    floor: tuple[float, float] | None = None
    """Its size, if the origin is a floor's corner and not the car's start."""

    def local(self, points: Array) -> Array:
        turned = ((points - self.origin[:2]) @ [1, 1j]) * np.exp(-1j * self.origin[2])
        return np.stack([turned.real, turned.imag], axis=-1)


class Applied(_Record):
    """A disturbance in SI units: one `value`, or `values` at `times`, with straight lines between them."""

    value: float | None = None
    times: list[float] | None = None
    values: list[float] | None = None
    of: list[str] | None = None
    """The parts that it acts on, if not all."""
    at: float | None = None
    """When it acts, if only once."""
    since: float | None = None
    before: float | None = None
    """Its value until `since`, if it is switched on then."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        times, values = self.times or [], self.values or []
        if (self.value is None) != bool(times) or len(times) != len(values) or times != sorted(times):
            raise ValueError("give a value, or rising times and as many values")
        return self

    @model_serializer(mode="wrap")
    def _as_given(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None}

    @property
    def range(self) -> tuple[float, float]:
        """From when it is switched on."""
        values = self.values or [self.value or 0.0]
        return min(values), max(values)

    def __call__(self, time: float) -> float:
        if self.since and time < self.since - 1e-9:
            return self.before or 0.0
        return float(np.interp(time, self.times, self.values or []) if self.times else self.value or 0.0)


class Patch(_Record):
    """Of other grip, right across the track."""

    friction: PositiveFloat
    """A factor."""
    station: float
    """Of its middle, along the centre line [m]."""
    length: float
    ends: tuple[tuple[float, float], tuple[float, float]]
    """The points of the centre line at which it begins and ends."""


class Layout(_Record):
    """A scenario on the target, in the map's frame. Timed paths are rows of time, x and y."""

    kind: Literal["obstacles", "opponent", "path", "plan", "following"]
    vehicle: Literal["f1tenth", "autorally", "full_size"]
    parameters: dict[str, float] = {}
    """Those in which the car differs from the vehicle."""
    contact_length: PositiveFloat | None = None
    """Of the part of the car that walls and obstacles stop, if that is not all of it."""
    contact_margin: float = 0.0
    """How near to that part they stop it."""
    commands: Literal["accel", "speed"] = "accel"
    """What the run's controller gives, besides the steering angle."""
    scale: PositiveFloat
    start: Triple
    obstacles: list[Triple] = []
    dt: PositiveFloat
    duration: PositiveFloat
    run_up: float
    """From rest to the scenario's speed [s]. With none, a player starts the cars at speed."""
    threshold: float
    finish: float = 0.0
    """How far along the track the car must get for a pass [m]."""
    crawl: float = 0.0
    """In the export of a stall, a car fails that is slower than this for a second before the finish [m/s]."""
    opponent_radius: float = 0.0
    opponent: list[Triple] = []
    opponent_heading: list[float] = []
    """At the opponent's times, when it is a car like the one under test and not a disc."""
    disturbances: dict[str, Applied] = {}
    patches: list[Patch] = []
    lead_speed: list[float] = []
    """At the opponent's times, when it is a car to follow."""
    path: list[Triple] = []
    """What the controller follows, from rest."""
    reference: list[Triple] = []
    """What the deviation is measured from."""
    settings: dict[str, dict[str, Any]]
    """Of the system, the EV and the controller on the target."""

    @property
    def system(self) -> Any:
        return self.settings.get("system", {}).get("name")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.opponent_heading) not in (0, len(self.opponent)):
            raise ValueError("opponent_heading needs a value for each row of opponent")
        return self

    @property
    def car(self) -> Vehicle:
        return with_parameters(VEHICLES[self.vehicle], self.parameters, "scenario.json: parameters", True)

    def opponent_poses(self, times: Array) -> Array:
        """A disc is taken to point the way that it goes."""
        table = np.array(self.opponent)
        heading = self.opponent_heading or np.angle(np.gradient(table[:, 1:] @ [1, 1j]))
        return at_times(np.column_stack([table, np.unwrap(heading)]), times)

    @property
    def on_track(self) -> bool:
        return self.kind in ("obstacles", "opponent")

    @property
    def circles(self) -> Array:
        return np.reshape(self.obstacles, (-1, 3))


class Expected(_Record):
    outcome: Literal["failed", "passed"]
    cost: float
    cause: str
    time: float
    """Of the first contact, or else of the least clearance or the greatest deviation."""
    likelihood: dict[str, float | int]
    """Of failure under noise."""
    avoidable: Literal["yes", "not shown"]
    noise_seed: int


class Header(_Record):
    format: Literal[1, 2] = 2
    id: int
    role: Literal["failure", "control"]
    target: str
    source: str
    project: str | None = None
    """The folder in which the run's controller ran, and from which it may read its files."""
    source_cost: float
    mode: int
    type: str | None
    controller: str
    control: bool
    """Whether the failure has one."""
    change: str | None
    """How a control differs from its failure."""
    expected: Expected
    frame: Frame


class Scenario(Layout, Header):
    @property
    def name(self) -> str:
        return f"{self.role}_{self.id}"

    @property
    def partner(self) -> str:
        return f"{'control' if self.role == 'failure' else 'failure'}_{self.id}"

    @property
    def track_file(self) -> str:
        return f"{self.name}_centerline.csv"


@dataclass(frozen=True)
class Export:
    scenario: Scenario
    trajectory: Trajectory
    track: Track | None
    location: Path
    """Where its folder lies, or will lie on the machine that drives it."""
    course: Course | None = None
    """The line and the speeds planned for the track. Only `deploy` knows them."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / "scenario.json"
        if not path.is_file():
            below = next(iter(sorted(folder.glob("*/scenario.json"))), None)
            such = f", such as {below.parent}" if below else ""
            raise InputError(
                f"{folder} has no scenario.json. Name a folder that `falsify deploy` wrote{such}."
            )
        try:
            scenario = Scenario.model_validate_json(read_text(path))
            path = folder / "trajectory.csv"
            trajectory = _read_trajectory(path)
        except ValidationError as error:
            raise damaged(path, error) from error
        except (ValueError, IndexError) as error:
            raise InputError(f"{path} is damaged: {' '.join(str(error).split())[:200]}") from error
        track = read_centre_line(folder / scenario.track_file, None) if scenario.on_track else None
        if track and (folder / WALLS).exists():
            track = WalledTrack.read(track, folder / WALLS)
        return cls(scenario, trajectory, track, folder)


def _read_trajectory(path: Path) -> Trajectory:
    table = np.genfromtxt(read_text(path).splitlines(), delimiter=",", names=True, loose=False)
    if table.size < 2 or not np.isfinite(table.tolist()).all():
        raise ValueError("it needs two rows or more, all of numbers")
    return {name: table[name] for name in ("time", "x", "y", "heading", "speed", *(table.dtype.names or ()))}


def positions(trajectory: Trajectory) -> Array:
    return np.column_stack([trajectory["x"], trajectory["y"]])


def rows(table: Array) -> Any:
    """For JSON, to a micrometre."""
    return np.round(np.asarray(table, dtype=float), 6).tolist()


def timed(points: Array, dt: float, first: float = 0.0) -> Any:
    return rows(np.column_stack([first + dt * np.arange(len(points)), points]))


def at_times(table: Any, times: Array) -> Array:
    """The other columns of rows that begin with a time, interpolated."""
    first, *others = np.transpose(table)
    return np.column_stack([np.interp(times, first, column) for column in others])


def write_centre_line(path: Path, points: Array, right: Array, left: Array) -> None:
    header = "x_m, y_m, w_tr_right_m, w_tr_left_m"
    np.savetxt(path, np.column_stack([points, right, left]), fmt="%.6f", delimiter=", ", header=header)


def write_columns(path: Path, columns: Trajectory) -> None:
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, fmt="%.6f", delimiter=",", header=",".join(columns), comments="")
