"""Tracks, clearances and scans, against Shapely and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import ring

from falsify.cases.racing.lidar import scan
from falsify.geometry.collision import edge_clearance, least_swept_distance, swept_distance
from falsify.geometry.course import Course
from falsify.geometry.track import Track, oval


def kidney():
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    points = (8 + 3 * np.cos(3 * angles))[:, None] * ring(1, 300)
    return Track(points, np.full(300, 0.8), np.full(300, 1.3)).resampled(0.17)


def test_clearance_is_shapelys_on_each_side():
    track = kidney()
    points = np.random.default_rng(0).uniform(-13, 13, (3000, 2))
    line, probes = shapely.LinearRing(track.points), shapely.points(points)
    inside = shapely.contains(
        shapely.Polygon(line), probes
    )  # To the left, since the lap is counter-clockwise.
    expected = np.where(inside, 1.3, 0.8) - shapely.distance(line, probes)
    np.testing.assert_allclose(track.locate(points).clearance, expected, atol=2e-3)
    np.testing.assert_allclose(track.reversed().locate(points).clearance, expected, atol=2e-3)
    rows = np.column_stack([track.points, track.left, track.right])[np.arange(-1, len(track.points))]
    np.testing.assert_allclose(jax.jit(edge_clearance)(points, rows), expected, atol=2e-3)
    assert np.abs(track.locate(track.edges).clearance).max() < 0.03


def test_resampling_keeps_a_short_narrowing():
    left = np.where(np.arange(3000) == 1234, 0.4, 1.0)
    assert Track(ring(10, 3000), np.ones(3000), left).resampled(0.5).left.min() == 0.4


@given(st.integers(0, 10_000))
def test_the_swept_distance_is_that_from_the_area_swept(seed):
    rng = np.random.default_rng(seed)
    heading, start, end, centre = rng.uniform(-4, 4), *rng.uniform(-2, 2, (3, 2))
    end = start + 0.25 * end
    body = shapely.affinity.rotate(shapely.box(-0.45, -0.24, 0.45, 0.24), heading, use_radians=True)
    swept = shapely.union(*(shapely.affinity.translate(body, *at) for at in (start, end))).convex_hull
    poses = np.array([[*start, heading], [*end, heading]])
    distance = swept_distance(poses, np.tile(centre, (2, 1, 1)), 0.9, 0.48)[0, 0]
    assert max(distance, 0) == pytest.approx(swept.distance(shapely.Point(centre)), abs=1e-4)


def test_the_least_swept_distance_and_its_slope_are_those_of_the_whole_path():
    rng = np.random.default_rng(0)
    poses, centres = np.cumsum(rng.uniform(0, 0.4, (12, 3)), axis=0), rng.uniform(-1, 3, (20, 2))

    def whole(centres):
        return swept_distance(poses, np.tile(centres, (12, 1, 1)), 0.9, 0.48).min(axis=0)

    @jax.jit
    def least(shift):
        moved = jnp.tile(centres + shift, (12, 1, 1))
        return least_swept_distance(jnp.asarray(poses), moved, 0.9, 0.48)

    distances, slopes = jax.jit(lambda: jax.jvp(least, (0.0,), (1.0,)))()
    np.testing.assert_allclose(distances, whole(centres), atol=1e-5)
    np.testing.assert_allclose(slopes, (whole(centres + 1e-6) - whole(centres - 1e-6)) / 2e-6, atol=1e-3)


def test_a_corner_that_clips_between_two_steps_is_seen():
    poses, centre = jnp.array([[0.0, 0, 0], [0.4, -0.4, 0]]), jnp.tile(jnp.array([0.62, 0.02]), (2, 1, 1))
    assert jax.jit(swept_distance)(poses, centre, 0.9, 0.48)[0, 0] < 0


def test_a_scan_meets_walls_and_circles_where_they_are():
    walls = jnp.asarray(np.stack([ring(radius, 2000)[np.arange(-1, 2000)] for radius in (4, 6)]))
    angles = jnp.array([-np.pi / 2, 0, np.pi / 2, np.pi])
    ranges = jax.jit(scan)(jnp.array([5.0, 0, np.pi / 2]), angles, walls, jnp.array([[5.0, 2.0]]), 0.5, 3.0)
    np.testing.assert_allclose(ranges, [1, 1.5, 1, 3.0], atol=1e-3)  # Behind, the wall is sqrt(11) away.


def test_the_speed_profile_keeps_within_its_accelerations():
    course = Course.plan(oval().resampled(0.25), top_speed=20, lateral=4, longitudinal=2)
    assert course.speed.min() == pytest.approx(np.sqrt(4 * 6.35), rel=0.02)
    assert np.abs(np.diff(course.speed**2) / (2 * course.spacing[1:])).max() == pytest.approx(2, rel=0.01)
    np.testing.assert_allclose(course.room.sum(axis=1), 3.3, atol=0.01)


def test_all_points_on_a_track_are_near_it_and_far_ones_are_not():
    angle = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    ring = Track(10 * np.column_stack([np.cos(angle), np.sin(angle)]), np.full(400, 0.5), np.full(400, 1.0))
    points = np.random.default_rng(0).uniform(-13, 13, (5000, 2))
    radius, near = np.linalg.norm(points, axis=1), ring.near(points)
    assert near[(radius > 9) & (radius < 10.5)].all()
    assert not near[np.abs(radius - 10) > 1.2].any()
