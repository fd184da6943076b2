"""`system=acc` on a straight road along +x. Its players start cars at speed, so it needs no run-up."""

import numpy as np

from falsify.cases.following.profiles import lead_speeds
from falsify.cases.following.system import LEAST_START_GAP, CarFollowing
from falsify.core.arrays import Array
from falsify.core.settings import Settings
from falsify.export.scenario import Layout, Trajectory, rows, timed
from falsify.export.stage import Alternatives, Stage, dumped
from falsify.vehicles.single_track import VEHICLES

START_ERROR = np.array([1.0, 0.5, 0.5])
"""In the gap [m] and the two speeds [m/s], per unit of placement noise."""


class LaneStage(Stage, CarFollowing):
    scale, margin = 1.0, 0.25

    def __init__(self, settings: Settings) -> None:
        CarFollowing.__init__(self, settings)
        self.settings = settings

    def carry(self, ev: Array) -> Array:
        return ev

    def misplace(self, ev: Array, strength: float, rng: np.random.Generator) -> Array:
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

    def play(self, anchor: Array, ev: Array, noise_seed: Array) -> tuple[Layout, Trajectory]:
        """Positions are those of the cars' centres."""
        outputs, dt = self._outputs(anchor, ev, noise_seed, ("gap", "ego_speed"))[1], self.space.dt
        gap, speed, lead_speed = outputs["gap"][0], outputs["ego_speed"][0], lead_speeds(ev, dt)[0]
        x = np.append(0, np.cumsum(speed[1:] + speed[:-1]) * dt / 2)
        layout = Layout(
            kind="following",
            vehicle="full_size",
            scale=self.scale,
            start=(0, 0, 0),
            dt=dt,
            duration=round(dt * (len(x) - 1), 9),
            run_up=0,
            threshold=self.threshold,
            opponent=timed(np.column_stack([x + gap + VEHICLES["full_size"].length, 0 * x]), dt),
            lead_speed=rows(lead_speed),
            settings=dumped(self.settings),
        )
        motion = {"time": dt * np.arange(len(x)), "x": x, "y": 0 * x, "heading": 0 * x, "speed": speed}
        return layout, motion | {"gap": gap, "lead_speed": lead_speed}
