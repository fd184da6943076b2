"""What experiments may change in a problem's scenarios, and the nominal scenario that they change it towards."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from falsify.core.abilities import Bounded, Obstructed, Opposed, Variation, Varied
from falsify.core.arrays import Array
from falsify.core.environment import reference_to
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Results
from falsify.core.prior import Prior
from falsify.core.problem import Problem
from falsify.core.sizes import affordable
from falsify.core.space import Space
from falsify.ev.composite import each_input, inputs_of
from falsify.ev.factors import Coordinates, Factor, Factored, constant
from falsify.ev.inputs import Inputs
from falsify.ev.variable import Variable
from falsify.priors.product import Product

Need = tuple[str, int]
"""A factor's name with the side of nominal on which it lies, -1 or 1. For a choice, its place in the list.

Obstacles are alike, so only their number counts: the first is `(OBSTACLE, 0)`, and so on.
"""
OBSTACLE, OPPONENT = "", "opponent"
THERE = Variable(choices=[False, True])
"""Of a factor that says whether something is there."""

_DRAWS = 1000
"""From the prior, to stand in for a centre that breaks a constraint."""
_LATENT_REACH = 4.0
"""In standard deviations: the range of a latent coordinate that has no other meaning."""


class Design:
    """The first factors say which `obstacles` are there, and the factor `OPPONENT` whether that is."""

    def __init__(self, problem: Problem, coordinates: Coordinates) -> None:
        self.problem, self.factors = problem, coordinates.factors
        self.presences = {factor.name for factor in self.factors if factor.variable is THERE}
        self.obstacles = len(self.presences - {OPPONENT})
        self.only_obstacles = 0 < self.obstacles == len(self.factors)
        self.has_place = self.obstacles > 0 or any(x.is_place for x, _ in each_input(problem.system.space))
        """Whether the nominal scenario is just an empty place, of which each failure has its own."""
        self.encode, self.decode = coordinates.encode, coordinates.decode
        self.by_name = {factor.name: factor for factor in self.factors}
        self.nominal = self.levelled(coordinates.centre)
        self.owner = np.full(len(self.nominal), -1)
        """For each column, the place of its factor, or -1."""
        self.span = np.ones(len(self.nominal))
        self.categorical = np.zeros(len(self.nominal), dtype=bool)
        self.whole = np.zeros(len(self.nominal), dtype=bool)
        for place, factor in enumerate(self.factors):
            self.whole[factor.columns] = factor.variable.whole
            self.owner[factor.columns] = place
            self.span[factor.columns] = np.ptp(factor.variable.box()) or 1.0
            self.categorical[factor.columns] = factor.variable.choices is not None

    def variation(self, points: Array) -> Variation:
        """What is there at these points."""
        opposed = points[:, self.by_name[OPPONENT].columns[0]] > 0 if OPPONENT in self.presences else None
        return Variation(points[:, : self.obstacles] > 0 if self.obstacles else None, opposed=opposed)

    def is_whole(self, point: Array) -> bool:
        """Whether nothing is taken away, so that its EV alone says what happens."""
        return all(point[self.by_name[name].columns[0]] for name in self.presences)

    def centres(self, point: Array) -> dict[str, list[float]]:
        """Of each obstacle that is there."""
        count = self.obstacles
        centres = point[count : 3 * count].reshape(count, 2).tolist()
        return {self.factors[k].name: centres[k] for k in range(count) if point[k]}

    def levelled(self, point: Array) -> Array:
        """With each signal held at its median."""
        point = point.astype(float)
        for factor in self.factors:
            if factor.spans:
                point[factor.columns] = np.quantile(point[factor.columns], 0.5, method="lower")
        return point

    def rounded(self, point: Array) -> Array:
        """To the power of ten next below a twentieth of each column's range."""
        digits = np.ceil(-np.log10(self.span / 20)).astype(int).tolist()
        return np.array([round(*pair) for pair in zip(point.tolist(), digits, strict=True)])

    def distances(self, points: Array, baseline: Array) -> Array:
        """Of each column from the baseline, with their signs, in its range. Another choice is half a range away."""
        moved = np.where(self.categorical, 0.5 * (points != baseline), (points - baseline) / self.span)
        return moved * (self.owner >= 0)

    def sides(self, points: Array, baseline: Array) -> Array:
        """Of each column, as in a `Need`. NaN where it is at the baseline."""
        moved = self.distances(points, baseline)
        return np.where(moved == 0, np.nan, np.where(self.categorical, points, np.sign(moved)))

    def allows(self, points: Array) -> Array:
        system, ev = self.problem.system, self.decode(points)
        if isinstance(system.space, Inputs):
            return system.space.admits(ev)
        return system.out_of_range(ev) == "" if isinstance(system, Bounded) else np.ones(len(ev), dtype=bool)

    def simulate(self, points: Array, ev: Array, noise_seed: Array) -> Results:
        if self.presences and isinstance(system := self.problem.system, Varied):
            return system.vary(ev, noise_seed, self.variation(points))
        return self.problem.system.simulate(ev, noise_seed)

    def scenario(self, point: Array) -> dict[str, Any]:
        """By name, with a list for a signal. A fixed input from the environment is shown as that reference."""
        named: dict[str, Any] = self.centres(point)
        for factor in self.factors[self.obstacles :]:
            values = factor.variable.values(point[factor.columns]).tolist()
            named[factor.name] = values if factor.spans else values[0]
            if len(factor.variable.choices or ()) == 1 and (reference := reference_to(values[0])):
                named[factor.name] = reference
        if (inputs := inputs_of(self.problem.system.space)) and inputs.time_columns:
            ev = self.decode(point[None])[0]
            named |= {f"{name}.time": sorted(ev[at].tolist()) for name, at in inputs.time_columns.items()}
        return named

    def set_nominal(self, given: Mapping[str, Any]) -> None:
        """The values given win over those that inputs declare, and those over the prior's centre."""
        factors = {name: x for name, x in self.by_name.items() if name not in self.presences}
        if given and self.has_place and not factors:
            raise InputError(f"nominal.{min(given)}: here the nominal scenario is the one without obstacles.")
        if unknown := given.keys() - factors.keys():
            raise InputError(f"nominal.{min(unknown)}: there is no such input. Known: {', '.join(factors)}.")
        declared = {name: x.variable.nominal for name, x in factors.items() if x.variable.nominal is not None}
        fixed = np.zeros(len(self.nominal), dtype=bool)
        for name, value in (declared | dict(given)).items():
            try:
                self.nominal[factors[name].columns] = factors[name].variable.stored(value)
            except ValueError as error:
                raise InputError(f"nominal.{name}={value!r}: {error}.") from None
            fixed[factors[name].columns] = True
        if isinstance(self.problem.system.space, Inputs) and not self.allows(self.nominal[None])[0]:
            self.nominal = self._nearest_allowed(fixed)

    def _nearest_allowed(self, fixed: Array) -> Array:
        """A draw near the centre, with each input then put back to the centre if the constraints allow that."""
        prior = self.problem.prior
        draws = prior.decode(prior.sample(np.random.default_rng(0), affordable(_DRAWS, prior.dim)))
        draws = np.where(fixed, self.nominal, [self.levelled(draw) for draw in draws])
        if not len(draws := draws[self.allows(draws)]):
            raise InputError(
                "The nominal scenario breaks a constraint, and no other was found near it. "
                "Give one that keeps them all, with nominal.NAME=VALUE."
            )
        nearest = draws[np.argmin(np.sum(self.distances(draws, self.nominal) ** 2, axis=1))]
        for place in range(len(self.factors)):
            nearer = np.where(self.owner == place, self.nominal, nearest)
            nearest = nearer if self.allows(nearer[None])[0] else nearest
        return nearest


def design_for(problem: Problem, dim: int, nominal: Mapping[str, Any] | None = None) -> Design:
    """`dim` is the size of the latent points with which the failures were found."""
    design = _by_kind(problem, dim)
    design.set_nominal(nominal or {})
    return design


def _by_kind(problem: Problem, dim: int) -> Design:
    system, space, prior = problem.system, problem.system.space, problem.prior
    scene, own = (prior.space.scene, prior.scene) if isinstance(prior, Product) else (space, prior)
    dim -= prior.dim - own.dim
    known = _of_scene(scene, own, dim, isinstance(system, Varied))
    coordinates = known or _of_latent(own, dim)
    if isinstance(prior, Product):
        coordinates = _with_inputs(coordinates, prior, isinstance(system, Opposed) and system.opposed)
    return (Design if known else _LatentDesign)(problem, coordinates)


def _of_scene(space: Space, prior: Prior, dim: int, varied: bool) -> Coordinates | None:
    if isinstance(space, Inputs):
        return _of_inputs(space, prior)
    if isinstance(space, Obstructed) and varied:
        return _of_obstacles(len(space.low))
    return prior.coordinates(dim) if isinstance(prior, Factored) else None


def _of_latent(prior: Prior, dim: int) -> Coordinates:
    factors = [constant(f"latent {k}", k, -_LATENT_REACH, _LATENT_REACH) for k in range(dim)]
    return Coordinates(factors, np.zeros(dim), lambda found: found.latent, prior.decode)


def _of_obstacles(count: int) -> Coordinates:
    """A point says which obstacles are there, and then where they all lie."""
    return Coordinates(
        [Factor(f"obstacle {k}", np.array([k]), THERE) for k in range(count)],
        np.zeros(3 * count),
        lambda found: np.hstack([np.ones((len(found), count)), found.ev.reshape(len(found), 2 * count)]),
        lambda points: points[:, count:].reshape(len(points), count, 2),
    )


def _with_inputs(scene: Coordinates, prior: Product, opposed: bool) -> Coordinates:
    """A point is the scene's, then whether any opponent is there, and then the inputs."""
    space, inputs, size = prior.space, _of_inputs(prior.space.inputs, prior.inputs), len(scene.centre)

    def encode(found: Evaluations) -> Array:
        ev, values = space.split(found.ev)
        own = scene.encode(replace(found, ev=ev, latent=found.latent[:, : -prior.inputs.dim]))
        return np.hstack([own, np.ones((len(found), int(opposed))), values])

    opponent = [Factor(OPPONENT, np.array([size]), THERE)] * opposed
    return Coordinates(
        [
            *scene.factors,
            *opponent,
            *(replace(x, columns=x.columns + size + opposed) for x in inputs.factors),
        ],
        np.r_[scene.centre, np.zeros(len(opponent)), inputs.centre],
        encode,
        lambda points: space.join(scene.decode(points[:, :size]), points[:, size + opposed :]),
    )


class _LatentDesign(Design):
    def allows(self, points: Array) -> Array:
        allowed, inputs = self.problem.prior.contains(points), inputs_of(self.problem.system.space)
        return allowed & inputs.admits(self.decode(points)) if inputs else allowed


def _of_inputs(space: Inputs, prior: Prior) -> Coordinates:
    """Choices have no middle, so theirs is the likeliest, and the first of equals."""
    factors, centre = [], prior.decode(np.zeros((1, prior.dim)))[0].astype(float)
    for item, columns in zip(space.inputs, space.columns, strict=True):
        if item.times_of or item.is_place:
            continue
        factor = Factor(item.name, np.arange(columns.start, columns.stop), item.variable)
        factors.append(
            replace(factor, spans=partial(_spans, space, item.name)) if item.interpolation else factor
        )
        if item.variable.choices is not None:
            centre[columns] = np.argmax(item.variable.weights or [1])
    return Coordinates(factors, centre, lambda found: found.ev.astype(float), lambda points: points)


def _spans(space: Inputs, name: str, point: Array) -> Array:
    waveform = space.arguments(point[-space.low.size :])[name]
    starts = waveform.times
    ends = np.append(starts[1:], space.duration) if waveform.interpolation == "hold" else starts
    return np.column_stack([starts, ends])
