"""Obstacles in a region of the plane."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from falsify.ev.static import ClosestPair, Obstacles


def stadium(radius, half_width):
    """A band about two straights of 11 m and two half circles, in a box that is hardly larger."""

    def contains(points):
        from_axis = np.hypot(np.maximum(np.abs(points[..., 0]) - 5.5, 0), points[..., 1])
        return np.abs(from_axis - radius) <= half_width

    high = np.array([5.5, 0]) + radius + 1.02 * half_width
    return SimpleNamespace(low=-high, high=high, contains=contains)


@pytest.mark.parametrize("radius", [6.35, 1.68], ids=["oval", "thin wall between the straights"])
def test_a_pair_has_its_true_gap_and_offsets_on_both_straights(radius):
    region = stadium(radius, half_width=1.65)
    pair = np.array([[1, radius - 0.5], [-1, radius + 1]])
    described = ClosestPair(region)(np.stack([pair, -pair]))
    cell = 2 * region.high[0] / 512
    np.testing.assert_allclose(cell * np.exp(described[:, 0]), 2.5 + 1.65, atol=0.1)
    np.testing.assert_allclose(cell * described[:, 1:], [[-0.5, 1, 1.5]] * 2, atol=0.1)


def test_of_many_obstacles_it_describes_the_closest_two_and_sorts_them_by_x_and_then_y():
    space = Obstacles.inside(stadium(6.35, 1.65), count=5, radius=0.5)
    ev = space.complete(np.random.default_rng(0), np.empty((50, 0, 2)))
    pairs = np.transpose(np.triu_indices(5, 1))
    closest = np.array([points[pairs[pdist(points).argmin()]] for points in ev])
    np.testing.assert_allclose(space.descriptors(ev), space.descriptors(closest))
    assert space.canonical(ev.round()).tolist() == [sorted(points) for points in ev.round().tolist()]
