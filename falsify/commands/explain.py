"""`falsify explain`: the causes of a run's failures, by experiment, and a region in which it is safe."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from falsify.analysis.checks import MOST, NOISY_SCENARIOS, Checks
from falsify.analysis.examples import MOST_EXAMPLES, Examples
from falsify.analysis.explanation.causes import CauseSearch
from falsify.analysis.explanation.design import Design, design_for
from falsify.analysis.explanation.envelope import find_envelope
from falsify.analysis.explanation.envelope.result import Envelope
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
from falsify.core.evaluations import Evaluations
from falsify.core.nested import leaves
from falsify.report.causes import replay_command, show_explanation
from falsify.report.terminal import activity, progress_bar, short_path
from falsify.requirements import gate
from falsify.store.run_folder import FORMAT, RunFolder, require_unused
from falsify.store.suite import read_checks

FOR_CAUSES, LARGEST_SHARE = 200, 0.8
"""The causes may spend half of the budget or, of a small one, this many up to that share. The envelope has the rest."""
CHECK = MOST + 2 * NOISY_SCENARIOS
"""The most that a check of the stored results takes. A budget under twice that checks only the failures it uses."""


def explain(source: Source, options: ExplainOptions) -> Explanation:
    settings = source.settings
    require_unused(settings.out)
    known = source.folder.read_evaluations()
    nominal = {".".join(keys): value for keys, value in leaves(options.nominal or {})}
    with source.system() as system:
        require_fit(system, known.ev)
        with activity("Preparing the prior (trained once, then cached)"):
            design = design_for(build_problem(settings, system), known.latent.shape[1], nominal)
        with activity("Compiling the simulator"):
            system.prepare(gradient=False)
        with (
            RunFolder.claim(settings.out, f"{settings.system.label}_explain") as folder,
            progress_bar("Explaining", options.budget) as progress,
        ):
            explainer, interrupted = (
                _Explainer(source, folder, design, known, options.budget, progress),
                False,
            )
            try:
                explainer.find_causes()
                explainer.find_envelope()
            except KeyboardInterrupt:
                interrupted = True
            summary = explainer.save()
    show_explanation(summary, short_path(folder.path))
    status = exit_status(gate.decide(summary["error"], "", ""), gated=False)
    ending = Status.INTERRUPTED if interrupted else status
    return Explanation(folder.path, ending, error=summary["error"], summary=summary)


class _Explainer:
    """What is known grows in place, so that an interrupt keeps it."""

    def __init__(
        self,
        source: Source,
        folder: RunFolder,
        design: Design,
        known: Evaluations,
        budget: int,
        progress: Callable[[int], None],
    ) -> None:
        self._source, self._folder, self._known = source, folder, known
        self._budget, self._progress, self._problem = budget, progress, design.problem
        self._past, self._checks = read_checks(source.folder), Checks(design.problem.system)
        self._checks.repeats = self._past.repeats
        checked = budget >= 2 * CHECK
        self._changed = checked and not self._checks.still_gives(known)
        self._problem.system.stochastic |= self._past.repeats is False
        allowed = max(budget // 2, min(round(LARGEST_SHARE * budget), FOR_CAUSES)) - self._checks.simulations
        self._trials = TrialBudget(allowed, self._problem.system.threshold, lambda _: progress(self._spent))
        rng, self._envelope_rng = np.random.default_rng(source.settings.seed).spawn(2)
        repeats, verified = self._past.repeats is not False, checked and not self._changed
        self._search = CauseSearch(design, known, self._trials, rng, repeats, verified)
        self._examples = Examples(self._search)
        self._envelope: Envelope | None = None

    @property
    def _spent(self) -> int:
        return self._checks.simulations + self._trials.spent

    def find_causes(self) -> None:
        self._search.run()
        left = self._budget - self._spent
        # The envelope keeps half of what is left, but a picture of each cause comes first.
        self._examples.observe(max(min(left, MOST_EXAMPLES), left // 2))

    def find_envelope(self) -> None:
        """It cannot learn from results that today's system does not give, nor from a game's own tests."""
        before, known, dim = self._spent, self._known, self._problem.prior.dim
        if self._changed or known.latent.shape[1] != dim:
            known = replace(known[:0], latent=np.empty((0, dim)))
        envelope = find_envelope(
            self._problem,
            known,
            self._budget - before,
            self._envelope_rng,
            lambda done: self._progress(before + done),
            [(self._search.simulations.evaluation(x.example).ev[0], x.inputs) for x in self._search.causes],
        )
        self._envelope = envelope
        self._trials.note(-1, "envelope", envelope.evaluations)

    def save(self) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "format": FORMAT,
            "source": str(self._source.folder.path.absolute()),
            "budget": self._budget,
            "changed": self._changed,
            **figures(self._search),
            "simulations": self._spent,
            "error": hidden(self._trials.first_error or self._checks.errored),
            "envelope": self._envelope and self._envelope.figures(),
        }
        self._examples.add_figures(summary["causes"])
        for cause in summary["causes"]:
            cause["command"] = replay_command(self._folder.path.absolute(), cause["id"])
        if self._search.causes:
            write_examples(self._folder, self._search, self._past, self._source.settings)
        if self._trials.spent:
            self._folder.write_arrays("explain.npz", self._trials.arrays())
        self._folder.write_json("explain.json", summary)
        with activity("Drawing the report"):
            self._write_page(summary)
        return summary

    def _write_page(self, summary: dict[str, Any]) -> None:
        from falsify.report import explanation  # Matplotlib is slow to import.

        known = self._known[:0] if self._changed else self._known
        self._folder.write_text(
            "report.html", explanation.page(summary, self._examples, known, self._envelope)
        )
