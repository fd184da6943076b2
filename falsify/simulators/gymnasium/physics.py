"""Friction, mass and pushes in an environment that runs on MuJoCo."""

import difflib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np

from falsify.core.errors import InputError
from falsify.ev.disturbances import Disturbance, kind_of, parts_of
from falsify.ev.waveform import Waveform
from falsify.simulators.gymnasium.env import layers

AXES = ("x", "y", "z")
_SCALED = ("geom_friction", "pair_friction", "body_mass", "body_inertia")
_BLOCK = 512


class Physics:
    def __init__(self, model: Any, data: Any) -> None:
        self.mujoco, self.model, self.data = sys.modules["mujoco"], model, data

    @classmethod
    def of(cls, env: Any) -> "Physics | None":
        """Gymnasium's environments, and most others on MuJoCo, hold one model and its data as attributes."""
        if not (mujoco := sys.modules.get("mujoco")):
            return None
        held = getattr(layers(env)[-1], "__dict__", {}).values()
        model, data = (
            next((x for x in held if isinstance(x, kind)), None) for kind in (mujoco.MjModel, mujoco.MjData)
        )
        return None if model is None or data is None else cls(model, data)

    @property
    def main_body(self) -> int:
        """The one that moves with the most mass on it: a robot's torso."""
        return int(np.argmax(self.model.body_subtreemass * (self.model.body_dofnum > 0)))

    @property
    def diverged(self) -> bool:
        """Since the reset. MuJoCo only prints a warning, and goes on as if all were well."""
        kinds = self.mujoco.mjtWarning
        bad = kinds.mjWARN_BADQPOS, kinds.mjWARN_BADQVEL, kinds.mjWARN_BADQACC, kinds.mjWARN_BADCTRL
        return any(self.data.warning[int(kind)].number for kind in bad)

    def names(self, kind: str) -> list[str]:
        """Of each "body" or "geom", in order. A name may be empty."""
        return [getattr(self.model, kind)(i).name for i in range(getattr(self.model, f"n{kind}"))]

    def body(self, name: str, asker: str) -> int:
        if name not in (bodies := self.names("body")) or not name:
            raise _unknown(asker, "body", name, bodies)
        return bodies.index(name)

    def geoms(self, name: str, asker: str) -> Any:
        """Which are the geom of this name, or belong to the body of this name."""
        geoms, bodies = self.names("geom"), self.names("body")
        if name not in (*geoms, *bodies) or not name:
            raise _unknown(asker, "geom or body", name, [*bodies, *geoms])
        return (np.array(geoms) == name) | (np.array(bodies)[self.model.geom_bodyid] == name)

    @contextmanager
    def scaled(self, given: Mapping[str, Disturbance], inputs: Mapping[str, Any]) -> Iterator[None]:
        """With the factors on friction and mass. Enter it before the reset, since it overwrites the state."""
        model = self.model
        before = {name: getattr(model, name).copy() for name in _SCALED}
        try:
            for name, form in given.items():
                parts, key = parts_of(name, form), f"disturbances.{name}"
                if kind_of(name) == "friction":
                    geoms = np.any([self.geoms(x, key) for x in parts] or [np.ones(model.ngeom)], axis=0)
                    model.geom_friction[geoms, 0] *= inputs[name]
                    model.pair_friction[geoms[model.pair_geom1] | geoms[model.pair_geom2], :2] *= inputs[name]
                elif kind_of(name) == "mass":
                    bodies = [self.body(part, key) for part in parts] or slice(None)
                    model.body_mass[bodies] *= inputs[name]
                    model.body_inertia[bodies] *= inputs[name]
            if "mass" in map(kind_of, given):
                self.mujoco.mj_setConst(model, self.data)
            yield
        finally:
            for name, values in before.items():
                getattr(model, name)[:] = values

    def pushes(
        self, given: Mapping[str, Disturbance], inputs: Mapping[str, Any], dt: float
    ) -> Iterator[None]:
        """Each `next` sets the forces for one more step."""
        values: dict[tuple[int, int], list[Any]] = {}
        for name, form in given.items():
            for place in self.pushed(name, form):
                values.setdefault(place, []).append(inputs[name])
        applied = self.data.xfrc_applied
        for first in count(0, _BLOCK):
            times = dt * np.arange(first, first + _BLOCK)
            forces = np.zeros((len(values), _BLOCK))
            for row, pushes in zip(forces, values.values(), strict=True):
                row += sum(x(times) if isinstance(x, Waveform) else x for x in pushes)
            for now in forces.T.tolist():
                for place, force in zip(values, now, strict=True):
                    applied[place] = force
                yield

    def pushed(self, name: str, form: Disturbance) -> list[tuple[int, int]]:
        """The body and the axis of each part: `BODY`, `AXIS` or `BODY.AXIS`. The default axis is x."""
        places = []
        for part in (parts_of(name, form) or ["x"]) if kind_of(name) == "push" else ():
            body, _, axis = part.rpartition(".")
            body, axis = (body, axis) if axis in AXES else (part, "x")
            places.append(
                (self.body(body, f"disturbances.{name}") if body else self.main_body, AXES.index(axis))
            )
        return places

    def can_move(self, body: int, axis: int) -> bool:
        """Tried in a pose drawn at random, since an outstretched arm cannot move along itself."""
        mujoco, model = self.mujoco, self.model
        data, jacobian = mujoco.MjData(model), np.zeros((3, model.nv))
        mujoco.mj_integratePos(model, data.qpos, np.random.default_rng(0).standard_normal(model.nv), 1.0)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_jacBodyCom(model, data, jacobian, None, body)
        return bool(np.abs(jacobian[axis]).max(initial=0) > 1e-9)


def _unknown(asker: str, kind: str, name: str, names: list[str]) -> InputError:
    known = list(dict.fromkeys(filter(None, names)))
    hint = "".join(f" Did you mean '{x}'?" for x in difflib.get_close_matches(name, known, n=1))
    return InputError(f"{asker}: the model has no {kind} '{name}'.{hint} It has: {', '.join(known)}.")
