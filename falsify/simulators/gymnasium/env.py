"""Making a Gymnasium environment, and looking through its wrappers."""

import dis
import inspect
import numbers
import sys
from collections.abc import Callable, Collection
from functools import partial
from types import CodeType
from typing import Any

from falsify.core.errors import InputError
from falsify.execution.imports import Imports
from falsify.execution.user_code import blaming

_ABSENT = object()
_SUBSTEPS = ("frame_skip", "frameskip", "action_repeat", "decimation", "substeps", "n_substeps")
_FPS_ROUNDING = 0.02  # `render_fps` is often rounded to a whole number


def registered(name: str) -> tuple[Callable[..., Any], Any]:
    """What makes the environment `ID` or `MODULE:ID`, and its constructor if the registry has that very id."""
    try:
        import gymnasium
    except ImportError as error:
        raise InputError("system=gymnasium needs the package: pip install gymnasium") from error
    module, _, env_id = name.rpartition(":")
    if module:
        assert Imports.current is not None
        with blaming(f"Cannot make system.env={name}:"):
            Imports.current.module(module)  # Gymnasium would not look for it in the working folder
    spec = gymnasium.registry.get(env_id)  # kept, since another project may register the same id later
    entry: Any = spec.entry_point if spec else None
    if isinstance(entry, str):
        with blaming(f"Cannot make system.env={name}:"):
            entry = gymnasium.envs.registration.load_env_creator(entry)
    return partial(gymnasium.make, spec or env_id), entry


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and last the environment itself."""
    base = getattr(env, "unwrapped", env)
    if env is base:
        return [env]
    return [env, *layers(getattr(env, "env", base))]


def is_plain(env: Any) -> bool:
    """Whether it has only such wrappers as `gymnasium.make` adds."""
    plain = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker")
    kinds = map(type, layers(env)[:-1])
    return all(kind.__module__ == "gymnasium.wrappers.common" and kind.__name__ in plain for kind in kinds)


def is_reusable(env: Any) -> bool:
    """Whether `reset` is known to restore all of it.

    Trials could not show that of any other: a counter may raise the difficulty after a thousand episodes.
    """
    base, known = layers(env)[-1], ("gymnasium.envs.classic_control.", "gymnasium.envs.mujoco.")
    return type(base).__module__.startswith(known) and is_plain(env) and base.render_mode is None


def names_used(layer: Any) -> frozenset[str]:
    """The attribute names and strings in the methods of a wrapper or an environment."""
    names = (x for code in _code_of(layer) for x in (*code.co_names, *code.co_consts))
    return frozenset(x for x in names if isinstance(x, str))


def attributes_read(owner: Any, ignored: Collection[str] = ()) -> set[str]:
    """Those that a function, or any method of an object but the `ignored`, may read of anything."""
    codes = (code for code in _code_of(owner) if code.co_name not in ignored)
    steps = (step for code in codes for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}


def _code_of(owner: Any) -> list[CodeType]:
    members = [owner, *(x for base in type(owner).__mro__ for x in vars(base).values())]
    functions = (inspect.unwrap(x) for x in members if inspect.isfunction(x))
    return [function.__code__ for function in functions if inspect.isfunction(function)]


class EnvProxy:
    """An environment as the user's functions get it: each attribute is that of the layer that has it.

    Gymnasium's wrappers pass on no attributes, so `env.force_mag = 5` would change only the outermost one.
    """

    def __init__(self, env: Any) -> None:
        vars(self)["_layers"] = layers(env)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._layers[0])  # for `isinstance`, which wrappers use on what they wrap

    def __getattr__(self, name: str) -> Any:
        return getattr(self._owner(name), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._owner(name), name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return EnvProxy, (self._layers[0],)

    def _owner(self, name: str) -> Any:
        """A new attribute belongs to the layer whose code uses it."""
        for layer in self._layers:
            if inspect.getattr_static(layer, name, _ABSENT) is not _ABSENT:
                return layer
        return next((x for x in reversed(self._layers) if name in names_used(x)), self._layers[-1])


def step_limit(env: Any) -> int | None:
    """The steps after which a `TimeLimit` wrapper ends an episode."""
    limits = (getattr(layer, "__dict__", {}).get("_max_episode_steps") for layer in layers(env))
    return next(filter(None, limits), None)


def step_time(env: Any) -> float | None:
    """The seconds of one step of the unwrapped environment, if it says so beyond doubt.

    `render_fps` alone does not: Pendulum draws 30 frames a second and takes 20 steps.
    """
    base = layers(env)[-1]
    modules = [kind.__module__ for kind in type(base).__mro__]
    config = getattr(base, "config", None)
    if isinstance(config, dict) and "policy_frequency" in config:  # highway-env
        return float(1 / config["policy_frequency"])
    for module in modules:
        if module.startswith("gymnasium.envs.box2d"):
            return float(1 / sys.modules[module].FPS)
    positive = partial(_positive, base)
    fps = (getattr(base, "metadata", None) or {}).get("render_fps")

    def drawn(seconds: float) -> bool:
        return abs(float(fps or 0) * seconds - 1) < _FPS_ROUNDING

    if dt := positive("step_dt") or positive("control_dt"):
        return dt
    if dt := positive("dt"):
        # Beside a count of substeps, `dt` may be the time of one or of all. In MuJoCo it is of all.
        single = all((positive(name) or 1) == 1 for name in _SUBSTEPS)
        return dt if single or drawn(dt) or any(m.endswith(".mujoco_env") for m in modules) else None
    # Elsewhere than in CartPole, `tau` is as often a time constant or a torque.
    tau = positive("tau")
    return tau if tau and (drawn(tau) or "gymnasium.envs.classic_control.cartpole" in modules) else None


def _positive(env: Any, name: str) -> float | None:
    value = getattr(env, name, None)
    return float(value) if isinstance(value, numbers.Real) and float(value) > 0 else None
