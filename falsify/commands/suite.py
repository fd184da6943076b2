"""`falsify suite`: save some of a run's failures as a regression suite."""

import shlex
import sys
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from falsify.analysis.checks import STORED_SHARE, Checks
from falsify.analysis.regression import probe, require_fit, spread
from falsify.commands.replay import Ids
from falsify.commands.source import open_source
from falsify.commands.status import Status
from falsify.core.evaluations import Outcome, error_message
from falsify.core.section import AbsolutePath, Section
from falsify.report.terminal import progress_bar, short_path
from falsify.store.run_folder import RunFolder, make_folder, require_unused
from falsify.store.suite import read_known, read_scenarios, write_suite


class Config(Section):
    count: Annotated[int, Field(ge=1, le=10_000)]
    ids: Ids
    probes: Annotated[int, Field(ge=1, le=100)]
    out: AbsolutePath | None


def execute(config: dict[str, Any]) -> Status:
    source, own = open_source(config, Config)
    if own.out:
        require_unused(own.out)
    scenarios = read_scenarios(source.folder, own.ids)
    with source.system() as system:
        require_fit(system, scenarios.ev)
        if own.ids is None:
            scenarios = spread(scenarios, system.space, own.count)
        with progress_bar("Probing", len(scenarios) * (1 + own.probes)) as progress:
            today, marginal = probe(system, scenarios, own.probes, progress)
        known, checks = read_known(source.folder), Checks(system)
        if known.repeats is not False:
            checks.check_repeats(today, STORED_SHARE)
            known.repeats = checks.repeats
        known.shadowing = sorted(system.shadowing.union(known.shadowing))
    folder = RunFolder(make_folder(own.out, f"{source.settings.system.name}_suite"))
    outside = write_suite(folder, replace(scenarios, marginal=marginal), known, source.settings)

    path, errored = short_path(folder.path), today.outcome == Outcome.ERRORED
    print(f"Saved {len(scenarios):,} scenarios in {path}, {np.sum(marginal):,} of them marginal.")
    if changed := np.sum(scenarios.failed & (today.outcome != Outcome.FAILED) & ~errored):
        print(
            f"{changed:,} no longer fail: the system has changed since the run, or does not repeat its results."
        )
    for name in outside:
        print(f"{name} lies outside the project, so another machine needs it at that very path.")
    if errored.any():
        first = error_message(today.details, int(errored.argmax()))
        print(f"{errored.sum():,} errored. The first error:\n{first}", file=sys.stderr)
        return Status.SIMULATOR_ERRED
    print(f"Next: commit that folder, and run `falsify replay {shlex.quote(f'source={path}')}`.")
    return Status.DONE
