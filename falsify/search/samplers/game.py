"""Critical but solvable tests from a differential game (Oh, Sohani and Peng).

A test starts where the game's value V, counted from the edge of failure, lies in a band 0 < eps1 < V < eps2,
and its disturbance plays optimally. A test is kept only if the system's witness passes it.
"""

from typing import Protocol, runtime_checkable

import numpy as np
from scipy.stats import qmc

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Outcome, Results
from falsify.core.prior import Prior
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.search.settings import GameConfig

BATCH, FIRST_TRIES = 2048, 32


@runtime_checkable
class Playable(Protocol):
    """A system whose game against its prior can be solved."""

    free_coordinates: int
    """Of a start whose value is given."""

    def careful(self, ev: Array, noise_seed: Array) -> Results:
        """The scenarios under the best play."""

    def critical(self, prior: Prior, shares: Array, value: Array, closing: float) -> Array:
        """Latent points with these values (n,), placed by shares (n, free_coordinates) from 0 to 1.

        Left out are those with no such start, those whose value is within the grid's error of a loss, and
        those in which the best play gives up less than `closing` of the margin that it starts with.
        """


class Tests:
    uses_gradient = False

    def __init__(
        self, config: GameConfig, problem: Problem, game: Playable, rng: np.random.Generator
    ) -> None:
        self.config, self.problem, self.game, self.rng = config, problem, game, rng
        # Any first part of a Sobol sequence is evenly spread, so the budget may end anywhere.
        self._points = qmc.Sobol(game.free_coordinates + 1, rng=rng)
        self._next = next(filter(len, (self._draw() for _ in range(FIRST_TRIES))), np.empty(0))
        if not len(self._next):
            raise InputError(
                f"No start has a value in sampler.band={list(config.band)}, above the grid's error, with "
                f"sampler.closing={config.closing:g}. Widen the band, lower sampler.closing, or raise system.max_gap."
            )

    def ask(self) -> Proposal:
        while not len(self._next):
            self._next = self._draw()
        latent, self._next = self._next, self._next[:0]
        return Proposal(latent, noise_seeds(self.rng, len(latent)))

    def tell(self, evaluations: Evaluations) -> None:
        """The tests owe nothing to the controller, so two controllers get the same ones."""

    def _draw(self) -> Array:
        (system, prior), (low, high) = (self.problem.system, self.problem.prior), self.config.band
        points = self._points.random(BATCH)
        latent = self.game.critical(
            prior, points[:, 1:], low + (high - low) * points[:, 0], self.config.closing
        )
        if not len(latent):
            return latent
        witness = self.game.careful(prior.decode(latent), np.zeros(len(latent), dtype=np.uint32))
        return latent[witness.outcome(system.threshold) == Outcome.PASSED]


def build(config: GameConfig, problem: Problem, rng: np.random.Generator) -> Tests:
    if not isinstance(problem.system, Playable):
        raise InputError(
            "sampler=game needs system=acc. For this system use sampler=auto, sampler=ula2 or sampler=random."
        )
    return Tests(config, problem, problem.system, rng)
