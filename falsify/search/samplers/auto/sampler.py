"""`sampler=auto`: cover the whole failure set, every region of it, in proportion to the prior.

Each batch refits a surrogate of the cost, and spends most of its simulations on the predicted failures that
best fill the gaps between those found. Where the surrogate predicts badly, a genetic search takes over that
share. The rest of the batch looks for regions not yet seen: by local searches, and by draws from the prior.
"""

from enum import IntEnum

import numpy as np
from threadpoolctl import ThreadpoolController

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.core.sizes import affordable
from falsify.search.mcmc import Points, PriorPCN
from falsify.search.samplers.auto.covering import Cover
from falsify.search.samplers.auto.features import Features
from falsify.search.samplers.auto.genetic import Allocation, GeneticSearch
from falsify.search.samplers.auto.local_search import LocalSearch
from falsify.search.samplers.auto.particles import Particles
from falsify.search.samplers.auto.pending import Pending, keys
from falsify.search.settings import AutoConfig
from falsify.search.surrogates import GaussianProcess
from falsify.search.warping import OutputWarping

PRIOR_DRAWS = 1024  # Never simulated: they show the prior's shape.
FIRST_BATCH, CORNERS = 32, 16
CORNER_DISTANCE = 3.5  # In the prior's standard deviations.
CORNER_DRIFT = 0.05  # The most that a true corner moves in the unit box, at twice that distance.
MOST_LOCAL, MOST_SCREENED, MOST_PLACED = 48, 32, 256  # The rest of a larger batch are plain particles.
SCREENING = 64  # Draws from the prior for each screened one.
CLEAR_PASS = -0.1  # The warped cost below which a draw lies outside the regions that are known.
POOL = 4  # Draws from the prior for each particle.
REACH = 0.5  # Particles go this share of the surrogate's error below its edge, or that would never move out.
FEWEST_AT_EDGE = 8  # Points that measure that error; otherwise the quarter that is nearest to the edge.
LABEL = 0.4  # The target for learning where a cost counts, which is as large as warped costs near the edge.
SPARES = 16  # Draws for each scenario of a batch, to replace repeats where all inputs are discrete.

SLOW_SECONDS = 0.002  # A simulation of this duration is worth the full effort.
LEAST_EFFORT = 0.4
BATCH_SECONDS, LARGEST_BATCH = 0.5, 8192  # Batches outgrow `MOST_PLACED` only if they are this quick.


class Source(IntEnum):
    UNASKED = 0
    CORNER = 1
    PRIOR = 2
    LOCAL = 3
    GENETIC = 4
    GAP_FILLING = 5
    SCREENED = 6


EXPLORING = {Source.LOCAL: (0.37, 0.12), Source.SCREENED: (0.23, 0.08), Source.PRIOR: (0.15, 0.05)}
"""Shares of a batch: until a failure is found, and in the long run."""
HALF_WAY = 250  # The simulations after which the shares are half way between the two.


class Effort:
    """What a simulation of this duration is worth, and `dim` inputs leave room for: at most about 1 ms for each."""

    def __init__(self, seconds: float, dim: int) -> None:
        level = float(np.clip((seconds / SLOW_SECONDS) ** 0.25, LEAST_EFFORT, 1))
        batch = int(np.clip(BATCH_SECONDS / seconds, MOST_PLACED, LARGEST_BATCH))
        self.growth = 1 / (12 * level)  # Each batch, as a share of the simulations so far.
        self.largest_batch = affordable(batch, dim, least=8)
        self.memory = affordable(
            round(240 + 400 * level), dim, least=2 * FIRST_BATCH
        )  # The surrogate's points.
        self.learning_steps = round(12 * level)
        self.particles = affordable(round(2048 * level), dim)


class Auto:
    uses_gradient = False
    order_free = True

    def __init__(self, config: AutoConfig, problem: Problem, rng: np.random.Generator) -> None:
        self._prior, self._system, self._rng = problem.prior, problem.system, rng
        self._effort = Effort(config.seconds or problem.system.seconds, problem.prior.dim)
        self._least_batch = config.chains
        draws = self._prior.sample(rng, affordable(PRIOR_DRAWS, self._prior.dim))
        self._features = Features(problem, draws)
        self._warping = OutputWarping(self._system.threshold)
        self._model = GaussianProcess(self._features.dim, rng)
        self._feasibility: GaussianProcess | None = None
        self._kernel = PriorPCN(self._prior, draws, rng)
        self._particles = Particles(self._kernel, draws, POOL * self._effort.particles)
        self._cover = Cover(self._kernel, self._unit, self._predict)
        self._local = LocalSearch(self._kernel, self._features, self._model, self._system.threshold)
        self._threads = ThreadpoolController()
        with self._threads.limit(limits=1, user_api="blas"):
            self._genetic, self._allocation = GeneticSearch(self._kernel, self._unit, draws), Allocation()
        self._pending: Pending[Source] = Pending()
        self._arrived: list[Points] = []
        self._known = Points.none(self._prior.dim)
        """What the surrogate rests on, the most useful first."""
        self._asked = self._told = 0
        # Where all inputs are discrete, different latent points repeat a scenario, which teaches nothing.
        discrete = np.array_equal(self._unit(draws[:8]), self._unit(draws[:8] + 1e-6 * self._kernel.spread))
        self._seen: set[bytes] | None = set() if discrete and not self._system.stochastic else None

    def ask(self) -> Proposal:
        # Small matrices are quicker on one thread, and their sums then round alike on any number of cores.
        with self._threads.limit(limits=1, user_api="blas"):
            if self._arrived:
                self._learn(Points.join(*self._arrived))
                self._arrived = []
            grown = min(int(self._told * self._effort.growth), self._effort.largest_batch)
            count = max(self._least_batch, grown)
            if self._asked:
                parts = self._plan(count) if self._told else {}
            else:
                count, parts = max(count, FIRST_BATCH), {Source.CORNER: self._corners()}
        spare = count - sum(map(len, parts.values()))
        if self._seen is not None:
            spare = count + SPARES * min(count, MOST_PLACED)
        if spare:
            parts[Source.PRIOR] = self._prior.sample(self._rng, spare)
        latent = np.vstack(list(parts.values()))
        rows = self._rng.permutation(self._new_first(latent)[:count])  # The budget may cut it anywhere.
        self._pending.add(latent[rows], np.repeat(list(parts), [len(part) for part in parts.values()])[rows])
        self._asked += count
        return Proposal(latent[rows], noise_seeds(self._rng, count))

    def tell(self, evaluations: Evaluations) -> None:
        """Any results. They wait for the next `ask`, so that their order and grouping make no difference."""
        if len(evaluations):
            latent, cost = evaluations.latent.astype(float), evaluations.cost.astype(float)
            self._arrived.append(Points(latent, cost, evaluations.outcome))

    def _learn(self, points: Points) -> None:
        # An order that follows from the results alone. Bytes begin with the last digits, so it favours none.
        content = keys(np.column_stack([points.latent, points.cost, points.outcome]))
        points = points[np.array(sorted(range(len(points)), key=lambda row: content[row]))]
        sources = self._pending.take(points.latent)
        source = np.array([sources.get(row, Source.UNASKED) for row in range(len(points))])
        failed, units = points.failed, self._unit(points.latent)
        cost = np.where(points.outcome <= Outcome.FAILED, points.cost, np.nan)
        self._told += len(points)
        self._warping.tell(cost, source == Source.PRIOR)
        self._local.tell(points.latent, cost)
        self._genetic.tell(points)
        if self._seen is not None:
            self._seen.update(keys(units))
        new = np.arange(min(len(points), self._effort.memory // 2))
        if failed.any() and not failed[new].any():
            new[-1] = failed.argmax()  # A large batch is thinned, but not of its only failures.
        gain, source = self._genetic.add_parents(points[new], units[new]), source[new]
        if len(self._cover.failures):
            self._allocation.tell(gain, failed[new], source == Source.GAP_FILLING, source == Source.GENETIC)
        self._cover.add(points.latent[failed], units[failed])
        self._known = Points.join(self._known[: self._effort.memory - len(new)], points[new])

    def _corners(self) -> Array:
        """Corners of the box, if the prior has one: requirements often break first at extreme inputs."""
        signs = np.unique(self._rng.choice([-1.0, 1.0], (CORNERS, self._prior.dim)), axis=0)
        outwards = CORNER_DISTANCE * self._kernel.spread * signs
        corners = self._kernel.centre + outwards
        bounded = np.abs(self._unit(corners) - self._unit(corners + outwards)).max(axis=1) < CORNER_DRIFT
        return corners[bounded & self._prior.contains(corners)]

    def _new_first(self, latent: Array) -> Array:
        """The rows in order, but with repeated scenarios last."""
        if self._seen is None:
            return np.arange(len(latent))
        units = self._unit(latent)
        new = np.zeros(len(latent), dtype=bool)
        new[np.unique(units, axis=0, return_index=True)[1]] = True
        new &= [key not in self._seen for key in keys(units)]
        return np.argsort(~new, kind="stable")

    def _plan(self, count: int) -> dict[Source, Array]:
        """Up to `count` latent points; what is left of the batch goes to the prior."""
        known, rng = self._known, self._rng
        judged = known.outcome <= Outcome.FAILED
        infeasible = ~judged & np.isfinite(known.cost) & (known.cost > self._system.threshold)
        x, y = self._features(known.latent), self._warping(np.where(judged | infeasible, known.cost, np.nan))
        if np.ptp(y) == 0:
            return {}
        self._model.learn(x, y, self._effort.learning_steps)
        self._model.fit(x, y)
        worth = self._model.worth + self._fit_feasibility(x, infeasible)
        self._particles.move_pool()
        early = 1 / (1 + (self._told / HALF_WAY) ** 2) if len(self._cover.failures) else 1
        ends = np.cumsum([late + early * (first - late) for first, late in EXPLORING.values()])
        local, screened, plain = np.diff(np.floor(count * ends + rng.random()), prepend=0).astype(int)
        parts = {
            Source.LOCAL: self._local.ask(min(local, MOST_LOCAL), known),
            Source.SCREENED: self._screen(min(screened, MOST_SCREENED)),
        }
        left = count - plain - sum(map(len, parts.values()))
        children = int(left * self._allocation.genetic + rng.random())
        parts[Source.GENETIC] = self._genetic.ask(children, self._score)
        if left := left - len(parts[Source.GENETIC]):
            parts[Source.GAP_FILLING] = self._fill_gaps(left, y)
        # Points are forgotten from the end. Chance parts two that stand in for each other.
        self._known = known[np.argsort(-worth * rng.lognormal(0, 1, len(y)))]
        return parts

    def _fit_feasibility(self, x: Array, infeasible: Array) -> Array | float:
        """Learn where a high cost is unavoidable or unconverged: below zero. Returns each row's worth to that.

        Failures often form a thin shell between such scenarios and passes. One surrogate would have to learn
        the shell as a ridge; two learn a slope each, as with the unknown constraints of Gelbart et al. (2014).
        """
        if not infeasible.any():
            self._feasibility = None
            return 0.0
        model = self._feasibility = self._feasibility or GaussianProcess(x.shape[1], self._rng)
        y = np.where(infeasible, -LABEL, LABEL)
        model.learn(x, y, self._effort.learning_steps // 2)
        model.fit(x, y)
        return model.worth

    def _score(self, latent: Array) -> Array:
        """Above zero where a failure is predicted."""
        if not len(latent):
            return np.empty(0)
        x = self._features(latent)
        return np.minimum(self._model.mean(x), self._feasibility.mean(x) if self._feasibility else np.inf)

    def _predict(self, latent: Array) -> tuple[Array, Array]:
        mean, deviation = self._model.predict(self._features(latent))
        return self._score(latent) if self._feasibility else mean, deviation

    def _screen(self, count: int) -> Array:
        """Each the likeliest to fail of many draws from the prior, among those that are predicted to pass."""
        count = min(count, len(self._particles.pool) // SCREENING)
        draws = self._rng.permutation(self._particles.pool)[: SCREENING * count]
        if not count:
            return draws
        mean, deviation = self._model.predict(self._features(draws), local_error=True)
        chance = np.where(mean < CLEAR_PASS, mean / deviation, -np.inf).reshape(count, SCREENING)
        return draws[chance.argmax(axis=1) + SCREENING * np.arange(count)]

    def _fill_gaps(self, count: int, y: Array) -> Array:
        model, failures = self._model, self._cover.failures
        at_edge = np.argsort(np.abs(y))[: max(FEWEST_AT_EDGE, len(y) // 4)]
        level = -REACH * np.median(np.abs(model.residual[at_edge])) if len(failures) else 0.0
        particles, weights = self._particles.draw(
            max(self._effort.particles, count + affordable(2 * MOST_PLACED, self._prior.dim)),
            lambda latent: Points.predicted(latent, self._score(latent), level),
            seeds=failures,
            stride=1 / model.relevance if self._features.dim == self._prior.dim else 1.0,
        )
        some = slice(self._effort.particles)
        placed = self._cover.place(min(count, MOST_PLACED), particles[some], weights[some])
        plain = particles[::-1][: max(count - MOST_PLACED, 0)]
        return np.unique(np.vstack([placed, plain]), axis=0)

    def _unit(self, latent: Array) -> Array:
        return self._system.space.unit(self._prior.decode(latent))
