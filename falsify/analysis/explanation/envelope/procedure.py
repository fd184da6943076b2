"""Choose a rule, attack it, and only then bound the chance of failing inside it.

The draws behind the bound are made after the rule is final, and their number is fixed beforehand. So the bound is
exact however the rule was chosen, and a poor choice can only make it higher or the share smaller.

A rule that has not withstood a search may fit its failures by mere chance. If half of the draws show that, it is
replaced, and the other half bound the new one. The 5% chance of a wrong bound is then shared between the two.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from falsify.analysis.examples import place_of
from falsify.analysis.explanation.envelope.attacks import Confined, draw_inside, move_inside, search_inside
from falsify.analysis.explanation.envelope.failures import Cause, Failures
from falsify.analysis.explanation.envelope.fitting import CAUTION, Fit
from falsify.analysis.explanation.envelope.limits import MOST_SIDES, Grid, Rule, measure, sides_of
from falsify.analysis.explanation.envelope.result import Envelope, Nearest
from falsify.analysis.probability.interval import binomial
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import Problem, noise_seeds
from falsify.ev.disturbances import Disturbance

TAIL = 0.05  # The chance that the bound is wrong.
FALLBACK_TAIL = 0.005  # The part of it kept for a second rule, where the first may yet be replaced.
TELLING_FAILURES = 3  # Fewer among the draws are no ground to replace a rule.

# Shares of the budget. Whatever the rule does not need goes to the bound.
BOUNDING = 0.4  # At least.
FIRST_DRAWS = 0.08  # From the whole prior. They find common failures that the run's search passed by.
SEARCH = 0.08  # Each search.
MOVES = 0.04  # Each batch of failures that are moved inside, or retried.

LEAST_BATCH = 8
LEAST_BUDGET = 40  # With less, all goes to the bound, which is over 7% even then.
LEAST_ROUNDS, MOST_ROUNDS = 2, 3  # Of moves between two searches.
RETRIES = 2  # Fresh seeds for a doubtful failure in one batch.
PLACING_DRAWS, SHARE_DRAWS = 8192, 40_000  # Never simulated. The share's standard error is at most 0.0025.
MOST_NUMBERS, LEAST_DRAWS = 4_000_000, 256  # Of large scenarios there are fewer, to save memory.
LARGEST_BATCH = 4096  # Between reports of progress.


def find_envelope(
    problem: Problem,
    known: Evaluations,
    budget: int,
    rng: np.random.Generator,
    progress: Callable[[int], None],
    causes: Sequence[Cause] = (),
) -> Envelope:
    """`known` and `causes` help to choose the rule, and are no evidence for its bound.

    `progress` is told the number of simulations so far, which never exceeds `budget`.
    """
    budget = max(budget, 0)
    design = _Design(problem, known, budget, rng, progress, causes)
    overall = design.improve() if budget >= LEAST_BUDGET else 1.0
    share, earlier, count = design.share(), design.seen(), budget - design.spent
    if design.rule.sides and design.searched and not design.settled():
        draws, tail = design.simulate(design.draw(count // 2)), TAIL - FALLBACK_TAIL
        failures = len(draws) - draws.count(Outcome.PASSED)
        # The fit's own objective, now on draws that it has not seen.
        if failures >= TELLING_FAILURES and share < (failures / len(draws) / overall) ** CAUTION:
            design.replace_rule(draws)
            share, earlier, draws, tail = design.share(), design.seen(), draws[:0], FALLBACK_TAIL
        draws = _join([draws, design.simulate(design.draw(budget - design.spent))])
    else:
        draws, tail = design.simulate(design.draw(count)), TAIL
    examples_inside = sum(bool(design.rule.contains(np.asarray(ev)[None])[0]) for ev, _ in causes)
    return Envelope(
        rule=design.rule,
        share=share,
        draws=draws,
        tail=tail,
        attacks=design.attacks,
        searched=design.searched,
        searched_inside=design.searched_inside,
        known_inside=design.failures_inside(earlier) + examples_inside,
        nearest=list(design.nearest()),
        no_rule=design.no_rule,
        stochastic=problem.system.stochastic,
        evaluations=_join([known[:0], *design.parts]),
    )


class _Design:
    """The rule so far, and the simulations that shaped it."""

    def __init__(
        self,
        problem: Problem,
        known: Evaluations,
        budget: int,
        rng: np.random.Generator,
        progress: Callable[[int], None],
        causes: Sequence[Cause],
    ) -> None:
        self._problem, self._known, self._budget = problem, known, budget
        self._rng, self._progress = rng, progress
        self.parts: list[Evaluations] = []
        self.spent = self.attacks = self.searched = 0
        self._searched_in: Counter[bytes] = Counter()
        prior, space = problem.prior, problem.system.space
        self._block = max(MOST_NUMBERS // max(prior.dim, space.low.size), LEAST_DRAWS)
        self._pool = prior.sample(rng, min(PLACING_DRAWS, self._block))
        ev = prior.decode(self._pool)
        sides, self.no_rule = sides_of(space, ev[:1]), ""
        if not sides:
            self.no_rule = "this system's scenarios have no named numbers to limit"
        elif len(sides) > MOST_SIDES:
            sides, self.no_rule = [], "among so many inputs, some limit would fit the failures by chance"
        self._grid = Grid(space, sides, ev)
        self._failures = Failures(self._grid, causes, prior.dim, problem.system.stochastic)
        self._failures.add(known)
        self._box = self._grid.whole
        self._refit()

    def improve(self) -> float:
        """Until searches leave the rule as it is, or the rest of the budget is needed for the bound.

        Returns an upper bound on the chance of failing under the whole prior.
        """
        first = self.simulate(self._problem.prior.sample(self._rng, self._batch(FIRST_DRAWS)))
        self._learn(first)
        search = self._batch(SEARCH)
        retries = self._batch(MOVES) if self._problem.system.stochastic else 0
        while self._spare() >= search + retries:
            for rounds in range(1, MOST_ROUNDS + 1):
                changed = self._retry(reserve=search + retries)
                if not (self._move(reserve=search + retries) or changed) and rounds >= LEAST_ROUNDS:
                    break
            # The last search takes what is too little for another.
            self._search(search if self._spare() >= 2 * (search + retries) else self._spare() - retries)
            while self._retry(reserve=0):
                pass
            if self.searched_inside >= 2 * search:
                break
        self._box = self._failures.confirmed(self._box, _join(self.seen()))
        return binomial(len(first) - first.count(Outcome.PASSED), len(first), TAIL)[1]

    @property
    def searched_inside(self) -> int:
        """The simulations of searches that attacked this very rule."""
        return self._searched_in[self._box.tobytes()]

    def settled(self) -> bool:
        """Whether a search has attacked the rule, and no failure but bad luck is known inside."""
        unlucky = self._problem.system.stochastic
        return bool(self.searched_inside) and (unlucky or not self.failures_inside(self.seen()))

    def failures_inside(self, parts: Sequence[Evaluations]) -> int:
        return sum(int(self.rule.contains(x.ev[x.outcome != Outcome.PASSED]).sum()) for x in parts)

    def nearest(self) -> Iterator[Nearest]:
        """Attacks often fail with less of a disturbance than any of the run's failures had."""
        rule, failed = self.rule, _join([part[part.failed] for part in self.seen()])
        values, beyond = measure(rule.space, rule.sides, failed.ev), rule.beyond(failed.ev)
        for column, side in enumerate(rule.sides):
            rows = np.flatnonzero(beyond[:, column] & (beyond.sum(axis=1) == 1))
            if isinstance(side.variable, Disturbance) and len(rows):
                row = rows[values[rows, column].argmin()]
                place = place_of(self._problem.system, failed[row : row + 1])
                yield Nearest(
                    side.name, side.sign * float(values[row, column]), side.variable.unit.strip(), place
                )

    def replace_rule(self, draws: Evaluations) -> None:
        """After these draws inside it failed too often. Only with noise is each new limit tested against chance."""
        if self._problem.system.stochastic:
            self._learn(draws)
            self._box = self._failures.confirmed(self._box, _join(self.seen()))
        else:
            self._box = self._grid.whole

    @property
    def rule(self) -> Rule:
        return self._grid.rule(self._box)

    def seen(self) -> list[Evaluations]:
        return [self._known, *self.parts]

    def draw(self, count: int) -> Array:
        return draw_inside(self._problem.prior, self._inside, self._rng, count)

    def share(self) -> float:
        """From new draws, as the rule was chosen to hold many of the pool's."""
        if not self.rule.sides:
            return 1.0
        size, prior = len(self._pool), self._problem.prior
        blocks = -(-min(SHARE_DRAWS, 4 * self._block) // size)
        return float(np.mean([self._inside(prior.sample(self._rng, size)) for _ in range(blocks)]))

    def simulate(self, latent: Array) -> Evaluations:
        seeds, first = noise_seeds(self._rng, len(latent)), len(self.parts)
        for start in range(0, len(latent), LARGEST_BATCH):
            rows = slice(start, start + LARGEST_BATCH)
            self.parts.append(self._problem.evaluate(latent[rows], seeds[rows]))
            self.spent += len(self.parts[-1])
            self._progress(self.spent)
        return _join([self._known[:0], *self.parts[first:]])

    def _move(self, reserve: int) -> bool:
        """Try known failures just inside the rule. Those nearest to each limit are tried most."""
        groups, count = self._failures.groups(self._box), min(self._batch(MOVES), self._spare() - reserve)
        if not groups or count < LEAST_BATCH:
            return False
        rows, alike = self._failures.choose(groups, count, self._rng)
        points = self._failures.latent
        latent = move_inside(self._confined(), points[rows], points[alike], self.draw(count), self._rng)
        self.attacks += count
        return self._learn(self.simulate(latent))

    def _retry(self, reserve: int) -> bool:
        """Give fresh seeds to the failures on which the rule rests."""
        count = min(self._batch(MOVES), self._spare() - reserve)
        rows = np.repeat(self._failures.doubtful(self._box)[: max(count, 0) // RETRIES], RETRIES)
        if not len(rows):
            return False
        self._failures.retried(rows, self.simulate(self._failures.latent[rows]).outcome)
        return self._refit()

    def _search(self, count: int) -> None:
        def progress(done: int) -> None:
            self._progress(self.spent + done)

        found = search_inside(self._problem, self._confined(), _join(self.seen()), count, self._rng, progress)
        self.parts.append(found)
        self.spent += count  # A search that errors cut short may have simulated more than it returns.
        self.attacks += len(found)
        self.searched += len(found)
        self._searched_in[self._box.tobytes()] += len(found)
        self._learn(found)

    def _learn(self, results: Evaluations) -> bool:
        self._failures.add(results)
        return results.count(Outcome.PASSED) < len(results) and self._refit()

    def _refit(self) -> bool:
        """Whether the rule changed."""
        box = Fit(self._grid, self._failures.levels, self._failures.weights).best(self._box, self._rng)
        changed, self._box = not np.array_equal(box, self._box), box
        return changed

    def _confined(self) -> Confined:
        return Confined(self._problem.prior, self.rule, self._pool[self._inside(self._pool)])

    def _inside(self, latent: Array) -> Array:
        return self.rule.contains(self._problem.prior.decode(latent))

    def _batch(self, share: float) -> int:
        return max(round(share * self._budget), LEAST_BATCH)

    def _spare(self) -> int:
        return int((1 - BOUNDING) * self._budget) - self.spent


def _join(parts: Sequence[Evaluations]) -> Evaluations:
    """With the details that all have, since a search may ask for more. Empty parts have no say in that."""
    parts = [part for part in parts if len(part)] or parts[:1]
    shared = [name for name in parts[0].details if all(_alike(part, parts[0], name) for part in parts)]
    return Evaluations.concatenate(
        [
            replace(x, gradient=x.gradient[:, :0], details={name: x.details[name] for name in shared})
            for x in parts
        ]
    )


def _alike(one: Evaluations, other: Evaluations, name: str) -> bool:
    return name in one.details and one.details[name].shape[1:] == other.details[name].shape[1:]
