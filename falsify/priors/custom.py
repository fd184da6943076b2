"""The user's own prior: a subclass of `falsify.Prior`, built as `Class(space, **params)`."""

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.prior import Prior
from falsify.core.section import Plugin
from falsify.core.space import Space
from falsify.execution.plugins import Loaded

MOST_ROUNDS, FEWEST_DRAWS = 1000, 64
"""Of rejection sampling: a prior is refused if under about one draw in a thousand can be used."""


def build(config: Plugin, space: Space) -> Prior:
    plugin = Loaded(config, Prior)

    class Checked(plugin.cls):  # type: ignore[name-defined]
        def decode(self, latent: Array) -> Array:
            with plugin.running("decode"):
                decoded = super().decode(latent.copy())
            ev = plugin.numbers("decode", decoded, len(latent), *space.low.shape)
            if not np.isfinite(ev).all():
                raise InputError(f"{config.source}.decode returned a scenario that is not finite.")
            return ev

        def contains(self, latent: Array) -> Array:
            """A scenario that breaks the system's bounds or constraints is never simulated."""
            return np.asarray(super().contains(latent)) & space.admits(self.decode(latent))

        def sample(self, rng: np.random.Generator, count: int) -> Array:
            kept = np.empty((0, self.dim))
            for _ in range(MOST_ROUNDS):
                size = max(count, FEWEST_DRAWS)
                latent = plugin.numbers("sample", super().sample(rng, size), size, self.dim)
                if len(kept := np.vstack([kept, latent[self.contains(latent)]])) >= count:
                    return kept[:count]
            raise InputError(f"Hardly any draw of {config.source} keeps the system's bounds and constraints.")

    with plugin.running("__init__"):
        prior = Checked(space, **config.params)
    if not isinstance(getattr(prior, "dim", None), int | np.integer) or prior.dim < 1:
        raise InputError(f"{config.source} needs `dim`, the number of its latent coordinates.")
    return prior
