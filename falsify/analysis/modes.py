"""Failure modes by Gaussian mixture, and their dispersion: eq. 10 of Parashar et al. (2024)."""

import warnings
from typing import NamedTuple

import numpy as np

from falsify.analysis.distinct import SEPARATION
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.sizes import affordable
from falsify.core.space import Space

MOST_MODES = 8
FEW = 30
"""Fewer failures cannot pay for a covariance each, and would be one mode however far apart they lie."""
MOST_CORRELATED = 8
"""In more dimensions than this, covariances are diagonal."""
MOST_FITTED = 2000
"""The mixture is fitted to at most this many failures, evenly spread over the run; all get a mode."""


class Modes(NamedTuple):
    label: Array
    """The mode of each failure. Mode 0 is the largest."""
    typical: Array
    """For each mode, the position among the failures of the member nearest its mean."""
    dispersion: float
    """The greatest squared difference between two modes' means in any one coordinate; 0 below two modes."""


def find_modes(failures: Evaluations, space: Space) -> Modes:
    """The number of modes is chosen by BIC. Paths are clustered by their few latent coordinates."""
    count = len(failures)
    if count < 2:
        return Modes(np.zeros(count, dtype=int), np.arange(count), 0.0)
    if space.low.size > failures.latent.shape[1]:
        physical, unit = failures.latent, failures.latent / 6  # Three deviations to each side.
    else:
        physical, unit = space.canonical(failures.ev).reshape(count, -1), space.unit(failures.ev)
    label = _cluster(unit)
    members = [np.flatnonzero(label == mode) for mode in np.unique(label)]
    members.sort(key=len, reverse=True)
    for mode, rows in enumerate(members):
        label[rows] = mode
    typical = [rows[np.argmin(np.sum((unit[rows] - unit[rows].mean(0)) ** 2, axis=1))] for rows in members]
    means = np.array([physical[rows].mean(axis=0) for rows in members])
    return Modes(label, np.array(typical), float(np.ptp(means, axis=0).max() ** 2))


def _cluster(unit: Array) -> Array:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture
    from threadpoolctl import threadpool_limits

    fitted = unit[:: -(-len(unit) // affordable(MOST_FITTED, unit.shape[1]))]
    shapes = ["full" if unit.shape[1] <= MOST_CORRELATED else "diag"]
    if len(unit) < FEW:
        shapes.append("spherical")
    # The floor on the variance keeps a chain that sat on one point from counting as many sharp modes.
    mixtures = [
        GaussianMixture(
            size,
            covariance_type=shape,
            reg_covar=(SEPARATION / 2) ** 2,
            init_params="k-means++",
            random_state=0,
        )
        for shape in shapes
        for size in range(1, min(MOST_MODES, len(fitted)) + 1)
    ]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        return min((m.fit(fitted) for m in mixtures), key=lambda m: m.bic(fitted)).predict(unit)
