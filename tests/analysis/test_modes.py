import numpy as np
import pytest
from toys import first_coordinate, toy

from falsify.analysis.modes import find_modes
from falsify.analysis.summary import cost_quantiles

PROBLEM = toy(first_coordinate, threshold=-100.0)


def evaluated(points):
    return PROBLEM.evaluate(points, np.zeros(len(points), dtype=np.uint32))


def test_three_clusters_with_their_sizes_typical_members_and_dispersion():
    centres, sizes = np.array([[-3, 0], [3, 1], [0, -3]]), [3000, 900, 300]
    points = np.repeat(centres, sizes, axis=0) + 0.2 * np.random.default_rng(0).standard_normal((4200, 2))
    modes = find_modes(evaluated(points), PROBLEM.system.space)
    assert np.bincount(modes.label).tolist() == sizes
    np.testing.assert_allclose(points[modes.typical], centres, atol=0.1)
    assert modes.dispersion == pytest.approx(6**2, rel=0.02)


@pytest.mark.parametrize(("count", "expected"), [(0, 0), (1, 1), (2, 1), (50, 1)])
def test_no_failure_or_one_repeated_has_no_dispersion(count, expected):
    modes = find_modes(evaluated(np.ones((count, 2))), PROBLEM.system.space)
    assert (len(modes.typical), modes.dispersion) == (expected, 0)


def test_quantiles_are_numpys_and_only_those_that_the_sample_supports():
    found = evaluated(np.random.default_rng(0).standard_normal((333, 2)))
    quantiles = cost_quantiles(found)
    levels = [quantile["level"] for quantile in quantiles]
    assert levels == [0.1, 0.5, 0.75, 0.9, 0.99]
    expected = np.quantile(found.cost, levels, method="inverted_cdf")
    np.testing.assert_array_equal([found.cost[quantile["id"]] for quantile in quantiles], expected)


def test_a_few_failures_far_apart_are_several_modes():
    along = np.repeat([-3.0, 0.0, 3.0], 2) + np.tile([0, 0.05], 3)
    problem = toy(first_coordinate, dim=4, threshold=-100.0)
    failures = problem.evaluate(np.column_stack([along] * 4), np.zeros(6, dtype=np.uint32))
    assert np.bincount(find_modes(failures, problem.system.space).label).tolist() == [2, 2, 2]
