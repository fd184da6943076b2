"""The user's own prior: a subclass of `falsify.Prior`, built as `Class(space, **params)`."""

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.prior import Prior
from falsify.core.section import Plugin
from falsify.core.space import Space
from falsify.ev.static import redraw
from falsify.execution.plugins import Loaded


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
            def draw(rows: Array) -> tuple[Array, Array]:
                latent = plugin.numbers(
                    "sample", super(Checked, self).sample(rng, len(rows)), len(rows), self.dim
                )
                return latent, self.contains(latent)

            return redraw(
                count,
                (self.dim,),
                draw,
                f"Hardly any draw of {config.source} lies within the system's bounds and constraints.",
            )

    with plugin.running("__init__"):
        prior = Checked(space, **config.params)
    if not isinstance(getattr(prior, "dim", None), int | np.integer) or prior.dim < 1:
        raise InputError(f"{config.source} needs `dim`, the number of its latent coordinates.")
    return prior
