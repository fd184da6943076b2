import numpy as np

from falsify.search.peaks import hill_valley, most_isolated


def hills(x):
    return np.cos(2 * np.pi * x[:, 0]) - x[:, 0] / 10


def test_the_most_isolated_points_are_the_tops_of_the_hills():
    x = np.linspace(0, 2.4, 25)[:, None]
    ranked = x[np.argsort(-hills(x))]
    np.testing.assert_allclose(np.sort(ranked[most_isolated(ranked, 3), 0]), [0, 1, 2])


def test_a_valley_parts_two_hills_but_not_a_slope_from_its_top():
    assert hill_valley(hills, np.array([[0.9]]), np.array([[[0.0], [1.0]]])).tolist() == [[True, False]]
