import numpy as np
import pytest

from falsify.analysis.paired import Changes
from falsify.core.evaluations import Outcome


def test_only_a_pass_mends_and_a_lost_verdict_breaks():
    after = np.array(list(Outcome))
    assert Changes.between(np.full(5, Outcome.FAILED), after) == (1, 0)
    assert Changes.between(np.full(5, Outcome.PASSED), after) == (0, 3)


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [((0, 0), "not shown"), ((4, 0), "not shown"), ((5, 0), "better"), ((0, 5), "worse")],
)
def test_five_in_a_row_are_the_fewest_that_chance_gives_under_one_time_in_twenty(changes, verdict):
    assert Changes(*changes).verdict() == verdict
