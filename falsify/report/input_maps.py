"""Maps of passes and failures over the inputs that matter.

Experiments choose those inputs, through what the causes need and what the envelope limits. Where a search crowded never
does, since a search crowds in inputs that nothing reads as well.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from falsify.analysis.examples import Located
from falsify.analysis.explanation.causes import CauseSearch
from falsify.analysis.explanation.envelope.limits import Rule, Side, measure
from falsify.analysis.explanation.experiments import readings
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.problem import COST
from falsify.core.system import System
from falsify.ev.composite import each_input, inputs_of
from falsify.report import pictures
from falsify.report.illustration import Captioned
from falsify.report.pictures import FAILED, GREEN, INK, PASSED, PURPLE

MOST_MAPS = 4
FAINT = 0.15
PLACE = "place on the lap [m]"
SKEWED = 20
"""If the worst margin is so many times the best, a linear scale would flatten all the passes."""
JITTER = 0.18
"""Whole numbers and choices are spread by up to this much, or their points would hide each other."""
MOST_LEVELS = 12
"""Of an input that is spread so, and gets a tick for each value."""


class Column(NamedTuple):
    """An input, or one number of a signal, in the scenarios that a map shows."""

    label: str
    values: Array
    examples: Mapping[int, Any]
    """Its value in the smallest example of each cause that needs it, by the cause's number."""


def draw(
    system: System, evaluations: Evaluations, search: CauseSearch | None = None, rule: Rule | None = None
) -> list[Captioned]:
    """Without causes, there is a map only if the system has no more than two inputs to choose from."""
    if not evaluations.judged.any():
        return []
    errored = pictures.thinned(evaluations.outcome == Outcome.ERRORED, pictures.MOST_POINTS)
    sample = evaluations[np.concatenate([pictures.shown(evaluations), errored])]
    causes = search.causes if search else []
    columns, needs = _needed(search, sample) if search and causes else ({}, [])
    limited = _limited(rule, sample) if rule else {}
    first = list(columns or limited or (columns := _all_if_few(system, sample)))[:2]
    plans: dict[tuple[str, ...], str | None] = {tuple(first): None} if first else {}
    if inputs_of(system.space) and isinstance(system, Located):  # Each input against the place comes first.
        columns[PLACE] = Column(PLACE, sample.details["station"], {})
        placed: list[tuple[str, ...]] = [(PLACE, label) for label in first] or [(PLACE,)]
        plans = dict.fromkeys(placed) | (plans if first[1:] else {})
    for labels, requirement in [
        *zip(needs, (x.requirement for x in causes), strict=True),
        (list(limited), None),
    ]:
        if labels and not any(set(labels[:2]) <= set(plan) for plan in plans):
            plans[tuple(labels[:2])] = requirement
    kept = [
        plan for plan, requirement in plans.items() if requirement is None
    ]  # The envelope's is never cut.
    kept += [plan for plan in plans if plan not in kept][: MOST_MAPS - len(kept)]
    columns = limited | columns
    return [_Map(system, sample, [columns[x] for x in plan], plans[plan], rule).drawn() for plan in kept]


def _needed(search: CauseSearch, sample: Evaluations) -> tuple[dict[str, Column], list[list[str]]]:
    """The columns by label, with those of the foremost cause first, and the labels that each cause needs."""
    points, columns, needs = search.design.encode(sample), dict[str, Column](), []
    for number, cause in enumerate(search.causes):
        labels: list[str] = []
        graded = [x for x in cause.conditions if x.factor.name not in search.design.presences]
        for condition in {x.factor.name: x for x in reversed(graded)}.values():
            factor, label = condition.factor, condition.factor.name
            both = np.vstack([points, cause.example.point])[:, condition.columns]
            values = factor.variable.values(both)
            if factor.spans:
                spans = factor.spans(cause.example.point)[np.isin(factor.columns, condition.columns)]
                start, end = spans[0, 0], spans[-1, 1]
                label += f" at {start:.4g} s" if start == end else f" from {start:.4g} to {end:.4g} s"
            if len(condition.columns) > 1 and condition.ordered:
                label, values = f"mean {label}", values.mean(axis=1, keepdims=True)
            elif len(condition.columns) > 1:
                label = f"first {label}"
            if not _varies(values[:-1, 0]):
                continue
            known = columns[label].examples if label in columns else {}
            columns[label] = Column(label, values[:-1, 0], {**known, number: values[-1, 0]})
            labels.insert(0, label)
        needs.append(labels)
    return {label: columns[label] for labels in needs for label in labels}, needs


def _varies(values: Array) -> bool:
    """An axis for what the run never varied would show nothing."""
    return bool(np.any(values != values[0]))


def _label(side: Side) -> str:
    ends = {"low": "lowest", "high": "highest", "choice": "any"}
    return f"{ends[side.kind]} {side.name}" if side.signal else side.name


def _limited(rule: Rule, sample: Evaluations) -> dict[str, Column]:
    """A rule on a signal limits its extreme, so that is its column."""
    columns = {}
    for side, values in zip(rule.sides, measure(rule.space, rule.sides, sample.ev).T, strict=True):
        if side.kind != "choice":
            columns[_label(side)] = Column(_label(side), side.sign * values, {})
        elif side.variable and not side.signal:
            columns[side.name] = Column(side.name, side.variable.values(sample.ev[:, side.columns])[:, 0], {})
    return {label: column for label, column in columns.items() if _varies(column.values)}


def _all_if_few(system: System, sample: Evaluations) -> dict[str, Column]:
    table = inputs.table(sample.ev) if (inputs := inputs_of(system.space)) else {}
    names = [
        name for name in table if name not in {x.name for x, _ in each_input(system.space) if x.is_place}
    ]
    varied = {name: Column(name, x, {}) for name in names if _varies(x := table[name])}
    return varied if len(varied) <= 2 else {}


class _Map:
    """Over two columns, or of the margin against one. It is of one requirement, or else of them all."""

    def __init__(
        self,
        system: System,
        sample: Evaluations,
        columns: Sequence[Column],
        requirement: str | None,
        rule: Rule | None,
    ) -> None:
        self._sample, self._columns, self._rule = sample, columns, rule
        self._units = {item.name: item.variable.unit.strip() for item, _ in each_input(system.space)}
        sides, labels = rule.sides if rule else (), [column.label for column in columns]
        self._hidden = [side for side in sides if _label(side) not in labels]
        self._shows_rule = len(self._hidden) < len(sides)
        by_name = readings(system, sample)
        own = by_name.get(requirement or "") if len(by_name) > 1 else None
        self._requirement = requirement if own and requirement != COST else None
        self._broken = own.broken if own else sample.failed
        self._margin = own.margin if own else system.threshold - sample.cost

    def drawn(self) -> Captioned:
        labels = [column.label for column in self._columns]
        margin = f"margin of {self._requirement}" if self._requirement else "margin"
        figure = Figure(figsize=(5.4, 4.2), layout="constrained")
        titles = [f"{x} [{unit}]" if (unit := self._units.get(x)) else x for x in labels]
        pictures.finish(axes := figure.add_subplot(), titles[0], (*titles, margin)[1])
        rng = np.random.default_rng(0)
        placed = list(map(partial(_place, rng=rng), (axes.xaxis, axes.yaxis), self._columns))
        x, y = placed[0][0], placed[1][0] if len(placed) > 1 else self._margin
        self._scatter(axes, x, y)
        name = self._requirement
        if len(placed) == 1:
            axes.axhline(0, color=INK, linewidth=0.8, linestyle="--")
            if 0 < SKEWED * (best := np.nanmax(y, initial=0)) < -np.nanmin(y, initial=0):
                axes.set_yscale("symlog", linthresh=best)
            caption = f"The {margin} against {labels[0]}. Below zero it fails."
        else:
            caption = f"Passes and failures{f' of {name}' if name else ''} over {labels[0]} and {labels[1]}."
        locate = [where for _, where in placed]
        caption += self._mark_examples(axes, locate) + self._shade_rule(axes, locate)
        pictures.legend(axes)
        return Captioned(pictures.data_url(figure), caption)

    def _scatter(self, axes: Axes, x: Array, y: Array) -> None:
        """What is faint lies beyond a limit that this map does not show, so that all else on green is inside."""
        sample, faint = self._sample, np.zeros(len(x), dtype=bool)
        if self._rule and self._shows_rule:
            hidden = [side in self._hidden for side in self._rule.sides]
            faint |= self._rule.beyond(sample.ev)[:, hidden].any(axis=1)
        for marked, colour, label in (
            (sample.outcome == Outcome.PASSED, PASSED, "passed"),
            (sample.failed & ~self._broken, PURPLE, "failed otherwise"),
            (self._broken, FAILED, "failed"),
            ((sample.outcome == Outcome.ERRORED) & np.isfinite(y), INK, "errored"),
        ):
            for rows, alpha, entry in ((marked & faint, FAINT, None), (marked & ~faint, 1.0, label)):
                if rows.any():
                    axes.scatter(x[rows], y[rows], s=12, color=colour, linewidths=0, alpha=alpha, label=entry)

    def _mark_examples(self, axes: Axes, locate: Sequence[Callable[[Any], float]]) -> str:
        """A cause that needs only one of the inputs is a line."""
        numbers = sorted({number for column in self._columns for number in column.examples})
        for number in numbers:
            at = [
                where(column.examples[number]) if number in column.examples else None
                for where, column in zip(locate, self._columns, strict=True)
            ]
            x, y = (*at, None)[:2]
            if x is not None and y is not None:
                axes.plot(x, y, "*", color=INK, markeredgecolor="white", markersize=15)
            elif x is not None:
                axes.axvline(x, color=INK, linewidth=1, linestyle=":")
            elif y is not None:
                axes.axhline(y, color=INK, linewidth=1, linestyle=":")
            systems: Any = tuple("axes fraction" if value is None else "data" for value in (x, y))
            point: Any = tuple(0.9 if value is None else value for value in (x, y))
            box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
            axes.annotate(f"cause {number}", point, (6, 6), systems, "offset points", fontsize=9, bbox=box)
        return " Marks show where each cause's smallest example lies." if numbers else ""

    def _shade_rule(self, axes: Axes, locate: Sequence[Callable[[Any], float]]) -> str:
        if not (rule := self._rule) or not self._shows_rule:
            return ""
        frame = [axes.get_xlim(), axes.get_ylim()]
        spans = [[span] for span in frame]
        for place, (column, where) in enumerate(zip(self._columns, locate, strict=True)):
            spans[place] = _inside(rule, column, where, frame[place])
        style: dict[str, Any] = {
            "facecolor": (GREEN, 0.15),
            "edgecolor": GREEN,
            "linewidth": 1.5,
            "zorder": 0.5,
        }
        boxes = [Rectangle((a, c), b - a, d - c, **style) for a, b in spans[0] for c, d in spans[1]]
        for box in boxes:
            axes.add_patch(box).set_label("envelope" if box is boxes[0] else "")
        axes.set(xlim=frame[0], ylim=frame[1])
        others = ", ".join(dict.fromkeys(side.name for side in self._hidden))
        return " Green is the envelope." + f" Faint points lie beyond its limits on {others}." * bool(others)


def _place(axis: Axis, column: Column, rng: np.random.Generator) -> tuple[Array, Callable[[Any], float]]:
    """Where its values lie along an axis, and a function that says so of any other."""
    spread = rng.uniform(-JITTER, JITTER, len(column.values))
    if column.values.dtype.kind not in "UOb":
        if _is_whole(column):
            axis.set_ticks(np.unique(column.values))
        return column.values + spread * _is_whole(column), float
    values = [str(value) for value in (*column.values, *column.examples.values())]
    places = dict(zip(values, pictures.along(axis, np.array(values)).tolist(), strict=True))
    return np.array([places[x] for x in values[: len(spread)]]) + spread, lambda x: places.get(str(x), np.nan)


def _is_whole(column: Column) -> bool:
    return not np.any(column.values % 1) and np.ptp(column.values) < MOST_LEVELS


def _inside(
    rule: Rule, column: Column, where: Callable[[Any], float], frame: tuple[float, float]
) -> list[tuple[float, float]]:
    """The stretches of an axis that the rule allows."""
    if choices := rule.choices().get(column.label):
        return [(at - 0.5, at + 0.5) for at in map(where, choices) if np.isfinite(at)]
    ends = list(frame)
    for side, limit in zip(rule.sides, rule.limits, strict=True):
        if _label(side) == column.label and side.kind != "choice":
            ends[side.kind == "high"] = side.sign * (limit + (2 * JITTER if _is_whole(column) else 0))
    return [(ends[0], ends[1])]
