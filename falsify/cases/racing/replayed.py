"""A race with disturbances as it is exported: from rest, and against an opponent that keeps to a given path.

A path has a row for the start and one for each step, with the fields of a `Place`.
"""

from dataclasses import field

import jax
import jax.numpy as jnp
import numpy as np
from scipy.ndimage import gaussian_filter1d

from falsify.cases.racing.opponent import Place
from falsify.cases.racing.world import RaceState, RacingWorld, Record
from falsify.closed_loop.disturbances import displaced
from falsify.closed_loop.world import Scenario
from falsify.core.arrays import Array
from falsify.core.controller import pytree
from falsify.export.disturbances import after_run_up
from falsify.export.system import Alternatives
from falsify.geometry.course import Course
from falsify.geometry.lane import Lane
from falsify.geometry.track import at_index

TAKEN_AWAY = "There is no opponent."
SMOOTHING = 0.05
"""Of the opponent's velocity, and so of its heading [s]."""


@pytree
class FromRest(RacingWorld):
    """With an opponent, a scenario has its `opponent_path`."""

    lead_in: int = field(kw_only=True, metadata={"static": True})

    def begin(self, scenario: Scenario) -> RaceState:
        return self._on_its_path(super().begin(scenario | {"staged": False}), scenario, 0)

    def advance(
        self, state: RaceState, action: jax.Array, noise: jax.Array, scenario: Scenario
    ) -> tuple[RaceState, Record]:
        def displace(state: RaceState) -> RaceState:
            car = jnp.where(scenario["staged"], displaced(state.car, scenario["conditions"]), state.car)
            return state._replace(car=car, chassis=self.chassis.begin(car))

        after, record = super().advance(state, action, noise, scenario)
        after = after_run_up(displace, after, scenario, self.lead_in)
        after = self._on_its_path(after, scenario, scenario["step"] + 1)
        return after, record._replace(after=after)

    def _on_its_path(self, state: RaceState, scenario: Scenario, step: jax.Array | int) -> RaceState:
        return state._replace(opponent=Place(*scenario["opponent_path"][step])) if self.opponent else state


def path(world: RacingWorld, course: Course, points: Array, steps: int, alone: Array, ahead: float) -> Array:
    """Through these points in so many steps, from when the car has come `ahead` of its start by so many indices.

    `alone` are the car's indices on an empty track. Until then the opponent keeps its distance from it.
    """
    count, index = len(course.line), course.track.locate(points).position
    for _ in range(3):  # From the nearest point of the centre line to that of the course's line.
        away, normal = points - at_index(course.line, index), at_index(course.normal, index)
        index = index + np.sum(away * normal[:, ::-1] * [1, -1], axis=1) / at_index(course.spacing, index)
    index, offset, opens = np.unwrap(index, period=count), np.sum(away * normal, axis=1), alone[0] + ahead
    index -= count * np.round((index[0] - opens) / count)
    rows = np.arange(len(alone))
    since = (rows - np.interp(opens, alone, rows)) * (len(points) - 1) / steps
    along, offset = (np.interp(since, np.arange(len(points)), column) for column in (index, offset))
    along += np.minimum(alone - opens, 0) + np.maximum(since - len(points) + 1, 0) * (index[-1] - index[-2])
    lane = _lanes(world, along)
    return _moving(world, along, np.where(since < 0, offset.clip(lane.right, lane.left), offset))


def aside(world: RacingWorld, path: Array) -> Alternatives:
    """The opponent keeps to one edge or to the other, and at last is not there."""
    along, lane = path[:, 0], _lanes(world, path[:, 0])
    edges = {"left": lane.left, "right": lane.right}
    paths = [
        _moving(world, along, gaussian_filter1d(edge, 4 * SMOOTHING / world.dt)) for edge in edges.values()
    ]
    yield np.array(paths), [f"The opponent keeps to the {side} edge." for side in edges]
    yield np.nan * path[None], [TAKEN_AWAY]


def poses(world: RacingWorld, path: Array) -> Array:
    assert world.opponent
    return np.asarray(jax.jit(type(world.opponent).motion)(world.opponent, Place(*path.T)))[:, :3]


def _lanes(world: RacingWorld, along: Array) -> Lane:
    assert world.opponent
    return Lane.at(np.asarray(world.opponent.lanes), along)


def _moving(world: RacingWorld, along: Array, offset: Array) -> Array:
    rates = gaussian_filter1d(np.gradient([along, offset], world.dt, axis=1), SMOOTHING / world.dt)
    return np.column_stack([along, offset, rates[0] * _lanes(world, along).spacing, rates[1]])
