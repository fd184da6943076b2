"""The smallest example of each cause, saved as a suite so that `falsify replay` repeats it."""

import numpy as np

from falsify.analysis.explanation.causes import CauseSearch
from falsify.core.settings import Settings
from falsify.store.run_folder import RunFolder
from falsify.store.suite import PastChecks, StoredScenarios, write_suite


def write_examples(folder: RunFolder, search: CauseSearch, checks: PastChecks, settings: Settings) -> None:
    """A scenario's id is that of its cause. A suite cannot take an obstacle away, so it then has the whole failure."""
    design = search.design
    parts = [
        search.simulations.evaluation(cause.example)
        if design.is_whole(cause.example.point) and not design.only_obstacles
        else search.known[cause.found_in : cause.found_in + 1]
        for cause in search.causes
    ]
    broken = [
        {name: int(part.untested_premises(name)[0])} if name in part.requirement_results() else {}
        for part, name in zip(parts, (cause.requirement for cause in search.causes), strict=True)
    ]
    ev, seeds, cost, failed = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("ev", "noise_seed", "cost", "failed")
    )
    ids, marginal = np.arange(len(parts)), np.zeros(len(parts), dtype=bool)
    stored = StoredScenarios(ev, seeds, ids, cost, failed, marginal, np.array(broken))
    write_suite(folder, stored, checks, settings)
