"""Whatever order simulations finish in, a search is the one that a single worker does with the same look-ahead."""

import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import first_coordinate, toy

from falsify.core.problem import Proposal, noise_seeds
from falsify.search.loop import Limits, Stop, search
from falsify.search.schedule import Storage


class Walk:
    """Each proposal depends on all that it has been told, and on how much is in flight."""

    uses_gradient = False
    ready = True

    def __init__(self, most=4):
        self.rng, self.centre, self.most = np.random.default_rng(0), np.zeros(2), most
        self.in_flight, self.seen = 0, []

    def ask(self):
        self.seen.append(self.in_flight)
        count = self.rng.integers(1, self.most + 1)
        self.in_flight += count
        latent = self.centre + self.in_flight / 100 + self.rng.normal(size=(count, 2))
        return Proposal(latent, noise_seeds(self.rng, count))

    def tell(self, told):
        self.in_flight -= len(told)
        self.centre = (self.centre + told.latent[told.cost.argmax()]) / 3


def concurrent(function, workers, threshold=0.0):
    problem = toy(function, threshold=threshold)
    problem.system.concurrency = problem.system.width = workers
    return problem


def jittery(z):
    time.sleep(np.random.default_rng().uniform(0, 0.002))
    return first_coordinate(z)


@settings(max_examples=15)
@given(st.integers(2, 9), st.integers(0, 20), st.none() | st.integers(1, 9))
def test_neither_the_workers_nor_their_timing_change_a_search(workers, lookahead, stop_after):
    limits = Limits(50, stop_after, lookahead=lookahead)
    alone, stop = search(toy(first_coordinate), Walk(), limits)
    together, same = search(concurrent(jittery, workers), Walk(), limits)
    np.testing.assert_equal(together.columns(), alone.columns())
    assert stop == same


def test_gradients_come_from_fewer_workers_than_there_are_scenarios_under_way():
    problem, walk = concurrent(first_coordinate, 8), Walk()
    problem.system.width, walk.uses_gradient = 2, True
    np.testing.assert_array_equal(search(problem, walk, Limits(20))[0].gradient, [[1, 0]] * 20)


def test_the_look_ahead_is_bounded_and_only_for_samplers_that_allow_it():
    ahead, in_turn = Walk(most=1), Walk(most=1)
    in_turn.ready = False
    for sampler in (ahead, in_turn):
        search(toy(first_coordinate), sampler, Limits(30, lookahead=5))
    assert ahead.seen == [0, 1, 2, 3, 4] + [5] * 25
    assert in_turn.seen == [0] * 30


def test_others_go_on_while_one_is_slow_and_their_results_are_kept_at_once():
    first, freed, saved = Walk(most=1).ask().latent[0], threading.Event(), {}

    def cost(z):
        time.sleep(0.06 * len(z))
        assert not np.array_equal(z[0], first) or freed.wait(20)
        return first_coordinate(z)

    def journal(row, part):
        saved.update(zip(range(row, 99), part.cost, strict=False))
        if set(saved) >= {1, 2, 3, 4}:
            freed.set()

    found, _ = search(concurrent(cost, 2), Walk(most=1), Limits(6), storage=Storage(journal=journal))
    assert list(saved)[:5] == [1, 2, 3, 4, 0]
    assert [saved[row] for row in range(6)] == found.cost.tolist()


@given(st.sets(st.integers(0, 39), min_size=1), st.integers(0, 9))
def test_a_search_resumes_from_results_with_gaps_and_simulates_only_those(stored, lookahead):
    limits, rows, problem = Limits(40, lookahead=lookahead), np.array(sorted(stored)), toy(first_coordinate)
    whole = search(toy(first_coordinate), Walk(), limits)[0]
    resumed = search(problem, Walk(), limits, storage=Storage(whole[rows], rows))[0]
    np.testing.assert_equal(resumed.columns(), whole.columns())
    assert problem.system.calls == 40 - len(rows)


def test_a_time_limit_leaves_out_no_stored_result_and_none_that_was_begun():
    whole, rows = search(toy(first_coordinate), Walk(), Limits(99, lookahead=8))[0], np.array([0, 3, 30])
    problem, limits = concurrent(jittery, 4), Limits(99, time_limit=1e-9)
    found, stop = search(problem, Walk(), limits, storage=Storage(whole[rows], rows))
    assert (stop, len(found)) == (Stop.TIME_LIMIT, problem.system.calls + 3)
    np.testing.assert_equal(found.columns(), whole[: len(found)].columns())
    assert 31 < len(found) < 99


def test_a_fault_in_one_thread_ends_the_others_and_is_raised():
    closed, first = threading.Event(), Walk(most=1).ask().latent[0]

    def cost(z):
        if np.array_equal(z[0], first):
            time.sleep(0.02)
            raise ConnectionError
        assert closed.wait(20)
        return first_coordinate(z)

    problem = concurrent(cost, 3)
    problem.system.close = closed.set
    with pytest.raises(ConnectionError):
        search(problem, Walk(most=1), Limits(50))
    assert closed.is_set()
    assert problem.system.calls <= 3


def test_a_search_that_has_stopped_does_not_wait_for_a_hang_that_it_has_no_use_for(monkeypatch):
    closed, first = threading.Event(), Walk(most=1).ask().latent[0]

    def cost(z):
        if not np.array_equal(z[0], first):
            closed.wait(20)
        return first_coordinate(z)

    monkeypatch.setattr("falsify.execution.pipeline.LEAST_GRACE", 0.01)
    problem = concurrent(cost, 3, threshold=-99.0)
    problem.system.close = closed.set
    found, stop = search(problem, Walk(most=1), Limits(50, stop_after=1))
    assert (len(found), stop, closed.is_set()) == (1, Stop.STOP_AFTER, True)
