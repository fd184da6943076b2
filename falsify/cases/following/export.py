"""`system=acc` on a straight road along +x. Its players start cars at speed, so it needs no run-up."""

from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from falsify.cases.following.openscenario import OpenScenario
from falsify.cases.following.profiles import lead_speeds
from falsify.cases.following.settings import LEAST_START_GAP
from falsify.cases.following.setup import Following
from falsify.cases.following.system import LEAST_SEEN_GAP, CarFollowing
from falsify.core.arrays import Array
from falsify.core.controller import Observation
from falsify.core.settings import Settings
from falsify.export.exporter import Control, Exporter, Reading
from falsify.export.scenario import Export, Layout, Trajectory, at_times, rows, timed
from falsify.export.scoring import Score, by_clearance, reaches, resampled
from falsify.export.system import Alternatives, TargetSystem
from falsify.geometry.track import Track
from falsify.vehicles.single_track import VEHICLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

START_ERROR = np.array([1.0, 0.5, 0.5])
"""In the gap [m] and the two speeds [m/s], per unit of placement noise."""


class FollowingOnTarget(TargetSystem, CarFollowing):
    scale, margin = 1.0, 0.25

    def __init__(self, source: CarFollowing, settings: Settings, vehicle: str, scale: float | None) -> None:
        CarFollowing.__init__(self, settings)
        self.settings, self.vehicle = settings, vehicle

    def perturb(self, ev: Array, strength: float, rng: np.random.Generator) -> Array:
        start = ev[:, :3] + strength * START_ERROR * rng.standard_normal((len(ev), 3))
        return np.column_stack([np.maximum(start, [LEAST_START_GAP / 2, 0, 0]), ev[:, 3:]])

    def alternatives(self, ev: Array, trouble: Array) -> Alternatives:
        gap, ego, lead, accel = *ev[:3], ev[3:]
        for share in np.arange(1, 11) / 10:
            softer, further = np.where(accel < 0, (1 - share) * accel, accel), gap + share * max(gap, ego)
            slower = ego - share * max(ego - lead, 0)
            changes = {
                f"The lead brakes {share:.0%} less hard.": [gap, ego, lead, *softer],
                f"The gap starts {further - gap:.1f} m longer.": [further, ego, lead, *accel],
                f"The lead brakes {share:.0%} less hard, the gap starts {further - gap:.1f} m longer, and the "
                f"ego starts at {slower:.1f} m/s.": [further, slower, lead, *softer],
            }
            for change, other in changes.items():
                yield np.array([other]), [change]

    def predict(self, anchor: Array, ev: Array, noise_seed: Array) -> tuple[Layout, Trajectory]:
        """Positions are those of the cars' centres."""
        outputs, dt = self.run(self.scenarios({"ev": ev}, noise_seed), ("gap", "ego_speed")), self.space.dt
        gap, speed, lead_speed = outputs["gap"][0], outputs["ego_speed"][0], lead_speeds(ev, dt)[0]
        x = np.append(0, np.cumsum(speed[1:] + speed[:-1]) * dt / 2)
        lead = timed(np.column_stack([x + gap + VEHICLES[self.vehicle].length, 0 * x]), dt)
        layout = self._layout(kind="following", start=(0, 0, 0), opponent=lead, lead_speed=rows(lead_speed))
        motion = {"time": dt * np.arange(len(x)), "x": x, "y": 0 * x, "heading": 0 * x, "speed": speed}
        return layout, motion | {"gap": gap, "lead_speed": lead_speed}


class FollowingExporter(Exporter):
    system = FollowingOnTarget
    targets = MappingProxyType({"openscenario": OpenScenario})
    vehicles = ("full_size",)
    on_floor = False
    sheet = "cases/following/sheet.html"
    opponent = "the lead"

    def control(self, export: Export, settings: Settings, dt: float | None) -> Control:
        scenario, config = export.scenario, settings.system

        def observe(now: Reading, last: Observation) -> Observation:
            row = min(now.step, len(scenario.opponent) - 1)
            gap = max(scenario.opponent[row][1] - now.state[0] - scenario.car.length, LEAST_SEEN_GAP)
            return {"gap": gap, "ego_speed": now.speed, "lead_speed": scenario.lead_speed[row]}

        controller = settings.controller.build(Following(config.dt, config.accel, config.delay))
        return Control(controller, observe, config.accel, scenario.duration, scenario.dt)

    def score(self, layout: Layout, track: Track | None, driven: Trajectory, tolerance: float = 0.0) -> Score:
        times, poses = resampled(driven, layout.duration)
        gaps = {"collision": _gap(layout, times, poses[:, 0])}
        return by_clearance(
            gaps, times, -layout.threshold, tolerance, reaches(layout, driven, layout.duration)
        )

    def draw(self, export: Export, log: Trajectory | None = None, moment: float = 0.0) -> "Figure":
        """The speeds and the gap over time."""
        from matplotlib.figure import Figure  # It is slow to import.

        from falsify.export.drawing import HEIGHT, WIDTH
        from falsify.report.pictures import DRIVEN, FAILED, GREEN, INK, legend

        scenario, figure = export.scenario, Figure(figsize=(WIDTH, HEIGHT), layout="constrained")
        speeds, gaps = figure.subplots(2, sharex=True)
        speeds.plot(
            [row[0] for row in scenario.opponent], scenario.lead_speed, "--", color=FAILED, label="lead"
        )
        for driven, colour, label in ((export.trajectory, DRIVEN, "expected"), (log, GREEN, "logged")):
            if driven:
                time, x = driven["time"], driven["x"]
                speeds.plot(
                    time, driven.get("speed", np.gradient(x, time)), color=colour, label=f"ego, {label}"
                )
                gaps.plot(time, _gap(scenario, time, x), color=colour)
        gaps.axhline(-scenario.threshold, color=INK, linewidth=0.8, linestyle=":")
        speeds.set(ylabel="speed [m/s]")
        gaps.set(xlabel="time [s]", ylabel="gap [m]")
        legend(speeds)
        return figure


def _gap(layout: Layout, times: Array, x: Array) -> Array:
    return at_times(layout.opponent, times)[:, 0] - x - layout.car.length


EXPORTER = FollowingExporter()
