"""Simulating failures again: to draw their signals, and to see whether they hold at half the step."""

from contextlib import closing, suppress
from functools import partial

import numpy as np

from falsify.analysis.trials import Ledger, OutOfBudget
from falsify.core.abilities import Recorded, Refinable
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.system import System

Signals = dict[int, dict[str, Array]]
"""By scenario and name."""

_ANSWERS = {Outcome.FAILED: "yes", Outcome.PASSED: "no"}


def record_signals(system: System, evaluations: Evaluations, ids: list[int], ledger: Ledger) -> Signals:
    """The signals of as many of these scenarios as the budget allows."""
    signals: Signals = {}
    if not isinstance(system, Recorded):
        return signals
    with suppress(OutOfBudget):
        for row in ids:
            ev, seed = evaluations.ev[[row]], evaluations.noise_seed[[row]]
            spent = ledger.spend(row, "signals", ev, seed, partial(system.record, ev, seed))
            if spent and (recorded := spent[1].details["signals"][0]):
                signals[row] = recorded
    return signals


def confirm(system: System, evaluations: Evaluations, ledger: Ledger, answers: dict[int, str]) -> None:
    """Whether each failure, worst first, fails at half the step too. In place, to survive an interrupt."""
    ids = evaluations.worst_failures()[: ledger.budget - ledger.spent]
    if not len(ids) or not isinstance(system, Refinable) or (finer := system.refined()) is None:
        return
    with closing(finer):
        for rows in np.array_split(ids, -(-len(ids) // (4 * finer.width))):
            ev, seeds = evaluations.ev[rows], evaluations.noise_seed[rows]
            spent = ledger.spend(rows, "half step", ev, seeds, partial(finer.simulate, ev, seeds))
            assert spent is not None
            answers |= {
                row: _ANSWERS.get(outcome, "errored")
                for row, outcome in zip(rows.tolist(), spent[0].tolist(), strict=True)
            }
