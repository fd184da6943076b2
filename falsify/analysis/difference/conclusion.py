"""What a comparison shows, as diff.json holds it, and what the gate makes of that."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from falsify.analysis.checks import Checks
from falsify.analysis.difference.experiment import DRAW, SEARCH, TRIAL, Experiment
from falsify.analysis.difference.fit import ADDED, CHANGED, REMOVED, SAME
from falsify.analysis.difference.pair import DIRECTIONS, sides
from falsify.analysis.difference.settings import SIDES
from falsify.analysis.paired import BETTER, NOT_SHOWN, WORSE, Changes, Verdicts, compare
from falsify.analysis.significance import SIGNIFICANCE, p_value
from falsify.core.arrays import Array
from falsify.core.evaluations import Outcome, error_message
from falsify.requirements import gate
from falsify.requirements.verdicts import always_set

EXAMPLES = 5
LARGE_RISE = 0.2
"""In the share that fails. If the test cannot show one so large, it had too few draws to pass a version."""


class Conclusion:
    def __init__(self, experiment: Experiment, standings: Mapping[str, str]) -> None:
        self._experiment, self._pair, self._standings = experiment, experiment.pair, standings
        self.old, self.new = sides(both := experiment.both)
        self.sets, self.weights, self.changes = both.details["set"], experiment.weights, experiment.changes()
        self._counted = np.flatnonzero(self.sets != TRIAL)
        """Trials repeat one scenario with small changes, so they would only inflate the counts."""
        compared = compare(self.changes, self.weights)
        self.requirements = {name: self._requirement(name, compared.get(name)) for name in standings}

    def summary(self) -> dict[str, Any]:
        together = Changes.between(self.old, self.new)
        total = compare({"": together}, self.weights)[""] | self._counts(together)
        margins = (self._pair.margins(self.old, self.new, name) for name in self._pair.names)
        return {
            "scenarios": len(self.sets),
            "sets": {kind: int(np.sum(self.sets == kind)) for kind in (DRAW, SEARCH, TRIAL)},
            "identical": set(self._standings.values()) == {SAME} and all(np.array_equal(*x) for x in margins),
            "requirements": self.requirements,
            "total": total if set(self._standings.values()) == {SAME} else None,
        }

    def changed(self, name: str, direction: str) -> Array:
        """The ids, with those that the prior drew first, and among them the clearest."""
        ids = self._counted[getattr(self.changes[name], direction)[self._counted]]
        clearness = self._experiment.both.robustness[f"{direction} {name}"][ids]
        return ids[np.lexsort((clearness, self.sets[ids] != DRAW))]

    def decision(self, interrupted: bool) -> gate.Decision:
        worse = [name for name, found in self.requirements.items() if found["verdict"] == WORSE]
        failed = f"The new version is worse on {', '.join(worse)}." if worse else ""
        doubts = [found["doubt"] for found in self.requirements.values()]
        errored = "The comparison was interrupted." if interrupted else self._errors()
        return gate.decide(errored, failed, next(filter(None, [self._unjudged(), *doubts]), ""))

    def first_error(self) -> str:
        for side, found in zip(SIDES, (self.old, self.new), strict=True):
            if (errored := found.outcome == Outcome.ERRORED).any():
                row = int(errored.argmax())
                return f"In scenario {row} of the {side} version:\n{error_message(found.details, row)}"
        return ""

    def _counts(self, changes: Changes) -> dict[str, int]:
        return {direction: int(getattr(changes, direction)[self._counted].sum()) for direction in DIRECTIONS}

    def _requirement(self, name: str, compared: dict[str, Any] | None) -> dict[str, Any]:
        standing = self._standings[name]
        if compared is None:
            present = {"old": standing != ADDED and self.old, "new": standing != REMOVED and self.new}
            rates = {
                f"{side}_rate": self.weights.rate(Verdicts.of(found, name).failed) if found else None
                for side, found in present.items()
            }
            counts = {"mended": 0, "broken": 0, "verdict": NOT_SHOWN}
            return counts | rates | {"standing": standing, "doubt": self._not_compared(name)}
        doubt, locations = self._doubt(name), self._experiment.locations
        if compared["verdict"] == NOT_SHOWN and (compared["change"] or 0) >= LARGE_RISE:
            doubt = (
                doubt or f"'{name}' fails far more often, in too few scenarios to be sure. Raise the budget."
            )
        return (
            compared
            | self._counts(self.changes[name])
            | {
                "verdict": NOT_SHOWN if doubt and compared["verdict"] == BETTER else compared["verdict"],
                "standing": standing,
                "doubt": doubt,
                "where": {way: locations.get((name, way), {}) for way in DIRECTIONS},
                "examples": self.changed(name, "broken")[:EXAMPLES].tolist(),
            }
        )

    def _not_compared(self, name: str) -> str:
        alike = "To judge both alike, give them the same system.requirements and system.threshold."
        if (standing := self._standings[name]) in (REMOVED, CHANGED):
            return f"Requirement '{name}' was {standing}, so it cannot be compared. {alike}"
        if Verdicts.of(self.new, name).failed.any():
            return f"Requirement '{name}' is new and fails, and the old version was not judged by it. {alike}"
        return self._untested(name)

    def _untested(self, name: str) -> str:
        formula, verdicts = self._pair.versions[1].requirements.get(name), Verdicts.of(self.new, name)
        if not (known := verdicts.passed | verdicts.failed).any():
            return f"No scenario tested '{name}' on the new version."
        if formula and always_set(verdicts.untested[known], len(formula.premises)).any():
            return f"Requirement '{name}' was never tested in full on the new version: a premise in it never held."
        return ""

    def _doubt(self, name: str) -> str:
        """Why fewer failures might not mean a better system."""
        old, new = self.changes[name].old, self.changes[name].new
        if self._one_way(lapsed := old.lapsed_in(new), new.lapsed_in(old)):
            return f"A premise of '{name}' no longer holds in {lapsed.sum():,} scenarios that failed it."
        lost, regained = (~a.unavoidable & b.unavoidable for a, b in ((old, new), (new, old)))
        if self._one_way(lost, regained):
            return f"{lost.sum():,} scenarios that tested '{name}' are now unavoidable."
        before, after = (Checks(system).shadowing for system in self._pair.versions)
        formula = self._pair.versions[1].requirements.get(name)
        if gone := set(formula.signals if formula else ()).intersection(before).difference(after):
            return f"The new version does not return '{min(gone)}', so the input of that name was judged."
        return self._untested(name)

    def _one_way(self, lost: Array, regained: Array) -> bool:
        """Noise, or failures that move, lose some verdicts and regain others."""
        if lost.any() and not regained.any() and not self._pair.stochastic:
            return True
        level = SIGNIFICANCE / len(self.changes)
        return p_value(self.weights.applied(1.0 * lost - regained), -self.weights.heaviest) <= level

    def _errors(self) -> str:
        for side, found, system in zip(SIDES, (self.old, self.new), self._pair.versions, strict=True):
            if count := found.count(Outcome.ERRORED):
                return f"{count:,} of {len(found):,} scenarios errored in the {side} version."
            if incident := Checks(system).seen()["errored"]:
                return f"In the {side} version: {incident}"
        return ""

    def _unjudged(self) -> str:
        if count := self.new.count(Outcome.UNCONVERGED):
            return f"{count:,} of {len(self.new):,} scenarios ended unconverged in the new version, with no verdict."
        if not (self.old.judged & self.new.judged).any():
            return "No scenario got a verdict from both versions."
        before, after = (Checks(system).seen()["failed"] for system in self._pair.versions)
        return f"In the new version: {after}" if after and not before else ""
