import numpy as np
import pytest
import shapely
from cars import RECKLESS
from support import SHARED, needs_shared, problem, ring, system, write_track

from falsify.core.abilities import Variation
from falsify.core.evaluations import Outcome

pytestmark = pytest.mark.xdist_group("mppi")
OVAL = ("system=mppi",)
F1TENTH = ["Austin", "Hockenheim", "IMS", "Monza", "Oschersleben", "Silverstone", "Zandvoort"]


def scenarios(race, count, seed=0):
    return race.space.complete(np.random.default_rng(seed), np.empty((count, 0, 2))), np.arange(count)


def on_its_line(race, count):
    """One obstacle where the car drove without it, at even places around the lap."""
    places = race.lap.starts[np.linspace(0, len(race.lap.starts) - 1, count, dtype=int), :2]
    ev, present = np.stack([places, places], axis=1), np.tile([True, False], (count, 1))
    return race.vary(ev, np.arange(count), Variation(present))


def test_it_laps_the_oval_near_the_planned_speed_and_usually_avoids_an_obstacle_on_its_line():
    race = system(*OVAL)
    assert race.lap.incidents == []
    assert np.mean(race.lap.starts[:, 3] / race.course.speed) == pytest.approx(1, abs=0.1)
    results = on_its_line(race, 60)
    assert np.mean((results.cost < 0) & (results.details["cause"] == "")) > 0.9


@needs_shared
@pytest.mark.parametrize(
    "track",
    [
        "f1tenth/Spielberg/Spielberg_centerline.csv",
        pytest.param("tum/tracks/Norisring.csv", marks=pytest.mark.exhaustive),
        *(pytest.param(f"f1tenth/{n}/{n}_centerline.csv", marks=pytest.mark.exhaustive) for n in F1TENTH),
    ],
)
def test_it_laps_real_tracks_and_usually_avoids_an_obstacle_on_its_line(track):
    race = system(*OVAL, f"system.track={SHARED / 'data/tracks' / track}")
    assert race.vehicle == ("f1tenth" if "f1tenth" in track else "full_size")
    assert race.lap.incidents == []
    results = on_its_line(race, 40)
    assert np.mean((results.cost < 0) & (results.details["cause"] == "")) > 0.9


def test_costs_are_the_clearances_that_shapely_measures_on_the_trace():
    race = system(*RECKLESS, "system.requirements.progress=null")
    ev, seeds = scenarios(race, 60)
    results, trace = race.simulate(ev, seeds), race.trace(ev, seeds)
    line = shapely.LinearRing(race.course.track.points)
    corners = np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j])
    corners = corners.real * race.car.length / 2 + 1j * corners.imag * race.car.width / 2
    fine = np.linspace(0, 100, 501)
    for row in range(60):
        x, y, heading = (
            np.interp(fine, range(101), c) for c in (*trace["position"][row].T, trace["heading"][row])
        )
        outline = (
            ((x + 1j * y)[:, None] + np.exp(1j * heading)[:, None] * corners).view(float).reshape(-1, 4, 2)
        )
        to_obstacle = (
            shapely.distance(shapely.polygons(outline), shapely.multipoints(ev[row])).min() - race.radius
        )
        to_edge = 1.65 - shapely.distance(shapely.points(outline), line).max()
        if to_obstacle > -race.radius:  # Shapely has no depth for a centre inside the body.
            assert -results.cost[row] == pytest.approx(min(to_obstacle, to_edge), abs=0.02)
    assert (results.cost > 0).any()


def test_a_result_is_the_same_in_any_batch_and_differs_with_the_seed():
    race = system(*OVAL)
    ev, seeds = scenarios(race, 7)
    together = race.simulate(ev, seeds).cost
    np.testing.assert_array_equal(race.simulate(ev[::-2], seeds[::-2]).cost, together[::-2])
    assert (race.simulate(ev, seeds + 100).cost != together).all()
    assert (race.vary(ev, seeds, Variation(noise=1.0)).cost != together).all()


def test_exact_gradients_pass_through_the_controller_and_agree_with_finite_differences():
    race = system(*OVAL, "system.gradient=exact", "system.guide=nearest")
    ev, seeds = scenarios(race, 16, seed=1)
    results = race.simulate(ev, seeds, gradient=True)
    np.testing.assert_array_equal(results.cost, race.simulate(ev, seeds).cost)
    size = np.linalg.norm(results.gradient, axis=(1, 2))
    step = 1e-3 * results.gradient / np.maximum(size, 1e-9)[:, None, None]
    measured = (race.simulate(ev + step, seeds).guide - race.simulate(ev - step, seeds).guide) / 2e-3
    # In float32 a few closed loops are too sensitive for any difference step.
    assert np.mean(np.abs(measured - size) < 0.1 * size + 0.01) >= 0.7
    assert np.median(size) < 0.8  # With the trajectory frozen it would be 1.


def test_only_a_wall_of_obstacles_or_one_on_the_start_is_unavoidable():
    race = system(*OVAL, "ev.radius=0.528", "system.requirements.progress=null")
    # On the straight at y = -6.35 the track is 3.3 m wide, the obstacles 1.056 m, and the car 0.48 m.
    offsets = np.array([[-0.7, 0.7], [-0.8, 0.8], [-0.3, 0.3], [-1.2, 0.0]])
    ev = np.stack([np.zeros_like(offsets), offsets - 6.35], axis=-1)
    assert race.simulate(ev, np.arange(4)).unavoidable.tolist() == [True, False, False, False]
    alone = race.vary(ev[:1], np.zeros(1), Variation(np.array([[True, False]])))
    assert alone.outcome(0.0)[0] != Outcome.UNAVOIDABLE
    context = race.context(ev[1:2], Variation())
    context["ev"] = np.array([[context["start"][0, :2], ev[1, 0]]])
    assert race._encounters.unavoidable(context, np.ones(1)).all()


@pytest.mark.exhaustive
def test_the_careful_driver_gets_past_nearly_all_that_the_controller_hits():
    race = system(*RECKLESS)
    ev, seeds = scenarios(race, 100)
    failed = race.simulate(ev, seeds).outcome(0.0) == Outcome.FAILED
    assert np.mean(race.witness(ev[failed], seeds[failed]).outcome(0.0) == Outcome.PASSED) >= 0.6


@pytest.mark.exhaustive
def test_windows_cover_a_long_circuit_and_hold_their_obstacles(tmp_path):
    race = system(*OVAL, write_track(tmp_path / "ring.csv", ring(64), 2.2), "ev.count=6")
    ev, seeds = scenarios(race, 400)
    angles = np.arctan2(ev[..., 1], ev[..., 0])
    assert np.histogram(angles[:, 0], 8, (-np.pi, np.pi))[0].min() > 25
    start = race.context(ev, Variation())["start"]
    ahead = 64 * ((angles - np.arctan2(start[:, 1:2], start[:, :1])) % (2 * np.pi))
    assert 1.4 * 7 < ahead.min() < ahead.max() < 4 * 7
    assert np.isfinite(race.simulate(ev[:4], seeds[:4]).cost).all()


@pytest.mark.exhaustive
def test_follow_the_gap_laps_the_oval_and_mostly_dodges_by_its_scan_alone():
    race = system(*OVAL, "controller=follow_the_gap")
    assert race.lap.incidents == []
    assert np.mean(on_its_line(race, 40).cost < 0) > 0.7


@pytest.mark.exhaustive
def test_an_opponent_stays_on_the_track_and_is_usually_overtaken_or_followed_safely():
    race = problem(*RECKLESS, "ev=sequence", "prior=fourier")
    found = race.evaluate(race.prior.sample(np.random.default_rng(0), 60), np.arange(60))
    assert found.ev.shape == (60, 100, 2)
    assert race.system.course.track.locate(found.ev).clearance.min() > 0.9 * race.system.radius
    assert 0 < found.failed.mean() < 0.5
    assert (race.system.witness(found.ev[found.failed][:3], np.arange(3)).cost < 0).all()
