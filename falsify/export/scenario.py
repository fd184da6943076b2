"""`scenario.json` and `trajectory.csv`: what every exported folder says, whatever its target."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.section import damaged
from falsify.geometry.course import Course
from falsify.geometry.track import Track
from falsify.readers.centre_line import read_centre_line
from falsify.readers.files import read_text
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


class Layout(_Record):
    """A scenario on the target, in the map's frame. Timed paths are rows of time, x and y."""

    kind: Literal["obstacles", "opponent", "path", "plan", "following"]
    vehicle: Literal["f1tenth", "autorally", "full_size"]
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

    @property
    def car(self) -> Vehicle:
        return VEHICLES[self.vehicle]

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
    format: Literal[1] = 1
    id: int
    role: Literal["failure", "control"]
    target: str
    source: str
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
