"""The user's own prior: a subclass of `falsify.Prior`, built as `Class(space, **params)`."""

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.prior import Prior
from falsify.core.section import Plugin
from falsify.core.space import Space
from falsify.ev.inputs import Inputs
from falsify.execution.plugins import Loaded

MOST_ROUNDS, FEWEST_DRAWS = 1000, 64
"""Of rejection sampling: a prior is refused if under about one draw in a thousand can be used."""


def build(config: Plugin, space: Space) -> Prior:
    plugin = Loaded(config, Prior)
    if plugin.cls.sample is not Prior.sample and plugin.cls.energy is Prior.energy:
        raise InputError(
            f"{config.source} overrides `sample`, so it must override `energy` too, or its latent points would be "
            "weighted as standard normal. It is simpler to shape the distribution in `decode`."
        )

    class Checked(plugin.guarded(Prior)):  # type: ignore[misc]
        def decode(self, latent: Array) -> Array:
            if not len(latent):
                return np.empty((0, *space.low.shape))
            ev = plugin.numbers("decode", super().decode(latent.copy()), len(latent), *space.low.shape)
            if not np.isfinite(ev).all():
                raise InputError(f"{config.source}.decode returned a scenario that is not finite.")
            if isinstance(space, Inputs):
                _check_discrete(config.source, space, ev)
            return ev

        def contains(self, latent: Array) -> Array:
            """A scenario that breaks the system's bounds or constraints is never simulated."""
            inside = plugin.numbers("contains", super().contains(latent), len(latent)) == 1
            inside[inside] = space.admits(self.decode(latent[inside]))
            return inside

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


def _check_discrete(source: str, space: Inputs, ev: Array) -> None:
    """A fraction would be rounded down, so that the last choice would never be tried."""
    for item, columns in zip(space.inputs, space.columns, strict=True):
        values, choices = ev[:, columns], item.variable.choices
        if choices and not np.isin(values, range(len(choices))).all():
            raise InputError(
                f"{source}.decode must give '{item.name}' as the index of a choice: 0 to {len(choices) - 1}."
            )
        if item.variable.whole and (values % 1).any():
            raise InputError(f"{source}.decode must give '{item.name}' as a whole number.")
