"""A run's system as it will be on the target: at its scale, with its vehicle, and starting from rest."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from falsify.closed_loop.system import ClosedLoop
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.evaluations import Results
from falsify.core.settings import Settings
from falsify.ev.composite import Composite, scenes
from falsify.ev.static import Obstacles
from falsify.export.disturbances import LESSENED, UNDISTURBED, Conversion
from falsify.export.scenario import Layout, Trajectory, rows
from falsify.geometry.course import Course
from falsify.geometry.track import Track
from falsify.requirements.settings import defaults_of

Alternatives = Iterator[tuple[Array, list[str]]]
"""Batches of EVs, each farther from a failure than the last, and what was changed in each."""


class TargetSystem(ClosedLoop):
    """Its EVs are in the target's frame. An obstacle at NaN has been taken away.

    With disturbances an EV is flat: the scene, the inputs, and anything else that the case appends.

    A scenario starts where its `anchor`, the failure's own EV, would: a moved obstacle does not move the start.
    """

    settings: Settings
    vehicle: Any
    scale: float
    margin: float
    """By how much a cost must clear the threshold for the verdict to be the same in another simulator."""
    track: Track | None = None
    course: Course | None = None
    conversion: Conversion | None = None
    """Of the run's disturbances, if it has any."""
    lead_in = 0
    """The steps of the run-up."""
    crawl = 0.0
    """A car that is slower than this has stalled [m/s]."""
    judged_by: tuple[str, ...] = ()
    """Names of default requirements. With none, it is judged by its world's own cost."""
    advice = ""
    """A sentence for when too few failures hold up."""

    @property
    def slow(self) -> bool:
        """Whether its controller is called step by step, so that each trial takes the better part of a second."""
        return self.runs_user_code and not self.differentiable

    @abstractmethod
    def alternatives(self, ev: Array, trouble: Array) -> Alternatives:
        """Other scenes, for the control of a failure that happens at the point `trouble`."""

    @abstractmethod
    def predict(self, anchor: Array, ev: Array, noise_seed: Array) -> tuple[Layout, Trajectory]:
        """One scenario without disturbances. Each argument has one row."""

    def to_target(self, ev: Array, noise_seed: Array | None = None) -> Array:
        """The run's EVs (n, ...) in the target's frame."""
        if not self.conversion:
            return self.scene_to_target(ev)
        scene, inputs = self.conversion.source.space.split(ev)
        space: Any = self.space
        return space.join(self.scene_to_target(scene), self.conversion.values(inputs, space.inputs))

    def scene_to_target(self, ev: Array) -> Array:
        return self.scale * ev

    def controls(self, ev: Array, trouble: Array) -> Alternatives:
        """Candidates for a failure's control: with less disturbance, and then with none in other scenes."""
        if not self.conversion:
            yield from self.alternatives(ev, trouble)
            return
        space: Any = self.space
        scene, inputs = space.split(ev[None])
        calm, also = self.conversion.lessened(inputs, space.inputs, 0.0), ""
        if (calm != inputs).any():
            for share, change in LESSENED.items():
                yield space.join(scene, self.conversion.lessened(inputs, space.inputs, share)), [change]
            yield space.join(scene, calm), [UNDISTURBED]
            also = f" {UNDISTURBED}"
        for evs, changes in self.undisturbed_controls(space.join(scene, calm)[0], trouble):
            yield evs, [change + also for change in changes]

    def undisturbed_controls(self, ev: Array, trouble: Array) -> Alternatives:
        """Whole EVs, from one whose disturbances do nothing."""
        space: Any = self.space
        scene, rest = space.split(ev[None])
        for others, changes in self.alternatives(scene[0], trouble):
            yield space.join(others, rest.repeat(len(others), axis=0)), changes

    def past(self, layout: Layout, driven: Trajectory, time: float) -> Layout:
        """So that no drive passes unless it gets beyond where this one failed at this time."""
        return layout

    def footprint(self, ev: Array) -> Array:
        """Points (m, 2) that a floor must hold for this EV."""
        return np.zeros((0, 2))

    def swept(self, points: Array) -> Array:
        """Points that a floor must hold for a car that passes through these."""
        return points

    def perturb(self, ev: Array, strength: float, rng: np.random.Generator) -> Array:
        """As if set up by hand."""
        radius = self.scene.radius if isinstance(self.scene, Obstacles) else 0.0
        errors = strength * radius * rng.standard_normal(ev.shape)
        if self.conversion:
            errors[:, self.scene.low.size :] = 0
        return ev + errors

    def simulate_from(self, anchor: Array, ev: Array, noise_seed: Array, noise: float = 0.0) -> Results:
        return self.results(self._context_from(anchor, ev), noise_seed, noise)

    def requirement_texts(self, settings: Settings) -> dict[str, str]:
        """An export is judged as `falsify score` judges a drive of it: by contact, or by deviation from a path."""
        return {name: defaults_of(settings.system)[name] for name in self.judged_by}

    def anchored_context(self, anchor: Array, ev: Array, variation: Variation) -> dict[str, Array]:
        """For a system whose start depends on the EV."""
        return self.context(ev, variation)

    def situation(self, ev: Array, variation: Variation) -> dict[str, Array]:
        return self._context_from(ev, ev) if self.conversion else super().situation(ev, variation)

    def _context_from(self, anchor: Array, ev: Array) -> dict[str, Array]:
        anchor, scene = scenes(self.space, anchor), scenes(self.space, ev)
        present = np.isfinite(scene[..., 0]) if isinstance(self.scene, Obstacles) else None
        context = self.anchored_context(anchor, np.where(np.isnan(scene), anchor, scene), Variation(present))
        if not isinstance(self.space, Composite):
            return context
        return context | {"inputs": self.space.split(ev)[1][:, : self.space.inputs.low.size]}

    def _drive_once(self, anchor: Array, ev: Array, noise_seed: Array) -> tuple[dict[str, Array], Trajectory]:
        """The context of one scenario, and the drive of a single-track car in it."""
        context = self._context_from(anchor, ev)
        states = self.run(self.scenarios(context, noise_seed), ("states",))["states"][0]
        x, y, heading, vx, vy = np.vstack([context["start"][0], states])[:, :5].astype(float).T
        time = self.world.dt * np.arange(len(x))
        driven = {"time": time, "x": x, "y": y, "heading": heading, "speed": np.hypot(vx, vy)}
        return {name: column[0] for name, column in context.items()}, driven

    def _layout(self, inputs: Array | None = None, **own: Any) -> Layout:
        space: Any = self.space
        run_up = round(self.lead_in * self.world.dt, 9)
        if self.conversion and inputs is not None:
            own["disturbances"] = self.conversion.applied(inputs, space.inputs, run_up)
        return Layout(
            vehicle=self.vehicle,
            scale=self.scale,
            dt=self.world.dt,
            duration=round(self.world.steps * self.world.dt, 9),
            run_up=run_up,
            threshold=self.threshold,
            settings=self.settings.stored("system", "ev", "controller"),
            **own,
        )


def moved_obstacles(
    ev: Array, radius: float, trouble: Array, ahead: Array, few: bool = False
) -> Alternatives:
    """Each of the three obstacles nearest the trouble moved, then all of them, and at last taken away.

    `ahead` (k, 2) is the driving direction at each. With `few`, only the nearest moves, and only sideways.
    """
    nearest = np.argsort(np.linalg.norm(ev - trouble, axis=1))[: 1 if few else 3]
    groups = {f"Obstacle {one + 1} is": np.arange(len(ev)) == one for one in nearest}
    if len(ev) > 1:
        groups["All obstacles are"] = np.ones(len(ev), dtype=bool)
    left = ahead[:, ::-1] * [-1, 1]
    ways = {"to the left": left, "to the right": -left, "further on": ahead, "earlier": -ahead}
    moving = dict(list(groups.items())[:1]) if few else groups
    for distance in radius * np.array([1.5, 3] if few else [0.5, 1, 1.5, 2, 3]):
        moves = {
            f"{who} {distance:.2f} m {where}.": ev + distance * way * group[:, None]
            for who, group in moving.items()
            for where, way in list(ways.items())[: 2 if few else 4]
        }
        yield np.array(list(moves.values())), list(moves)
    for who, group in groups.items():
        yield np.where(group[:, None], np.nan, ev)[None], [f"{who} taken away."]


def circles(ev: Array, radius: float) -> Any:
    """The obstacles that are there, for a `Layout`."""
    centres = ev[np.isfinite(ev).all(axis=1)]
    return rows(np.column_stack([centres, np.full(len(centres), radius)]))


def changed(settings: Settings, **groups: dict[str, Any]) -> Settings:
    updates = {group: getattr(settings, group).model_copy(update=keys) for group, keys in groups.items()}
    return settings.model_copy(update=updates)
