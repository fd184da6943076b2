"""Independent draws from the prior: the paper's brute force."""

import numpy as np

from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.core.sizes import affordable
from falsify.search.settings import RandomConfig

BATCH = 2048


class Random:
    uses_gradient = False
    order_free = True

    def __init__(self, config: RandomConfig, problem: Problem, rng: np.random.Generator) -> None:
        self.prior, self.rng = problem.prior, rng

    def ask(self) -> Proposal:
        count = affordable(BATCH, self.prior.dim)
        return Proposal(self.prior.sample(self.rng, count), noise_seeds(self.rng, count))

    def tell(self, evaluations: Evaluations) -> None:
        """Its draws owe nothing to earlier results."""
