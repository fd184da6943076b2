"""Scenarios apart from any search, such as stored failures or draws from the prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Results


@dataclass(frozen=True)
class Scenarios:
    ev: Array
    noise_seed: Array

    def __len__(self) -> int:
        return len(self.ev)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @staticmethod
    def concatenate(parts: Sequence["Scenarios"]) -> "Scenarios":
        ev = np.concatenate([part.ev for part in parts])
        return Scenarios(ev, np.concatenate([part.noise_seed for part in parts]))

    def with_results(self, results: Results, threshold: float) -> Evaluations:
        """No sampler proposed them, so they have no latent points and no gradients."""
        none, cost, outcome = np.empty((len(self), 0)), results.cost, results.outcome(threshold)
        return Evaluations(none, self.ev, self.noise_seed, cost, outcome, cost, none, results.details)
