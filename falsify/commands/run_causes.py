"""The short search for causes with which `falsify run` ends, if simulations are cheap.

Only whether it happens rests on the clock. Its simulations are apart from the search's, and no verdict rests on them.
"""

from typing import Any

import numpy as np

from falsify.analysis.examples import Examples
from falsify.analysis.explanation.causes import CauseSearch
from falsify.analysis.explanation.design import design_for
from falsify.analysis.explanation.wording import figures
from falsify.analysis.trials import TrialBudget
from falsify.commands.examples import write_examples
from falsify.commands.search_state import SearchState
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.sizes import MANY_INPUTS
from falsify.report.causes import EXAMPLES, NO_SIMULATOR, replay_command
from falsify.report.terminal import progress_bar
from falsify.search.loop import Stop
from falsify.store.run_folder import RunFolder, make_folder
from falsify.store.suite import NAME as SUITE
from falsify.store.suite import read_checks

SHARE, FEWEST, MOST = 0.25, 50, 500
"""Its budget is this share of the search's simulations, up to `MOST`. With under `FEWEST` no cause is finished."""
IF_ASKED = 200
"""Its least budget under `analysis.causes=true`."""
FOR_EXAMPLES = 200
"""The most simulations besides: one for the picture of each cause, and those of a pair's obstacles alone."""
CHEAP = 0.05
"""The most seconds that the search may have taken for one simulation on one worker."""


def find_causes(
    recording: SearchState, evaluations: Evaluations
) -> tuple[dict[str, Any] | None, Examples | None]:
    """The summary's `explanation`, which is None without failures, and the examples, which it also saves."""
    folder, settings, problem = recording.folder, recording.settings, recording.problem
    for name in (SUITE, "config.yaml"):  # Those of a run that has since been extended.
        (folder.path / EXAMPLES / name).unlink(missing_ok=True)
    if not evaluations.failed.any():
        return None, None
    if reason := _reason_to_skip(recording, len(evaluations)):
        return {"causes": [], "skipped": reason}, None
    try:
        design = design_for(problem, evaluations.latent.shape[1])
    except InputError:
        return {"causes": [], "skipped": "the nominal scenario breaks a constraint"}, None
    budget = min(max(int(SHARE * len(evaluations)), IF_ASKED if settings.analysis.causes else 0), MOST)
    checks, rng = read_checks(folder), np.random.default_rng([settings.seed, 2])
    with progress_bar("Looking for causes", budget) as progress:
        trials = TrialBudget(budget, problem.system.threshold, progress)
        search = CauseSearch(design, evaluations, trials, rng, checks.repeats is not False)
        examples = Examples(search)
        try:
            search.run()
            examples.observe(FOR_EXAMPLES)
        except KeyboardInterrupt:
            recording.stop = Stop.INTERRUPTED
    explanation = figures(search)
    examples.add_figures(explanation["causes"])
    for cause in explanation["causes"]:
        cause["command"] = replay_command(EXAMPLES, cause["id"])
    if search.causes:
        write_examples(RunFolder(make_folder(folder.path / EXAMPLES, "")), search, checks, settings)
    return explanation, examples


def _reason_to_skip(recording: SearchState, simulations: int) -> str:
    settings, asked = recording.settings, recording.settings.analysis.causes
    if not recording.problem.system.simulates:
        return NO_SIMULATOR
    if recording.stop == Stop.INTERRUPTED:
        return "the run was interrupted"
    if asked is not None:
        return "" if asked else "analysis.causes is false"
    if settings.report == "brief" or settings.stop_after or settings.time_limit:
        return "this run was meant to be quick"
    if recording.problem.prior.dim > MANY_INPUTS:
        return "there are many inputs"
    if SHARE * simulations < FEWEST:
        return "the budget is small"
    seconds = recording.discovery.clock[-1][1] * (settings.workers or 1)
    return "simulations are not cheap" if settings.dask.scheduler or seconds > CHEAP * simulations else ""
