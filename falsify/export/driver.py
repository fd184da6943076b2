"""The run's controller, for driving an exported scenario in another simulator or on a car."""

import math
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import numpy as np

from falsify.closed_loop.custom import Custom
from falsify.closed_loop.disturbances import Disturbances
from falsify.closed_loop.settings import CustomControllerConfig
from falsify.core.controller import Observation
from falsify.core.interpolation import resolved
from falsify.core.options import option
from falsify.core.section import check
from falsify.core.settings import Settings
from falsify.ev.disturbances import Disturbance, fitted
from falsify.ev.inputs import Inputs
from falsify.execution.workers import SimulationError
from falsify.export.exporter import Reading, exporter_of
from falsify.export.link import Link
from falsify.export.scenario import Export
from falsify.vehicles.gym import speed_control
from falsify.vehicles.single_track import LONGEST_SUBSTEP, STEER_LAG, VEHICLES

LEAST_SLIP_SPEED, MOST_SLIP = 0.3, 1.0
"""A direction of travel that is slower [m/s] or further from the heading [rad] is noise, not slip."""


class BadAction(SimulationError, ValueError):
    """`falsify drive` shows its message without a traceback."""


class Command(NamedTuple):
    steer: float
    """The front wheels' angle, positive to the left [rad]."""
    speed: float
    """To ask the F1Tenth gym for: the controller's own, or that at which the gym accelerates at `accel` [m/s]."""
    accel: float


class Driver:
    """Call `step` at least every `dt` seconds, or every 10 ms to time a delay well. It runs the controller when due.

    It applies the export's disturbances of the action, the observation and the lidar.
    """

    def __init__(
        self, folder: str | Path, seed: int = 0, *, controller: Any = None, dt: float | None = None
    ) -> None:
        """The checked settings of a `controller` replace the run's."""
        self.export = export = Export.read(Path(folder))
        self.scenario = scenario = export.scenario
        stored = {
            group: keys
            for group, keys in scenario.settings.items()
            if group != "controller" or not controller
        }
        sections = {
            group: check(option(group, keys["name"]), keys, group) for group, keys in resolved(stored).items()
        }
        sections["controller"] = controller = controller or sections["controller"]
        if isinstance(controller, CustomControllerConfig):
            sections["controller"] = controller.model_copy(update={"isolate": False, "timeout": None})
        settings = Settings.model_construct(workers=1, time_limit=None, **sections)
        self._control = control = exporter_of(scenario.system).control(export, settings, dt)
        self.dt, self.scan_angles, self._car = control.dt, control.scan_angles, scenario.car
        self._tick = self.dt / math.ceil(self.dt / LONGEST_SUBSTEP - 1e-9)
        self._by_speed = bool(control.world) and control.world.action_parts[1] == "speed"
        in_gym = self._car if scenario.vehicle == "f1tenth" else VEHICLES["f1tenth"]
        self._gains = speed_control(in_gym, np.array([0, 1, 1]), np.array([1, 2, 0])).tolist()  # type: ignore[arg-type]
        self._channels = self._disturbances()
        self._compiled = None
        if not isinstance(control.controller, Custom) or control.controller.compiled:
            made = control.controller.make() if isinstance(control.controller, Custom) else control.controller
            self._compiled = SimpleNamespace(reset=jax.jit(made.reset), step=jax.jit(made.step))
            self.reset(seed)
            self.step(0.0, *scenario.start, 0.0)  # Compiles, so that the first real step is not late.
        self.reset(seed)

    def reset(self, seed: int = 0) -> None:
        """Begin again, with this seed for the randomness of the controller and the disturbances."""
        self._controller = self._compiled or self._control.controller.make()
        self._keys, self._draws = np.random.default_rng(seed), np.random.default_rng([seed, 1])
        self._done, self._wheel, self._steer, self._action = -1, 0.0, 0.0, np.zeros(2)
        self._last: tuple[float, complex, float] | None = None
        self._seen: Observation = {}
        channels = self._channels
        self._sensing = channels and channels.observation and Link(channels.observation, self._draws, True)
        self._acting = channels and channels.action and Link(channels.action, self._draws, False)

    def friction(self, time: float, x: float, y: float) -> float:
        """The factor on the tyres' friction then and there, for a simulator to apply."""
        return self._control.grip(self._conditions(time), np.array([x, y]))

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
        if self._last:  # A delay blends headings, which must not jump by a turn.
            heading = self._last[2] + math.remainder(heading - self._last[2], math.tau)
        slip, turning = self._estimate(time, complex(x, y), heading)
        due, tick = (math.floor(time / period + 1e-6) for period in (self.dt, self._tick))
        conditions, new_step = self._conditions(time), due > self._done
        if new_step or self._sensing:
            turning = turning if yaw_rate is None else float(yaw_rate)
            state = [x, y, heading, speed * math.cos(slip), speed * math.sin(slip), turning, self._wheel]
            key = self._draws.integers(2**32, size=2, dtype=np.uint32)
            scan = None if scan is None else np.asarray(scan, dtype=float)
            now = Reading(time, due, np.array(state), speed, scan, conditions, key)
            self._seen = jax.device_get(self._control.observe(now, self._seen))
            seen = self._sensed(tick, new_step, conditions)
        if new_step:
            self._action, self._done = self._act(seen | {"step": due, "time": due * self.dt}), due
        action = self._acting.send(self._action, tick, new_step, conditions) if self._acting else self._action
        command = self._command(float(action[0]), float(action[1]), speed)
        self._steer = float(np.clip(command.steer, -self._car.max_steer, self._car.max_steer))
        return command if self._by_speed else command._replace(steer=self._steer)

    def close(self) -> None:
        """Ends a controller that is a program."""
        if close := getattr(getattr(self._control.controller, "factory", None), "close", None):
            close()

    def _conditions(self, time: float) -> dict[str, float]:
        return {name: applied(time) for name, applied in self.scenario.disturbances.items()}

    def _disturbances(self) -> Disturbances | None:
        scenario, control = self.scenario, self._control
        forms = {
            name: check(
                Disturbance, {"low": min(*x.range, x(0)), "high": max(*x.range, x(0)), "of": x.of}, name
            )
            for name, x in scenario.disturbances.items()
        }
        if not (inputs := Inputs.disturbing(fitted(forms, control.kinds, scenario.name), scenario.duration)):
            return None
        scan = np.zeros(len(self.scan_angles)) if len(self.scan_angles) else None
        state, key = np.pad(scenario.start, (0, 4)), np.zeros(2, np.uint32)
        seen = control.observe(Reading(0.0, 0, state, 0.0, scan, self._conditions(0), key), {})
        parts = {
            name: getattr(control.world, name) for name in ("action_parts", "measured", "given", "unblended")
        }
        ticking: Any = SimpleNamespace(dt=self._tick, **parts)
        return Disturbances.of(inputs, ticking, {name: np.asarray(x) for name, x in seen.items()})

    def _sensed(self, tick: int, new_step: bool, conditions: Mapping[str, float]) -> Observation:
        if not (self._sensing and self._channels):
            return self._seen
        true = {name: np.asarray(self._seen[name]) for name in self._channels.sensed}
        flat = np.concatenate([value.ravel() for value in true.values()], dtype=float)
        ends = np.cumsum([value.size for value in true.values()])
        parts = np.split(self._sensing.send(flat, tick, new_step, conditions), ends[:-1])
        pairs = zip(true.items(), parts, strict=True)
        return self._seen | {name: part.reshape(x.shape).astype(x.dtype) for (name, x), part in pairs}

    def _command(self, steer: float, wanted: float, speed: float) -> Command:
        """The gym accelerates at a gain times the error in speed: one at rest, one to speed up and one to brake."""
        at_rest, speeding_up, braking = map(abs, self._gains)
        faster = wanted >= (speed if self._by_speed else 0)
        gain = at_rest if speed <= 0 else speeding_up if faster else braking
        accel = float(np.clip(gain * (wanted - speed) if self._by_speed else wanted, *self._control.accel))
        return Command(steer, wanted if self._by_speed else max(speed + accel / gain, 0.0), accel)

    def _estimate(self, time: float, position: complex, heading: float) -> tuple[float, float]:
        """The slip angle and the yaw rate since the last call. The wheels follow the servo's model."""
        last, self._last = self._last, (time, position, heading)
        if last is None or (elapsed := time - last[0]) <= 0:
            return 0.0, 0.0
        reach = self._car.max_steer_rate * elapsed
        turn = (self._steer - self._wheel) * -math.expm1(-elapsed / STEER_LAG)
        self._wheel += np.clip(turn, -reach, reach)
        turned, moved = math.remainder(heading - last[2], math.tau), position - last[1]
        slip = math.remainder(math.atan2(moved.imag, moved.real) - heading + turned / 2, math.tau)
        is_slip = abs(moved) > LEAST_SLIP_SPEED * elapsed and abs(slip) < MOST_SLIP
        return slip if is_slip else 0.0, turned / elapsed

    def _act(self, seen: Observation) -> np.ndarray:
        """The steering angle, and the acceleration or the speed."""
        if seen["time"] >= self._control.end - 1e-9:
            return np.array([0.0, self._control.accel[0] / 2])
        seen = {name: np.array(value)[()] for name, value in seen.items()}
        seen["key"] = self._keys.integers(2**32, size=2, dtype=np.uint32)
        if self._done < 0:
            self._memory = self._controller.reset(seen | {"key": ~seen["key"]})
        action, self._memory = self._controller.step(self._memory, seen)
        action = np.append(0.0, action)[-2:].astype(float)  # An action of one number does not steer.
        if not np.isfinite(action).all():
            raise BadAction(f"After {seen['time']:.2f} s the controller's action is not a finite number.")
        return action
