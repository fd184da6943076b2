"""`falsify suite`: save some of a run's failures as a regression suite."""

import shlex
import sys
from dataclasses import replace

import numpy as np

from falsify.analysis.checks import Checks
from falsify.analysis.regression import narrow_passes, probe, require_fit, spread
from falsify.commands.results import Result
from falsify.commands.settings import SuiteOptions
from falsify.commands.source import Source
from falsify.commands.status import Status
from falsify.core.evaluations import Outcome, error_message
from falsify.core.system import System
from falsify.report.terminal import activity, progress_bar, short_path
from falsify.store.run_folder import RunFolder, make_folder, require_unused
from falsify.store.suite import StoredScenarios, read_checks, read_passes, read_scenarios, write_suite


def suite(source: Source, options: SuiteOptions) -> Result:
    require_unused(source.settings.out)
    scenarios = read_scenarios(source.folder, options.ids)
    with source.system() as system:
        require_fit(system, scenarios.ev)
        if options.ids is None:
            scenarios = spread(scenarios.failures(), system.space, options.count)
        with progress_bar("Probing", len(scenarios) * (1 + options.probes)) as progress:
            today, marginal = probe(system, scenarios, options.probes, progress)
        scenarios = replace(scenarios, marginal=marginal)
        passes = _passes(source, system, scenarios, options)
        past, checks = read_checks(source.folder), Checks(system)
        checks.recheck(past, today)
        past.repeats, past.shadowing = checks.repeats, sorted({*checks.shadowing, *past.shadowing})
    # It is not locked, since the lock's file would be committed with it.
    folder = RunFolder(make_folder(source.settings.out, f"{source.settings.system.label}_suite"))
    outside = write_suite(folder, scenarios.joined(passes), past, source.settings)

    path, errored = short_path(folder.path), today.outcome == Outcome.ERRORED
    print(f"Saved {len(scenarios):,} scenarios in {path}, {np.sum(marginal):,} of them marginal.")
    if len(passes):
        print(f"Beside them are {len(passes):,} narrow passes, which a worse version would break first.")
    if changed := np.sum(scenarios.failed & (today.outcome != Outcome.FAILED) & ~errored):
        print(f"{changed:,} no longer fail: the system has changed since the run, or does not repeat itself.")
    for name in outside:
        print(f"{name} lies outside the project, so another machine needs it at that very path.")
    if errored.any():
        first = error_message(today.details, int(errored.argmax()))
        print(f"{errored.sum():,} errored. The first error:\n{first}", file=sys.stderr)
        return Result(folder.path, Status.SIMULATOR_ERRED, error=first)
    print(f"Next: commit that folder, and run `falsify replay {shlex.quote(f'source={path}')}`.")
    return Result(folder.path, Status.DONE)


def _passes(
    source: Source, system: System, failures: StoredScenarios, options: SuiteOptions
) -> StoredScenarios:
    if options.ids is not None:
        return failures[:0]
    count = -(-options.count // 2) if options.passes is None else options.passes
    with activity("Choosing narrow passes"):
        return narrow_passes(system, *read_passes(source.folder), failures, count, options.probes)
