"""The run's controller, for driving an exported scenario in another simulator or on a car."""

import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import numpy as np

from falsify.closed_loop.custom import Custom
from falsify.core.controller import Observation
from falsify.core.interpolation import resolved
from falsify.core.options import option
from falsify.core.settings import Settings
from falsify.export.exporter import exporter_of
from falsify.export.scenario import Export
from falsify.vehicles.single_track import STEER_LAG

GAIN_SPEEDING_UP, GAIN_BRAKING, GAIN_AT_REST = 4.755, 19.02, 0.951
"""The F1Tenth gym accelerates at so many times the error in speed [1/s]."""
LEAST_SLIP_SPEED, MOST_SLIP = 0.3, 1.0
"""A direction of travel that is slower [m/s] or further from the heading [rad] is noise, not slip."""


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
        sections = {
            group: option(group, keys["name"])(**keys) for group, keys in resolved(scenario.settings).items()
        }
        settings = Settings.model_construct(workers=1, time_limit=None, **sections)
        self._control = exporter_of(scenario.system).control(export, settings)
        controller = self._control.controller
        self._compiled = None
        if not isinstance(controller, Custom) or controller.compiled:
            made = controller.make() if isinstance(controller, Custom) else controller
            self._compiled = SimpleNamespace(reset=jax.jit(made.reset), step=jax.jit(made.step))
            self.reset(seed)
            self.step(0.0, *scenario.start, 0.0)  # Compiles, so that the first real step is not late.
        self.reset(seed)

    def reset(self, seed: int = 0) -> None:
        """Begin again, with this seed for the controller's randomness."""
        self._controller = self._compiled or self._control.controller.make()
        self._keys = np.random.default_rng(seed)
        self._done, self._wheel, self._action = -1, 0.0, np.zeros(2)
        self._last: tuple[float, complex, float] | None = None
        self._seen: Observation = {}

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
            self._seen = self._control.observe(due, np.array(state), speed, self._seen)
            seen = self._seen if scan is None else self._seen | {"scan": np.asarray(scan)}
            self._action = self._act(seen | {"step": due, "time": due * self.scenario.dt})
            self._done = due
        steer, accel = self._action.tolist()
        moving = GAIN_BRAKING if accel < 0 else GAIN_SPEEDING_UP
        gain = moving if speed > 0 else GAIN_AT_REST
        return Command(steer, max(speed + accel / gain, 0.0), accel)

    def _estimate(self, time: float, position: complex, heading: float) -> tuple[float, float]:
        """The slip angle and the yaw rate since the last call. The wheels follow the servo's model."""
        last, self._last = self._last, (time, position, heading)
        if last is None or (elapsed := time - last[0]) <= 0:
            return 0.0, 0.0
        reach = self.scenario.car.max_steer_rate * elapsed
        turn = (self._action[0] - self._wheel) * -math.expm1(-elapsed / STEER_LAG)
        self._wheel += np.clip(turn, -reach, reach)
        turned, moved = math.remainder(heading - last[2], math.tau), position - last[1]
        slip = math.remainder(math.atan2(moved.imag, moved.real) - heading + turned / 2, math.tau)
        is_slip = abs(moved) > LEAST_SLIP_SPEED * elapsed and abs(slip) < MOST_SLIP
        return slip if is_slip else 0.0, turned / elapsed

    def _act(self, seen: Observation) -> np.ndarray:
        """The steering angle and the acceleration, within their limits."""
        (braking, most), steering = self._control.accel, self.scenario.car.max_steer
        if seen["time"] >= self._control.end - 1e-9:
            return np.array([0.0, braking / 2])
        seen = {name: np.array(value)[()] for name, value in seen.items()}
        seen["key"] = self._keys.integers(2**32, size=2, dtype=np.uint32)
        if self._done < 0:
            self._memory = self._controller.reset(seen | {"key": ~seen["key"]})
        action, self._memory = self._controller.step(self._memory, seen)
        action = np.append(0.0, action)[-2:].astype(float)  # An action of one number does not steer.
        if not np.isfinite(action).all():
            raise ValueError("The controller returned an action that is not a finite number.")
        return np.clip(action, [-steering, braking], [steering, most])
