"""Whether a mean over weighted draws is above zero, and how far: McNemar's exact test, with weights.

The test is that of Gaffke (2005), for values with a known least one. It adds one draw of that value, gives each draw
an exponential weight, and takes the chance that the weighted sum is not positive. For values of 1, 0 and -1 that is
exactly McNemar's p-value, and for 1 and 0 its interval is that of Clopper and Pearson. The added draw stands for what
the sample may have missed, so a few heavy draws that did not happen cannot pass for certainty.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq

from falsify.core.arrays import Array

SIGNIFICANCE = 0.05
"""How often chance may mark any requirement as worse. The same holds for better."""
CLEARLY_NOT = 0.005
"""Of that, the part that is spent on setting aside requirements that clearly went the other way."""
_STEP = 0.02
_GRID = np.arange(_STEP / 2, 25, _STEP)
"""Of the integral's variable, before sinh stretches it. The integrand falls at least as fast as exp(-2u)."""


def p_value(values: Array, least: float) -> float:
    """Of the claim that the mean is at most 0. No draw could have been below `least`, which is negative."""
    return _not_positive(*np.unique(np.append(values, least), return_counts=True))


def lower_bound(values: Array, least: float, tail: float) -> float:
    """On the mean, wrong with a chance of `tail`."""
    levels, counts = np.unique(np.append(values, least), return_counts=True)
    if len(levels) == 1:
        return least
    return float(brentq(lambda mean: _not_positive(levels - mean, counts) - tail, least, levels[-1]))


def shown(values: Sequence[Array], opposite: Sequence[Array], least: float) -> Array:
    """Which of several means are shown to be positive, by Holm's (1979) allowance for their number.

    Two kinds need no allowance: one with too few changes to reach any verdict (Tarone, 1990), and one whose
    `opposite` is clearly positive (Romano, Shaikh and Wolf, 2014).
    """
    count = len(values)
    level = SIGNIFICANCE - CLEARLY_NOT * (count > 1)
    found = np.array([p_value(each, least) for each in values])
    best = np.array([p_value(np.abs(each), least) for each in values])
    contending = np.array([p_value(each, least) > CLEARLY_NOT / count for each in opposite], dtype=bool)
    marked = np.zeros(count, dtype=bool)
    while (contending := contending & ~marked).any():
        number = next(k for k in range(1, count + 1) if np.sum(best[contending] <= level / k) <= k)
        if not (passed := contending & (found <= level / number)).any():
            break
        marked |= passed
    return marked


def _not_positive(levels: Array, counts: Array) -> float:
    """P(sum of levels * Gamma(counts) <= 0), by inverting its Laplace transform through the saddle point."""
    if levels.max() <= 0 or levels.min() >= 0:
        return float(levels.max() <= 0)
    if levels @ counts < 0:  # The smaller tail is the accurate one.
        return 1 - _not_positive(-levels, counts)
    levels = levels / -levels.min()
    saddle = brentq(lambda s: counts @ (levels / (1 + s * levels)) + 1 / s, 1e-12, 1 - 1e-15)
    width = (counts @ (levels / (1 + saddle * levels)) ** 2 + saddle**-2) ** -0.5
    s = saddle + 1j * width * np.sinh(_GRID)
    transform = np.exp(-np.log(1 + s[:, None] * levels) @ counts) / s
    return float(np.clip(_STEP * width * (transform.real @ np.cosh(_GRID)) / np.pi, 0, 1))
