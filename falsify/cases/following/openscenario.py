"""A car-following test as a speed profile, and as OpenSCENARIO 1.1 on a straight OpenDRIVE road."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from falsify.export.scenario import Export, write_columns
from falsify.export.templates import fill
from falsify.vehicles.single_track import VEHICLES

ROAD_BEHIND = 50.0
"""The road begins this far behind the ego [m]."""


def write(folder: Path, home: Path, export: Export) -> None:
    scenario, trajectory = export.scenario, export.trajectory
    time, x, _ = np.transpose(scenario.opponent)
    speed = np.array(scenario.lead_speed)
    accel = np.append(np.diff(speed) / scenario.dt, 0)
    profile = {"time": time, "lead_speed": speed, "lead_accel": accel, "lead_x": x}
    write_columns(folder / "speed_profile.csv", profile)
    # One change of speed for each stretch of steady acceleration: every player knows that action.
    knots = np.r_[0, np.flatnonzero(np.abs(np.diff(accel[:-1])) > 1e-4) + 1, len(time) - 1]
    changes = [
        {"at": time[first], "lasts": time[last] - time[first], "to": speed[last]}
        for first, last in pairwise(knots)
    ]
    length = ROAD_BEHIND + max(x[-1], scenario.duration * trajectory["speed"].max()) + 200
    values = {"scenario": scenario, "car": VEHICLES[scenario.vehicle], "behind": ROAD_BEHIND}
    starts = {"Ego": (0.0, trajectory["speed"][0]), "Lead": (x[0], speed[0])}
    fill("openscenario.xml", folder / f"{scenario.name}.xosc", **values, starts=starts, changes=changes)
    fill("opendrive.xml", folder / "road.xodr", **values, length=length)
