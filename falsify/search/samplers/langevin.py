"""Batched Langevin chains on the density prior(z) exp(-hinge(z)). Equations are from Parashar et al. (2024)."""

from abc import ABC, abstractmethod

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.search.settings import ChainConfig, Ula2Config

FIRST_DRAWS = 20  # From the prior. They set the cost's scale.
LONGEST_STEP = 0.5  # The most that a default step may be, in whitened coordinates.
SHORTEST_STEP = 0.05  # The least that a fitted step may be, as a share of the stride.
STUCK = 100_000  # Without patience, only a chain that cannot move at all gives up, lest `ask` never return.
MAX_DRIFT = 2.0  # Over the step size, it clips the hinge's gradient: a cliff must not throw a chain far away.
DAMPING = 0.25  # The default friction times the step: a chain keeps its direction for about four steps.


class Hinge:
    """The energy of not failing, eq. 3 on a normalised cost: beta [f(threshold) - f(guide)]+ / scale.

    Unless a scale is given it is the spread of `first`, and f is the logarithm for positive costs, which may
    span decades. Otherwise f is the identity.
    """

    def __init__(self, first: Array, threshold: float, beta: float, scale: float | None = None) -> None:
        self.logarithmic = bool(scale is None and threshold > 0 and len(first) and (first > 0).all())
        if scale is None and len(first):
            values = np.log(first) if self.logarithmic else first
            scale = float(np.subtract(*np.percentile(values, [84, 16])) / 2 or np.std(values))
        self.threshold, self.weight = threshold, beta / (scale or 1.0)

    def __call__(self, guide: Array, gradient: Array) -> tuple[Array, Array]:
        """The energies (n,) and their gradients (n, dim), from the guide's."""
        if self.logarithmic:
            guide = np.maximum(guide, 1e-12 * self.threshold)
            shortfall, gradient = np.log(self.threshold / guide), gradient / guide[:, None]
        else:
            shortfall = self.threshold - guide
        usable = (shortfall > 0) & np.isfinite(gradient).all(axis=1)
        return self.weight * np.maximum(shortfall, 0), np.where(usable[:, None], -self.weight * gradient, 0.0)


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
        self.hinge = Hinge(first.guide[usable], self.threshold, config.beta, config.scale)
        steepness = np.linalg.norm(self.hinge(first.guide[usable], first.gradient[usable])[1], axis=1)
        if config.step_size is None and steepness.any():
            fitting = self.stride * config.beta / np.median(steepness[steepness > 0])
            self.step_size = float(np.clip(fitting, SHORTEST_STEP * self.stride, self.step_size))
        best = np.argsort(np.where(usable, -first.guide, np.inf), kind="stable")[: config.chains]
        self.noise_seed = first.noise_seed[best]
        return first[best]


class Ula1(Chains):
    """The unadjusted overdamped Langevin algorithm: eq. 5."""

    stride = 0.8

    def drift(self, position: Array, gradient: Array) -> Array:
        """The mean of z' = z - (h^2 / 2) grad U(z) + h xi, with xi ~ N(0, I)."""
        return position - self.step_size**2 / 2 * gradient

    def diffuse(self) -> Array:
        noise = self.rng.standard_normal(self.position.shape)
        return self.drift(self.position, self.gradient) + self.step_size * noise

    def propose(self) -> Array:
        return self.prior.reflect(self.diffuse(), self.momentum)[0]


class Mala(Ula1):
    """The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie, 1996): exact at any step size."""

    def propose(self) -> Array:
        """Not reflected: a proposal outside the support is rejected, which costs no simulation."""
        return self.diffuse()

    def accepts(self, chains: Array, position: Array, energy: Array, gradient: Array) -> Array:
        forth = position - self.drift(self.position[chains], self.gradient[chains])
        back = self.position[chains] - self.drift(position, gradient)
        asymmetry = np.sum(forth**2 - back**2, axis=1) / (2 * self.step_size**2)
        return -self.rng.exponential(size=len(chains)) < self.energy[chains] - energy + asymmetry


def transition(step: float, friction: float) -> tuple[Array, Array]:
    """The exact Gaussian step of dz = r dt, dr = -(g + friction r) dt + sqrt(2 friction) dB, with g held.

    As in Algorithm 1 of Ma et al. (2021). Returns M and C: (z' - z, r') has mean M (r, g) and covariance C.
    """
    lost = -np.expm1(-friction * step)
    mean = np.array([[lost / friction, (lost / friction - step) / friction], [1 - lost, -lost / friction]])
    position = (2 * (friction * step - lost) - lost**2) / friction**2
    covariance = np.array([[position, lost**2 / friction], [lost**2 / friction, lost * (2 - lost)]])
    return mean, covariance


class Ula2(Chains):
    """The unadjusted underdamped Langevin algorithm: eqs. 6 and 7, with dz = +r dt."""

    config: Ula2Config
    stride = 0.35

    def propose(self) -> Array:
        mean, covariance = transition(self.step_size, self.config.friction or DAMPING / self.step_size)
        noise = self.rng.multivariate_normal([0, 0], covariance, self.position.shape, method="eigh")
        step = np.stack([self.momentum, self.gradient], axis=-1) @ mean.T + noise
        position, self.momentum = self.prior.reflect(self.position + step[..., 0], step[..., 1])
        return position
