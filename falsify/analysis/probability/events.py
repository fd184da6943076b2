"""What an estimate gives probabilities of: that a scenario fails, and that it breaks each requirement."""

from typing import NamedTuple, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.search.mcmc import is_unknown


class Events(NamedTuple):
    """A row for each simulation. The first column is for any failure, and the others are for the requirements."""

    failed: Array
    unknown: Array
    """Whether it has no verdict, so that it may be a failure."""

    @classmethod
    def of(cls, evaluations: Evaluations) -> Self:
        failed, unknown = evaluations.failed, is_unknown(evaluations.outcome)
        results = evaluations.requirement_results().values()
        return cls(
            np.column_stack([failed, *(failed & (result == "failed") for result in results)]),
            np.column_stack([unknown, *(unknown | (failed & (result == "errored")) for result in results)]),
        )
