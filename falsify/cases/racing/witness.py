"""The careful driver, which shows that a scenario can be survived."""

from collections.abc import Callable
from dataclasses import replace

from falsify.cases.racing import entry
from falsify.cases.racing.controllers import mppi
from falsify.cases.racing.world import Racing, RacingWorld
from falsify.closed_loop.disturbances import Disturbances
from falsify.closed_loop.rollout import roll_out
from falsify.closed_loop.settings import LidarConfig
from falsify.closed_loop.world import Loop, Monitor
from falsify.core.settings import Settings
from falsify.execution.compiled import Compiled


def driver(
    settings: Settings,
    setup: Racing,
    build_world: Callable[..., RacingWorld],
    disturbances_in: Callable[[RacingWorld], Disturbances | None],
    moving: bool,
) -> Compiled:
    """It drives at 60% of the race's speed for twice as long, or at 30% behind a `moving` obstacle."""
    system = settings.system
    dt = max(setup.dt, entry.USUAL_STEP * entry.for_the_gym(settings.controller))
    steps = round(system.steps * setup.dt / dt) * (1 if moving else 2)
    setup, blind = setup._replace(dt=dt), LidarConfig(name="none")
    world = build_world(system.model_copy(update={"dt": dt, "steps": steps}), setup, lidar=blind)
    slow = replace(setup.course, speed=(0.3 if moving else 0.6) * setup.course.speed)
    controller = mppi.careful(dt).build(setup._replace(course=slow))
    no_requirements = Monitor(threshold=0.0, signals=(), formulas=(), guided=True, dt=0.0)
    return Compiled(
        roll_out, Loop(world, controller, no_requirements, disturbances_in(world)), 1, settings.workers
    )
