"""Causes as sentences and as the entries of explain.json."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from falsify.analysis.examples import place_of
from falsify.analysis.explanation.bisection import Condition
from falsify.analysis.explanation.causes import CauseSearch
from falsify.analysis.explanation.design import THERE, Design
from falsify.analysis.explanation.experiments import readings
from falsify.analysis.explanation.isolation import Cause
from falsify.core.arrays import Array
from falsify.core.problem import COST
from falsify.ev.composite import inputs_of
from falsify.ev.disturbances import Disturbance
from falsify.ev.factors import Factor

MOST_LISTED = 8
"""Of the clauses in a sentence."""


def figures(search: CauseSearch) -> dict[str, Any]:
    """A failure is explained once each requirement that it breaks has a cause for it."""
    design, known, budget = search.design, search.known, search.simulations.budget
    stored = readings(design.problem.system, known)
    unexplained, unexamined = set[int](), set[int]()
    for inquiry in search.inquiries:
        left = set(np.flatnonzero(stored[inquiry.name].broken).tolist())
        left = left.difference(*(cause.ids for cause in inquiry.causes))
        unexplained |= left
        unexamined |= left - inquiry.examined
    return {
        "causes": [_entry(number, cause, search) for number, cause in enumerate(search.causes)],
        "failures": int(known.failed.sum()),
        "failures_by_requirement": {x.name: int(stored[x.name].broken.sum()) for x in search.inquiries},
        "unexplained": len(unexplained),
        "unexamined": len(unexamined),
        "not_repeated": len(set[int]().union(*(inquiry.not_repeated for inquiry in search.inquiries))),
        "nominal": design.scenario(design.nominal),
        "nominal_does_not_pass": [inquiry.name for inquiry in search.inquiries if not inquiry.nominal_passes],
        "simulations": budget.spent,
        "errors": budget.errors,
        "error": budget.first_error,
    }


def _entry(number: int, cause: Cause, search: CauseSearch) -> dict[str, Any]:
    design, point, system = search.design, cause.example.point, search.design.problem.system
    place = place_of(system, search.simulations.evaluation(cause.example))
    return {
        "id": number,
        "requirement": cause.requirement,
        "needs": cause.inputs,
        "sentence": sentence(cause, design, place if inputs_of(system.space) else ""),
        "minimal": design.scenario(point),
        "least": cause.least,
        "noise_seed": cause.example.seed,
        "margin": float(search.simulations.reading(cause.example, cause.requirement)[2]),
        "conditions": [_condition(condition, point, cause.baseline) for condition in cause.conditions],
        "adds_up": _contributors(cause, design),
        "untested": list(dict.fromkeys(condition.factor.name for condition in cause.untested)),
        "likelihood": cause.likelihood and cause.likelihood.figures(),
        "failures": len(cause.ids),
        "ids": sorted(cause.ids),
        "found_in": cause.found_in,
        "simulations": cause.simulations,
    } | {key: value for key, value in (("place", place), ("mildest", _mildest(cause, search))) if value}


def _mildest(cause: Cause, search: CauseSearch) -> dict[str, Any] | None:
    """The run's failure with least of the foremost disturbance, if that is less than the cause states.

    Other inputs, another place or an unlucky seed may make up for the rest.
    """
    design, ids = search.design, sorted(cause.ids)
    moved = design.distances(cause.example.point, cause.baseline)
    graded = [x for x in cause.conditions if isinstance(x.factor.variable, Disturbance) and x.ordered]
    if not (columns := [x.columns[0] for x in graded if not x.factor.spans]):
        return None
    column = max(columns, key=lambda column: abs(moved[column]))
    points, factor = design.encode(search.known[np.array(ids)]), design.factors[design.owner[column]]
    shares = design.distances(points, cause.baseline)[:, column] / moved[column]
    if not 0 < shares[row := int(np.where(shares > 0, shares, np.inf).argmin())] < 1:
        return None
    place = place_of(design.problem.system, search.known[ids[row] : ids[row] + 1])
    value, unit = factor.value(points[row, column]), factor.variable.unit.strip()
    return {"id": ids[row], "input": factor.name, "value": value, "unit": unit, "place": place}


def _condition(condition: Condition, point: Array, baseline: Array) -> dict[str, Any]:
    """The `value` of a shaped signal is its peak."""
    factor, columns = condition.factor, condition.columns
    peak = columns[np.abs(point - baseline)[columns].argmax()]
    return {
        "input": factor.name,
        "relation": condition.relation,
        "value": factor.value(point[peak]),
        "until": None if condition.until is None else factor.value(condition.until),
        "nominal": factor.value(baseline[peak]),
        "time": _time(condition, point),
    }


def _time(condition: Condition, point: Array) -> list[float] | None:
    factor = condition.factor
    if not factor.spans:
        return None
    spans = factor.spans(point)[np.isin(factor.columns, condition.columns)]
    return [float(spans[0, 0]), float(spans[-1, 1])]


def sentence(cause: Cause, design: Design, place: str = "") -> str:
    parts = [place and f"at {place}", _of_obstacles(cause, design), _of_inputs(cause, design)]
    text = ", ".join(filter(None, parts))
    subject, verb = (
        ("The system", "fail") if cause.requirement == COST else (f"`{cause.requirement}`", "break")
    )
    claim = f"{subject} {verb}s"
    if (likelihood := cause.likelihood) and likelihood.trials:
        if not cause.conditions and likelihood.failures < likelihood.trials:
            text = f"by chance, {text}"
        if likelihood.failures:
            text += f"; {likelihood.failures / likelihood.trials:.0%} of {likelihood.trials} fresh seeds"
        else:
            claim = f"{subject} can {verb}"
            text += f"; with seed {cause.example.seed}, but with none of {likelihood.trials} fresh seeds"
    if not cause.variants:
        return f"{claim} {text}."
    mixed = _listed([f"{way} {name}" for name, way in _contributors(cause, design).items()], "inputs")
    return f"{claim} {text}. Effects add up, so other mixes of {mixed} do it too."


def _contributors(cause: Cause, design: Design) -> dict[str, str]:
    """For each number in a cause's mixes, the sides of nominal on which it adds to the effect."""
    ways: dict[str, str] = {}
    for name in (name for mix in cause.mixes for name in mix.inputs if cause.variants):
        if design.by_name[name].variable.choices is None:
            sides = (
                word for side, word in ((1, "higher"), (-1, "lower")) if (name, side) in cause.contributors
            )
            ways[name] = " or ".join(sides)
    return ways


def _of_inputs(cause: Cause, design: Design) -> str:
    """Whatever is not nominal in the example is stated, though it may only belong to the baseline."""
    if design.only_obstacles:
        return ""
    point, stated = cause.example.point, design.owner < design.obstacles
    for condition in cause.conditions + cause.untested:
        stated[condition.columns] = point[condition.columns] != cause.baseline[condition.columns]
    needs, others = (
        [_clause(x, point) for x in conditions if x.columns[0] >= design.obstacles]
        for conditions in (cause.conditions, cause.untested)
    )
    for factor in design.factors:
        rest = factor.columns[~stated[factor.columns]]
        if len(rest) and point[rest[0]] != design.nominal[rest[0]]:
            otherwise = "otherwise " * (len(rest) < len(factor.columns))
            others.append(f"{factor.name} is {otherwise}{_shown(factor, point[rest[0]])}")
            stated[rest] = True
    if not (needed := _listed(needs)) and not others:
        return "all else nominal" if design.centres(point) else "in the nominal scenario itself"
    parts = [needed and f"when {needed}", _listed(others) and f"while {_listed(others)}"]
    return ", ".join(filter(None, [*parts, "" if stated[design.owner >= 0].all() else "all else nominal"]))


def _of_obstacles(cause: Cause, design: Design) -> str:
    if not design.obstacles:
        return ""
    centres = design.centres(cause.example.point).values()
    places = _listed([f"({x:.2f}, {y:.2f})" for x, y in centres])
    if len(centres) < 2:
        alone = " alone" * design.only_obstacles
        return f"with one obstacle{alone}, at {places}" if centres else "without any obstacle"
    needed = sum(condition.columns[0] < design.obstacles for condition in cause.conditions)
    each = "" if cause.untested or needed < len(centres) else ", each of which is needed"
    return f"with {len(centres)} obstacles, at {places}{each}"


def _clause(condition: Condition, point: Array) -> str:
    factor, values = condition.factor, point[condition.columns]
    if factor.variable is THERE:
        return f"the {factor.name} is there"
    shown = partial(_shown, factor)
    if condition.relation == "shaped" and condition.ordered:
        text = f"varies between {values.min():.3g} and {values.max():.3g}{factor.variable.unit}"
    elif condition.relation == "shaped":
        text = f"switches to {_listed([shown(value) for value in np.unique(values)])}"
    elif condition.relation == "between" and condition.until is not None:
        text = "is between {} and {}".format(*map(shown, sorted((values[0], condition.until))))
    else:
        more = {"at least": " or more", "at most": " or less"}.get(condition.relation, "")
        text = f"is {shown(values[0])}{more}"
    if not (time := _time(condition, point)):
        return f"{factor.name} {text}"
    when = f"at {time[0]:.4g} s" if time[0] == time[1] else f"from {time[0]:.4g} to {time[1]:.4g} s"
    return f"{factor.name} {text} {when}"


def _shown(factor: Factor, stored: float) -> str:
    """A number that was rounded for the experiment has all its digits."""
    if not isinstance(value := factor.value(stored), float):
        return f"{value}{factor.variable.unit}"
    return (text if float(text := f"{value:z.10g}") == value else f"{value:z.6g}") + factor.variable.unit


def _listed(items: Sequence[str], where: str = "as in its example") -> str:
    if len(items) > MOST_LISTED:
        items = [*items[: MOST_LISTED - 1], f"{len(items) - MOST_LISTED + 1:,} more {where}"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
