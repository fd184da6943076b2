"""The commonest distribution, without `scipy.stats`, whose import takes as long as a short search."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

_ROOT_2_PI = math.sqrt(2 * math.pi)


@dataclass(frozen=True)
class Normal:
    """Those methods of `scipy.stats.norm(loc, scale)` that inputs use, with the same results to the last bit."""

    loc: float = 0.0
    scale: float = 1.0

    def cdf(self, x: Any) -> Any:
        return ndtr(self._standard(x))

    def sf(self, x: Any) -> Any:
        return ndtr(-self._standard(x))

    def ppf(self, q: Any) -> Any:
        return ndtri(q) * self.scale + self.loc

    def isf(self, q: Any) -> Any:
        return -ndtri(q) * self.scale + self.loc

    def pdf(self, x: Any) -> Any:
        return np.exp(-(self._standard(x) ** 2) / 2) / _ROOT_2_PI / self.scale

    def logpdf(self, x: Any) -> Any:
        return -(self._standard(x) ** 2) / 2 - np.log(_ROOT_2_PI) - np.log(self.scale)

    def median(self) -> float:
        return self.loc if 0 < self.scale < math.inf else math.nan

    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def _standard(self, x: Any) -> Any:
        return (np.asarray(x, dtype=float) - self.loc) / self.scale
