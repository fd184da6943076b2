"""What stored scenarios do on today's system. Only one that was simulated to a real pass has passed."""

from collections.abc import Callable, Iterator

import numpy as np

from falsify.analysis.checks import STORED_SHARE, Checks
from falsify.core.abilities import Bounded
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import OUTCOME_NAMES, Evaluations, Outcome, error_message
from falsify.core.system import System
from falsify.requirements.verdicts import always_set
from falsify.search.loop import Slicer
from falsify.store.suite import Known, Scenarios

Progress = Callable[[int], None]


def simulate(system: System, ev: Array, noise_seed: Array, progress: Progress) -> Iterator[Evaluations]:
    """In slices, so that what was done survives an interrupt."""
    for rows in Slicer(system.width)(0, len(ev)):
        results = system.simulate(ev[rows], noise_seed[rows])
        none, outcome = np.empty((len(results.cost), 0)), results.outcome(system.threshold)
        yield Evaluations(
            none, ev[rows], noise_seed[rows], results.cost, outcome, results.cost, none, results.details
        )
        progress(rows.stop)


class Replay:
    """Each scenario's result. One that was not reached is errored, so that it can never read as a pass."""

    def __init__(self, system: System, scenarios: Scenarios) -> None:
        self.system, self.scenarios, self.checks = system, scenarios, Checks(system)
        self.cost, self.trials = np.full(len(scenarios), np.nan), np.zeros(len(scenarios), dtype=int)
        self.outcome = np.full(len(scenarios), "errored", dtype=object)
        """An outcome's name, `vacuous` or `out of range`."""
        self.detail = np.full(len(scenarios), "Not simulated.", dtype=object)
        """The error, the cause or the broken requirements."""

    def run(self, known: Known, trials: int, progress: Progress) -> None:
        ev = self.scenarios.ev
        outside = self.system.out_of_range(ev) if isinstance(self.system, Bounded) else np.full(len(ev), "")
        self.outcome[outside != ""], self.detail[outside != ""] = "out of range", outside[outside != ""]
        if not len(rows := np.flatnonzero(outside == "")):
            return
        today = self._try(rows, progress)
        self._require_signals(known, today)
        self._mark_vacuous(rows, today)
        if not (self.outcome == "passed").any():
            return
        if known.repeats is False:
            self.checks.repeats = False
        else:
            self.checks.check_repeats(today, STORED_SHARE)
        for place, cost in self.checks.newly_failed.items():
            self.cost[rows[place]], self.outcome[rows[place]], self.detail[rows[place]] = cost, "failed", ""
            self.trials[rows[place]] += 1
        # In rounds that double, so that a scenario which fails often is not tried for long.
        while self.checks.repeats is False and len(rows := np.flatnonzero(self.outcome == "passed")):
            if not (more := min(done := self.trials[rows[0]], trials - done)):
                break
            self._try(np.repeat(rows, more), lambda _: None)

    def _try(self, rows: Array, progress: Progress) -> Evaluations:
        """A scenario keeps the result of its first trial that did not pass."""
        parts, places = [], iter(rows.tolist())
        for part in simulate(self.system, self.scenarios.ev[rows], self.scenarios.noise_seed[rows], progress):
            parts.append(part)
            for place, row in zip(range(len(part)), places, strict=False):
                if not self.trials[row] or self.outcome[row] == "passed":
                    self.cost[row], self.outcome[row] = (
                        part.cost[place],
                        str(OUTCOME_NAMES[part.outcome[place]]),
                    )
                    self.detail[row] = _detail(part, place)
                    self.trials[row] += 1
        return Evaluations.concatenate(parts)

    def _require_signals(self, known: Known, today: Evaluations) -> None:
        read = {name for formula in self.system.requirements.values() for name in formula.signals}
        for name in sorted(read.intersection(known.shadowing).difference(self.checks.shadowing)):
            if today.judged.any():
                raise InputError(
                    f"The simulator no longer returns '{name}', so the input of that name would be judged in its "
                    f"place. Name today's signal in the requirements, or write input.{name}."
                )

    def _mark_vacuous(self, rows: Array, today: Evaluations) -> None:
        """A pass is no real one if a premise under which it used to fail no longer holds."""
        premises = {name: len(formula.premises) for name, formula in self.system.requirements.items()}
        bits = {name: today.untested_premises(name) for name in premises}
        never = [
            name for name, count in premises.items() if always_set(bits[name][today.judged], count).any()
        ]
        for place in np.flatnonzero(today.outcome == Outcome.PASSED) if any(premises.values()) else ():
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
                self.outcome[row], self.detail[row] = "vacuous", f"a premise of {lapsed[0]} no longer holds"


def _detail(found: Evaluations, row: int) -> str:
    if found.outcome[row] == Outcome.ERRORED:
        return error_message(found.details, row)
    if cause := str(found.details["cause"][row]) if "cause" in found.details else "":
        return "too slow to reach the obstacles" if cause == "too_slow" else cause.replace("_", " ")
    results = found.requirement_results().items()
    return ", ".join(f"{name} {result[row]}" for name, result in results if result[row] != "passed")
