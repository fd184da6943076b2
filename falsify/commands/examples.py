"""The smallest example of each cause, saved as a suite so that `falsify replay` repeats it."""

from falsify.analysis.explanation.causes import CauseSearch
from falsify.core.evaluations import Evaluations
from falsify.core.settings import Settings
from falsify.store.run_folder import RunFolder
from falsify.store.suite import PastChecks, scenarios_of, write_suite


def write_examples(folder: RunFolder, search: CauseSearch, checks: PastChecks, settings: Settings) -> None:
    """A scenario's id is that of its cause. A suite cannot leave an obstacle out, so it has the whole failure."""
    if search.design.interchangeable:
        examples = search.known[[cause.found_in for cause in search.causes]]
    else:
        examples = Evaluations.concatenate([search.simulations.evaluation(x.example) for x in search.causes])
    write_suite(folder, scenarios_of(examples), checks, settings)
