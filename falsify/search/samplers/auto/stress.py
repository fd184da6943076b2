"""A search for the first failure of a system whose seed draws its start and its noise.

A rare failure of a trained policy takes both strong disturbances and an unlucky seed, and a hunt, which gives each
scenario a new seed, sees that luck only as noise. As in adaptive stress testing (Lee et al., 2020), the seed is
searched too. Each disturbance that has a strongest value is held there while new seeds are tried. If there are other
inputs, the seeds of near misses are tried again with other values of those.
"""

from dataclasses import dataclass

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Proposal, noise_seeds
from falsify.ev.composite import each_input
from falsify.search.samplers.auto.context import Context
from falsify.search.samplers.auto.layout import EXTREME
from falsify.search.samplers.auto.pending import keys

SHARE = 0.85  # Of the simulations until the first failure.
FIRST_SEEDS, KEPT_SEEDS = 10, 32
AGAIN = 0.5  # The chance that a scenario has the seed of a near miss.
CHILDREN = 8  # Of a near miss, for one that differs from it.


@dataclass
class _Miss:
    margin: float
    latent: Array
    tries: int = 0


class Stress:
    def __init__(self, context: Context) -> None:
        self._context, self.asked, self.active = context, 0, True
        self._seeds: set[int] = set()
        self._misses: dict[str, dict[int, _Miss]] = {name: {} for name in context.problem.system.requirements}
        """For each requirement, the nearest with each seed."""
        self._away = np.full(context.problem.prior.dim, np.nan)
        """The sign that leads away from an input's nominal value. It is 0 if both do, and NaN if there is none."""
        for item, columns in each_input(context.problem.system.space) if context.layout.inputs else ():
            if (nominal := item.variable.nominal) is not None:
                (low, high), stored = item.variable.box(), item.variable.stored(nominal)
                self._away[columns] = int(stored == low) - int(stored == high)
        self._away[~context.layout.bounded] = np.nan
        self._held = np.abs(self._away) == 1

    def ask(self, count: int) -> Proposal:
        """Up to `count` scenarios."""
        context, self.asked = self._context, self.asked + count
        latent, seeds = context.draws[:0], list[int]()
        for fresh in noise_seeds(context.rng, count).tolist():
            point, seed = self._again() or (self._strongest(), fresh)
            latent, seeds = np.vstack([latent, point]), seeds + [seed] * len(point)
        self._seeds.update(seeds)
        return Proposal(latent, np.array(seeds, dtype=np.uint32))

    def tell(self, results: Evaluations) -> Array:
        """Which of them are of use to the rest of the search. One point under many seeds would swamp its models."""
        self.active &= not results.failed.any()
        seeds, points = results.noise_seed.tolist(), keys(results.latent)
        rows = sorted(np.flatnonzero(results.judged).tolist(), key=lambda row: (seeds[row], points[row]))
        for name, misses in self._misses.items() if self.active else ():
            margins = results.details[f"robustness.{name}"] + self._context.problem.system.threshold
            for row in rows:
                miss = misses.setdefault(seeds[row], _Miss(margins[row], results.latent[row]))
                if margins[row] < miss.margin:
                    miss.margin, miss.latent = margins[row], results.latent[row]
            self._misses[name] = dict(sorted(misses.items(), key=lambda item: item[1].margin)[:KEPT_SEEDS])
        return results.failed | np.array([seed not in self._seeds for seed in seeds])

    def _strongest(self) -> Array:
        latent = self._context.mutations.fresh(1)
        signs = np.where(self._away == 0, np.sign(latent), self._away)
        return self._allowed(np.where(np.isnan(signs), latent, EXTREME * signs))

    def _allowed(self, latent: Array) -> Array:
        return latent[self._context.problem.prior.contains(latent)] if len(latent) else latent

    def _again(self) -> tuple[Array, int] | None:
        rng = self._context.rng
        graded = [
            misses
            for misses in self._misses.values()
            if len(misses) >= FIRST_SEEDS and len({miss.margin for miss in misses.values()}) > 1
        ]
        if not graded or self._held.all() or rng.random() >= AGAIN:
            return None
        misses = graded[rng.integers(len(graded))]
        # The k-th nearest gets 1 / k of the tries of the nearest, which may never fail however near it is.
        waits = {seed: rank * (1 + miss.tries) for rank, (seed, miss) in enumerate(misses.items(), 1)}
        miss = misses[seed := min(waits, key=waits.__getitem__)]
        miss.tries += 1
        parents = np.tile(miss.latent.astype(float), (CHILDREN, 1))
        children = self._context.mutations.mutate(parents, self._context.draws[: len(parents)], 1.0)
        children = self._allowed(np.where(self._held, parents[0], children))
        return children[~np.isclose(children, parents[0], atol=1e-3).all(axis=1)][:1], seed
