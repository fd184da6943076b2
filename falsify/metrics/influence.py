"""Which inputs matter most: regional sensitivity analysis (Spear and Hornberger, 1980)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import kolmogi

from falsify.core.arrays import Array


class Influence(NamedTuple):
    name: str
    strength: float
    """From 0 to 1: how differently it is distributed among the failures and under the prior."""
    clear: bool
    """Whether that is more than chance would give to any of the inputs."""
    failures: tuple[float, float] | tuple[str, float]
    """Where 90% of the failures lie, or the category that is most too common, and its share."""
    prior: tuple[float, float] | tuple[str, float]


def rank_inputs(
    failures: Mapping[str, Array], prior: Mapping[str, Array], independent: int | None = None
) -> list[Influence]:
    """Strongest first. Each input is taken alone, so one that matters only together with another is missed.

    `independent` is how many of the failures count as evidence, if not all: a chain repeats itself.
    """
    found = []
    for name, values in failures.items():
        usual = prior[name]
        levels, codes = np.unique(np.concatenate([values, usual]), return_inverse=True)
        shares = [
            np.bincount(part, minlength=len(levels)) / len(part) for part in np.split(codes, [len(values)])
        ]
        excess = shares[0] - shares[1]
        where: list = []
        if values.dtype.kind in "UOb":
            top = excess.argmax()
            strength, where = excess[top], [(str(levels[top]), float(share[top])) for share in shares]
        else:
            # Kuiper's statistic: unlike Kolmogorov's, it sees a band in the middle as well as one at an end.
            strength = np.ptp(np.append(np.cumsum(excess), 0))
            where = [tuple(np.quantile(v, [0.05, 0.95], method="nearest").tolist()) for v in (values, usual)]
        chance = (0.4 + kolmogi(0.01 / len(failures))) * np.sqrt(
            1 / (independent or len(values)) + 1 / len(usual)
        )
        found.append(Influence(name, min(float(strength), 1.0), bool(strength > chance), *where))
    return sorted(found, key=lambda influence: -influence.strength)
