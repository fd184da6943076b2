"""A run's disturbances on the target: at its scale, and on a clock that begins with the run-up."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import shapely

from falsify.closed_loop.world import Scenario
from falsify.core.arrays import Array
from falsify.ev.composite import Composite
from falsify.ev.disturbances import START, Disturbance, Kind, kind_of, parts_of
from falsify.ev.inputs import Inputs
from falsify.ev.waveform import Waveform
from falsify.export.scenario import Applied, rows

DIMENSIONS = (
    dict.fromkeys(("x", "y", "start_offset", "patch_offset", "patch_length", "lidar_noise"), (1, 0))
    | dict.fromkeys(("vx", "vy", "speed", "start_speed"), (1, -1))
    | dict.fromkeys(("action_delay", "observation_delay"), (0, 1))
    | {"yaw_rate": (0, -1), "accel": (1, -2)}
)
"""The powers of length and of time in a disturbance, or in a part that is biased or noisy. Others have none."""
LESSENED = {0.5: "Each disturbance is halved.", 0.25: "Each disturbance is a quarter as strong."}
UNDISTURBED = "There are no disturbances."
_PLACES = ("patch_offset", "patch_length")
_IN_SOFTWARE = ("action", "observation", "lidar")
_SIGNAL_TOLERANCE = 1e-3
"""Of its range, by which an exported signal may leave the simulated one."""


class _Carried(NamedTuple):
    source: str
    factor: float
    form: Disturbance
    before: float | None
    """The run's value for the run-up, if it is switched on afterwards."""


@dataclass(frozen=True)
class Conversion:
    """The run-up stands for the lap from which the run's scenario started, so what software applies is nominal in it.

    The grip is the floor's, and has its first value all along.
    """

    source: Any
    """The run's system, which has disturbances."""
    kinds: Mapping[str, Kind]
    length: float
    time: float
    """The factors from the run's lengths and times to the target's."""
    times: Array
    """For each step of the target and for its end, the time in the run's scenario."""

    @property
    def forms(self) -> dict[str, Disturbance]:
        """For the target's settings."""
        return {name: carried.form for name, carried in self._carried.items()}

    def values(self, inputs: Array, target: Inputs) -> Array:
        """The run's inputs (n, size) as the target's."""
        given, values = self.source.space.inputs.arguments(inputs), np.tile(target.low, (len(inputs), 1))
        for name, columns in self._columns(target):
            source, factor, _, before = self._carried[name]
            value = (
                given[source](self.times) if isinstance(given[source], Waveform) else given[source][:, None]
            )
            values[:, columns] = factor * (
                value if before is None else np.where(self.times < 0, before, value)
            )
        return values

    def lessened(self, inputs: Array, target: Inputs, share: float) -> Array:
        """With only this share of each disturbance. A patch stays where it is."""
        inputs = inputs.copy()
        for name, columns in self._columns(target):
            if kind_of(name) not in _PLACES:
                neutral = self.kinds[kind_of(name)].neutral
                inputs[..., columns] = neutral + share * (inputs[..., columns] - neutral)
        return inputs

    def applied(self, inputs: Array, target: Inputs, run_up: float) -> dict[str, Applied]:
        """One scenario's, for its file, but for the patches and for those that do nothing."""
        records, times = {}, np.linspace(0, target.duration, len(self.times))
        for name, columns in self._columns(target):
            values, kind = inputs[columns], kind_of(name)
            if kind.startswith("patch") or (values == self.kinds[kind].neutral).all():
                continue
            own: dict[str, Any] = {"of": self._carried[name].form.of, "at": run_up if kind in START else None}
            if self._carried[name].before is not None:
                if values[0] != (after := values[self.times >= 0])[0] or np.ptp(after):
                    own |= {"since": run_up, "before": rows(values[0])}
                values = after
            if spread := np.ptp(values):
                line = shapely.LineString(np.column_stack([times[-len(values) :], values / spread]))
                kept = shapely.get_coordinates(line.simplify(_SIGNAL_TOLERANCE))
                records[name] = Applied(times=rows(kept[:, 0]), values=rows(spread * kept[:, 1]), **own)
            else:
                records[name] = Applied(value=rows(values[0]), **own)
        return records

    def _columns(self, target: Inputs) -> Iterator[tuple[str, slice]]:
        pairs = zip(target.inputs, target.columns, strict=True)
        return ((item.name, columns) for item, columns in pairs if item.name in self._carried)

    @cached_property
    def _carried(self) -> dict[str, _Carried]:
        """An opponent's ways are not among them, since it goes out as the path that they gave."""
        space: Composite = self.source.space
        carried = {}
        for item in space.inputs.inputs:
            if item.times_of or kind_of(item.name).startswith("opponent"):
                continue
            numbers = [float(number) for number in item.variable.choices or item.variable.box()]
            switched = item.name.startswith(_IN_SOFTWARE) and min(numbers) < max(numbers)
            before = float(item.variable.nominal or 0) if switched else None
            varies = switched or item.interpolation
            signal: Any = {"points": len(self.times), "interpolation": "linear"} if varies else {}
            for name, parts, factor in self._by_unit(item.name, parts_of(item.name, item.variable)):
                low, high = factor * min(numbers), factor * max(numbers)
                form = Disturbance(low=low, high=high, of=list(parts) or None, **signal)
                carried[name] = _Carried(item.name, factor, form, before)
        return carried

    def _by_unit(self, name: str, parts: Sequence[str]) -> list[tuple[str, Sequence[str], float]]:
        """One number that is added to parts in different units becomes one for each part, if their scales differ."""
        channel, _, effect = kind_of(name).partition("_")
        if channel == "lidar" or effect not in ("bias", "noise"):
            return [(name, parts, self._factor(kind_of(name)))]
        world = self.source.world
        every = world.action_parts if channel == "action" else world.measured
        factors = {part: self._factor(part) for part in parts or every}
        if len(alike := set(factors.values())) == 1:
            return [(name, parts, alike.pop())]
        return [(f"{name}[{part}]", [part], factor) for part, factor in factors.items()]

    def _factor(self, name: str) -> float:
        lengths, times = DIMENSIONS.get(name, (0, 0))
        return float(self.length**lengths * self.time**times)


def after_run_up(displace: Callable[[Any], Any], state: Any, scenario: Scenario, lead_in: int) -> Any:
    """The state after a step. The start's offsets act as the run-up ends, which would otherwise undo them."""
    if not START.keys() & scenario.get("conditions", {}):
        return state
    return jax.tree.map(partial(jnp.where, scenario["step"] == lead_in - 1), displace(state), state)
