import numpy as np
import pytest
from scipy import stats
from support import problem, ring, settings, write_track

from falsify.core.evaluations import Results
from falsify.core.problem import Problem
from falsify.core.system import System
from falsify.priors import classifier

pytestmark = pytest.mark.xdist_group("mppi")
RADIUS, WIDTH = 70.0, 2.2  # The ring fills 5% of its box.


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    return "system=mppi", write_track(
        tmp_path_factory.mktemp("track") / "ring.csv", ring(RADIUS, 3000), WIDTH
    )


def across(ev):
    """From 0 at the inner edge to 1 at the outer, by the area inside: uniform, if the points are."""
    inner, outer = RADIUS - WIDTH / 2, RADIUS + WIDTH / 2
    return ((np.sum(ev**2, axis=-1) - inner**2) / (outer**2 - inner**2)).ravel()


def test_the_classifier_is_accurate_and_projection_goes_to_the_nearest_edge(words):
    prior = problem(*words).prior
    assert prior.quality["region_share"] == pytest.approx(0.05, abs=0.005)
    assert min(prior.quality["recall"], prior.quality["precision"]) > 0.97
    points = ring(1, 200) * np.tile([RADIUS - 2, RADIUS + 1.5, RADIUS, RADIUS + 0.5], 50)[:, None]
    moved = prior.origin + prior.width * prior.project((points - prior.origin) / prior.width)
    expected = ring(1, 200) * np.tile([RADIUS - 1.1, RADIUS + 1.1, RADIUS, RADIUS + 0.5], 50)[:, None]
    assert np.median(np.linalg.norm(moved - expected, axis=1)[::4]) < 0.15
    np.testing.assert_allclose(moved[2::4], points[2::4], atol=1e-3)


def test_draws_are_uniform_on_the_track(words):
    prior = problem(*words).prior
    ev = prior.decode(prior.sample(np.random.default_rng(0), 3000))
    assert stats.kstest(across(ev), "uniform").pvalue > 1e-3
    assert stats.kstest(np.arctan2(ev[:, 0, 1], ev[:, 0, 0]), "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3


def test_literal_projection_stays_on_the_track_but_piles_up_at_its_edges(words):
    prior = problem(*words, "prior.draw=projected").prior
    place = across(prior.decode(prior.sample(np.random.default_rng(0), 200)))
    assert -1e-3 < place.min() < place.max() < 1 + 1e-3
    assert np.mean(np.abs(place - 0.5) > 0.45) > 0.7


class Flat(System):
    threshold, differentiable = -1.0, True

    def __init__(self, space):
        self.space = space

    def simulate(self, ev, noise_seed, gradient=False):
        assert -1e-3 < across(ev).min() < across(ev).max() < 1 + 1e-3
        return Results(np.zeros(len(ev)), gradient=np.zeros_like(ev))


@pytest.mark.parametrize("name", ["ula1", "ula2", "mala"])
def test_chains_stay_on_the_track_and_do_not_pile_up_at_its_edges(words, name):
    flat = Problem(Flat(problem(*words).system.space), problem(*words).prior)
    chains = settings(
        *words, f"sampler={name}", "sampler.chains=1000", "sampler.patience=null"
    ).sampler.build(flat, np.random.default_rng(0))
    for _ in range(30):
        chains.tell(flat.evaluate(*chains.ask(), gradient=True))
    place = across(flat.prior.decode(chains.position))
    assert stats.kstest(place, "uniform").pvalue > 1e-3
    assert np.mean(np.abs(place - 0.5) > 0.475) == pytest.approx(0.05, abs=0.02)


def test_a_second_build_comes_from_the_cache(words, monkeypatch):
    first = problem(*words)
    monkeypatch.setattr(classifier, "train", None)
    assert settings(*words).prior.build(first.system.space).quality == first.prior.quality


def test_earlier_failures_are_kept_and_filled_up(words):
    prior = settings(*words).prior.build(problem(*words).system.space)
    prior.start_from(np.array([[[RADIUS, 0.0]], [[0.0, 0.0]]]))  # The second is not on this track.
    ev = prior.decode(prior.sample(np.random.default_rng(0), 200))
    np.testing.assert_allclose(ev[:, 0], np.tile([RADIUS, 0], (200, 1)), atol=1e-9)
    assert ev[:, 1, 1].min() < -5 < 5 < ev[:, 1, 1].max()
