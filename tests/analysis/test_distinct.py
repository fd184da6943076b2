import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from falsify.analysis.distinct import distinct
from falsify.ev.static import Obstacles


@given(st.integers(0, 900), st.sampled_from([1, 2, 4, 20]), st.floats(0.05, 1), st.integers(0, 99))
def test_it_is_the_greedy_count_of_the_definition(count, dim, extent, seed):
    points = extent * np.random.default_rng(seed).random((count, dim))
    kept = []
    for row, point in enumerate(points):
        if np.all(np.sqrt(np.mean((points[kept] - point) ** 2, axis=1)) >= 0.05):
            kept.append(row)
    assert distinct(points).tolist() == kept


def test_swapping_two_obstacles_makes_no_new_failure():
    space = Obstacles(np.zeros((2, 2)), np.full((2, 2), 10.0), None, 0.5)
    ev = np.array([[[1, 2], [8, 3]], [[8, 3], [1, 2]], [[1, 3], [8, 2]]])
    assert distinct(space.unit(ev)).tolist() == [0, 2]
