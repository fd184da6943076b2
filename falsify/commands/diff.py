"""`falsify diff`: two versions on the same scenarios and seeds."""

import shlex
import time
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from falsify.analysis.checks import Checks
from falsify.analysis.difference.conclusion import Conclusion
from falsify.analysis.difference.experiment import Experiment
from falsify.analysis.difference.fit import SAME, require_same_length, require_same_scenarios, standings
from falsify.analysis.difference.pair import Pair
from falsify.analysis.difference.settings import SIDES, DiffOptions, naming
from falsify.commands.assemble import build_problem
from falsify.commands.gating import exit_status
from falsify.commands.results import Diff
from falsify.commands.status import Status
from falsify.core.problem import Problem
from falsify.core.settings import Settings
from falsify.execution.place import Place
from falsify.report import diff as report
from falsify.report.terminal import activity, progress_bar, short_path
from falsify.store.run_folder import FORMAT, RunFolder, named_columns, require_unused
from falsify.store.suite import PastChecks, StoredScenarios, write_suite
from falsify.store.tables import write_table

SUITE = "broken"
"""The folder in which broken scenarios are kept for `falsify replay`."""
MOST_KEPT = 50
"""There, for each requirement."""


class Version(NamedTuple):
    label: str
    settings: Settings
    project: Path
    """The folder in which its code runs."""


def diff(old: Version, new: Version, options: DiffOptions, plain: bool) -> Diff:
    """With `plain`, every scenario is a plain draw from the prior."""
    require_unused(options.out)
    require_unused(options.out and options.out / SUITE)
    with ExitStack() as held:
        before, after = _problem("old", old, new, held), _problem("new", new, old, held)
        require_same_length(old.settings.system, new.settings.system, (before.system, after.system))
        require_same_scenarios(before, after)
        standing = standings(before.system, after.system)
        names = [name for name in standing if standing[name] == SAME]
        pair = Pair(before.system, after.system, names)
        folder = held.enter_context(RunFolder.claim(options.out, f"{new.settings.system.label}_diff"))
        began, interrupted = time.perf_counter(), False
        with progress_bar("Comparing", options.budget) as progress:
            experiment = Experiment(pair, before.prior, options.budget, options.seed, progress)
            try:
                experiment.run(plain or not names)
            except KeyboardInterrupt:
                if not (interrupted := bool(len(experiment))):
                    raise
        found = Conclusion(experiment, standing)
        decision, seconds = found.decision(interrupted), time.perf_counter() - began
        summary: dict[str, Any] = {"format": FORMAT, "status": decision.gate.value, "reason": decision.reason}
        summary |= {"old": old.label, "new": new.label, "seed": options.seed} | found.summary()
        summary |= {"repeat": _keep_broken(found, new, Checks(after.system), folder), "seconds": seconds}
        folder.write_json("diff.json", summary)
        folder.write_text("junit.xml", report.junit_xml(summary, decision))
        write_table(folder.path / "diff.csv", report.changed_table(found, pair))
        folder.write_arrays("diff.npz", _arrays(found))
        with activity("Drawing the report"):
            folder.write_text("report.html", report.page(summary, found, pair))
    report.show(summary, found.first_error(), short_path(folder.path))
    status = Status.INTERRUPTED if interrupted else exit_status(decision, gated=True)
    return Diff(folder.path, status, error=found.first_error(), summary=summary)


def _problem(side: str, version: Version, other: Version, held: ExitStack) -> Problem:
    place = Place.of_checkout(version.project, other.project)
    with naming(side), place.entered(), activity(f"Preparing the {side} version"):
        system = version.settings.system.build(version.settings)
        held.callback(system.close)
        system.prepare(gradient=False)
        return build_problem(version.settings, system)


def _arrays(found: Conclusion) -> dict[str, np.ndarray]:
    arrays = {"set": found.sets, "weight": found.weights.each}
    for side, each in zip(SIDES, (found.old, found.new), strict=True):
        columns = named_columns(each)
        arrays |= {name: columns[name] for name in ("ev", "noise_seed")}
        own = ("cost", "outcome", "message", "robustness.", "result.")
        arrays |= {f"{side}.{name}": column for name, column in columns.items() if name.startswith(own)}
    return arrays


def _keep_broken(found: Conclusion, new: Version, checks: Checks, folder: RunFolder) -> str | None:
    """Returns the command that repeats one, of a requirement that is worse if there is any."""
    names = sorted(found.changes, key=lambda name: found.requirements[name]["p_worse"])
    ids = [number for name in names for number in found.changed(name, "broken")[:MOST_KEPT].tolist()]
    if not ids:
        return None
    (path := (folder.path / SUITE).absolute()).mkdir(exist_ok=True)
    scenarios = StoredScenarios.of(found.new)[np.unique(ids)]
    with chdir(new.project):
        settings = new.settings.model_copy(update={"out": path})
        write_suite(RunFolder(path), scenarios, PastChecks.model_validate(checks.figures()), settings)
    here = new.project == Path.cwd()
    words = [
        "falsify",
        "replay",
        f"source={short_path(path) if here else path}",
        f"ids=[{ids[0]}]",
        "trace=true",
    ]
    return shlex.join(words) if here else f"cd {shlex.quote(str(new.project))} && {shlex.join(words)}"
