"""Corners, against tracks whose geometry is known."""

import numpy as np
import pytest
from support import SHARED, needs_shared, ring, settings

from falsify.cases.racing import circuit
from falsify.cases.racing.corners import Corners
from falsify.core.evaluations import Results
from falsify.core.scenarios import Scenarios
from falsify.geometry.course import Course
from falsify.geometry.track import Track, oval


def corners_of(track):
    return Corners.of(Course.plan(track.resampled(track.width / 8), 6, 5, 5))


def test_the_oval_has_two_half_turns_between_its_straights():
    found, bend = corners_of(oval()), np.pi * 6.35
    expected = [(5.5, 5.5 + bend / 2, 5.5 + bend), (16.5 + bend, 16.5 + 1.5 * bend, 16.5 + 2 * bend)]
    np.testing.assert_allclose([corner[:3] for corner in found.corners], expected, atol=1.2)
    np.testing.assert_allclose([corner.turn for corner in found.corners], np.pi, rtol=0.1)
    names = [
        "straight before corner 1",
        "corner 1",
        "straight before corner 2",
        "corner 2",
        "straight before corner 1",
    ]
    assert found.names(np.array([1.0, 15, 31, 46, 61])).tolist() == names


@pytest.mark.parametrize("seed", range(6))
def test_a_polygon_has_a_corner_at_each_vertex_at_any_size_from_any_start(seed):
    rng = np.random.default_rng(seed)
    sides, size, turn = rng.integers(3, 9), 10 ** rng.uniform(0, 2), rng.choice([-1, 1])
    vertices = 20 * size * np.exp(2j * np.pi * turn * np.arange(sides + 1) / sides)
    along = (np.arange(sides * 100) / 100 + (start := rng.uniform(0.03, 0.97))) % sides
    points = np.interp(along, np.arange(sides + 1), vertices)
    half = np.full(len(points), size / 2)
    found = corners_of(Track(np.column_stack([points.real, points.imag]), half, half))
    apexes = (np.arange(1, sides + 1) - start) * found.length / sides
    np.testing.assert_allclose([corner.apex for corner in found.corners], apexes, atol=size / 2)
    assert {np.sign(corner.turn) for corner in found.corners} == {turn}
    assert found.names(apexes).tolist() == [f"corner {k}" for k in range(1, sides + 1)]


def test_a_ring_is_one_corner():
    found = corners_of(Track(ring(10), np.ones(600), np.ones(600)))
    assert set(found.names(np.linspace(0, found.length, 50))) == {"corner 1"}


def test_failures_are_grouped_with_their_metres_even_across_the_start():
    details = {
        "station": np.array([60.0, 2, 15, 46]),
        "cause": np.array(["stall", "collision", "collision", ""]),
    }
    results = Results(np.array([1.0, 2, 3, -1]), details=details)
    straight, corner = corners_of(oval()).group(Scenarios(np.zeros(4), np.zeros(4)).with_results(results, 0))
    assert straight.pop("kinds") == {"stall": 1, "collision": 1}
    assert straight == pytest.approx(
        {"place": "straight before corner 1", "from": 60, "to": 2, "failures": 2, "worst": 1}
    )
    assert (corner["place"], corner["from"], corner["to"], corner["worst"]) == ("corner 1", 15, 15, 2)


@needs_shared
@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "count"), [("Monza", 11), ("IMS", 4)])
def test_real_tracks_have_their_official_number_of_corners(name, count):
    path = SHARED / f"data/tracks/f1tenth/{name}/{name}_centerline.csv"
    assert (
        len(corners_of(circuit.choose(settings("system=mppi", f"system.track={path}").system).track).corners)
        == count
    )
