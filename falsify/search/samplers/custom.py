"""The user's own sampler: a class built as `Class(problem, rng, **params)`, with `ask` and `tell`."""

from copy import deepcopy

import numpy as np

from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem, Proposal, noise_seeds
from falsify.core.section import Plugin
from falsify.execution.plugins import Loaded
from falsify.execution.randomness import seeded

MOST_EMPTY_ASKS = 1000


class Custom:
    """Its `ask` returns latent points alone. Those outside the prior's support are dropped, at no cost."""

    def __init__(self, config: Plugin, problem: Problem, rng: np.random.Generator) -> None:
        self._plugin, self._prior = Loaded(config, object, ("ask", "tell")), problem.prior
        theirs, self._rng = rng.spawn(2)
        with self._plugin.running("__init__"):
            self._sampler = seeded(self._seed(), lambda: self._plugin.cls(problem, theirs, **config.params))
        self.uses_gradient = bool(getattr(self._sampler, "uses_gradient", False))
        self.uses_traces = bool(getattr(self._sampler, "uses_traces", False))

    @property
    def ready(self) -> bool:
        with self._plugin.running("ready"):
            return bool(getattr(self._sampler, "ready", False))

    def ask(self) -> Proposal:
        for _ in range(MOST_EMPTY_ASKS):
            with self._plugin.running("ask"):
                asked = seeded(self._seed(), self._sampler.ask)
            latent = self._plugin.numbers("ask", asked, None, self._prior.dim)
            if not np.isfinite(latent).all():
                raise InputError(f"{self._plugin.source}.ask returned a point that is not finite.")
            if len(latent) and len(latent := latent[self._prior.contains(latent)]):
                return Proposal(latent, noise_seeds(self._rng, len(latent)))
        raise InputError(
            f"{self._plugin.source}.ask gave no point inside the prior's support in {MOST_EMPTY_ASKS:,} calls. "
            "problem.prior.sample draws such points, and problem.prior.contains tests them."
        )

    def tell(self, evaluations: Evaluations) -> None:
        """It gets a copy, so that nothing it does can change a verdict."""
        with self._plugin.running("tell"):
            seeded(self._seed(), self._sampler.tell, deepcopy(evaluations))

    def _seed(self) -> int:
        """For the global generators, so that a sampler which draws from them still repeats itself."""
        return int(self._rng.integers(2**31))
