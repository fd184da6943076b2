"""The failures that a run describes one by one: the typical member of each mode, then others on request."""

from typing import Any

import numpy as np

from falsify.analysis.classify import Classifier
from falsify.analysis.distinct import distinct
from falsify.analysis.modes import Modes
from falsify.analysis.trials import Ledger
from falsify.core.evaluations import Evaluations
from falsify.core.settings import Analysis
from falsify.core.space import Space
from falsify.core.system import System


def describe_modes(evaluations: Evaluations, modes: Modes, space: Space) -> list[dict[str, Any]]:
    return [_describe(evaluations, modes, member, space) for member in modes.typical]


def classify_findings(
    findings: list[dict[str, Any]],
    evaluations: Evaluations,
    modes: Modes,
    system: System,
    config: Analysis,
    ledger: Ledger,
    seed: int,
) -> None:
    """Add to the findings in place, largest mode first, so that an interrupt keeps what is known."""
    classifier = Classifier(system, config, ledger, np.random.default_rng([seed, 1]))
    for finding in findings:
        finding |= classifier.classify(evaluations, finding["id"])
    if config.scope == "distinct":
        for member in np.setdiff1d(
            distinct(system.space.unit(evaluations.ev[evaluations.failed])), modes.typical
        ):
            finding = _describe(evaluations, modes, member, system.space)
            if not (found := classifier.classify(evaluations, finding["id"])):
                break
            findings.append(finding | found)


def _describe(evaluations: Evaluations, modes: Modes, member: int, space: Space) -> dict[str, Any]:
    row, mode = int(np.flatnonzero(evaluations.failed)[member]), int(modes.label[member])
    cause = {"cause": str(evaluations.details["cause"][row])} if "cause" in evaluations.details else {}
    size = int(np.sum(modes.label == mode))
    finding = {"id": row, "mode": mode, "mode_size": size, "cost": float(evaluations.cost[row]), **cause}
    broken = [name for name, result in evaluations.requirement_results().items() if result[row] == "failed"]
    if broken and not cause:
        finding["broken"] = broken
    if inputs := space.table(evaluations.ev[[row]]):
        finding["inputs"] = {name: column.item() for name, column in inputs.items()}
    return finding
