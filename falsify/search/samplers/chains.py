"""What the Langevin samplers share: batched chains on the density prior(z) exp(-hinge(z))."""

from abc import ABC, abstractmethod

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.search.samplers.hinge import Hinge
from falsify.search.settings import ChainConfig

FIRST_DRAWS = 20
"""Draws from the prior that set the cost's scale."""

LONGEST_STEP = 0.5
"""The most that a default step may be, in whitened coordinates."""

SHORTEST_STEP = 0.05
"""The least that a fitted step may be, as a share of the stride."""

STUCK = 100_000
"""Without patience, only a chain that cannot move at all gives up, lest `ask` never return."""

MAX_DRIFT = 2.0
"""The hinge's gradient is clipped at this, over the step size: a cliff must not throw a chain far away."""


class Chains(ABC):
    """Each chain keeps one noise seed, so that it climbs one fixed cost, even on a stochastic system.

    A scenario with no verdict (errored, unavoidable, unconverged) is a wall: the chain stays where it was.
    """

    uses_gradient = True
    stride: float
    """How much of the cost's spread one step should cross, at the typical gradient."""

    def __init__(self, config: ChainConfig, problem: Problem, rng: np.random.Generator) -> None:
        self.config, self.prior, self.rng = config, problem.prior, rng
        self.threshold = problem.system.threshold
        self.hinge: Hinge | None = None
        self.step_size = config.step_size or min(self.stride, LONGEST_STEP)
        shape = (config.chains, self.prior.dim)
        self.position, self.gradient = np.zeros(shape), np.zeros(shape)
        self.momentum = rng.standard_normal(shape)
        self.energy = np.zeros(config.chains)
        self.noise_seed = noise_seeds(rng, config.chains)
        self.lost = np.ones(config.chains, dtype=bool)
        """Chains that need a new start from the prior."""
        self._idle = np.zeros(config.chains, dtype=int)
        self._nearest = np.full(config.chains, np.inf)
        self._rare = False
        self._asked = np.arange(config.chains)
        self.owners: list[Array] = []
        """For each batch, the chain that proposed each scenario; -1 for the first draws."""
        self.steps = self.moves = self.restarts = 0

    @abstractmethod
    def propose(self) -> Array:
        """The next position of every chain. It may also update the momentum."""

    def accepts(self, chains: Array, position: Array, energy: Array, gradient: Array) -> Array:
        """Which of these chains move to their proposals."""
        return np.ones(len(chains), dtype=bool)

    def ask(self) -> Proposal:
        if self.hinge is None:
            count = max(self.config.chains, FIRST_DRAWS)
            self.owners.append(np.full(count, -1))
            return Proposal(self.prior.sample(self.rng, count), noise_seeds(self.rng, count))
        while True:
            position = self.propose()
            if lost := int(self.lost.sum()):
                position[self.lost] = self.prior.sample(self.rng, lost)
                self.noise_seed[self.lost] = noise_seeds(self.rng, lost)
            inside = self.prior.contains(position) | self.lost
            self._stay(np.flatnonzero(~inside))
            if inside.any():
                self._asked = np.flatnonzero(inside)
                self.owners.append(self._asked)
                return Proposal(position[inside], self.noise_seed[inside])

    def tell(self, evaluations: Evaluations) -> None:
        if self.hinge is None:
            evaluations = self._calibrate(evaluations)
        assert self.hinge is not None
        chains, position = self._asked, evaluations.latent
        hinge, pull = self.hinge(evaluations.guide, evaluations.gradient)
        limit = MAX_DRIFT / self.step_size
        pull *= limit / np.maximum(np.linalg.norm(pull, axis=1, keepdims=True), limit)
        energy, gradient = self.prior.energy(position)
        energy, gradient = energy + hinge, gradient + pull
        moves = evaluations.judged & np.isfinite(energy)
        moves &= self.lost[chains] | self.accepts(chains, position, energy, gradient)
        moved = chains[moves]
        self.steps, self.moves = self.steps + len(moved), self.moves + len(moved)
        self.position[moved], self.energy[moved] = position[moves], energy[moves]
        self.gradient[moved], self.lost[moved] = gradient[moves], False
        self._idle[chains[evaluations.failed]] = 0
        if self._rare:  # A fresh start would be far from any failure, so a chain that still climbs goes on.
            self._idle[chains[moves & (hinge < self._nearest[chains])]] = 0
            self._nearest[moved] = np.minimum(self._nearest[moved], hinge[moves])
        self._idle[moved] += 1
        self._stay(chains[~moves])

    def _stay(self, chains: Array) -> None:
        self.steps += len(chains)
        self.momentum[chains] *= -1
        self._idle[chains] += 1
        tired = self._idle > (self.config.patience or STUCK)
        self.lost[tired], self._idle[tired], self._nearest[tired] = True, 0, np.inf
        self.restarts += int(tired.sum())

    def _calibrate(self, first: Evaluations) -> Evaluations:
        """Set the hinge and the step size from the first draws, and return the best as the chains' starts."""
        usable = first.judged & np.isfinite(first.guide)
        config, self._rare = self.config, not first.failed.any()
        if config.scale is None:
            self.hinge = Hinge.fit(first.guide[usable], self.threshold, config.beta)
        else:
            self.hinge = Hinge(self.threshold, config.beta, config.scale)
        steepness = np.linalg.norm(self.hinge(first.guide[usable], first.gradient[usable])[1], axis=1)
        if config.step_size is None and steepness.any():
            fitting = self.stride * config.beta / np.median(steepness[steepness > 0])
            self.step_size = float(np.clip(fitting, SHORTEST_STEP * self.stride, self.step_size))
        best = np.argsort(np.where(usable, -first.guide, np.inf), kind="stable")[: config.chains]
        self.noise_seed = first.noise_seed[best]
        return first[best]
