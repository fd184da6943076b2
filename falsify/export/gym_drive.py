"""One export, driven in the F1Tenth gym and scored. This runs the user's code, so it is a worker's job."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from falsify.closed_loop.disturbances import displaced
from falsify.core.errors import InputError
from falsify.execution.randomness import seeded
from falsify.execution.runtime import configure_jax
from falsify.execution.user_code import blaming
from falsify.execution.workers import SimulationError
from falsify.export import installed_gym
from falsify.export.driver import Driver
from falsify.export.exporter import exporter_of
from falsify.export.installed_gym import FIELD_OF_VIEW, STEP, Gym
from falsify.export.scenario import Scenario, Trajectory
from falsify.export.scoring import CRASH, RAMMED, UNFINISHED, Score, poses_of, rammed

OVERTIME, LONGEST = 1.5, 5
"""A car that is not past the scenario drives on for so many seconds at a time, up to so many durations."""
PARKED = 0.05
"""A car that stays below this speed for the last second of a race has not passed [m/s]."""


class Task(NamedTuple):
    folder: Path
    controller: Any


class Drive(NamedTuple):
    log: Trajectory
    score: Score
    crashed: bool
    """By the gym's own test."""


@dataclass
class GymJob:
    package: str
    first: Task
    seed: int
    dt: float | None

    def start(self) -> None:
        """Refuses a gym or a controller that cannot be loaded."""
        configure_jax()
        installed_gym.load(self.package)
        with blaming("Cannot build the controller:"):
            seeded(self.seed, self._driver, self.first).close()

    def __call__(self, task: Task) -> Drive:
        return seeded(self.seed, self._drive, task)

    def _driver(self, task: Task) -> Driver:
        driver = Driver(task.folder, self.seed, controller=task.controller, dt=self.dt)
        if np.abs(driver.scan_angles).max(initial=0) > FIELD_OF_VIEW / 2 + 1e-6:
            raise InputError(
                f"The gym's lidar sees {FIELD_OF_VIEW} rad. Lower controller.field_of_view to that."
            )
        return driver

    def _drive(self, task: Task) -> Drive:
        with closing(self._driver(task)) as driver:
            export, scenario = driver.export, driver.scenario
            gym = Gym(self.package, task.folder.absolute(), scenario, self.seed)
            rows, until, late = [gym.state[:4]], scenario.duration, False
            while True:
                while not gym.crashed(0) and (time := (len(rows) - 1) * STEP) < until - 1e-9:
                    _step(gym, driver, time, getattr(task.controller, "range", None))
                    rows.append(gym.state[:4])
                log = _log(rows, gym.crashed(0))
                judged = exporter_of(scenario.system).score(scenario, export.track, log)
                # One that got there late may still leave the track after its last swerve.
                was_late, late = late, judged.cause == UNFINISHED
                if gym.crashed(0) or not (late or was_late) or until >= LONGEST * scenario.duration:
                    judged = _with_crash(_with_standstill(judged, scenario, log), gym, scenario, log)
                    return Drive(log, judged, gym.crashed(0))
                until += OVERTIME


def _with_standstill(judged: Score, scenario: Scenario, log: Trajectory) -> Score:
    """A lab's log may end with the car stopped by hand, but here only the controller can have stopped it."""
    parked = scenario.on_track and np.abs(log["speed"][-round(1 / STEP) :]).max() < PARKED
    if parked and (judged.outcome == "passed" or judged.cause == UNFINISHED):
        return judged._replace(outcome="undecided", cause="the car stands still")
    return judged


def _with_crash(judged: Score, gym: Gym, scenario: Scenario, log: Trajectory) -> Score:
    """The gym's own test of contact counts too, but not against an opponent that is to blame, or that has finished."""
    if not gym.crashed(0) or judged.outcome == "failed" or judged.cause == RAMMED:
        return judged
    time = float(log["time"][-1])
    if scenario.opponent and gym.crashed(1):
        if time > scenario.duration:
            return judged
        if rammed(scenario, time, poses_of(log, log["time"][-1:])[0]):
            return Score("undecided", judged.cost, RAMMED, time, time)
    return Score("failed", judged.cost, CRASH, time, time)


def _step(gym: Gym, driver: Driver, time: float, reach: float | None) -> None:
    scenario, state = driver.scenario, gym.state
    scan = np.minimum(gym.scan(driver.scan_angles), reach or np.inf) if len(driver.scan_angles) else None
    command = driver.step(time, *state, scan=scan)  # type: ignore[misc]
    due = {
        name: x(time)
        for name, x in scenario.disturbances.items()
        if x.at and abs(time + STEP - x.at) < STEP / 2
    }
    if due:
        gym.place(0, np.asarray(displaced(jnp.array(state[:4]), due)))  # type: ignore[arg-type]
    if scenario.opponent:
        gym.place(1, np.append(scenario.opponent_poses(np.array([time + STEP]))[0], 0))
    gym.step(command.steer, command.speed, driver.friction(time, *state[:2]))
    if not np.isfinite(gym.state).all():
        raise SimulationError(f"After {time:.2f} s the state of the gym's car is not a finite number.")


def _log(rows: list[list[float]], crashed: bool) -> Trajectory:
    """At a crash the gym sets the heading and the speed to 0, so the last row has those of the one before."""
    table = np.array(rows * 2 if len(rows) == 1 else rows)
    if crashed:
        table[-1, 2:] = table[-2, 2:]
    x, y, heading, speed = table.T
    return {"time": STEP * np.arange(len(x)), "x": x, "y": y, "heading": np.unwrap(heading), "speed": speed}
