"""Which point of the car a log holds. Scenarios are judged at its centre, but most tools log the rear axle."""

import numpy as np

from falsify.core.arrays import Array
from falsify.export.scenario import Scenario, Trajectory
from falsify.export.settings import Point
from falsify.vehicles.single_track import VEHICLES

IN_PLACE = 0.05
"""A log that starts this near to where a point of the car should start is of that point [m]."""


def ahead_of_centre(point: Point, scenario: Scenario) -> float:
    car = VEHICLES[scenario.vehicle]
    named = {"centre": 0.0, "rear_axle": -car.rear, "front_axle": car.front, "front_bumper": car.length / 2}
    return named[point] if isinstance(point, str) else point


def possible_points(first: Array, scenario: Scenario) -> list[Point]:
    """Those that a log with this first position may hold, likeliest first. There is one if that settles it."""
    x, y, heading = scenario.start
    ahead = float((first[0] - x) * np.cos(heading) + (first[1] - y) * np.sin(heading))
    if abs(ahead) <= IN_PLACE:
        return ["centre"]
    usual: list[Point] = ["centre", "rear_axle"]
    usual.sort(key=lambda point: abs(ahead - ahead_of_centre(point, scenario)))
    # A player puts the car exactly in its place. A small car is set down by hand, and may stand an axle back.
    if scenario.kind == "following" and abs(ahead - ahead_of_centre("rear_axle", scenario)) <= IN_PLACE:
        return ["rear_axle"]
    return [*usual, round(ahead, 2)]


def centred(driven: Trajectory, point: Point, scenario: Scenario) -> Trajectory:
    ahead, heading = ahead_of_centre(point, scenario), driven["heading"]
    return driven | {"x": driven["x"] - ahead * np.cos(heading), "y": driven["y"] - ahead * np.sin(heading)}


def in_words(point: Point) -> str:
    if isinstance(point, str):
        return f"the {point.replace('_', ' ')}"
    return f"a point {abs(point):g} m {'ahead of' if point > 0 else 'behind'} the centre"
