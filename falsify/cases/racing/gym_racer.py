"""A class that was written for the F1Tenth gym, as it is: `process_lidar(ranges)`, or a planner on its observation.

This module runs the user's code, and imports no JAX, so that asking a worker about a class is quick.
"""

import inspect
import math
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from falsify.closed_loop.settings import FIRST_ANSWER, CustomControllerConfig
from falsify.core.errors import InputError
from falsify.execution.user_code import load, parameters

GymObservation = Mapping[str, Any]
"""The gym's own, with an entry for each car in each of its lists. The racer's is the first."""

LIDAR_METHOD, STEP = "process_lidar", "step"
SPEED_FIRST = ("process_observation", LIDAR_METHOD)
"""The methods of the F1Tenth races' own runner, which prefers the first."""
WHOLE = "obs"


def _own(key: str) -> Callable[[GymObservation], Any]:
    return lambda seen: seen[key][0]


_OWN: dict[tuple[str, ...], Callable[[GymObservation], Any]] = {
    ("scan", "ranges"): _own("scans"),
    ("pose_x", "x"): _own("poses_x"),
    ("pose_y", "y"): _own("poses_y"),
    ("pose_theta", "theta", "yaw", "heading"): _own("poses_theta"),
    ("pose",): lambda seen: np.array([seen[key][0] for key in ("poses_x", "poses_y", "poses_theta")]),
    ("linear_vel_x", "speed", "velocity", "vehicle_speed"): _own("linear_vels_x"),
    ("linear_vel_y",): _own("linear_vels_y"),
    ("ang_vel_z", "angular_vel_z", "yaw_rate"): _own("ang_vels_z"),
    ("lap_time", "time"): _own("lap_times"),
}
OWN = {name: read for names, read in _OWN.items() for name in names}
"""The racer's own entries, by the names that wrappers of the gym give them."""
OF_THE_GYM = (
    *("ego_idx", "scans", "poses_x", "poses_y", "poses_theta", "linear_vels_x", "linear_vels_y"),
    *("ang_vels_z", "collisions", "lap_times", "lap_counts"),
)
_WITH_SCAN = {WHOLE, "scan", "ranges", "scans"}


class Interface(NamedTuple):
    method: str
    scans: bool = False
    """Whether the method can see the lidar."""


class Parameters(dict[str, Any]):
    """A mapping whose keys are attributes too, so that it can stand in for an `argparse.Namespace`."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__({key: _readable(value) for key, value in values.items()})
        self.__dict__ = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameters, (dict(self),)


def _readable(value: Any) -> Any:
    return Parameters(value) if isinstance(value, dict) else value


class _Seen(dict[str, Any]):
    """The gym's observation, which also answers to the names in `OWN` and to aliases."""

    def __init__(self, seen: GymObservation, aliases: Mapping[str, str]) -> None:
        super().__init__(seen)
        self.update({alias: self[name] for alias, name in aliases.items() if name != WHOLE})

    def __missing__(self, key: str) -> Any:
        if key not in OWN:
            raise KeyError(
                f"{key}. If it has another name here, add controller.aliases.{key}=NAME. {_known()}"
            )
        return OWN[key](self)

    def __contains__(self, key: object) -> bool:
        return key in OWN or super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def _known() -> str:
    return f"There are: {', '.join([*OF_THE_GYM, *(names[0] for names in _OWN)])}."


def interface_of(config: CustomControllerConfig, params: Mapping[str, Any]) -> Interface:
    """Refuses a racer that cannot be called with these settings."""
    racer = load(config.source)
    has = [name for name in ("reset", STEP, *config.GYM_METHODS) if callable(getattr(racer, name, None))]
    theirs = [] if has[:2] == ["reset", STEP] else [name for name in has if name in config.GYM_METHODS]
    if (method := config.method or next(iter(theirs), STEP)) == STEP:
        return Interface(STEP)
    if not inspect.isclass(racer) or not callable(getattr(racer, method, None)):
        raise InputError(f"controller.method={method}: {config.source} is no class with such a method.")
    if method not in SPEED_FIRST and not config.returns:
        raise InputError(
            f"Say in which order {racer.__name__}.{method} returns its two numbers, since both orders are common: "
            "'controller.returns=[speed,steer]' or 'controller.returns=[steer,speed]'."
        )
    return Interface(method, bool(_WITH_SCAN & {*_observed(racer, method, config, params).values()}))


def _arguments(racer: Any, method: str) -> list[inspect.Parameter]:
    """The method's, without `self`."""
    bound = isinstance(inspect.getattr_static(racer, method), staticmethod | classmethod)
    return list(parameters(getattr(racer, method)).values())[0 if bound else 1 :]


def _observed(racer: Any, method: str, config: CustomControllerConfig, params: Any) -> dict[str, str]:
    """Which observation each of the method's parameters gets. The others have defaults, or are in `params`."""
    for alias, name in config.aliases.items():
        if name not in (*OWN, *OF_THE_GYM, WHOLE):
            raise InputError(f"controller.aliases.{alias}={name} names no observation. {_known()}")
    observed = {}
    for place, parameter in enumerate(_arguments(racer, method)):
        name = config.aliases.get(parameter.name, parameter.name)
        if parameter.name in params or parameter.kind == parameter.VAR_KEYWORD:
            continue
        if place == 0 and method == LIDAR_METHOD:
            observed[parameter.name] = "scan"
        elif name in (*OWN, *OF_THE_GYM, WHOLE):
            observed[parameter.name] = name
        elif place == 0 or name == "ego_odom":
            observed[parameter.name] = WHOLE
        elif parameter.default is parameter.empty and parameter.kind != parameter.VAR_POSITIONAL:
            raise InputError(
                f"{racer.__name__}.{method} needs `{name}`. Give controller.params.{name}=VALUE or, if it is an "
                f"observation, controller.aliases.{name}=NAME. {_known()}"
            )
    return observed


class GymRacer:
    """The user's object, newly made. It needs no simulation, so it can drive in the real gym too."""

    def __init__(self, config: CustomControllerConfig, params: Mapping[str, Any]) -> None:
        """`params` are for the constructor, or for the method if they are among its parameters."""
        racer, self._method = load(config.source), interface_of(config, params).method
        self._observed, self._aliases = _observed(racer, self._method, config, params), config.aliases
        self._steer_first = bool(config.returns and config.returns[0] == "steer")
        arguments, given = _arguments(racer, self._method), Parameters(params)
        self._fixed = {x.name: given[x.name] for x in arguments if x.name in given}
        self._unnamed = [x.name for x in arguments if x.kind in (x.POSITIONAL_ONLY, x.VAR_POSITIONAL)]
        own = {key: x for key, x in given.items() if key not in self._fixed or key in parameters(racer)}
        self._racer = racer(**own)
        for name, value in config.calls.items():
            if isinstance(value, dict):
                getattr(self._racer, name)(**Parameters(value))
            else:
                getattr(self._racer, name)(
                    *value if isinstance(value, list) else [value] * (value is not None)
                )

    def act(self, observation: GymObservation) -> tuple[float, float]:
        """The steering angle [rad] and the speed [m/s], in the order of the gym's action."""
        seen = _Seen(observation, self._aliases)
        given = self._fixed | {key: seen if x == WHOLE else seen[x] for key, x in self._observed.items()}
        unnamed = [given.pop(name) for name in self._unnamed if name in given]
        result = getattr(self._racer, self._method)(*unnamed, **given)
        try:
            first, second = np.asarray(result, dtype=float).ravel().tolist()
        except (TypeError, ValueError):
            raise ValueError(f"{self._method} must return two numbers, not {result!r:.200}") from None
        return (first, second) if self._steer_first else (second, first)


class Adapter:
    """A racer as one of our controllers, whose action is a steering angle and a speed."""

    def __init__(self, racer: GymRacer, dt: float, points: int, moving: bool, timeout: float | None) -> None:
        """The track has so many `points`. With `moving`, the one obstacle is an opponent."""
        self._racer, self._dt, self._points, self._moving = racer, dt, points, moving
        self._timeout = timeout

    def reset(self, seen: Mapping[str, Any]) -> tuple[float, float, float]:
        """The time and the laps since the racer set off, and its last index on the track."""
        return 0.0, 0.0, float(seen["track_index"])

    def step(self, memory: tuple[float, float, float], seen: Mapping[str, Any]) -> tuple[Any, Any]:
        time, laps, last = memory
        index = float(seen["track_index"])
        laps += math.remainder(index - last, self._points) / self._points
        speed = math.copysign(math.hypot(seen["vx"], seen["vy"]), seen["vx"])
        cars = [[seen["x"], seen["y"], seen["heading"], speed, seen["yaw_rate"]]]
        if "opponent" in seen:
            cars.append([*seen["opponent"][:3], math.hypot(*seen["opponent"][3:]), 0.0])
        elif self._moving:
            east, north = seen["obstacle_velocities"][0]
            cars.append([*seen["obstacles"][0], math.atan2(north, east), math.hypot(east, north), 0.0])
        x, y, heading, speeds, yaw_rates = np.array(cars, dtype=float).T
        count = len(cars)
        observation = {
            "ego_idx": 0,
            "scans": [seen["scan"].astype(float) if "scan" in seen else np.zeros(0)],
            "poses_x": x,
            "poses_y": y,
            "poses_theta": heading % math.tau,
            "linear_vels_x": speeds,
            "linear_vels_y": np.zeros(count),
            "ang_vels_z": yaw_rates,
            "collisions": np.zeros(count),
            "lap_times": np.array([time + self._dt] * count),  # The gym takes a step as it resets.
            "lap_counts": np.array([max(laps, 0.0) // 1] * count),
        }
        # The first step of a scenario may compile the racer's code, also in a copy that was driving before.
        with _within(self._timeout and self._timeout * (FIRST_ANSWER if seen["step"] == 0 else 1)):
            return self._racer.act(observation), (time + self._dt, laps, index)


class NoAnswer(BaseException):
    """It is no `Exception`, which a racer's loop may catch."""


@contextmanager
def _within(seconds: float | None) -> Iterator[None]:
    """Interrupts Python code that takes longer, so that the traceback shows where it hangs. Windows has no timer."""
    if not seconds or sys.platform == "win32":
        yield
        return

    def interrupt(*_: Any) -> None:
        raise NoAnswer(
            f"The racer gave none in {seconds:g} s. If it is only slow, raise controller.step_timeout."
        )

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
