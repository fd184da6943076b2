"""The energy of not failing: eq. 3 of Parashar et al. (2024), on a normalised cost."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from falsify.core.arrays import Array


@dataclass(frozen=True)
class Hinge:
    """beta [f(threshold) - f(guide)]+ / scale, where f is the logarithm or the identity."""

    threshold: float
    beta: float
    scale: float
    logarithmic: bool = False

    @classmethod
    def fit(cls, guide: Array, threshold: float, beta: float) -> Self:
        """Take the scale from the first evaluations. Positive costs may span decades, so take their logs."""
        logarithmic = bool(threshold > 0 and len(guide) > 0 and (guide > 0).all())
        values = np.log(guide) if logarithmic else guide
        spreads = [np.subtract(*np.percentile(values, [84, 16])) / 2, np.std(values)] if len(guide) else []
        return cls(threshold, beta, next((float(s) for s in spreads if s > 0), 1.0), logarithmic)

    def __call__(self, guide: Array, gradient: Array) -> tuple[Array, Array]:
        """The energies (n,) and their gradients (n, dim), from the guide's."""
        if self.logarithmic:
            guide = np.maximum(guide, 1e-12 * self.threshold)
            shortfall, gradient = np.log(self.threshold / guide), gradient / guide[:, None]
        else:
            shortfall = self.threshold - guide
        usable = (shortfall > 0) & np.isfinite(gradient).all(axis=1)
        weight = self.beta / self.scale
        return weight * np.maximum(shortfall, 0), np.where(usable[:, None], -weight * gradient, 0.0)
