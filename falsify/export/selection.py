"""Which of a run's failures to export."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from falsify.analysis.classify import Classifier
from falsify.analysis.distinct import distinct
from falsify.analysis.trials import TrialBudget
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.settings import Settings
from falsify.core.space import Space
from falsify.export.candidate import TRIALS, Candidate, Prediction, Rejected
from falsify.export.floor import best_fit, from_start
from falsify.export.scenario import Export, Frame, Scenario, positions
from falsify.export.settings import Request
from falsify.export.system import TargetSystem

LIKELY = 0.5
"""The least share of noisy trials that fail, under select=likely."""
MOST_ERRORS = 30
"""After so many simulations that erred, the controller is taken not to run on the target."""
POOL, ATTEMPTS = (600, 40), (60, 10)
"""The most failures that are screened, and that are tried in full: so many, and so many more for each wanted."""
SPARE_LONE = 5
"""With this many more failures that lack a control than are wanted, the search for others ends."""


class Round(NamedTuple):
    surely: bool
    """Whether a trial must fail by the system's margin."""
    misses: float
    """The share of the trials that need not."""
    fair: bool
    """Whether a mode stops at its even share."""
    apart: bool
    """Whether a failure must be distinct from those chosen."""


ROUNDS = (
    Round(surely=True, misses=0, fair=True, apart=True),
    Round(surely=True, misses=0, fair=False, apart=True),
    Round(surely=False, misses=0, fair=True, apart=True),
    Round(surely=False, misses=0, fair=False, apart=True),
    Round(surely=True, misses=0, fair=False, apart=False),
    Round(surely=False, misses=1 / 8, fair=False, apart=False),
)


class Pair(NamedTuple):
    id: int
    mode: int
    frame: Frame
    failure: Prediction
    control: Prediction | None


class Selection:
    def __init__(
        self,
        system: TargetSystem,
        request: Request,
        settings: Settings,
        run: Evaluations,
        space: Space,
        modes: Array,
    ) -> None:
        """`modes` has a label for each of the run's rows."""
        self.system, self.request, self.settings = system, request, settings
        self._run, self._space, self._modes = run, space, modes
        self.chosen: list[Pair] = []
        self.skipped: dict[int, str] = {}
        self.errors: list[str] = []
        self._candidate = cache(self._new_candidate)
        default = LIKELY if request.likely else 0.0
        self._least = request.likelihood if request.likelihood is not None else default

    def choose(self, ids: Array) -> Iterator[Pair]:
        """From failures' ids, worst first. Those without a control come last, if they are needed."""
        wanted, lone = self.request.wanted, list[Pair]()
        order = self._screened(ids) if self.request.likely else map(int, ids)
        for row in islice(order, ATTEMPTS[0] + ATTEMPTS[1] * wanted):
            try:
                pair = self._pair(row)
            except Rejected as reason:
                self.skipped[row] = str(reason)
                if len(self.errors) >= MOST_ERRORS:
                    break
                continue
            self.skipped.pop(row, None)
            if pair.control is None and self.request.likely:
                lone.append(pair)
            else:
                self.chosen.append(pair)
                yield pair
            if len(self.chosen) == wanted or len(lone) > wanted + SPARE_LONE:
                break
        needed = wanted - len(self.chosen)
        self.skipped |= {pair.id: "no nearby scenario passes" for pair in lone[needed:]}
        for pair in lone[:needed]:
            self.chosen.append(pair)
            yield pair

    def exports(self, pair: Pair, location: Path, **header: Any) -> Iterator[Export]:
        """Of a chosen pair. `header` is what scenario.json says of the run and the target."""
        system, (row, mode, frame, failure, control) = self.system, pair
        shared = header | {"id": row, "mode": mode, "type": self.request.type, "frame": frame}
        shared |= {"source_cost": self._run.cost[row], "control": control is not None}
        for role, prediction in (("failure", failure), ("control", control)):
            if prediction:
                layout, driven, expected, change = prediction
                own = {"role": role, "expected": expected, "change": change}
                scenario = Scenario.model_validate(dict(layout) | shared | own)
                yield Export(scenario, driven, system.track, location / scenario.name, system.course)

    def _screened(self, ids: Array) -> Iterator[int]:
        """The surest first. A candidate is simulated only when its turn comes."""
        pool, done = self._pool(ids), set[int]()
        unit = dict(zip(pool, self._space.unit(self._run.ev[pool]), strict=True))
        share = math.ceil(self.request.count / len(set(self._modes[pool])))
        for rule in (*ROUNDS, Round(False, 1 - self._least, False, False)):
            for row in pool:
                taken = Counter(pair.mode for pair in self.chosen)
                if row in done or (rule.fair and taken[self._modes[row]] >= share):
                    continue
                others = (np.array([unit[pair.id], unit[row]]) for pair in self.chosen)
                if rule.apart and any(len(distinct(both)) == 1 for both in others):
                    continue
                if len(self.errors) >= MOST_ERRORS:
                    return
                try:
                    recurs = self._candidate(row).recurs(rule.surely, rule.misses)
                except Rejected as reason:
                    done.add(row)
                    self.skipped[row] = str(reason)
                    continue
                self.skipped[row] = "it does not recur reliably on the target"
                if recurs:
                    done.add(row)
                    yield row

    def _pool(self, ids: Array) -> list[int]:
        """The modes take turns. Within each, the worst of every neighbourhood comes before its neighbours."""
        most, turns = POOL[0] + POOL[1] * self.request.count, list[tuple[int, int]]()
        for mode in np.unique(self._modes[ids]):
            members = ids[self._modes[ids] == mode]
            members = members[:: math.ceil(len(members) / (10 * most))]
            unit = self._space.unit(self._run.ev[members])
            unrepeated = np.sort(np.unique(unit, axis=0, return_index=True)[1])
            members, unit = members[unrepeated], unit[unrepeated]
            rest = np.setdiff1d(np.arange(len(members)), first := distinct(unit))
            turns += enumerate(members[np.append(first, rest)].tolist())
        return [row for _, row in sorted(turns, key=lambda turn: turn[0])[:most]]

    def _new_candidate(self, row: int) -> Candidate:
        failure = self._run[row : row + 1]
        self._frame(ev := self.system.to_target(failure.ev, failure.noise_seed)[0])
        seed, stall = [self.settings.seed, row], bool(failure.stalled[0])
        return Candidate(self.system, ev, self.settings.analysis, seed, stall, self.errors)

    def _pair(self, row: int) -> Pair:
        candidate, request = self._candidate(row), self.request
        avoidable = candidate.avoidable()
        if request.likely and avoidable is False:
            raise Rejected("no driver was seen to avoid it")
        failure = candidate.failure(request.trials, self._least, bool(avoidable))
        frame = self._frame(candidate.ev, failure)
        if request.type and self._type(candidate.ev, failure) != request.type:
            raise Rejected(f"it is not {request.type} on the target")
        if control := candidate.control(failure, request.trials, partial(self._frame, candidate.ev, failure)):
            frame = self._frame(candidate.ev, failure, control)
        frame = frame or from_start(positions(failure.trajectory))
        return Pair(row, int(self._modes[row]), frame, failure, control)

    def _frame(self, ev: Array, *drives: Prediction) -> Frame | None:
        """The floor's place, if there is a floor. A scenario that does not fit on it is rejected."""
        if not self.request.floor:
            return None
        swept = [self.system.swept(positions(drive.trajectory)) for drive in drives]
        room, frame = best_fit(np.vstack([self.system.footprint(ev), *swept]), self.request.floor)
        if room < 1:
            raise Rejected("it does not fit on the floor")
        return frame

    def _type(self, ev: Array, failure: Prediction) -> str | None:
        seed, none = np.array([failure.expected.noise_seed]), np.zeros(1)
        table = Evaluations(none, ev[None], seed, none, none, none, none)
        config = self.settings.analysis.model_copy(update={"trials": self.request.trials or TRIALS})
        trial_budget = TrialBudget(10**9, self.system.threshold, lambda _: None)
        found = Classifier(self.system, config, trial_budget, np.random.default_rng(seed)).classify(table, 0)
        self.errors += [trial_budget.first_error] * trial_budget.errors
        return found.get("type")
