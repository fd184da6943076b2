"""Critical but solvable tests from a differential game (Oh, Sohani and Peng).

A test starts where the game's value V, counted from the edge of failure, lies in a band 0 < eps1 < V < eps2,
and its disturbance plays optimally. A test is kept only if the system's witness passes it.
"""

import numpy as np
from scipy.stats import qmc

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.prior import Prior
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.game.solvable import Solvable
from falsify.search.settings import GameConfig

BATCH, FIRST_TRIES = 2048, 32
"""Starts are tried so many at a time. The band counts as empty if so many batches give no test."""


class Tests:
    uses_gradient = False
    ready = True

    def __init__(self, config: GameConfig, system: Solvable, prior: Prior, rng: np.random.Generator) -> None:
        self.config, self.system, self.prior, self.rng = config, system, prior, rng
        # Any first part of a Sobol sequence is evenly spread, so the budget may end anywhere.
        self._points = qmc.Sobol(system.dimensions, rng=rng)
        self._next = next(filter(len, (self._draw() for _ in range(FIRST_TRIES))), np.empty(0))
        if not len(self._next):
            raise InputError(
                f"No start has a value in sampler.band={list(config.band)}, above the grid's error, with "
                f"sampler.closing={config.closing:g} and a witness that passes. {system.band_advice()}"
            )

    def ask(self) -> Proposal:
        while not len(self._next):
            self._next = self._draw()
        latent, self._next = self._next, self._next[:0]
        return Proposal(latent, noise_seeds(self.rng, len(latent)))

    def tell(self, evaluations: Evaluations) -> None:
        """The tests owe nothing to the controller, so two controllers get the same ones."""

    def _draw(self) -> Array:
        system, prior, (low, high) = self.system, self.prior, self.config.band
        states, margin = system.starts(prior, self._points.random(BATCH), self.config.band)
        if not len(states):
            return np.empty(0)
        game = system.value(prior)
        value = game.at(states)
        room, closes = value + system.threshold, margin - value >= self.config.closing
        critical = (low <= room) & (room <= high) & (room > game.error_at(states)) & closes
        if not critical.any():
            return np.empty(0)
        latent = system.attack(prior, states[critical])
        witness = system.careful(prior.decode(latent), np.zeros(len(latent), dtype=np.uint32))
        assert witness is not None
        return latent[witness.outcome(system.threshold) == Outcome.PASSED]


def build(config: GameConfig, problem: Problem, rng: np.random.Generator) -> Tests:
    if not isinstance(problem.system, Solvable):
        raise InputError(
            "sampler=game needs a system with a game to solve: give your dynamics and margin to system=game "
            "(see docs/game.md). For this system use sampler=auto, sampler=ula2 or sampler=random."
        )
    return Tests(config, problem.system, problem.prior, rng)
