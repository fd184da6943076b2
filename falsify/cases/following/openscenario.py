"""A car-following test as a speed profile, and as OpenSCENARIO 1.1 on a straight OpenDRIVE road."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from falsify.export.scenario import Export, write_columns
from falsify.export.target import Target
from falsify.export.templates import render_to

ROAD_BEHIND, ROAD_AHEAD = 50.0, 200.0
"""The road begins this far behind the ego, and ends this far past where either car can get [m]."""


class OpenScenario(Target):
    vehicle = "full_size"

    def write(self, export: Export, folder: Path) -> None:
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
        length = ROAD_BEHIND + max(x[-1], scenario.duration * trajectory["speed"].max()) + ROAD_AHEAD
        starts = {"Ego": (0.0, trajectory["speed"][0]), "Lead": (x[0], speed[0])}
        story = {"scenario": scenario, "car": scenario.car, "starts": starts, "changes": changes}
        render_to(
            folder / f"{scenario.name}.xosc", "cases/following/openscenario.xml", behind=ROAD_BEHIND, **story
        )
        render_to(folder / "road.xodr", "cases/following/opendrive.xml", behind=ROAD_BEHIND, length=length)

    def instructions(self, export: Export) -> str:
        load = f"Load <code>{export.scenario.name}.xosc</code> in an OpenSCENARIO player"
        return f"  <li>{load}, and attach your controller to <code>Ego</code>.</li>\n"
