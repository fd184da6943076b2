"""Gaussians that may fit one cluster of failures, from far fewer points than a covariance has entries.

An error of e in a proposal's mean multiplies the estimator's variance by exp(|e|^2), and sampling noise adds
to |e|^2 in every dimension. So each fit departs from N(0, I) only where the data stand out from their noise.
"""

import numpy as np
from scipy import special

from falsify.analysis.probability.mixture import Gaussian, Mixture
from falsify.core.arrays import Array

FEW_DIMENSIONS = 6
"""Up to here noise does little harm, and there are too few coordinates to learn its level from."""
MOST_FULL = 30
"""The most dimensions in which a whole covariance is worth trying."""
THIN = 0.01
"""A variance this small, beside the others, is a thin sheet of failures."""
THICKNESSES = (1.5, 5, 20)  # A sheet is offered at each, as it is unknown how well a few points place it.
LEAST_VARIANCE = 1e-10
EM_STEPS = 6
BELOW_NOISE, ABOVE_NOISE = 0.8, 1.1  # Margins on `noise_edges`, which are exact only for very many points.
SHRINKAGE = 0.15  # The least by which a whole covariance is drawn towards the identity.
LOOSE = 2.5  # How much wider a cautious copy of a component is.
INWARDS = 0.07  # The share of the way to the origin that such a copy moves, unless it is narrow.


def noise_edges(ratio: float) -> tuple[float, float]:
    """How far noise alone spreads eigenvalues, at this many dimensions a point (Marchenko and Pastur, 1967)."""
    return max(1 - ratio**0.5, 0) ** 2, (1 + ratio**0.5) ** 2


def denoise(values: Array, noise: float) -> Array:
    """Posterior means if each value is 0 or from a fitted normal, plus noise of the given variance.

    Two-group empirical Bayes (Johnstone and Silverman, 2004), fitted by EM from a cut at two deviations.
    """
    member, least = np.where(values**2 > 4 * noise, 0.9, 0.05), 0.5 / len(values)
    for _ in range(EM_STEPS):
        total = float(member.sum())
        share = min(max(total / len(values), least), 1 - least)
        centre = member @ values / (total + 1)
        spread = max(member @ (values - centre) ** 2 / (total + 1e-9), noise)
        odds = values**2 / noise - (values - centre) ** 2 / spread + np.log(noise / spread)
        member = special.expit(special.logit(share) + odds / 2)
    return member * (centre + (1 - noise / spread) * (values - centre))


def by_moments(x: Array, weights: Array, size: float) -> list[Gaussian]:
    """Fits, from close to loose, to weighted points that are worth `size` independent ones."""
    dim = x.shape[1]
    mean = average = weights @ x
    centred = x - average
    variances = np.maximum(weights @ centred**2 * (1 + 1 / size), LEAST_VARIANCE)
    if dim <= FEW_DIMENSIONS:
        scale = np.full(dim, np.sqrt(variances.mean()))
    else:
        mean = denoise(average, variances.mean() / size)
        typical = np.median(variances) * (1 + 0.67 / size)  # A chi-square's median lies below its mean.
        scale = np.sqrt(typical * np.exp(denoise(np.log(variances / typical), 3 / size)))
    fits = [Gaussian.round(mean)]
    if size < 3:
        return fits
    y = centred / scale * np.sqrt(weights)[:, None]
    values, axes = np.linalg.eigh(y.T @ y)
    values = np.maximum(values, LEAST_VARIANCE)

    def along(kept: Array, stretch: Array, widening: float) -> Gaussian:
        """Where it is narrow, the mean is known too well to be shrunk."""
        narrow = axes[:, kept & (values < 0.5)]
        centre = mean + scale * (narrow @ ((average - mean) / scale @ narrow))
        return Gaussian(centre, scale * (1 + widening / dim), axes[:, kept], stretch[kept])

    ratio = dim / size
    low, high = noise_edges(ratio)
    kept = (values < BELOW_NOISE * low) | (values > ABOVE_NOISE * high)
    kept |= dim <= FEW_DIMENSIONS and ratio < 0.5
    stretch = np.sqrt(np.where(values > 1 + 2 * ratio, values - ratio, values))
    fits += [along(kept, stretch, 0.2), along(kept, _longer(stretch, 2), 1)]
    if FEW_DIMENSIONS < dim <= MOST_FULL and ratio < 0.7:
        fits.append(along(values > 0, np.sqrt(values + (SHRINKAGE + ratio) * (1 - values)), 0))
    if values[0] < THIN and len(x) > dim + 2:
        thin = values < min(THIN, 10 * values[0])
        fits += [along(thin, _longer(stretch, factor), 1) for factor in THICKNESSES]
    return fits


def around(x: Array, width: float) -> list[Gaussian]:
    """Components for a region of which one point is known, and about how wide it is."""
    if len(x) > FEW_DIMENSIONS:
        return [Gaussian.round(denoise(x, 1.0)), Gaussian.round(np.sqrt(1 - width**2) * x, width)]
    return [Gaussian.round(x, width), Gaussian.round(x, min(LOOSE * width, 1))]


def on_axes(x: Array) -> list[Mixture]:
    """For failures that any one input can cause alone, high or low: more regions than searches could visit."""
    dim = x.shape[1]
    if dim <= FEW_DIMENSIONS:
        return []
    peak = np.median(np.abs(x).max(axis=1))
    return [Mixture.of([Gaussian.round(row) for row in sign * peak * np.eye(dim)]) for sign in (1, -1)]


def loosened(c: Gaussian) -> Gaussian:
    """With longer tails, and nearer the origin: the likeliest failures have the largest weights."""
    narrowest = min(c.scale.min() * c.stretch.min(initial=1), 1)
    scale = _longer(c.scale, 1 + 2 / len(c.mean))
    return Gaussian(c.mean * (1 - INWARDS * min(3 * narrowest, 1)), scale, c.axes, _longer(c.stretch, LOOSE))


def _longer(deviations: Array, factor: float) -> Array:
    """Widened, but not past the prior's."""
    return np.maximum(deviations, np.minimum(factor * deviations, 1))
