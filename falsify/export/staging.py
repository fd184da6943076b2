"""Which stage a run has on a target, and at what scale."""

from functools import partial

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.problem import System
from falsify.core.settings import Settings
from falsify.export import path_stage, race_stage
from falsify.export.floor import best_fit
from falsify.export.lane_stage import LaneStage
from falsify.export.stage import Stage
from falsify.systems.lqr import PathTracking
from falsify.systems.mppi import Race
from falsify.systems.sqp import Avoidance

SAMPLE, SPARE = 24, 1.1
"""The scale is the one at which three quarters of so many failures fit the floor, with this much to spare."""


def build_stage(
    source: System,
    settings: Settings,
    target: str,
    scale: float | None,
    floor: tuple[float, float] | None,
    failures: Array,
) -> Stage:
    if isinstance(source, Race):
        natural = race_stage.natural_scale(source, target)
        build: partial[Stage] = partial(race_stage.RaceStage, source, target)
    elif isinstance(source, PathTracking):
        natural, build = (
            path_stage.natural_scale(source, target),
            partial(path_stage.PathStage, source, settings, target),
        )
    elif isinstance(source, Avoidance):
        natural, build = (
            path_stage.natural_scale(source, target),
            partial(path_stage.PlanStage, source, settings, target),
        )
    else:
        return LaneStage(settings)
    stage = build(scale or natural)
    if scale or not floor:
        return stage
    sample = failures[:: -(-len(failures) // SAMPLE)]
    for _ in range(12):  # The car and its run-up do not shrink with the rest, so one step is not enough.
        room = np.quantile([best_fit(stage.footprint(ev), floor)[0] for ev in stage.carry(sample)], 0.25)
        if room >= SPARE:
            return stage
        stage = build(float(f"{0.98 * stage.scale * room / SPARE:.3g}"))
    raise InputError(
        f"floor={list(floor)} is too small for target={target} at any scale. Are both sides in metres?"
    )
