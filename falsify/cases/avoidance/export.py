"""`system=sqp` on the target: a car follows the controller's plan."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline

from falsify.cases.avoidance.system import Avoidance
from falsify.cases.tracking.export import FloorSystem, PathExporter, natural_scale
from falsify.cases.tracking.settings import LqrConfig
from falsify.closed_loop.world import FAR
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.settings import Settings
from falsify.ev.static import Obstacles
from falsify.export.system import Alternatives, changed, moved_obstacles
from falsify.vehicles.single_track import VEHICLES

FOLLOWER = LqrConfig(lateral_weight=10, heading_weight=3, lag_weight=100, speed_weight=10)
"""Stiff enough to keep within half a car's width of the plan."""
FOLLOWER_STEP = 0.05
LEAST_RADIUS = 0.05
"""Of an obstacle that can be set up [m]."""


class PlanOnTarget(FloorSystem):
    """The run's controller plans for its unicycle, and an LQR drives the car along that plan.

    The planner keeps a point out of discs. The obstacles to place are smaller by the car's width: half of it
    for the body, and half for the error of following.
    """

    space: Obstacles
    outputs = ("cost", "guide", "collided")

    def __init__(self, source: Avoidance, settings: Settings, vehicle: str, scale: float | None) -> None:
        config, self._source = settings.system, source
        # The unicycle's turning radius is the one that it has at the reference's speed.
        step = np.linalg.norm(source.reference[1] - source.reference[0])
        self.scale = scale = scale or natural_scale(step / (config.dt * config.control_limit), vehicle)
        self.stochastic, self.radius = source.stochastic, scale * source.radius - VEHICLES[vehicle].width
        if self.radius < LEAST_RADIUS:
            raise InputError(
                f"At a scale of {scale:.3g} the plans pass {scale * source.radius:.2f} m from the obstacles' "
                "centres, which leaves no room for the car. Use a larger floor or scale."
            )
        self.space = Obstacles(
            scale * source.space.low, scale * source.space.high, source.region, self.radius
        )
        stride = math.ceil(config.dt / FOLLOWER_STEP - 1e-9)
        settings = changed(settings, system={"threshold": scale**2 * source.threshold})
        speed = scale * np.pi * config.radius / (config.steps * config.dt)
        settings = settings.model_copy(update={"controller": FOLLOWER})
        super().__init__(settings, vehicle, config.dt / stride, config.steps * stride, speed, stride)

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        source = self._source
        task = source.context(ev / self.scale, variation)
        planned = source.run(source.scenarios(task, np.zeros(len(ev))), ("position", *source.outputs))
        plans, points = self.scale * np.nan_to_num(planned["position"]), len(source.reference)
        fine = np.linspace(0, points - 1, (points - 1) * self.world.stride + 1)
        context = self._from_rest(
            CubicSpline(np.arange(points), plans, axis=1)(fine),
            np.broadcast_to(self.scale * source.reference, plans.shape),
            np.where(task["present"][..., None], ev, FAR),
        )
        return context | {f"plan_{key}": planned[key] for key in ("cost", "collided", "unconverged")}

    def conclude(
        self, results: Results, context: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> Results:
        """A failure of the follower alone says nothing about the planner."""
        ours = (results.cost > self.threshold) & (context["plan_cost"] <= self._source.threshold)
        ours |= outputs["collided"] & ~context["plan_collided"]
        cost = np.where(np.isfinite(context["plan_cost"]), results.cost, np.nan)
        return replace(results, cost=cost, unconverged=context["plan_unconverged"] | ours)

    def alternatives(self, ev: Array, trouble: Array) -> Alternatives:
        ahead = ev[:, ::-1] * [-1, 1] / np.maximum(np.linalg.norm(ev, axis=1, keepdims=True), 1e-9)
        return moved_obstacles(ev, self.scale * self._source.radius, trouble, ahead)


class PlanExporter(PathExporter):
    system = PlanOnTarget
    sheet = "cases/avoidance/sheet.html"


EXPORTER = PlanExporter()
