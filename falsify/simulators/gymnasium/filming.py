"""Frames of a failure. They are drawn in a process of their own, since graphics drivers may crash or hang."""

import ctypes.util
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from falsify.core.abilities import Film
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.execution.place import Place
from falsify.execution.randomness import seeded
from falsify.execution.user_code import parameters
from falsify.execution.workers import Fault, Worker
from falsify.requirements.stl.blame import blame
from falsify.requirements.traces import Traces
from falsify.simulators.gymnasium.env import layers
from falsify.simulators.gymnasium.environment import Environment
from falsify.simulators.job import Job

FRAMES = 6
LEAD_UP = 60
"""The steps before a violation over which the frames lie, but for the first."""
SECONDS = 60.0
"""For one film."""


class Camera:
    def __init__(self, job: Job, place: Place | None) -> None:
        self._worker = Worker(_Filming(job), SECONDS, place=place)
        self._instead: Film | None = None
        """What all further films are, once it is known that there will be no frames."""
        try:
            if not self._worker.start():
                self._give_up("")
        except InputError as error:
            self._give_up(str(error))

    def film(self, ev: Array, seed: int) -> Film:
        if self._instead is None:
            (answer,) = self._worker.map([(ev, seed)])
            if not isinstance(answer, Fault):
                return answer
            return self._give_up(answer.message)
        return self._instead

    def close(self) -> None:
        self._worker.close()

    def _give_up(self, message: str) -> Film:
        self.close()
        self._instead = Film(lacking=message.strip().rpartition("\n")[2])
        return self._instead


@dataclass
class _Filming:
    job: Job

    def start(self) -> bool:
        """Whether the environment offers to draw."""
        os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1")
        if sys.platform == "linux":  # MuJoCo's own choice needs a display.
            os.environ.setdefault("MUJOCO_GL", "osmesa" if ctypes.util.find_library("OSMesa") else "egl")
        self.job.start()
        with self._environment.plan.open(self._environment.trials[0]) as episode:
            metadata = (getattr(layer, "metadata", None) or {} for layer in layers(episode.env))
            return any("rgb_array" in each.get("render_modes", ()) for each in metadata)

    def __call__(self, task: tuple[Array, int]) -> Film:
        ev, seed = task
        inputs = self.job.space.scenario(ev)
        if not (steps := self._moments(seeded(seed, self._environment, inputs, seed), ev)):
            return Film(lacking="It passed when it was simulated again.")
        output, frames = seeded(seed, self._drawn, {"seed": seed} | inputs, steps)
        if self._moments(output, ev) != steps:
            return Film(lacking="It takes another course when the environment draws it.")
        return Film(Traces(output, None, {})["time"][0, steps].tolist(), frames)

    @property
    def _environment(self) -> Environment:
        assert isinstance(self.job.simulator, Environment)
        return self.job.simulator

    def _moments(self, output: Any, ev: Array) -> list[int]:
        """The start, and steps that lead up to the first violation. Empty if there is none."""
        judge, inputs = self.job.judge, self.job.space.arguments(ev)
        margins, traces = judge(output, None, inputs).robustness[0], Traces(output, None, inputs)
        broken = [
            x
            for x, margin in zip(judge.requirements.values(), margins, strict=True)
            if -margin > judge.threshold
        ]
        if not broken:
            return []
        signals = {name: traces[name][0] for name in ("time", *judge.signals)}
        instants = [
            int(part.instants.argmax())
            for formula in broken
            for part in blame(formula, signals, judge.threshold)
            if not part.premise
        ]
        # What is wrong from the start, such as the return or a goal never reached, is of the whole episode.
        if end := min(filter(None, instants), default=0):
            steps = np.r_[0, np.linspace(max(end - LEAD_UP, end / FRAMES), end, FRAMES - 1)]
        else:
            steps = np.linspace(0, len(signals["time"]) - 1, FRAMES)
        return np.unique(steps.round().astype(int)).tolist()

    def _drawn(self, inputs: dict[str, Any], steps: list[int]) -> tuple[Any, list[Array]]:
        plan = self._environment.plan
        with replace(plan, make=partial(_drawing, plan.make), reused=None).open(inputs) as episode:
            frames = [_checked(episode.env.render()) for step in episode.steps() if step in steps]
            return self._environment.output(episode), frames


def _drawing(make: Callable[..., Any], /, **kwargs: Any) -> Any:
    """A function of the user's that wraps an environment seldom takes the mode."""
    if any(x.name == "render_mode" or x.kind is x.VAR_KEYWORD for x in parameters(make).values()):
        return make(**kwargs | {"render_mode": "rgb_array"})
    layers(env := make(**kwargs))[-1].render_mode = "rgb_array"
    return env


def _checked(frame: Any) -> Array:
    if np.ndim(frame) != 3 or np.shape(frame)[2] not in (3, 4) or not np.size(frame):
        raise InputError("The environment's render() returned no RGB picture.")
    return np.array(frame, dtype=np.uint8)[..., :3]
