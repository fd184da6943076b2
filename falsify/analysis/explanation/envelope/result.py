"""An envelope's figures, and what they do and do not say."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from falsify.analysis.explanation.envelope.limits import Rule
from falsify.analysis.probability.interval import binomial
from falsify.core.evaluations import Evaluations, Outcome

FEWEST_DRAWS = 10  # With fewer, the bound is over a quarter even if all of them pass.
HIGHEST_BOUND = 0.99
"""One above this would be stated as 100%, which says nothing."""
NO_VERDICT = {
    Outcome.ERRORED: "errored",
    Outcome.UNCONVERGED: "did not converge",
    Outcome.UNAVOIDABLE: "could not be passed by any controller",
}


class Nearest(NamedTuple):
    """The failure that goes least far past the limit on one disturbance, and keeps the others."""

    input: str
    value: float
    unit: str
    place: str


@dataclass(frozen=True)
class Envelope:
    rule: Rule
    share: float
    """Of the prior, given its constraints, that lies inside."""
    draws: Evaluations
    """From the prior inside the final rule. They had no part in choosing it."""
    tail: float
    """The chance allowed for the bound to be wrong, at most 5%."""
    attacks: int
    """Simulations that were meant to fail inside the rule as it then was: a search's, and failures moved inside."""
    searched: int
    """Those of them that a search chose."""
    searched_inside: int
    """Those of the search's that attacked the final rule."""
    known_inside: int
    """Simulations before the draws, the run's and the causes' examples included, that lie inside and did not pass."""
    nearest: list[Nearest]
    no_rule: str
    """Why no rule can be stated for this system, or else empty."""
    stochastic: bool
    evaluations: Evaluations
    """All that was simulated for it. The draws come last."""

    @property
    def failures(self) -> int:
        """Among the draws, all that did not pass."""
        return len(self.draws) - self.draws.count(Outcome.PASSED)

    @property
    def high(self) -> float:
        """An exact one-sided bound on the chance that a scenario from the prior inside does not pass."""
        return binomial(self.failures, len(self.draws), self.tail)[1]

    def figures(self) -> dict[str, Any]:
        return {
            "bounds": self.rule.bounds(),
            "choices": self.rule.choices(),
            "share": self.share,
            "high": self.high,
            "sentence": self.sentence(),
            "draws": len(self.draws),
            "failures": self.failures,
            "attacks": self.attacks,
            "searched_inside": self.searched_inside,
            "known_inside": self.known_inside,
            "nearest": [failure._asdict() for failure in self.nearest],
            "simulations": len(self.evaluations),
            "not_tested": list(self._not_tested()),
        }

    def sentence(self) -> str:
        draws = len(self.draws)
        if draws < FEWEST_DRAWS:
            return f"The budget is too small for a safe envelope: a bound needs at least {FEWEST_DRAWS} simulations."
        counted = f"{self.failures or 'none'} of {draws:,} fresh draws failed"
        if self.failures == draws:
            return f"No safe envelope was found: none of {draws:,} fresh draws passed."
        if self.high > HIGHEST_BOUND:
            return f"No safe envelope was found: {counted}."
        bound = f"at most {_percent_above(self.high)} of scenarios fail (95% confidence; {counted})."
        if self.rule.sides:
            covered = f"{min(self.share, 0.99):.0%}"
            text = f"While {_listing(list(self._clauses()))}, {bound} That covers {covered} of the prior."
        elif self.no_rule:
            text = f"No rule is given, because {self.no_rule}. Over the whole prior, {bound}"
        elif self.known_inside:
            text = (
                f"No rule on a few inputs was found to leave out the failures. Over the whole prior, {bound}"
            )
        else:
            text = f"Over the whole prior, {bound}"
        if self.known_inside and (self.rule.sides or not self.failures):
            text += f" It is not free of failures: {self.known_inside:,} of the earlier simulations failed inside it."
        for name, value, unit, place in self.nearest:
            amount = f"{value:.4g} {unit}".strip()
            text += f" Beyond it, failures began when {name} was {amount}{place and f', at {place}'}."
        return " ".join([text, *self._vacuous()])

    def _clauses(self) -> Iterator[str]:
        verbs = {side.name: "stays" if side.signal else "is" for side in self.rule.sides}
        units = {side.name: side.variable.unit for side in self.rule.sides if side.variable}
        for name, (low, high) in self.rule.bounds().items():
            kinds = {side.kind for side in self.rule.sides if side.name == name}
            if low == high:
                extent = _number(low)
            elif kinds == {"high"}:
                extent = f"at most {_number(high)}"
            elif kinds == {"low"}:
                extent = f"at least {_number(low)}"
            else:
                extent = f"between {_number(low)} and {_number(high)}"
            yield f"{name} {verbs[name]} {extent}{units.get(name, '')}"
        for name, choices in self.rule.choices().items():
            yield f"{name} {verbs[name]} {_listing([str(choice) for choice in choices], 'or')}"

    def _not_tested(self) -> Iterator[str]:
        if len(self.draws) < FEWEST_DRAWS:
            yield "No region is claimed to be safe."
            return
        if self.rule.sides:
            yield "Nothing is claimed outside the rule. Many scenarios there may pass."
        yield "Values outside the inputs' ranges were not tested, nor was anything that the simulator holds fixed."
        if self.high <= HIGHEST_BOUND:
            yield (
                f"Failures rarer than {_percent_above(self.high)} are not ruled out. That is an average over the "
                "prior inside, so a small part of it may fail always, and another distribution may fail more often."
            )
        if not self.searched:
            yield "No search attacked it, as the budget was too small."
        elif self.rule.sides and not self.searched_inside:
            yield "The rule changed after the last search, and the budget left no room to attack it again."
        if self.stochastic and self.known_inside:
            yield "A failure that seldom repeats on fresh seeds does not move the limits. The bound covers those too."
        for outcome, words in NO_VERDICT.items():
            if count := self.draws.count(outcome):
                yield f"Of the fresh draws, {count:,} {words}. The bound counts them as failures."

    def _vacuous(self) -> Iterator[str]:
        """A rule may be safe only because it leaves out all that a requirement is about."""
        judged = self.draws[self.draws.judged]
        names = judged.requirement_results() if len(judged) else ()
        if untested := [f"`{x}`" for x in names if np.bitwise_and.reduce(judged.untested_premises(x))]:
            verb = "was" if len(untested) == 1 else "were"
            yield f"{_listing(untested)} {verb} not tested in full: a premise held in none of the fresh draws."


def _number(value: float) -> str:
    """With all its digits, since the bound is for that very number."""
    return repr(value).removesuffix(".0")


def _percent_above(share: float) -> str:
    """To two digits, rounded up so that it is still a bound."""
    scale = 10 ** (1 - math.floor(math.log10(100 * share)))
    return f"{math.ceil(100 * share * scale) / scale:g}%"


def _listing(words: list[str], last: str = "and") -> str:
    comma = "," if any(" and " in word or " or " in word for word in words) else ""
    return f"{', '.join(words[:-1])}{comma} {last} {words[-1]}" if len(words) > 1 else words[0]
