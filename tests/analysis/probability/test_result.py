import numpy as np
import pytest

from falsify.analysis.probability.result import CrossCheck, Draws, conclude, draws_wanted
from falsify.core.evaluations import Evaluations, Outcome

CLEAN = CrossCheck(
    error=0.0,
    unseen=0.0,
    earlier=1e-6,
    subset_probability=1e-6,
    subset_low=2e-7,
    subset_weights=np.full(99, 1e-6),
    heaviest_failure=2e-6,
    heaviest_unknown=0.0,
    hidden=False,
)
PLAIN_BOUND = 1 - 0.025 ** (1 / 1000)


def table(outcome, **results):
    nothing = np.zeros((len(outcome), 0))
    details = {f"result.{name}": column for name, column in results.items()}
    return Evaluations(nothing, nothing, outcome, outcome, outcome, outcome, nothing, details)


def concluded(weights, check=CLEAN, plain=Outcome.PASSED, searched=Outcome.PASSED, odd=10, near_hidden=0):
    """1,000 plain draws, `odd` with the given outcome; one of a search; 1,000 weighted, the first failing."""
    outcome, weight = np.full(2001, Outcome.PASSED), np.full(2001, np.nan)
    outcome[:odd], outcome[1000], outcome[1001 : 1001 + len(weights)] = plain, searched, Outcome.FAILED
    weight[1001:] = np.pad(weights, (0, 1000 - len(weights)), constant_values=1)
    rows = np.arange(2001)
    return conclude(
        table(outcome), Draws(rows < 1000, weight, (rows > 1000) & (rows <= 1000 + near_hidden)), check
    )


EVEN = np.full(500, 2e-6)


def test_even_weights_support_a_number():
    result = concluded(EVEN)
    assert (result.status, result.probability) == ("estimated", pytest.approx(1e-6))
    assert 0.9e-6 < result.low < result.high < 1.1e-6
    assert result.regions_found_high == result.high
    assert result.everything_high == result.plain_high == pytest.approx(PLAIN_BOUND)


@pytest.mark.parametrize(
    "result",
    [
        concluded(EVEN, CLEAN._replace(subset_probability=3e-6, subset_low=6e-7)),
        concluded(EVEN, CLEAN._replace(subset_probability=1e-9, subset_low=2e-10)),
        concluded(EVEN, CLEAN._replace(heaviest_failure=1e-4)),
        concluded(100 * EVEN, plain=Outcome.FAILED, odd=1),
        concluded(70_000 * EVEN, plain=Outcome.FAILED, odd=96),
        concluded(500 * EVEN, CLEAN._replace(hidden=True), near_hidden=400),
    ],
    ids=[
        "subset scatters",
        "subset lost a region",
        "a heavy failure",
        "a likely hit",
        "many hits",
        "a measured hidden region",
    ],
)
def test_what_chance_explains_is_no_doubt(result):
    assert (result.status, result.doubts) == ("estimated", ())


def test_the_bound_for_everything_is_never_the_lower_of_the_two():
    result = concluded(4000 * EVEN)
    assert result.everything_high == result.regions_found_high > 4e-3 > result.plain_high


@pytest.mark.parametrize(
    ("result", "doubt"),
    [
        (concluded(np.append(EVEN, 1e-3)), "worth only 3 equal ones"),
        (concluded(EVEN, CLEAN._replace(unseen=0.5)), "missed regions"),
        (concluded(EVEN, CLEAN._replace(subset_weights=np.full(99, 1.0))), "missed regions"),
        (concluded(EVEN, plain=Outcome.FAILED), "contradict"),
        (concluded(EVEN, plain=Outcome.FAILED, odd=1), "contradict"),
        (concluded(EVEN, CLEAN._replace(subset_probability=1e-5, subset_low=2e-6)), "subset simulation"),
        (concluded(EVEN, CLEAN._replace(heaviest_failure=1e-3)), "hardly reach"),
        (concluded(EVEN, CLEAN._replace(hidden=True), near_hidden=50), "narrow region"),
        (concluded(EVEN, CLEAN._replace(earlier=1e-4)), "an earlier draw failed"),
    ],
)
def test_a_doubt_leaves_only_the_plain_draws_upper_bound(result, doubt):
    assert result.status == "unreliable" and doubt in result.doubts[0]
    assert result.everything_high == result.regions_found_high == result.high >= PLAIN_BOUND * 0.999


def test_regions_that_may_be_missing_raise_the_upper_end():
    assert concluded(EVEN, CLEAN._replace(unseen=0.2)).high == pytest.approx(concluded(EVEN).high / 0.8)


def test_an_error_that_no_draw_met_again_still_widens_the_interval():
    assert concluded(EVEN, searched=Outcome.ERRORED).high == pytest.approx(concluded(EVEN).high + PLAIN_BOUND)


@pytest.mark.parametrize(("heaviest", "allowance"), [(1e-5, 4e-6), (1.0, PLAIN_BOUND)])
def test_an_error_outside_the_measured_region_of_errors_is_bounded_by_plain_draws(heaviest, allowance):
    rows = np.arange(2000)
    outcome = np.select([rows < 1000, rows < 1500], [Outcome.PASSED, Outcome.FAILED], Outcome.ERRORED)
    weight = np.select([rows < 1000, rows < 1500], [np.nan, 2e-6], 8e-6)
    draws = Draws(rows < 1000, weight, np.zeros(2000, bool))
    result = conclude(table(outcome), draws, CLEAN._replace(heaviest_unknown=heaviest))
    assert result.high == pytest.approx(1e-6 + allowance, rel=0.12)


def test_a_failure_that_a_search_chose_is_never_counted():
    result = concluded(np.empty(0), searched=Outcome.FAILED)
    assert (result.status, result.probability, result.low) == ("upper bound", None, 0)
    assert result.high == pytest.approx(PLAIN_BOUND) and "failures were found" in result.doubts[0]


def counted(weights):
    """1,000 plain passes, and then 1,000 weighted draws of which the first fail."""
    rows = np.arange(2000)
    outcome = np.where((rows >= 1000) & (rows < 1000 + len(weights)), Outcome.FAILED, Outcome.PASSED)
    weight = np.r_[np.full(1000, np.nan), weights, np.ones(1000 - len(weights))]
    return outcome, Draws(rows < 1000, weight, np.zeros(2000, bool))


def test_a_requirement_that_the_searches_hardly_broke_is_bounded_by_the_total():
    outcome, draws = counted(EVEN)
    broken = {"main": range(1000, 1300), "minor": range(1300, 1303), "never": []}
    results = {
        name: np.where(np.isin(range(2000), rows), "failed", "passed") for name, rows in broken.items()
    }
    result = conclude(table(outcome, **results), draws, CLEAN)
    main, minor, never = result.requirements.values()
    assert main.low < main.probability == pytest.approx(6e-7) and 6e-7 < main.high < 7.5e-7
    assert (minor.probability, minor.high) == (pytest.approx(6e-9), result.high)
    assert (never.probability, never.low, never.high) == (None, 0, result.high)
    assert never.everything_high == pytest.approx(PLAIN_BOUND)


def test_a_requirement_without_a_verdict_is_no_pass_where_another_failed():
    outcome = np.repeat([Outcome.FAILED, Outcome.PASSED], [50, 950])
    results = {"seen": np.where(outcome, "failed", "passed"), "cut": np.where(outcome, "errored", "passed")}
    draws = Draws(np.ones(1000, bool), np.full(1000, np.nan), np.zeros(1000, bool))
    seen, cut = conclude(table(outcome, **results), draws, None).requirements.values()
    assert (seen.probability, cut.probability, cut.low) == (0.05, None, 0) and cut.high == seen.high > 0.05


def test_counting_stops_once_it_is_precise_or_in_doubt():
    outcome, draws = counted(EVEN)  # Half of the draws fail, so 2,500 give a standard error of 2%.
    assert draws_wanted(table(outcome), draws, CLEAN, 9000) == pytest.approx(1500, abs=1)
    assert draws_wanted(table(outcome), draws, CLEAN, 700) == 700
    assert draws_wanted(table(outcome), draws, CLEAN._replace(unseen=0.5), 9000) == 0
    outcome, draws = counted(np.full(10, 1e-4))
    assert [draws_wanted(table(outcome), draws, CLEAN, left) for left in (1000, 9000)] == [0, 9000]
