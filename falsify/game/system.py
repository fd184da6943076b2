"""`system=game`: the user's own dynamics, margin and controller, with the general solver behind them."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from falsify.closed_loop.world import Scenario
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.prior import Prior
from falsify.core.settings import Settings
from falsify.execution.compiled import Compiled
from falsify.game.learning import learn
from falsify.game.plant import Plant, Step, UserFunction
from falsify.game.scenarios import Piecewise, Scenarios
from falsify.game.settings import OwnGameConfig
from falsify.game.solvable import Solvable, ValueFunction
from falsify.solvers.grid import Axis, Grid, interpolate, nodes
from falsify.solvers.hamilton_jacobi import Game, Solution, margins, solve, within

NODES = {2: 81, 3: 41, 4: 17}
"""By the number of states: as many as solve in seconds."""
FLOOR = -0.1
"""The solver counts no loss as deeper than this share of the greatest margin. Unstable dynamics would otherwise
put a cliff into V just where it is zero, which no grid resolves. Above the floor, V stays as it is."""


class Setup(NamedTuple):
    """What the system tells a controller when it is built. A plain function of the state may stand in for a class."""

    dt: float
    control: dict[str, tuple[float, float]]
    action_shape: tuple[int, ...]
    inputs: tuple[str, ...] = ("state",)


@dataclass(frozen=True)
class Value(ValueFunction):
    solution: Solution
    names: tuple[str, ...]

    def at(self, states: Array) -> Array:
        return self.solution.value_at(states)

    def arrays(self) -> dict[str, Array]:
        control, disturbance = self.solution.policies(nodes(self.grid))
        axes = {name: axis.points for name, axis in zip(self.names, self.grid, strict=True)}
        policies = {"control_policy": control, "disturbance_policy": disturbance}
        return axes | policies | {"value": self.solution.value, "error": np.array(self.error)}


def _best_play(solution: Solution, parameters: tuple[Plant, jax.Array], scenario: Scenario) -> dict[str, Any]:
    """The witness: the optimal control, against the scenario's disturbance or, if `attacked`, the optimal one."""
    plant, loss = parameters
    rules = replace(solution.rules, seconds=plant.dt)

    def advance(state: jax.Array, stored: jax.Array) -> tuple[jax.Array, tuple[Step, jax.Array]]:
        control, answer = rules.best(plant.grid, loss, state)
        shares = jnp.where(scenario["attacked"], answer, stored)
        taken = plant.step(state, within(plant.game.control, state, control), shares)
        return taken.state, (taken, shares)

    start, signal = plant.begin(scenario)
    taken, shares = jax.lax.scan(advance, start, signal)[1]
    value = interpolate(plant.grid, solution.value, start)
    return plant.measure(taken, taken.control, scenario) | {"ev": jnp.append(start, shares), "value": value}


def _box(ranges: dict[str, tuple[float, float]]) -> Any:
    """The least and the greatest input, as tuples, since compiled code takes the game as a constant."""
    return tuple(zip(*ranges.values(), strict=True))


def _floored(game: Game, grid: Grid) -> Game:
    """The grid is not yet known to fit in memory, nor the margin to be finite. The solver refuses both."""
    sampled = margins(game, tuple(axis._replace(nodes=NODES[len(grid)]) for axis in grid))
    floor = FLOOR * abs(float(np.nan_to_num(sampled, posinf=0).max()))
    return replace(game, margin=lambda state: jnp.maximum(game.margin(state), floor))


class OwnGame(Solvable):
    space: Scenarios
    noisy = False
    seconds = 1e-4
    least_margin, by_witness = "least_margin", "by the witness"

    def __init__(self, config: OwnGameConfig, settings: Settings) -> None:
        ev = settings.ev
        if ev.signals or ev.duration or ev.interpolation != "hold" or ev.timing != "even":
            raise InputError("Of the `ev` settings, system=game takes only ev.points. Leave the others out.")
        self.dimensions = len(config.states)
        count = config.nodes or NODES[self.dimensions]
        grid = tuple(Axis(*ends, count, name in config.periodic) for name, ends in config.states.items())
        dynamics, margin = UserFunction(config.dynamics), UserFunction(config.margin)
        sizes = {"state": len(grid), "control": len(config.control), "disturbance": len(config.disturbance)}
        dynamics.check("system.dynamics", sizes, (len(grid),))
        margin.check("system.margin", {"state": len(grid)}, ())
        disturbance, quality = _box(config.disturbance), dict[str, float]()
        if config.data:
            disturbance, quality = learn(config.data, config, grid)
        game = Game(dynamics, margin, _box(config.control), disturbance, config.levels)

        low, high = np.array([*config.states.values(), *[(0, 1)] * (config.steps * sizes["disturbance"])]).T
        self.space = Scenarios(low, high, config, min(settings.ev.points, config.steps), quality)
        self.signals = (*config.states, *config.control, *config.disturbance, "margin")
        plant = Plant(game, grid, self.signals, config.dt, config.steps)
        setup = Setup(config.dt, config.control, (sizes["control"],) if sizes["control"] > 1 else ())
        super().__init__(settings, plant, settings.controller.build(setup), 32, gpu_chunk=4096, float64=True)

        # Even a replay needs the solution, since its witness says which failures are the controller's.
        began = time.perf_counter()
        solution = solve(_floored(game, grid), grid, config.horizon, config.method)
        seconds = {"solve": time.perf_counter() - began}
        # An error counts for the nodes next to it too, since two grids may agree at a node by chance.
        errors = ndimage.maximum_filter(solution.errors, 3)
        self._value = Value(grid, errors, solution.error, seconds, solution, tuple(config.states))
        self._witness = Compiled(
            partial(_best_play, solution), (plant, solution.loss), 64, workers=1, float64=True
        )

    def example(self) -> dict[str, Array]:
        return {"ev": self.space.low[None]}

    def value(self, prior: Prior) -> Value:
        return self._value

    def careful(self, ev: Array, noise_seed: Array) -> Results:
        """A margin of exactly zero is a loss."""
        return Results(np.nextafter(self._play(ev, ["cost"])["cost"], np.inf))

    def starts(self, prior: Prior, shares: Array, band: tuple[float, float]) -> tuple[Array, Array]:
        solution, box = self._value.solution, slice(self.dimensions)
        if band[1] > solution.value.max():
            raise InputError(
                f"sampler.band={list(band)} goes beyond this game's values. {self.band_advice()}"
            )
        states = self.space.low[box] + shares * (self.space.high - self.space.low)[box]
        return states, np.asarray(jax.vmap(solution.rules.margin)(states))

    def attack(self, prior: Prior, states: Array) -> Array:
        if not isinstance(prior, Piecewise):
            raise InputError(
                "sampler=game chooses the start and the disturbance itself. Leave out the prior."
            )
        ev = np.pad(states, [(0, 0), (0, self.space.low.size - self.dimensions)])
        return prior.encode(self._play(ev, ["ev"], attacked=True)["ev"])

    def band_advice(self) -> str:
        most, error = self._value.solution.value.max(), self._value.error
        if most <= 0:
            return "The disturbance wins from every state. Check the margin's sign, and the ranges of the inputs."
        return (
            f"The band is in the units of your margin: the value reaches {most:.3g}, with an error of {error:.2g}. "
            f"Try 'sampler.band=[{most / 20:.2g},{most / 4:.2g}]' sampler.closing={most / 10:.2g}. If that finds "
            "none, raise system.nodes, lower system.dt, or widen system.states."
        )

    def tests(self, ev: Array) -> dict[str, Array]:
        """`disturbance` is as the witness met it. Against another controller it keeps its `share` of the set."""
        witness = self._play(ev, ["cost", "states", "control", "disturbance"])
        starts, shares = self.space.split(ev)
        scenario = {"x0": starts, "dt": np.array(self.world.dt), "share": shares}
        played = {f"witness_{key}": witness[key] for key in ("states", "control")}
        return scenario | played | {"disturbance": witness["disturbance"], "witness_margin": -witness["cost"]}

    def conclude(
        self, results: Results, context: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> Results:
        """If the witness errs, or loses where the value says that it should win, there is no verdict."""
        best, starts = self._play(context["ev"], ["cost", "value"]), self.space.split(context["ev"])[0]
        both_lost = (outputs["cost"] >= 0) & ~(best["cost"] < 0)
        error = np.maximum(self._value.error_at(starts), self._value.error)
        unavoidable = both_lost & np.isfinite(best["cost"]) & (best["value"] <= error)
        details = {**results.details, "least_margin": -outputs["cost"], "witness_margin": -best["cost"]}
        return replace(
            results, unavoidable=unavoidable, unconverged=both_lost & ~unavoidable, details=details
        )

    def out_of_range(self, ev: Array) -> Array:
        return np.where(self.space.admits(ev), "", "it starts outside system.states")

    def trace(self, ev: Array, noise_seed: Array) -> Mapping[str, Array]:
        driven = self.run(self.scenarios({"ev": ev}, noise_seed), ["trace"])
        return {
            f"{player}.{name}": played["trace"][:, row]
            for player, played in (("signal", driven), ("witness", self._play(ev, ["trace"])))
            for row, name in enumerate((*self.signals, "time"))
        }

    def _play(self, ev: Array, keys: Collection[str], attacked: bool = False) -> dict[str, Array]:
        return self._witness({"ev": ev, "attacked": np.full(len(ev), attacked)}, keys)
