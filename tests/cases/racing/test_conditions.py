"""Disturbances and the opponent, under a driver that sees neither."""

from functools import cache

import numpy as np
import pytest
import shapely
from support import settings

from falsify.commands.assemble import build_problem
from falsify.core.abilities import Variation
from falsify.core.errors import InputError
from falsify.core.evaluations import Outcome

pytestmark = pytest.mark.xdist_group("conditions")
RANGES = {
    "friction": [0.2, 1],
    "patch_friction": [0.1, 1],
    "patch_offset": [-5, 5],
    "start_offset": [-3, 3],
    "start_speed": [-2, 2],
}


class Blind:
    """Pure pursuit of the line, at the planned speed."""

    def __init__(self, setup):
        import jax.numpy as jnp

        self.xp, self.wheelbase = jnp, setup.vehicle.wheelbase
        self.line, self.speed = jnp.asarray(setup.course.line), jnp.asarray(setup.course.speed)
        self.ahead = 1.6 / setup.course.spacing.mean()

    def reset(self, seen):
        return None

    def step(self, memory, seen):
        xp, index = self.xp, (seen["track_index"] + self.ahead).astype(int) % len(self.line)
        dx, dy = self.line[index, 0] - seen["x"], self.line[index, 1] - seen["y"]
        left = xp.cos(seen["heading"]) * dy - xp.sin(seen["heading"]) * dx
        return (
            xp.arctan(2 * self.wheelbase * left / (dx**2 + dy**2)),
            3 * (self.speed[index] - seen["vx"]),
        ), None


def built(*words):
    driver = (f"controller={__file__}:Blind", "controller.backend=jax", "controller.isolate=false")
    chosen = settings("system=mppi", "system.vehicle=f1tenth", "system.speed=4.5", *driver, *words)
    return build_problem(chosen, chosen.system.build(chosen))


@cache
def contest():
    words = [f"disturbances.{name}={ends}" for name, ends in RANGES.items()]
    return built("ev.count=0", "system.opponent=true", *words)


def scenarios(count=1, **values):
    """At the nominal values, but for these."""
    race = contest().system
    ev = np.tile(np.append(values.pop("station", 14.0), race.disturbances.nominal), (count, 1))
    for item, columns in zip(race.space.inputs.inputs, race.space.inputs.columns, strict=True):
        if item.name in values:
            ev[:, 1:][:, columns] = np.reshape(values.pop(item.name), (-1, 1))
    assert not values
    return race, ev, np.arange(count), Variation(opposed=np.zeros(count, dtype=bool))


def test_the_car_leaves_a_bend_where_its_grip_no_longer_holds_it():
    factors = np.array([0.2, 0.3, 0.6, 1.0])
    race, *scenario = scenarios(4, friction=factors)
    needed = 4.5**2 / 6.35 / (race.car.friction * 9.81)
    assert 0.3 < needed < 0.35
    results = race.vary(*scenario)
    assert results.details["cause"][[0, 2, 3]].tolist() == ["off_track", "", ""]
    assert np.all(np.diff(results.cost) <= 1e-6)


def test_a_patch_acts_only_from_where_it_begins():
    race, *scenario = scenarios(2, patch_friction=[1, 0.1], patch_offset=2)
    position = race.inspect(*scenario)["position"]
    first = np.argmax(np.linalg.norm(position[0] - position[1], axis=1) > 1e-4)
    track = race.course.track
    assert track.station_at(track.locate(position[0, first]).position) == pytest.approx(14 + 2 - 3.3, abs=0.6)


def test_the_start_is_moved_to_the_left_and_a_start_off_the_track_is_nobodys_failure():
    race, *scenario = scenarios(3, start_offset=[0, 0.5, 3])
    start = race.inspect(*scenario)["position"][:, 0]
    assert np.diff(race.course.track.locate(start[:2]).offset) == pytest.approx(0.5, abs=0.01)
    assert race.vary(*scenario).outcome(0).tolist() == [Outcome.PASSED, Outcome.PASSED, Outcome.UNAVOIDABLE]


@cache
def duels():
    rng, count = np.random.default_rng(0), 120
    ranges = {"gap": (-0.6, 1), "pace": (0.5, 1.3), "line": (-1, 1), "blocking": (0, 1)}
    values = {f"opponent_{name}": rng.uniform(*ends, count) for name, ends in ranges.items()}
    race, ev, seeds, _ = scenarios(count, **values)
    ev[:, 0] = rng.uniform(0, race.course.track.length, count)
    return race, values, race.simulate(ev, seeds), race.trace(ev, seeds)


def body(car, x, y, heading):
    corners = np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j])
    corners = (corners.real * car.length + 1j * corners.imag * car.width) / 2
    points = (x + 1j * y)[..., None] + np.exp(1j * heading)[..., None] * corners
    return shapely.polygons(np.stack([points.real, points.imag], axis=-1))


def test_a_hit_is_an_overlap_of_two_rectangles():
    race, _, results, trace = duels()
    ego = body(race.car, *np.moveaxis(trace["position"], -1, 0), trace["heading"])
    least = shapely.distance(ego, body(race.car, *np.moveaxis(trace["opponent"], -1, 0))).min(axis=1)
    hit = results.details["cause"] == "opponent"
    assert 10 < hit.sum() < 100
    assert np.all(least[hit] < 0.02) and np.all(least[~hit] > 0)


def test_it_overtakes_and_blocks_but_only_the_car_that_runs_into_it_is_blamed():
    race, values, results, trace = duels()
    track, behind = race.course.track, values["opponent_gap"] < 0
    index = [track.locate(x[..., :2]).position for x in (trace["opponent"], trace["position"])]
    lead = (index[0] - index[1] + len(track.points) / 2) % len(track.points) - len(track.points) / 2
    assert np.any(behind & (lead[:, -1] > 0))
    assert track.locate(trace["opponent"][..., :2]).clearance.min() > race.car.width / 2
    failed = results.outcome(0) == Outcome.FAILED
    assert np.all(np.take_along_axis(lead, trace["moment"][:, None], axis=1)[failed] > 0)
    assert np.mean(results.cost[behind] > 0) < 0.05
    catching = ~behind & (values["opponent_pace"] < 0.75)
    blocking = values["opponent_blocking"] > 0.5
    assert failed[catching & blocking].mean() > failed[catching & ~blocking].mean() + 0.2


@pytest.mark.exhaustive
def test_an_opponent_that_waits_behind_a_stalled_car_does_not_excuse_the_stall():
    words = ("disturbances.opponent_gap=[-0.6,0]", "disturbances.action_bias.accel=-13.5")
    problem = built("ev.count=0", *words)
    found = problem.evaluate(problem.prior.sample(np.random.default_rng(0), 100), np.arange(100))
    assert found.failed.all() and set(found.details["cause"]) == {"stall"}


def test_a_car_that_the_opponent_comes_across_is_not_blamed():
    from falsify.cases.racing.opponent import Place

    opponent, time = contest().system.world.opponent, np.linspace(0, 1, 21)
    steady, crossing = Place(time, 0 * time, 4.0, 0.0), Place(time, 0.3 + (1 - time), 4.0, 0.0)
    assert opponent.forced(crossing, steady, 20)
    assert not opponent.forced(steady, crossing, 20)


def test_a_car_that_it_dives_past_or_squeezes_is_not_blamed():
    from falsify.cases.racing.opponent import Place

    race, time = contest().system, np.linspace(0, 1, 21)
    opponent, length = race.world.opponent, race.car.length / race.course.spacing.mean()
    turning_in, steady = Place(time, time - 1.3, 4.0, 0.0), Place(time, 0 * time, 4.0, 0.0)
    assert opponent.forced(steady._replace(along=time + 4 * length * (time - 1)), turning_in, 20)
    assert not opponent.forced(steady, turning_in, 20)
    pushing, yielding = Place(time, 1 - time, 4.0, 0.0), Place(time, 0.5 - time, 4.0, 0.0)
    assert opponent.squeezed(pushing, yielding, 20)
    assert not opponent.squeezed(steady._replace(offset=0.5 + 0 * time), yielding, 20)
    assert not opponent.squeezed(pushing._replace(along=time + 3 * length), yielding, 20)


@pytest.mark.parametrize("lead", [-0.5, 0.5])
def test_it_holds_its_line_beside_the_car(lead):
    from falsify.cases.racing.opponent import Place

    race = contest().system
    ego = Place(5.0, -0.8, 4.0, 0.0)
    me = Place(5 + lead * race.car.length / race.course.spacing.mean(), 0.5, 4.0, 0.0)
    wishes = {"opponent_line": -1.0, "opponent_blocking": 1.0, "opponent_pace": 1.0}
    assert race.world.opponent.advance(me, ego, wishes, np.array([[1e9, 0]])).drift == pytest.approx(
        0, abs=1e-5
    )


def test_nothing_is_said_of_collisions_where_there_is_nothing_to_hit():
    assert list(built("ev.count=0").system.requirements) == ["on_track", "progress"]
    assert "no_collision" in contest().system.requirements


@pytest.mark.exhaustive
def test_the_opponent_steers_round_the_obstacles_that_the_blind_car_hits():
    problem = built("system.opponent=true", "disturbances.opponent_gap=0.8", "disturbances.opponent_pace=1")
    race, ev = problem.system, problem.prior.decode(problem.prior.sample(np.random.default_rng(0), 200))
    trace, centres = race.trace(ev, np.arange(200)), shapely.points(race.space.split(ev)[0])
    own = np.concatenate([trace["position"], trace["heading"][..., None]], axis=-1)
    blind, opponent = (
        shapely.distance(body(race.car, *np.moveaxis(path, -1, 0))[..., None], centres[:, None]).min(
            axis=(1, 2)
        )
        for path in (own, trace["opponent"])
    )
    assert np.mean(opponent < race.radius) < 0.05 < 0.5 < np.mean(blind < race.radius)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("disturbances.lidar_noise=[0,1]", "has no lidar"),
        ("disturbances.patch_length.b=[1,2]", r"without disturbances.patch_friction.b"),
        ("disturbances.observation_noise.speed=[0,1]", "cannot act on 'speed'"),
        ("ev=sequence system.opponent=true", "an opponent already"),
        ("disturbances.push=[0,1]", "has no disturbance 'push'"),
    ],
)
def test_a_disturbance_that_would_do_nothing_is_refused(words, message):
    with pytest.raises(InputError, match=message):
        built(*words.split())


@pytest.mark.exhaustive
def test_with_obstacles_the_held_gradient_moves_them_and_no_disturbance():
    problem = built("disturbances.friction=[0.6,1]")
    latent = problem.prior.sample(np.random.default_rng(0), 4)
    gradient = problem.evaluate(latent, np.arange(4), gradient=True).gradient
    assert gradient.shape == (4, 5)
    assert gradient[:, :4].any(axis=1).all()
    assert not gradient[:, 4].any()


@pytest.mark.exhaustive
def test_on_an_empty_track_the_gradient_is_that_of_finite_differences():
    race = built("ev.count=0", "disturbances.friction=[0.2,1]").system
    results = race.simulate(np.array([[14, 0.33], [14, 0.331], [14, 0.329]]), np.zeros(3), gradient=True)
    slope = (results.guide[1] - results.guide[2]) / 0.002
    assert slope < 0
    assert results.gradient[0] == pytest.approx([0, slope], rel=0.05)
