"""The smallest example of each cause, saved as a suite so that `falsify replay` repeats it."""

import numpy as np

from falsify.analysis.explanation.causes import CauseSearch
from falsify.core.evaluations import Evaluations
from falsify.core.settings import Settings
from falsify.store.run_folder import RunFolder
from falsify.store.suite import PastChecks, StoredScenarios, write_suite


def write_examples(folder: RunFolder, search: CauseSearch, checks: PastChecks, settings: Settings) -> None:
    """A scenario's id is that of its cause. A suite cannot leave an obstacle out, so it has the whole failure."""
    if search.design.interchangeable:
        examples = search.known[np.array([cause.found_in for cause in search.causes])]
    else:
        examples = Evaluations.concatenate([search.simulations.evaluation(x.example) for x in search.causes])
    broken = np.full(len(examples), {})
    for row, name in enumerate(cause.requirement for cause in search.causes):
        if name in examples.requirement_results():
            broken[row] = {name: int(examples.untested_premises(name)[row])}
    ids, marginal = np.arange(len(examples)), np.zeros(len(examples), dtype=bool)
    stored = StoredScenarios(
        examples.ev, examples.noise_seed, ids, examples.cost, examples.failed, marginal, broken
    )
    write_suite(folder, stored, checks, settings)
