"""Scenarios as the points that a cause names."""

from types import SimpleNamespace

import numpy as np

from falsify.ev.factors import EDGE, Coordinates, constant


def test_the_furthest_latent_points_are_exactly_the_ends_of_a_range():
    coordinates = Coordinates.of_uniform(None, [constant("share", 0, 0, 1)])
    found = SimpleNamespace(latent=np.array([[-EDGE], [0], [EDGE]]))
    assert coordinates.encode(found).tolist() == [[0], [0.5], [1]]
