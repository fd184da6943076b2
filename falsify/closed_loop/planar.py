"""A built-in system whose vehicle moves in the plane, so that its outputs have a position and a heading."""

import numpy as np

from falsify.closed_loop.system import ClosedLoop
from falsify.closed_loop.world import FAR
from falsify.core.abilities import Variation
from falsify.core.arrays import Array


class PlanarLoop(ClosedLoop):
    def inspect(self, ev: Array, noise_seed: Array, variation: Variation) -> dict[str, Array]:
        scenarios = self.scenarios(self.situation(ev, variation), noise_seed, variation.noise)
        outputs = self.judged_outputs(scenarios, motion := self.drawn)
        steps = np.arange(outputs["signals"].shape[-1])
        signals = dict(zip(self.monitor.signals, outputs["signals"].swapaxes(0, 1), strict=True))
        # The distance to obstacles that are all absent says nothing.
        signals = {name: rows for name, rows in signals.items() if not np.all(rows > FAR / 2)}
        signals["threshold"] = np.full((len(ev), len(steps)), self.threshold)
        recorded = (steps <= outputs["last"][:, None]) & ~np.isnan(outputs["signals"]).all(axis=1)
        signals["time"] = np.where(recorded, self.world.dt * steps, np.nan)
        trace = {key: outputs[key] for key in motion} | {"dt": np.full(len(ev), self.world.dt)}
        return trace | {f"signal.{name}": rows.astype(float) for name, rows in signals.items()}
