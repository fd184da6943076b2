"""Which stage a run has on a target, and at what scale."""

from collections.abc import Callable
from functools import partial

import numpy as np

from falsify.cases.avoidance.system import Avoidance
from falsify.cases.following.export import LaneStage
from falsify.cases.racing import export as race_stage
from falsify.cases.racing.system import Race
from falsify.cases.tracking import export as path_stage
from falsify.cases.tracking.system import PathTracking
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.export.floor import best_fit
from falsify.export.settings import Request
from falsify.export.stage import Stage

SAMPLE, SPARE = 24, 1.1
"""The scale for a floor is set by so many failures, with this much room to spare."""


def build_stage(source: System, settings: Settings, target: str, request: Request, failures: Array) -> Stage:
    """`failures` are the EVs of the candidates, worst first."""
    build: Callable[[float], Stage]
    if isinstance(source, Race):
        natural, build = (
            race_stage.natural_scale(source, target),
            partial(race_stage.RaceStage, source, target),
        )
    elif isinstance(source, PathTracking):
        natural = path_stage.natural_scale(source, target)
        build = partial(path_stage.PathStage, source, settings, target)
    elif isinstance(source, Avoidance):
        natural = path_stage.natural_scale(source, target)
        build = partial(path_stage.PlanStage, source, settings, target)
    else:
        return LaneStage(settings)
    stage = build(request.scale or natural)
    if request.scale or not request.floor:
        return stage
    # The car stays as it is, so shrinking makes scenarios hopeless: where there is a choice, few need fit.
    failures = failures if request.likely else failures[: request.wanted]
    misfits = np.clip(1 - 8 * request.wanted / len(failures), 0, 0.75)
    sample = failures[:: -(-len(failures) // SAMPLE)]
    for _ in range(12):  # Nor does its run-up shrink, so one step is not enough.
        rooms = [best_fit(stage.footprint(ev), request.floor)[0] for ev in stage.carry(sample)]
        if (room := np.quantile(rooms, misfits)) >= SPARE:
            return stage
        stage = build(float(f"{0.98 * stage.scale * room / SPARE:.3g}"))
    raise InputError(
        f"floor={list(request.floor)} is too small for target={target}. Are both sides in metres?"
    )
