"""What stored scenarios do on today's system. Only one that was simulated to a real pass has passed."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from falsify.analysis.checks import Checks
from falsify.analysis.paired import unsafe
from falsify.core.abilities import Bounded
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import OUTCOME_NAMES, Evaluations, Outcome, error_message
from falsify.core.scenarios import Scenarios
from falsify.core.system import System
from falsify.execution.pipeline import in_slices
from falsify.requirements.gate import Gate, of_case
from falsify.requirements.verdicts import always_set
from falsify.store.suite import PastChecks, StoredScenarios

Progress = Callable[[int], None]
NEW, STILL, FIXED = "newly failing", "still failing", "fixed"
FRESH_SEEDS = 60
"""They give a 95% chance of catching a failure that recurs one time in 20."""
FRESH_SIMULATIONS = 600
"""For all failures together, which catches one in 200. More would mostly meet a system's unrelated, rare failures."""


def simulate(system: System, scenarios: Scenarios, progress: Progress) -> Iterator[Evaluations]:
    """In slices, so that what was done survives an interrupt."""

    def work(rows: slice) -> tuple[Evaluations, int]:
        part = scenarios[rows]
        return part.with_results(system.simulate(part.ev, part.noise_seed), system.threshold), rows.stop

    for part, done in in_slices(system, work, len(scenarios)):
        yield part
        progress(done)


@dataclass
class TestCase:
    """A stored scenario and its result today. Until it is reached it is errored, so it never reads as a pass."""

    id: int
    checksum: int
    stored_cost: float
    marginal: bool
    failed_before: bool
    """In the baseline, or else when it was stored."""
    tolerated: bool
    """Whether it may fail without failing the replay."""
    cost: float = math.nan
    outcome: str = "errored"
    """An outcome's name, `vacuous` or `out of range`."""
    detail: str = "Not simulated."
    """The error, the cause or the broken requirements."""
    trials: int = 0
    seeds: int = 0
    """The fresh ones that it was tried on."""
    recurred: bool = False
    """Whether it passed on its own seed, and then not on a fresh one."""

    @property
    def change(self) -> str:
        if self.outcome == "failed":
            return STILL if self.failed_before else NEW
        if self.outcome == "passed":
            return FIXED if self.failed_before else "still passing"
        return self.outcome

    @property
    def gate(self) -> Gate | None:
        return of_case(self.outcome, self.failed_before, self.tolerated)

    def record(self, cost: float, outcome: str, detail: str) -> None:
        """It keeps the result of its first trial that did not pass."""
        if not self.trials or self.outcome == "passed":
            self.cost, self.outcome, self.detail = cost, outcome, detail
            self.trials += 1

    def record_fresh(self, found: Evaluations, row: int) -> None:
        """A pass leaves the result on the stored seed. So does noise that no controller could have survived."""
        if self.outcome != "passed":
            return
        self.seeds += 1
        if unsafe(found.outcome[row]):
            self.recurred = True
            self.cost, self.outcome = float(found.cost[row]), str(OUTCOME_NAMES[found.outcome[row]])
            self.detail = f"with noise_seed={found.noise_seed[row]}: {detail(found, row)}".removesuffix(": ")


class Replay:
    def __init__(self, system: System, scenarios: StoredScenarios, cases: list[TestCase]) -> None:
        self.system, self.scenarios, self.cases, self.checks = system, scenarios, cases, Checks(system)

    def run(self, past: PastChecks, trials: int, seeds: int | None, progress: Progress) -> None:
        """A system that does not repeat itself must pass each scenario `trials` times.

        One whose seed matters must also pass each stored failure on so many fresh `seeds`. By default they
        share `FRESH_SIMULATIONS`.
        """
        if not len(rows := self._in_range()):
            return
        today = self._try(rows, progress)
        self._require_signals(past, today)
        self._mark_vacuous(rows, today)
        if not len(self._passing()):
            return
        seeded = self.system.stochastic  # The check sets it for any system that does not repeat itself.
        self.checks.recheck(past, today)
        for place, cost in self.checks.newly_failed.items():
            case = self.cases[rows[place]]
            case.cost, case.outcome, case.detail, case.trials = cost, "failed", "", case.trials + 1
        # In rounds that double, so that a scenario which fails often is not tried for long.
        done = 1
        while self.checks.repeats is False and done < trials and len(rows := self._passing()):
            self._try(np.repeat(rows, min(done, trials - done)), lambda _: None)
            done *= 2
        if seeded or (self.system.stochastic and self.checks.repeats):
            self._try_fresh_seeds(seeds)

    def _try_fresh_seeds(self, seeds: int | None) -> None:
        """Any change may turn a failure's own noise harmless, and leave it as likely as before.

        In rounds that double, so those that soon fail again leave their share to the others.
        """
        count, left = (FRESH_SEEDS, FRESH_SIMULATIONS) if seeds is None else (seeds, sys.maxsize)
        done, failures = 0, np.flatnonzero(self.scenarios.failed)
        while len(rows := np.intersect1d(self._passing(), failures)):
            affordable = left // len(rows) if done else 1
            if (more := min(done + 1, count - done, affordable)) <= 0:
                return
            part = self.scenarios[rows]
            fresh = part.fresh_seeds(done + more)[:, done:].ravel()
            cases = (self.cases[row] for row in np.repeat(rows, more))
            for found in simulate(
                self.system, Scenarios(np.repeat(part.ev, more, axis=0), fresh), lambda _: None
            ):
                for place in range(len(found)):
                    next(cases).record_fresh(found, place)
            done, left = done + more, left - len(fresh)

    def _in_range(self) -> Array:
        if not isinstance(self.system, Bounded):
            return np.arange(len(self.cases))
        reasons = self.system.out_of_range(self.scenarios.ev)
        for row in np.flatnonzero(reasons != ""):
            self.cases[row].outcome, self.cases[row].detail = "out of range", reasons[row]
        return np.flatnonzero(reasons == "")

    def _passing(self) -> Array:
        return np.flatnonzero([case.outcome == "passed" for case in self.cases])

    def _try(self, rows: Array, progress: Progress) -> Evaluations:
        parts, cases = [], (self.cases[row] for row in rows)
        for part in simulate(self.system, self.scenarios[rows], progress):
            parts.append(part)
            for place, outcome in enumerate(OUTCOME_NAMES[part.outcome].tolist()):
                next(cases).record(float(part.cost[place]), outcome, detail(part, place))
        return Evaluations.concatenate(parts)

    def _require_signals(self, past: PastChecks, today: Evaluations) -> None:
        read = {name for formula in self.system.requirements.values() for name in formula.signals}
        lost = read.intersection(past.shadowing).difference(self.checks.shadowing)
        if lost and today.judged.any():
            raise InputError(
                f"The simulator no longer returns '{min(lost)}', so the input of that name would be judged in its "
                f"place. Name today's signal in the requirements, or write input.{min(lost)}."
            )

    def _mark_vacuous(self, rows: Array, today: Evaluations) -> None:
        """A pass is no real one if a premise under which it used to fail no longer holds."""
        premises = {name: len(formula.premises) for name, formula in self.system.requirements.items()}
        if not any(premises.values()):
            return
        bits = {name: today.untested_premises(name) for name in premises}
        never = [name for name in premises if always_set(bits[name][today.judged], premises[name]).any()]
        for place in np.flatnonzero(today.outcome == Outcome.PASSED):
            row = rows[place]
            if broken := {name: then for name, then in self.scenarios.broken[row].items() if name in bits}:
                lapsed = [name for name, then in broken.items() if bits[name][place] & ~then]
            elif all(
                count and always_set(bits[name][[place]], count).all() for name, count in premises.items()
            ):
                lapsed = list(premises)
            else:  # It is not known which requirement it broke, so any that went untested may be the one.
                lapsed = never if self.scenarios.failed[row] else []
            if lapsed:
                case = self.cases[row]
                case.outcome, case.detail = "vacuous", f"a premise of {lapsed[0]} no longer holds"


def detail(found: Evaluations, row: int) -> str:
    """The error, the cause or the requirements that did not pass."""
    if found.outcome[row] == Outcome.ERRORED:
        return error_message(found.details, row)
    if "cause" in found.details and (cause := str(found.details["cause"][row])):
        return cause.replace("_", " ")
    results = found.requirement_results().items()
    return ", ".join(f"{name} {result[row]}" for name, result in results if result[row] != "passed")
