"""One requirement, or a system's whole cost, as the search pursues it: hunted until it breaks, and then covered."""

import numpy as np

from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.requirements.predicates import Predicates
from falsify.search.mcmc import Points
from falsify.search.samplers.auto.context import MOST_PLACED, Context
from falsify.search.samplers.auto.coverage import Coverage
from falsify.search.samplers.auto.guide import Guide
from falsify.search.samplers.auto.hunt import Hunt, Misses
from falsify.search.warping import LARGEST

FIRST_DRAWS = 12  # From the prior, by which a coverage tells what cost is usual. A hunt adds corners.
LEAST_COVERED = 8  # In a batch.
HUNT_GROWTH, MOST_HUNTED = 1 / 25, 128  # A hunt's batch, as a share of the simulations so far, and its limit.
EXPLORING = {"cost": (16, 0.8), "constants": (24, 0.45), "signals": (40, 0.3)}
"""After so many simulations, the share of a hunt that goes to the coverage, whose local searches see past decoys.

The less a simulation tells a hunt, the sooner it is no better than they are.
"""

USUAL_MARGINS, FEWEST_MARGINS = 64, 3  # The first ones, which show what margin is usual.
LEAST_PROMISE, UNKNOWN_PROMISE = 0.01, 0.5  # The second is for margins that say nothing, as of modes.
PROGRESS = 0.05  # The share by which the least margin must shrink.
PATIENCE = 30  # Simulations without such progress that halve the promise.


class Objective:
    """`name` is that of a requirement, or None for the cost."""

    def __init__(
        self, context: Context, name: str | None, threshold: float, predicates: Predicates | None
    ) -> None:
        self._context, self._name, self._threshold = context, name, threshold
        self._guide = Guide(predicates) if predicates else None
        self._modal = bool(predicates and any(member.mode for member in predicates.members))
        self._hunt = Hunt(context, self._guide) if context.effort.hunts else None
        self._coverage: Coverage | None = None
        self._waiting: list[tuple[Evaluations, Array]] = []
        """Results that the coverage has yet to be told, and which of them are draws from the prior."""
        self._usual, self._least = np.empty(0), np.inf
        self._told = self._hunted = self._covered = self._stalled = self._draws = 0
        self.broken, self._tested = False, name is None

    @property
    def promise(self) -> float:
        """Up to 1, by how small its least margin is beside the usual ones, and how lately that shrank."""
        promise = UNKNOWN_PROMISE
        if len(self._usual) >= FEWEST_MARGINS:
            gained = np.median(self._usual) - self._least
            nearness = (gained / (np.hypot(gained, self._least) or 1)) ** 2
            promise = max(nearness, LEAST_PROMISE if self._tested and not self._modal else UNKNOWN_PROMISE)
        return promise / (1 + self._stalled / PATIENCE)

    @property
    def batch(self) -> int:
        """The simulations that it would like next."""
        effort = self._context.effort
        if self._hunting:
            return max(effort.least_hunted, min(int(self._told * HUNT_GROWTH), MOST_HUNTED))
        return max(LEAST_COVERED, min(int(self._told * effort.growth), effort.largest_batch))

    def ask(self, count: int) -> Array:
        """Up to `count` latent points; the rest are to be drawn from the prior."""
        self._stalled += count
        if self._hunt and self._hunting:
            self._hunted += count
            return self._hunt.ask(count)
        self._covered += count
        if self._draws < FIRST_DRAWS:
            return self._context.mutations.corners(count // 2 if self._hunt else 0)
        self._coverage = self._coverage or Coverage(self._context, 0.0 if self._name else self._threshold)
        if self._waiting:
            results, from_prior = zip(*self._waiting, strict=True)
            self._cover(self._coverage, Evaluations.concatenate(results), np.concatenate(from_prior))
            self._waiting = []
        return self._coverage.ask(count)

    def tell(self, results: Evaluations, from_prior: Array) -> None:
        outcome = self._outcome(results)
        self._waiting.append((results, from_prior))
        self._told += len(results)
        self._draws += int(from_prior.sum())
        if self._guide and (judged := outcome <= Outcome.FAILED).any():
            self._guide.tell(self._sampled(results)[judged])
            if not self._guide.ready:
                # An older version stored these results, or single precision cannot hold them.
                self._guide, self._hunt = None, self._hunt and Hunt(self._context, None)
        if self.broken or np.any(outcome == Outcome.FAILED):
            self.broken, self._hunt = True, None
            return
        margin = np.where(outcome == Outcome.PASSED, self._margin(results), np.nan)
        self._tested = self._tested or "passed" in results.details[f"result.{self._name}"]
        self._note(self._distances(results, margin))
        if self._hunt:
            self._hunt.tell(Misses(results.latent.astype(float), margin, self._sampled(results)))

    @property
    def _hunting(self) -> bool:
        kind = "cost" if not self._guide else "signals" if self._context.layout.signals else "constants"
        first, share = EXPLORING[kind]
        return self._hunt is not None and self._covered >= share * (self._hunted + self._covered - first)

    @property
    def _balanced(self) -> Guide | None:
        """Its guide, unless it has one numeric predicate. That needs no balancing, and its exact margin is sharper."""
        guide = self._guide
        return guide if guide and guide.ready and (self._modal or len(guide.predicates) > 1) else None

    def _distances(self, results: Evaluations, margin: Array) -> Array:
        """From failure, with NaN where the margin is."""
        guide = self._balanced
        return np.where(np.isnan(margin), np.nan, guide(self._sampled(results))) if guide else np.abs(margin)

    def _note(self, distances: Array) -> None:
        """Keep what `promise` rests on. Until the guide's spreads are fixed, earlier distances change too."""
        if (guide := self._balanced) and not guide.frozen:
            self._usual, self._least, distances = np.empty(0), np.inf, guide(guide.first)
        self._usual = np.r_[self._usual, distances[np.isfinite(distances)]][:USUAL_MARGINS]
        if (least := np.fmin.reduce(distances, initial=self._least)) < (1 - PROGRESS) * self._least:
            self._stalled = 0
        self._least = least

    def _cover(self, coverage: Coverage, results: Evaluations, from_prior: Array) -> None:
        cost = -self._margin(results) if self._name else results.cost.astype(float)
        if self._guide and self._guide.ready:
            self._guide.frozen = True
        if self._balanced:
            distance = np.fmax(self._distances(results, cost), np.finfo(np.float32).tiny)
            cost = np.select([cost > 0, cost <= 0], [distance, -distance], np.nan)
        points = Points(results.latent.astype(float), cost, self._outcome(results))
        # A coverage thins a large batch, so those that gathered while others had their turn come in parts.
        parts = min(len(self._waiting), -(-len(points) // MOST_PLACED))
        for rows in np.array_split(np.arange(len(points)), parts):
            coverage.tell(points[rows], from_prior[rows])

    def _sampled(self, results: Evaluations) -> Array:
        return results.details[f"predicates.{self._name}"] if self._guide else np.empty((len(results), 0, 0))

    def _margin(self, results: Evaluations) -> Array:
        """Negative where it is broken."""
        margin = results.details[f"robustness.{self._name}"] if self._name else -results.cost.astype(float)
        return margin.clip(-LARGEST, LARGEST) + np.clip(self._threshold, -LARGEST, LARGEST)

    def _outcome(self, results: Evaluations) -> Array:
        if not self._name:
            return results.outcome
        result = results.details[f"result.{self._name}"]
        own = np.select(
            [result == "failed", result == "errored"], [Outcome.FAILED, Outcome.ERRORED], Outcome.PASSED
        )
        return np.where(results.judged, own, results.outcome)
