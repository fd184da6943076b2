"""What leads a chain to a race's failures, and on to the next."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely
from cars import RECKLESS
from support import problem, settings, system

from falsify.analysis.distinct import distinct
from falsify.cases.racing.guide import TIGHT, towards_a_gap
from falsify.commands.assemble import build_sampler
from falsify.search.loop import Limits, search

pytestmark = pytest.mark.xdist_group("mppi")
STRAIGHT = jnp.column_stack([np.arange(100.0), np.zeros(100), np.full((100, 2), 2.0)])
"""It is 4 m wide. The car below is 0.5 m wide, and the obstacles 1.5 m."""
pull = jax.jit(jax.value_and_grad(lambda centres, near: towards_a_gap(near, centres, 0.75, STRAIGHT, 0.5)))


def abreast(gap):
    return np.array([[50, 0.75 + gap / 2], [50, -0.75 - gap / 2]])


def test_the_guide_peaks_at_a_tight_gap_and_falls_towards_a_blocked_track():
    gaps = np.linspace(0.5, 1.5, 41)
    guides = [pull(abreast(gap), -0.1)[0] for gap in gaps]
    assert gaps[np.argmax(guides)] == pytest.approx(TIGHT * 0.5)
    assert max(guides) < 0


def test_it_draws_distant_obstacles_together_and_leaves_a_contact_as_it_is():
    apart = np.array([[40, 1.0], [60, -1.0]])
    slope = pull(apart, -0.1)[1]
    assert slope[0, 0] > 0 > slope[1, 0]
    assert pull(apart, 0.25)[0] == 0.25
    assert pull(apart, -1e-6)[0] == pytest.approx(0, abs=1e-3)


def test_the_guide_passes_the_threshold_only_where_the_cost_does():
    race = system("system=mppi", "system.threshold=-0.25")
    ev = race.space.complete(np.random.default_rng(0), np.empty((24, 0, 2)))
    results = race.simulate(ev, np.arange(24))
    clear, close = results.cost < -0.28, results.cost > -0.25
    assert results.guide[clear].max() < -0.25 < results.guide[close].min()


def test_the_held_gradient_points_at_the_path_driven_and_changes_no_result():
    race, seeds = system("system=mppi"), np.arange(8)
    ev = race.space.complete(np.random.default_rng(0), np.empty((8, 0, 2)))
    results = race.simulate(ev, seeds, gradient=True)
    np.testing.assert_array_equal(results.cost, race.simulate(ev, seeds).cost)

    lone = system("system=mppi", "system.guide=nearest")
    ev = lone.lap.starts[np.linspace(0, len(lone.lap.starts) - 1, 8, dtype=int), None, :2].repeat(2, axis=1)
    slopes = lone.simulate(ev, seeds, gradient=True).gradient[:, 0]
    for centre, path, slope in zip(ev[:, 0], lone.trace(ev, seeds)["position"], slopes, strict=True):
        towards = np.diff(
            shapely.shortest_line(shapely.Point(centre), shapely.LineString(path)).coords, axis=0
        )[0]
        assert slope @ towards > 0.95 * np.linalg.norm(slope) * np.linalg.norm(towards) > 0


@pytest.mark.parametrize(
    ("words", "held"),
    [
        ((), True),
        (("ev=sequence",), True),
        (("system.gradient=exact",), False),
        (("disturbances.friction=[0.6,1]", "ev.count=0"), False),
        (("system.opponent=true",), True),
        (("system.requirements.calm='always speed < 9'",), False),
    ],
)
def test_the_path_is_held_where_obstacles_can_be_moved_towards_failure(words, held):
    assert system("system=mppi", *words).holds_path == held


@pytest.mark.parametrize("name", ["mppi", "sqp"])
def test_a_relocated_pair_keeps_its_shape_and_may_be_anywhere(name):
    space, rng = system(f"system={name}").space, np.random.default_rng(0)
    pair = np.array([[0, -7.0], [1, -6.0]] if name == "mppi" else [[0, 2.5], [0.5, 3.0]])
    moved = space.relocated(rng, np.tile(pair, (300, 1, 1)))
    assert space.admits(moved).mean() > 0.8  # On the ring, none may lie near the start.
    np.testing.assert_allclose(
        np.linalg.norm(moved[:, 0] - moved[:, 1], axis=1), np.linalg.norm(pair[0] - pair[1]), rtol=0.03
    )
    assert np.ptp(moved[..., 0]) > 0.8 * (space.high - space.low)[0, 0]


def test_chains_find_twice_the_distinct_failures_of_chance():
    race, counts = problem(*RECKLESS), []
    for name in ("random", "ula2"):
        found = search(race, build_sampler(settings(*RECKLESS, f"sampler={name}"), race), Limits(150))[0]
        counts.append(len(distinct(race.system.space.unit(found.ev[found.failed]))))
    assert counts[1] >= 2 * counts[0] > 0
