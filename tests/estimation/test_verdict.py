import numpy as np
import pytest

from falsify.core.evaluations import Outcome
from falsify.estimation.verdict import CrossCheck, Draws, conclude

CLEAN = CrossCheck(
    error=0.0,
    unseen=0.0,
    earlier=1e-6,
    fluke=False,
    subset_probability=1e-6,
    subset_weights=np.full(99, 1e-6),
)
PLAIN_BOUND = 1 - 0.025 ** (1 / 1000)


def concluded(weights, check=CLEAN, plain=Outcome.PASSED, searched=Outcome.PASSED):
    """1,000 plain draws, ten with the given outcome; one of a search; 1,000 weighted, the first failing."""
    outcome, weight = np.full(2001, Outcome.PASSED), np.full(2001, np.nan)
    outcome[:10], outcome[1000], outcome[1001 : 1001 + len(weights)] = plain, searched, Outcome.FAILED
    weight[1001:] = np.pad(weights, (0, 1000 - len(weights)), constant_values=1)
    return conclude(outcome, Draws(np.arange(2001) < 1000, weight), check)


EVEN = np.full(500, 2e-6)


def test_even_weights_support_a_number():
    result = concluded(EVEN)
    assert (result.status, result.probability) == ("estimated", pytest.approx(1e-6))
    assert 0.9e-6 < result.low < result.high < 1.1e-6
    assert result.plain_high == pytest.approx(PLAIN_BOUND)


@pytest.mark.parametrize(
    ("result", "doubt"),
    [
        (concluded(np.append(EVEN, 1e-3)), "worth only 3 equal ones"),
        (concluded(EVEN, CLEAN._replace(unseen=0.5)), "missed regions"),
        (concluded(EVEN, CLEAN._replace(subset_weights=np.full(99, 1.0))), "missed regions"),
        (concluded(EVEN, plain=Outcome.FAILED), "contradict"),
        (concluded(EVEN, CLEAN._replace(earlier=1e-4)), "an earlier draw failed"),
        (concluded(EVEN, CLEAN._replace(fluke=True)), "did not recur"),
    ],
)
def test_a_doubt_leaves_only_the_plain_draws_upper_bound(result, doubt):
    assert result.status == "unreliable" and doubt in result.doubts[0]
    assert result.high >= PLAIN_BOUND * 0.999


def test_regions_that_may_be_missing_raise_the_upper_end():
    assert concluded(EVEN, CLEAN._replace(unseen=0.2)).high == pytest.approx(concluded(EVEN).high / 0.8)


def test_an_error_that_no_draw_met_again_still_widens_the_interval():
    assert concluded(EVEN, searched=Outcome.ERRORED).high == pytest.approx(concluded(EVEN).high + PLAIN_BOUND)


def test_a_failure_that_a_search_chose_is_never_counted():
    result = concluded(np.empty(0), searched=Outcome.FAILED)
    assert (result.status, result.probability, result.low) == ("upper bound", None, 0)
    assert result.high == pytest.approx(PLAIN_BOUND) and "failures were found" in result.doubts[0]
