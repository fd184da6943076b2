"""The signals `body.NAME.QUANTITY` of an environment that runs on MuJoCo."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.simulators.gymnasium.physics import AXES, Physics
from falsify.simulators.gymnasium.recording import Signals

PREFIX = "body."
_SPEEDS = ("vx", "vy", "vz", "speed")
_QUANTITIES = (*AXES, *_SPEEDS, "tilt", "contact")
_NAME = re.compile(rf"body\.(.+?)\.(?:({'|'.join(_QUANTITIES)})|contact\.(.+))")


class Bodies:
    """The joints' states are noted in each step, and the rest is computed from them on data of our own.

    After a step, MuJoCo's positions and contacts are those of before its last substep, so a fall that ends the
    episode would not show in them. To renew them in the environment's data could change its next reward.
    """

    def __init__(self, physics: Physics, names: Collection[str]) -> None:
        self._physics, self._states = physics, list[tuple[bytes, ...]]()
        self._live = [getattr(physics.data, name) for name in ("qpos", "qvel", "mocap_pos", "mocap_quat")]
        self._motions: dict[str, tuple[int, str]] = {}
        self._contacts: dict[str, tuple[Array, Array]] = {}
        for name in names:
            if not (found := _NAME.fullmatch(name)):
                raise InputError(
                    f"There is no signal '{name}'. Write body.NAME.QUANTITY with one of {', '.join(_QUANTITIES)}, "
                    "or body.NAME.contact.OTHER."
                )
            body, quantity, other = found.groups()
            if other or quantity == "contact":
                partners = physics.geoms(other, name) if other else np.ones(physics.model.ngeom, dtype=bool)
                self._contacts[name] = physics.geoms(body, name), partners
            else:
                self._motions[name] = physics.body(body, name), quantity

    def note(self) -> None:
        self._states.append(tuple(map(np.ndarray.tobytes, self._live)))

    def signals(self) -> Signals:
        mujoco, model, count = self._physics.mujoco, self._physics.model, len(self._states)
        data = mujoco.MjData(model)
        arrays = data.qpos, data.qvel, data.mocap_pos, data.mocap_quat
        courses = [
            (array, np.frombuffer(b"".join(states)).reshape(count, *array.shape))
            for array, states in zip(arrays, zip(*self._states, strict=True), strict=True)
            if array.size
        ]
        wanted = ["xpos"] + ["xmat"] * self._reads("tilt") + ["cvel", "subtree_com"] * self._reads(*_SPEEDS)
        seen = {name: np.empty((count, *getattr(data, name).shape)) for name in wanted}
        copies, pairs = [(rows, getattr(data, name)) for name, rows in seen.items()], []
        for step in range(count):
            for array, course in courses:
                array[:] = course[step]
            mujoco.mj_kinematics(model, data)
            if "cvel" in seen:
                mujoco.mj_comPos(model, data)
                mujoco.mj_comVel(model, data)
            if self._contacts:
                mujoco.mj_collision(model, data)
                pairs.append(data.contact.geom[data.contact.exclude == 0])
            for rows, array in copies:
                rows[step] = array
        signals = {name: self._motion(seen, *what) for name, what in self._motions.items()}
        if pairs:
            steps, (one, other) = np.repeat(np.arange(count), list(map(len, pairs))), np.concatenate(pairs).T
            for name, (own, partners) in self._contacts.items():
                touching = own[one] & partners[other] | own[other] & partners[one]
                signals[name] = np.isin(np.arange(count), steps[touching])
        return signals

    def _reads(self, *quantities: str) -> bool:
        return any(quantity in quantities for _, quantity in self._motions.values())

    def _motion(self, seen: dict[str, Any], body: int, quantity: str) -> Array:
        """Of the origin of the body's frame, along the world's axes."""
        position = seen["xpos"][:, body]
        if quantity in AXES:
            return position[:, AXES.index(quantity)]
        if quantity == "tilt":
            return np.arccos(np.clip(seen["xmat"][:, body, 8], -1, 1))
        # MuJoCo holds a body's spin, and its velocity at the centre of mass of its whole tree.
        spin, velocity = np.split(seen["cvel"][:, body], 2, axis=1)
        centre = seen["subtree_com"][:, self._physics.model.body_rootid[body]]
        velocity = velocity + np.cross(spin, position - centre)
        return (
            np.linalg.norm(velocity, axis=1) if quantity == "speed" else velocity[:, _SPEEDS.index(quantity)]
        )
