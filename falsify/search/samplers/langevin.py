"""Batched Langevin chains on the density prior(z) exp(-hinge(z)). Equations are from Parashar et al. (2024)."""

from abc import ABC, abstractmethod

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.search.samplers.onward import KnownFailures
from falsify.search.settings import ChainConfig, Ula2Config

FIRST_DRAWS = 20  # From the prior. They set the cost's scale.
LONGEST_STEP = 0.5  # The most that a default step may be, in whitened coordinates.
SHORTEST_STEP = 0.02  # The least that a fitted step may be, as a share of the stride.
STUCK = 100_000  # Without patience, only a chain that cannot move at all gives up, lest `ask` never return.
MAX_DRIFT = 2.0  # Over the step size, it clips the hinge's gradient: a cliff must not throw a chain far away.
DAMPING = 0.25  # The default friction times the step: a chain keeps its direction for about four steps.
REUSED = 0.5  # The share of restarts that set out from a known failure, and not from the prior.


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
        gradient = gradient.astype(float)  # Through a sensitive loop its square may overflow float32.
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

    With `patience` they search: a chain restarts, moves on from known failures, and fits its step to the slope where it
    is. Without, they do none of these, and so sample the density.
    """

    uses_gradient = True
    stride: float
    """How much of the cost's spread one step should cross."""

    def __init__(self, config: ChainConfig, problem: Problem, rng: np.random.Generator) -> None:
        self.config, self.prior, self.rng = config, problem.prior, rng
        self.threshold = problem.system.threshold
        self.hinge: Hinge | None = None
        self._step = np.full((config.chains, 1), config.step_size or min(self.stride, LONGEST_STEP))
        shape = (config.chains, self.prior.dim)
        self.position, self.gradient = np.zeros(shape), np.zeros(shape)
        self.momentum = rng.standard_normal(shape)
        self.energy = np.zeros(config.chains)
        self.noise_seed = noise_seeds(rng, config.chains)
        self.lost = np.ones(config.chains, dtype=bool)
        """Chains that need a new start."""
        self._known = KnownFailures(problem, rng) if config.patience else None
        """It is false while it holds none."""
        self._failing, self._moving_on = np.zeros((2, config.chains), dtype=bool)
        self._idle = np.zeros(config.chains, dtype=int)
        self._nearest = np.full(config.chains, np.inf)
        self._rare = False
        self._asked = np.arange(config.chains)
        self.owners: list[Array] = []
        """For each batch, the chain that proposed each scenario; -1 for the first draws."""
        self.steps = self.moves = self.restarts = 0

    @property
    def step_size(self) -> float:
        """The median over the chains."""
        return float(np.median(self._step))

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
            if self._known:
                position, self._moving_on = self._move_on(self._known, position, inside)
                inside |= self._moving_on
            self._stay(np.flatnonzero(~inside))
            if inside.any():
                self._asked = np.flatnonzero(inside)
                self.owners.append(self._asked)
                return Proposal(position[inside], self.noise_seed[inside])

    def _move_on(self, known: KnownFailures, proposed: Array, inside: Array) -> tuple[Array, Array]:
        """The proposals, with others for those that could only repeat a failure, and which were replaced."""
        failing = self._failing & ~self.lost
        reused = self.lost & (self.rng.random(len(proposed)) < REUSED)
        origin = np.where(failing[:, None], self.position, proposed)
        origin[reused] = self.rng.choice(known.latent, reused.sum())
        leaving = reused | (failing & ~inside)
        leaving[inside] |= known.cover(proposed[inside])
        rows = np.flatnonzero(leaving)
        origin[rows], leaving[rows] = known.leave(origin[rows])
        return np.where(leaving[:, None], origin, proposed), leaving

    def tell(self, evaluations: Evaluations) -> None:
        if self._known is not None:
            self._known.add(evaluations)
        if self.hinge is None:
            evaluations = self._calibrate(evaluations)
        assert self.hinge is not None
        chains, position, failed = self._asked, evaluations.latent, evaluations.failed
        hinge, pull = self.hinge(evaluations.guide, evaluations.gradient)
        hinge[failed], pull[failed] = 0, 0  # A guide may miss a failure, such as a stall.
        step, steepness = self._step[chains], np.linalg.norm(pull, axis=1, keepdims=True)
        if self.config.patience and not self.config.step_size:
            step[steepness > 0] = self._fitted(steepness[steepness > 0])
        pull *= (limit := MAX_DRIFT / step) / np.maximum(steepness, limit)
        energy, gradient = self.prior.energy(position)
        energy, gradient = energy + hinge, gradient + pull
        moves = evaluations.judged & np.isfinite(energy)
        moves &= (self.lost | self._moving_on)[chains] | self.accepts(chains, position, energy, gradient)
        # Another place is likelier to fail than a step from one that passed.
        if self._known and self._known.relocates:
            moves &= failed | ~self._moving_on[chains]
        moved = chains[moves]
        self.steps, self.moves = self.steps + len(moved), self.moves + len(moved)
        self.position[moved], self.energy[moved] = position[moves], energy[moves]
        self.gradient[moved], self.lost[moved] = gradient[moves], False
        self._step[moved], self._failing[moved] = step[moves], failed[moves]
        self._idle[chains[failed]] = 0
        # Until a failure is known a restart would be far from any, so a climbing chain goes on.
        if self._rare and not self._known:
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

    def _fitted(self, steepness: Array) -> Array:
        """The step that crosses `stride` of the cost's spread, where the hinge is so steep."""
        step = self.stride * self.config.beta / steepness
        return np.clip(step, SHORTEST_STEP * self.stride, min(self.stride, LONGEST_STEP))

    def _calibrate(self, first: Evaluations) -> Evaluations:
        """Set the hinge and the step size from the first draws, and return the best as the chains' starts."""
        usable = first.judged & np.isfinite(first.guide)
        config, self._rare = self.config, not first.failed.any()
        self.hinge = Hinge(first.guide[usable], self.threshold, config.beta, config.scale)
        steepness = np.linalg.norm(self.hinge(first.guide[usable], first.gradient[usable])[1], axis=1)
        if config.step_size is None and steepness.any():
            self._step[:] = self._fitted(np.median(steepness[steepness > 0]))
        best = np.argsort(np.where(usable, -first.guide, np.inf), kind="stable")[: config.chains]
        self.noise_seed = first.noise_seed[best]
        return first[best]


class Ula1(Chains):
    """The unadjusted overdamped Langevin algorithm: eq. 5."""

    stride = 0.8

    def diffuse(self) -> Array:
        """z' = z - (h^2 / 2) grad U(z) + h xi, with xi ~ N(0, I)."""
        noise = self.rng.standard_normal(self.position.shape)
        return self.position - self._step**2 / 2 * self.gradient + self._step * noise

    def propose(self) -> Array:
        return self.prior.reflect(self.diffuse(), self.momentum)[0]


class Mala(Ula1):
    """The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie, 1996): exact at any step size."""

    def propose(self) -> Array:
        """Not reflected: a proposal outside the support is rejected, which costs no simulation."""
        return self.diffuse()

    def accepts(self, chains: Array, position: Array, energy: Array, gradient: Array) -> Array:
        step, change = self._step[chains], position - self.position[chains]
        forth, back = change / step + step / 2 * self.gradient[chains], step / 2 * gradient - change / step
        asymmetry = np.sum(forth**2 - back**2, axis=1) / 2
        return -self.rng.exponential(size=len(chains)) < self.energy[chains] - energy + asymmetry


def transition(step: Array | float, friction: Array | float) -> tuple[Array, Array]:
    """The exact Gaussian step of dz = r dt, dr = -(g + friction r) dt + sqrt(2 friction) dB, with g held.

    As in Algorithm 1 of Ma et al. (2021). Returns M and C: (z' - z, r') has mean M (r, g) and covariance C.
    Steps (n,) give a matrix for each.
    """
    lost = -np.expm1(-friction * step)
    mean = np.array([[lost / friction, (lost / friction - step) / friction], [1 - lost, -lost / friction]])
    position = (2 * (friction * step - lost) - lost**2) / friction**2
    covariance = np.array([[position, lost**2 / friction], [lost**2 / friction, lost * (2 - lost)]])
    return np.moveaxis(mean, (0, 1), (-2, -1)), np.moveaxis(covariance, (0, 1), (-2, -1))


class Ula2(Chains):
    """The unadjusted underdamped Langevin algorithm: eqs. 6 and 7, with dz = +r dt."""

    config: Ula2Config
    stride = 0.35

    def propose(self) -> Array:
        mean, covariance = transition(self._step[:, 0], self.config.friction or DAMPING / self._step[:, 0])
        variances, axes = np.linalg.eigh(covariance)
        noise = self.rng.standard_normal((*self.position.shape, 2)) * np.sqrt(variances.clip(0))[:, None]
        step = np.stack([self.momentum, self.gradient], axis=-1) @ mean.mT + noise @ axes.mT
        position, self.momentum = self.prior.reflect(self.position + step[..., 0], step[..., 1])
        return position
