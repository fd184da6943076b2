"""The run's controller, for driving an exported scenario in another simulator or on a car."""

import math
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from falsify.cases.following.setup import Following
from falsify.cases.following.system import LEAST_SEEN_GAP
from falsify.cases.racing.system import Race
from falsify.cases.tracking.export import bicycle_of
from falsify.cases.tracking.setup import Tracking
from falsify.closed_loop.custom import Custom
from falsify.core.interpolation import resolved
from falsify.core.options import option
from falsify.core.settings import Settings
from falsify.export.scenario import Export
from falsify.vehicles.single_track import STEER_LAG, VEHICLES

GYM_GAINS = (4.755, 19.02, 0.951)
"""The F1Tenth gym accelerates at so many times the error in speed [1/s]: speeding up, braking, and at rest."""


class Command(NamedTuple):
    steer: float
    """The front wheels' angle, positive to the left [rad]."""
    speed: float
    """The speed to ask the F1Tenth gym for, so that it accelerates at `accel` [m/s]."""
    accel: float


class Driver:
    """Call `step` at least every `scenario.dt` seconds. It runs the controller when that is due."""

    def __init__(self, folder: str | Path, seed: int = 0) -> None:
        export = Export.read(Path(folder))
        self.scenario = scenario = export.scenario
        self._car, self._track = VEHICLES[scenario.vehicle], export.track
        sections = {
            group: option(group, keys["name"])(**keys) for group, keys in resolved(scenario.settings).items()
        }
        self._limits = getattr(sections["system"], "accel", (-self._car.max_accel, self._car.max_accel))
        if export.track:
            settings = Settings.model_construct(workers=1, time_limit=None, **sections)
            race = Race(settings, export.track)
            controller, self._look = race.controller, _on_track(race, export)
        elif scenario.kind == "following":
            system = sections["system"]
            controller = sections["controller"].build(Following(system.dt, system.accel, system.delay))
        else:
            controller = sections["controller"].build(Tracking(scenario.dt, bicycle_of(self._car)))
        self._controller, self._path = controller, np.reshape(scenario.path, (-1, 3))[:, 1:]
        self._python = isinstance(controller, Custom) and not controller.compiled
        self.reset(seed)
        if not self._python:
            self.step(0.0, *scenario.start, 0.0)  # Compiles, so that the first real step is not late.
            self.reset(seed)

    def reset(self, seed: int = 0) -> None:
        """Begin again, with this seed for the controller's randomness."""
        self._call: Any = (
            partial(_call, self._controller.make()) if self._python else partial(_compiled, self._controller)
        )
        self._keys = np.random.default_rng(seed)
        self._done, self._wheel, self._action = -1, 0.0, np.zeros(2)
        self._last: tuple[float, complex, float] | None = None
        self._index: float | None = None

    def step(
        self,
        time: float,
        x: float,
        y: float,
        heading: float,
        speed: float,
        yaw_rate: float | None = None,
        scan: Any = None,
    ) -> Command:
        """From the seconds since the start, and the state of the car's centre in the map's frame.

        The sideways speed, the steering angle and any missing yaw rate are estimated. `scan` replaces the
        simulated lidar ranges, for a controller that uses them, and must be along `scan_angles`.
        """
        time, x, y, heading, speed = map(float, (time, x, y, heading, speed))
        if not all(map(math.isfinite, (time, x, y, heading, speed, yaw_rate or 0))) or time < 0:
            raise ValueError("The time must be 0 or more, and every part of the state a finite number.")
        slip, turning = self._estimate(time, complex(x, y), heading)
        if (due := math.floor(time / self.scenario.dt + 1e-6)) > self._done:
            turning = turning if yaw_rate is None else float(yaw_rate)
            state = [x, y, heading, speed * math.cos(slip), speed * math.sin(slip), turning, self._wheel]
            seen = self._observe(due, np.array(state), speed) | (
                {} if scan is None else {"scan": np.asarray(scan)}
            )
            self._act(due, seen | {"step": due, "time": due * self.scenario.dt})
        steer, accel = self._action.tolist()
        gain = GYM_GAINS[2 if speed <= 0 else int(accel < 0)]
        return Command(steer, max(speed + accel / gain, 0.0), accel)

    def _estimate(self, time: float, position: complex, heading: float) -> tuple[float, float]:
        """The slip angle and the yaw rate since the last call. The wheels follow the servo's model."""
        last, self._last = self._last, (time, position, heading)
        if last is None or (elapsed := time - last[0]) <= 0:
            return 0.0, 0.0
        reach = self._car.max_steer_rate * elapsed
        self._wheel += np.clip(
            (self._action[0] - self._wheel) * -math.expm1(-elapsed / STEER_LAG), -reach, reach
        )
        turned, moved = math.remainder(heading - last[2], math.tau), position - last[1]
        slip = math.remainder(math.atan2(moved.imag, moved.real) - heading + turned / 2, math.tau)
        return slip * (abs(moved) > 0.3 * elapsed and abs(slip) < 1), turned / elapsed

    def _observe(self, step: int, state: np.ndarray, speed: float) -> dict[str, Any]:
        scenario = self.scenario
        if self._track:
            count, index = len(self._track.points), float(self._track.locate(state[:2]).position)
            # It counts on past the lap's end.
            self._index = (
                index if self._index is None else self._index + math.remainder(index - self._index, count)
            )
            return dict(self._look(state, self._index, step))
        if scenario.kind == "following":
            row = min(step, len(scenario.opponent) - 1)
            gap = max(scenario.opponent[row][1] - state[0] - self._car.length, LEAST_SEEN_GAP)
            return {"gap": gap, "ego_speed": speed, "lead_speed": scenario.lead_speed[row]}
        return {"x": state[0], "y": state[1], "heading": state[2], "speed": speed, "path": self._path}

    def _act(self, step: int, seen: dict[str, Any]) -> None:
        first, self._done, scenario, car = self._done < 0, step, self.scenario, self._car
        limits = self._limits
        if not self._track and step * scenario.dt >= scenario.duration - 1e-9:
            self._action = np.array([0.0, limits[0] / 2])  # The path has ended.
            return
        seen = {name: np.array(value)[()] for name, value in seen.items()}
        seen["key"] = self._keys.integers(2**32, size=2, dtype=np.uint32)
        if first:
            self._memory = self._call("reset", seen | {"key": ~seen["key"]})
        action, self._memory = self._call("step", self._memory, seen)
        action = np.append(0.0, action)[-2:].astype(float)  # Car following has no steering.
        if not np.isfinite(action).all():
            raise ValueError("The controller returned an action that is not a finite number.")
        self._action = np.clip(action, [-car.max_steer, limits[0]], [car.max_steer, limits[1]])


def _on_track(race: Race, export: Export) -> Any:
    """What the controller sees from a state, a place on the track and a step."""
    scenario = export.scenario
    if scenario.opponent:
        ev, present = np.array(scenario.opponent)[:, 1:], np.ones(1, dtype=bool)
    else:
        count = len(race.space.low)
        ev, present = np.resize(scenario.circles[:, :2], (count, 2)), np.arange(count) < len(scenario.circles)
    return partial(_seen, race.world, jax.device_put({"ev": ev, "present": present}))


@jax.jit
def _seen(world: Any, things: dict[str, jax.Array], state: jax.Array, index: float, step: int) -> Any:
    return world.observe((state, index), things, step)


def _call(controller: Any, method: str, *arguments: Any) -> Any:
    return getattr(controller.make() if isinstance(controller, Custom) else controller, method)(*arguments)


_compiled = jax.jit(_call, static_argnums=1)
