"""`falsify explain`: the causes of a run's failures, by experiment, and a region in which none was found."""

from typing import Any

import numpy as np

from falsify.analysis import checks as checking
from falsify.analysis.explanation.causes import CauseSearch
from falsify.analysis.explanation.design import design_for
from falsify.analysis.explanation.settings import ExplainOptions
from falsify.analysis.explanation.wording import figures
from falsify.analysis.regression import require_fit
from falsify.analysis.trials import TrialBudget
from falsify.commands.assemble import build_problem
from falsify.commands.examples import write_examples
from falsify.commands.gating import exit_status
from falsify.commands.results import Explanation
from falsify.commands.source import Source
from falsify.commands.status import Status
from falsify.core.environment import hidden
from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.report.causes import replay_command, show_causes
from falsify.report.terminal import activity, progress_bar, say, short_path
from falsify.requirements import gate
from falsify.store.run_folder import FORMAT, RunFolder, require_unused
from falsify.store.suite import read_checks

FOR_CAUSES = 200
"""The causes may spend this many simulations, or half of the budget if that is more. The envelope has the rest."""
CHECK = checking.MOST + 2 * checking.NOISY_SCENARIOS
"""The most that a check of the stored results takes. A budget under twice that checks only the failures it uses."""


def explain(source: Source, options: ExplainOptions) -> Explanation:
    settings = source.settings
    require_unused(settings.out)
    known, past = source.folder.read_evaluations(), read_checks(source.folder)
    with source.system() as system:
        if not getattr(system, "simulates", True):
            raise InputError(
                f"{source.folder.path} holds results that were told to a study. `falsify explain` finds causes by "
                "new simulations, so it needs a run of a system that falsify can simulate."
            )
        require_fit(system, known.ev)
        with activity("Preparing the prior (trained once, then cached)"):
            problem = build_problem(settings, system)
        for_nominal, for_causes, _ = np.random.default_rng(settings.seed).spawn(3)
        design = design_for(problem, known.latent.shape[1])
        design.set_nominal({".".join(keys): value for keys, value in leaves(options.nominal or {}) if keys}, for_nominal)
        with activity("Compiling the simulator"):
            system.prepare(gradient=False)
        checks, checked = checking.Checks(system), options.budget >= 2 * CHECK
        checks.repeats = past.repeats
        with activity("Checking the stored results against today's system"):
            changed = checked and not checks.still_gives(known)
        label, interrupted = f"{settings.system.label}_explain", False
        with RunFolder.claim(settings.out, label) as folder, progress_bar("Explaining", options.budget) as progress:
            allowed = max(options.budget // 2, min(options.budget, FOR_CAUSES)) - checks.simulations
            budget = TrialBudget(allowed, system.threshold, lambda done: progress(checks.simulations + done))
            search = CauseSearch(design, known, budget, for_causes, past.repeats is not False, checked and not changed)
            try:
                search.run()
            except KeyboardInterrupt:
                interrupted = True
            summary: dict[str, Any] = {
                "format": FORMAT,
                "source": str(source.folder.path.absolute()),
                "budget": options.budget,
                "changed": changed,
                **figures(search),
                "envelope": None,
            }
            summary["simulations"] += checks.simulations
            summary["error"] = hidden(summary["error"] or checks.errored)
            for cause in summary["causes"]:
                cause["command"] = replay_command(folder.path.absolute(), cause["id"])
            if search.causes:
                write_examples(folder, search, past, settings)
            if budget.spent:
                folder.write_arrays("explain.npz", budget.arrays())
            folder.write_json("explain.json", summary)
    show_causes(summary, short_path(folder.path))
    say(f"Saved explain.json in {short_path(folder.path)}, after {summary['simulations']:,} simulations.")
    status = exit_status(gate.decide(summary["error"], "", ""), gated=False)
    return Explanation(folder.path, Status.INTERRUPTED if interrupted else status, error=summary["error"], summary=summary)
