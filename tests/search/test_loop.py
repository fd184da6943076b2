import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import first_coordinate, toy

from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome, Results
from falsify.core.problem import Proposal, noise_seeds
from falsify.core.space import Space
from falsify.execution import pipeline
from falsify.search import loop
from falsify.search.loop import Limits, Stop, search
from falsify.search.samplers.random import Random
from falsify.search.schedule import Storage
from falsify.search.settings import RandomConfig


def run(problem, limits, **callbacks):
    return search(problem, Random(RandomConfig(), problem, np.random.default_rng(0)), limits, **callbacks)


@given(st.integers(1, 5000))
def test_the_budget_is_met_exactly(budget):
    problem = toy(first_coordinate)
    found, stop = run(problem, Limits(budget))
    assert (len(found), problem.system.calls, stop) == (budget, budget, Stop.BUDGET)


@given(st.integers(1, 50))
def test_stop_after_ends_on_that_very_failure(count):
    found, stop = run(toy(first_coordinate, threshold=1.0), Limits(5000, stop_after=count))
    assert (found.failed.sum(), found.failed[-1], stop) == (count, True, Stop.STOP_AFTER)


def test_verdicts():
    cost = np.array([-1, 0, 1, np.nan, -np.inf, 1, 1, np.nan])
    results = Results(cost, unavoidable=np.arange(8) >= 6, unconverged=np.arange(8) == 5)
    names = [Outcome(code).name.lower() for code in results.outcome(0.0)]
    assert names == [
        "passed",
        "passed",
        "failed",
        "errored",
        "errored",
        "unconverged",
        "unavoidable",
        "errored",
    ]


def test_a_simulator_that_only_errs_stops_early_and_one_that_sometimes_does_goes_on():
    found, stop = run(toy(lambda z: (np.full(len(z), np.nan), z)), Limits(1000))
    assert (len(found), stop) == (loop.FIRST_ERRORS, Stop.ERRORS)
    found, stop = run(toy(lambda z: (np.where(z[:, 0] > 0, np.nan, 0), z)), Limits(1000))
    assert (len(found), stop) == (1000, Stop.BUDGET)


def slow(z):
    time.sleep(0.002 * len(z))
    return first_coordinate(z)


def test_a_slow_simulator_is_saved_within_a_batch_and_stops_on_the_clock(monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0.02)
    monkeypatch.setattr(pipeline, "SLICE_SECONDS", 0.01)
    saved = []
    found, stop = run(
        toy(slow),
        Limits(2000, time_limit=0.5),
        storage=Storage(checkpoint=lambda part: saved.append(len(part))),
    )
    assert stop == Stop.TIME_LIMIT
    assert 0 < saved[0] < len(found) < 2000


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_results_survive_an_interrupt_or_a_fault(error):
    def cost(z):
        if problem.system.calls > 100:
            raise error
        return first_coordinate(z)

    problem, saved = toy(cost), []
    if error is KeyboardInterrupt:
        found, stop = run(problem, Limits(1000))
        assert stop == Stop.INTERRUPTED
    else:
        with pytest.raises(error):
            run(problem, Limits(1000), storage=Storage(checkpoint=saved.append))
        found = saved[-1]
    assert 50 < len(found) <= 100


class Walk:
    """Each proposal, of 1 to 9 points, depends on all that it was told."""

    uses_gradient = True

    def __init__(self):
        self.rng, self.centre = np.random.default_rng(0), np.zeros(2)

    def ask(self):
        count = self.rng.integers(1, 10)
        return Proposal(self.centre + self.rng.normal(size=(count, 2)), noise_seeds(self.rng, count))

    def tell(self, told):
        self.centre = told.latent[told.cost.argmax()] / 2 + told.gradient.mean(axis=0)


@given(st.integers(1, 100), st.integers(0, 100))
def test_a_search_resumed_from_any_row_is_the_unbroken_one(first, more):
    whole = search(toy(first_coordinate), Walk(), Limits(first + more))[0]
    problem = toy(first_coordinate)
    resumed = search(problem, Walk(), Limits(first + more), storage=Storage(whole[:first]))[0]
    np.testing.assert_equal(resumed.columns(), whole.columns())
    assert problem.system.calls == more


def test_a_resumed_scenario_keeps_its_place_in_the_chunk():
    def by_place(z):
        return z[:, 0].copy(), z + np.arange(len(z))[:, None] % 4

    problem = toy(by_place)
    problem.system.width = 4
    whole = search(problem, Walk(), Limits(30))[0]
    for first in range(1, 30):
        resumed = search(problem, Walk(), Limits(30), storage=Storage(whole[:first]))[0]
        np.testing.assert_equal(resumed.columns(), whole.columns())


def test_a_search_does_not_resume_under_another_prior_however_small_its_units():
    problem = toy(first_coordinate)
    problem.system.space, problem.prior.decode = Space(np.zeros(2), np.full(2, 1e-5)), lambda z: 1e-6 * z
    earlier = run(problem, Limits(10))[0]
    assert len(run(problem, Limits(20), storage=Storage(earlier))[0]) == 20
    problem.prior.decode = lambda z: 2e-6 * z
    with pytest.raises(InputError, match="Cannot resume"):
        run(problem, Limits(20), storage=Storage(earlier))


def test_no_limit_or_interrupt_cuts_a_resumed_search_below_what_was_stored():
    earlier = search(toy(first_coordinate), Walk(), Limits(100))[0]
    found, stop = search(
        toy(first_coordinate), Walk(), Limits(999, time_limit=1e-9), storage=Storage(earlier)
    )
    assert (len(found) > 100, stop) == (True, Stop.TIME_LIMIT)

    def interrupt(done, failures):
        raise KeyboardInterrupt

    assert search(toy(first_coordinate), Walk(), Limits(999), interrupt, storage=Storage(earlier))[0] is None
