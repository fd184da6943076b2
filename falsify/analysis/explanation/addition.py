"""Whether two causes are one effect to which their inputs add, as speed, delay and grip do to a braking distance."""

import numpy as np

from falsify.analysis.explanation.experiments import Experiment, Probe, together
from falsify.analysis.explanation.isolation import Cause
from falsify.analysis.explanation.reduction import Oracle
from falsify.core.arrays import Array

OWN, SHARED = 0.75, 0.5
"""A mix has this share of the disturbances that only one cause needs, and lies this far between the two in the rest.
It has more than half of each, so that it also fails where effects add as squares do."""
NESTED_OWN, NESTED_SHARED = 0.5, 0.25
"""The same, where one cause needs all the other's inputs. This mix is near the simpler cause, since the other's own
inputs may add up and still have no bearing on that one."""


def comparable(one: Cause, other: Cause, categorical: Array) -> bool:
    """Whether there are scenarios between their smallest examples, which differ in the inputs that they need."""
    first, second = (x.example.point - x.baseline for x in (one, other))
    return bool(
        all(x.least and x.needs and not x.untested for x in (one, other))
        and one.needs != other.needs
        and np.array_equal(one.baseline, other.baseline)
        and np.array_equal(first[categorical], second[categorical])
        and (first * second >= 0).all()
    )


def add_up(one: Cause, other: Cause, probe: Probe, oracle: Oracle) -> Experiment[bool]:
    """Whether a mix with too little of either fails, and needs the inputs of both. Separate defects cannot do that."""
    design, baseline = probe.simulations.design, one.baseline
    first, second = (x.example.point - baseline for x in sorted((one, other), key=lambda x: len(x.needs)))
    only = [
        (moved != 0) & ~np.isin(design.owner, design.owner[rest != 0])
        for moved, rest in ((first, second), (second, first))
    ]
    own, shared = (OWN, SHARED) if only[0].any() else (NESTED_OWN, NESTED_SHARED)
    moved = np.where(only[0] | only[1], own * (first + second), first + shared * (second - first))
    mix = baseline + np.where(design.whole, np.trunc(moved), moved)
    if not only[1].any() or not (yield from probe.read([mix], one.example.seed)).broken[0]:
        return False
    answers = yield from together(oracle(mix, np.where(x, baseline, mix)) for x in only if x.any())
    return all(answer.same is False for answer in answers)
