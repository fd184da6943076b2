"""Which of a run's failures to export."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from falsify.analysis.classify import Classifier
from falsify.analysis.distinct import distinct
from falsify.analysis.trials import Ledger
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.core.settings import Settings
from falsify.core.space import Space
from falsify.export.floor import best_fit, from_start
from falsify.export.rehearsal import SCREEN, Rehearsal, Take, Unfit
from falsify.export.scenario import Frame, positions
from falsify.export.settings import Request
from falsify.export.stage import Stage

LIKELY, MOST_ERRORS = 0.5, 30
POOL, ATTEMPTS = (600, 40), (60, 10)
"""The most failures that are screened, and that are tried in full: so many, and so many more for each wanted."""


class Round(NamedTuple):
    surely: bool
    """Whether a trial must fail by the stage's margin."""
    misses: int
    fair: bool
    """Whether a mode stops at its even share."""
    apart: bool
    """Whether a failure must be distinct from those chosen."""


ROUNDS = (
    *(Round(True, 0, True, True), Round(True, 0, False, True), Round(False, 0, True, True)),
    *(Round(False, 0, False, True), Round(True, 0, False, False), Round(False, 2, False, False)),
)


class Pair(NamedTuple):
    id: int
    mode: int
    type: str | None
    frame: Frame
    failure: Take
    control: Take | None


class Selection:
    def __init__(
        self, stage: Stage, request: Request, settings: Settings, run: Evaluations, space: Space, modes: Array
    ) -> None:
        """`modes` has a label for each of the run's rows."""
        self.stage, self.request, self.settings = stage, request, settings
        self._run, self._space, self._modes = run, space, modes
        self.chosen: list[Pair] = []
        self.skipped: dict[int, str] = {}
        self.errors: list[str] = []
        self._rehearsal = cache(self._rehearse)
        self._least = request.likelihood if request.likelihood is not None else LIKELY * request.likely

    def choose(self, candidates: Array) -> Iterator[Pair]:
        """From failures' ids, worst first. Those without a control come last, if they are needed."""
        wanted, lone = self.request.wanted, list[Pair]()
        order = self._screened(candidates) if self.request.likely else map(int, candidates)
        for _, row in zip(range(ATTEMPTS[0] + ATTEMPTS[1] * wanted), order, strict=False):
            try:
                pair = self._pair(row)
            except Unfit as reason:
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
            if len(self.chosen) == wanted or len(lone) > wanted + 5:
                break
        needed = wanted - len(self.chosen)
        self.skipped |= {pair.id: "no nearby scenario passes" for pair in lone[needed:]}
        self.chosen += lone[:needed]
        yield from lone[:needed]

    def _screened(self, candidates: Array) -> Iterator[int]:
        """The surest first. A candidate is simulated only when its turn comes."""
        pool, done = self._pool(candidates), set[int]()
        unit = dict(zip(pool, self._space.unit(self._run.ev[pool]), strict=True))
        share = -(-self.request.count // len(set(self._modes[pool])))
        for rule in (*ROUNDS, Round(False, round(SCREEN[-1] * (1 - self._least)), False, False)):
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
                    recurs = self._rehearsal(row).recurs(rule.surely, rule.misses)
                except Unfit as reason:
                    done.add(row)
                    self.skipped[row] = str(reason)
                    continue
                self.skipped[row] = "it does not recur reliably on the target"
                if recurs:
                    done.add(row)
                    yield row

    def _pool(self, candidates: Array) -> list[int]:
        """The modes take turns. Within each, the worst of every neighbourhood comes before its neighbours."""
        most, turns = POOL[0] + POOL[1] * self.request.count, list[tuple[int, int]]()
        for mode in np.unique(self._modes[candidates]):
            members = candidates[self._modes[candidates] == mode]
            members = members[:: -(-len(members) // (10 * most))]
            unit = self._space.unit(self._run.ev[members])
            unrepeated = np.sort(np.unique(unit, axis=0, return_index=True)[1])
            members, unit = members[unrepeated], unit[unrepeated]
            rest = np.setdiff1d(np.arange(len(members)), first := distinct(unit))
            turns += enumerate(members[np.append(first, rest)].tolist())
        return [row for _, row in sorted(turns, key=lambda turn: turn[0])[:most]]

    def _rehearse(self, row: int) -> Rehearsal:
        self._frame(ev := self.stage.carry(self._run.ev[[row]])[0])
        stall = "cause" in self._run.details and self._run.details["cause"][row] == "stall"
        seed = [self.settings.seed, row]
        return Rehearsal(self.stage, ev, self.settings.analysis, seed, self.errors.append, bool(stall))

    def _pair(self, row: int) -> Pair:
        rehearsal, request = self._rehearsal(row), self.request
        avoidable = rehearsal.avoidable()
        if request.likely and avoidable is False:
            raise Unfit("no driver was seen to avoid it")
        failure = rehearsal.failure(request.trials, self._least, bool(avoidable))
        frame = self._frame(rehearsal.ev, failure)
        if request.type and self._type(rehearsal.ev, failure) != request.type:
            raise Unfit(f"it is not {request.type} on the target")
        if control := rehearsal.control(failure, request.trials, partial(self._frame, rehearsal.ev, failure)):
            frame = self._frame(rehearsal.ev, failure, control)
        frame = frame or from_start(positions(failure.trajectory))
        return Pair(row, int(self._modes[row]), request.type, frame, failure, control)

    def _frame(self, ev: Array, *takes: Take) -> Frame | None:
        if not self.request.floor:
            return None
        points = [self.stage.footprint(ev), *(self.stage.swept(positions(take.trajectory)) for take in takes)]
        room, frame = best_fit(np.vstack(points), self.request.floor)
        if room < 1:
            raise Unfit("it does not fit on the floor")
        return frame

    def _type(self, ev: Array, failure: Take) -> str | None:
        seed, none = np.array([failure.expected.noise_seed]), np.zeros(1)
        table = Evaluations(none, ev[None], seed, none, none, none, none)
        config = self.settings.analysis.model_copy(update={"trials": self.request.trials})
        ledger = Ledger(10**9, self.stage.threshold, lambda _: None)
        found = Classifier(self.stage, config, ledger, np.random.default_rng(seed)).classify(table, 0)
        self.errors += [ledger.first_error] * ledger.errors
        return found.get("type")
