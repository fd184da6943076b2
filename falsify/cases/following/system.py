"""A car follows another in one lane: the example of Oh, Sohani and Peng. The cost is minus the least gap.

An EV is `[gap, ego_speed, lead_speed, a_0, ..., a_(T-1)]`: the start in m and m/s, with the gap from bumper
to bumper, then the lead's acceleration, each held for `system.dt` (in config.yaml). So of stored scenarios
`ev[:, :3]` are the starts, and `falsify.cases.following.profiles.lead_speeds(ev, dt)` is the lead's speed at each step.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from falsify.cases.following import dynamics as following
from falsify.cases.following.dynamics import Pair, Step
from falsify.cases.following.game import NODE_BYTES, Value
from falsify.cases.following.prior import LeadPrior
from falsify.cases.following.profiles import LeadProfiles
from falsify.cases.following.settings import LEAST_START_GAP, MOST_ACCEL, FollowingConfig
from falsify.cases.following.setup import Following
from falsify.closed_loop.world import Scenario, from_start
from falsify.core.arrays import Array
from falsify.core.controller import Observation, pytree, static
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.prior import Prior
from falsify.core.settings import Settings
from falsify.ev.settings import SignalConfig
from falsify.ev.waveform import Waveform
from falsify.execution.compiled import Compiled
from falsify.game.settings import MOST_STEPS
from falsify.game.solvable import Solvable
from falsify.report.illustration import Illustration, Subject
from falsify.solvers.grid import require_memory

LEAST_SEEN_GAP = 0.01
"""A run goes on through a crash, to measure its depth, but no controller sees a gap below this [m]."""
USUAL_DURATION = 12.0


class State(NamedTuple):
    pair: Pair
    pending: jax.Array
    """The ego's commands that have yet to take effect."""
    profile: jax.Array
    step: jax.Array


@pytree
class Lane:
    accel: tuple[float, float]
    dt: float
    threshold: float
    steps: int = static()
    delay_steps: int = static()

    def begin(self, scenario: Scenario) -> State:
        ev = scenario["ev"]
        return State(Pair(*ev[:3]), jnp.zeros(self.delay_steps), ev[3:], jnp.zeros((), dtype=int))

    def observe(self, state: State, scenario: Scenario, step: jax.Array) -> Observation:
        return state.pair._asdict() | {"gap": jnp.maximum(state.pair.gap, LEAST_SEEN_GAP)}

    def advance(
        self, state: State, action: jax.Array | float, noise: jax.Array | None, scenario: Scenario
    ) -> tuple[State, tuple[Pair, Step]]:
        pair, pending, profile, step = state
        commands = jnp.append(pending, jnp.clip(action, *self.accel))
        taken = following.step(pair, commands[0], profile[step], self.dt)
        return State(taken.end, commands[1:], profile, step + 1), (pair, taken)

    def ends(
        self, before: State, record: tuple[Pair, Step], scenario: Scenario, step: jax.Array
    ) -> jax.Array:
        return record[1].least_gap < 0

    def measure(self, records: tuple[Pair, Step], actions: jax.Array, scenario: Scenario) -> dict[str, Any]:
        pairs, taken = records
        least, hit = taken.least_gap.min(), taken.least_gap < 0
        # A small gap that is not closing is no danger, so chains follow the time to collision. They then find
        # three times as many crashes.
        closing = jnp.maximum(pairs.ego_speed - pairs.lead_speed, 0) + 0.1
        time_left = ((taken.least_gap + self.threshold) / closing).min()
        history = _history(scenario, taken)
        gap = jnp.append(scenario["ev"][0], jnp.where(hit, least, taken.least_gap))
        return history | {
            "signals": history | {"gap": gap, "accel": from_start(taken.ego_accel)},
            "ended": jnp.append(False, hit),
            "cost": -least,
            "guide": jnp.where(time_left > 0, self.threshold - time_left, -least),
            "impact_speed": jnp.where(hit.any(), following.contact_speed(pairs, taken)[hit.argmax()], 0),
        }


def _history(scenario: Scenario, taken: Step) -> dict[str, jax.Array]:
    states = jax.tree.map(jnp.append, Pair(*scenario["ev"][:3]), taken.end)
    return states._asdict() | {"accel": taken.ego_accel}


def _brake_fully(lane: Lane, scenario: Scenario) -> dict[str, jax.Array]:
    """The witness. No other input leaves the ego further back at any time, so if it crashes, all do."""
    taken = jax.lax.scan(
        lambda state, _: lane.advance(state, lane.accel[0], None, scenario),
        lane.begin(scenario),
        length=lane.steps,
    )[1][1]
    return _history(scenario, taken) | {"least_gap": taken.least_gap.min()}


def _profiles(config: FollowingConfig, ev: SignalConfig) -> LeadProfiles:
    if ev.signals is not None:
        raise InputError("system=acc has one signal, the lead's acceleration. Leave out ev.signals.")
    if ev.interpolation == "pchip":
        raise InputError("system=acc takes ev.interpolation=hold or ev.interpolation=linear.")
    if ev.timing != "even":
        raise InputError("system=acc cannot move the times of its control points. Leave out ev.timing.")
    stop = config.delay + config.top_speed / -config.accel[0]
    duration = ev.duration or max(USUAL_DURATION, math.ceil(1.5 * stop))
    if duration < stop:
        raise InputError(
            f"ev.duration={duration} ends before the ego can stop from its top speed. "
            f"Make it {math.ceil(stop)} or more."
        )
    steps = math.ceil(duration / config.dt - 1e-9)
    if not 12 <= steps <= MOST_STEPS:
        raise InputError(
            f"{duration:g} s at system.dt={config.dt} is {steps:,} steps, but a scenario may have 12 to "
            f"{MOST_STEPS:,}. Change system.dt, ev.duration, or the time that a stop takes."
        )
    if ev.points > min(steps, 1000):
        raise InputError(
            f"ev.points={ev.points} is too many for {steps} steps. Use {min(steps, 1000)} or fewer."
        )
    points = Waveform(np.eye(ev.points), steps * config.dt, ev.interpolation if ev.points > 1 else "hold")
    return LeadProfiles(
        low=np.r_[LEAST_START_GAP, 0, 0, np.full(steps, -MOST_ACCEL)],
        high=np.r_[config.max_gap, config.top_speed, config.top_speed, np.full(steps, MOST_ACCEL)],
        dt=config.dt,
        basis=points(np.arange(steps) * config.dt),
    )


class CarFollowing(Solvable):
    space: LeadProfiles
    noisy = False
    seconds = 2e-5
    signals = (*Pair._fields, "accel")
    outputs = ("cost", "guide", "impact_speed")
    allowances = MappingProxyType({"speed": "-3%", "gap": "+10%", "acceleration": "+10%"})
    measured = ("gap", "ego_speed", "accel")
    dimensions, least_margin, by_witness = 3, "least_gap", "by full braking"

    def __init__(self, settings: Settings) -> None:
        self.config = config = settings.system
        require_memory((config.nodes, config.nodes), NODE_BYTES, "Lower system.nodes.")
        if settings.prior.name == "custom":
            raise InputError(
                "system=acc takes the lead's set from its prior. Use prior=svdd or prior=bounds."
            )
        self._values: dict[Prior, Value] = {}
        self.space, self.threshold = _profiles(config, settings.ev), config.threshold
        lane = Lane(config.accel, config.dt, config.threshold, self.space.basis.shape[1], config.delay_steps)
        controller = settings.controller.build(Following(config.dt, config.accel, config.delay))
        super().__init__(settings, lane, controller, 32, gpu_chunk=4096, float64=True)
        self._witness = Compiled(_brake_fully, lane, 64, workers=1, float64=True)

    def example(self) -> dict[str, Array]:
        return {"ev": self.space.low[None]}

    def prepare(self, gradient: bool) -> None:
        super().prepare(gradient)
        self._witness.prepare(self.example(), gradient=False)

    def braking(self, ev: Array, keys: Collection[str]) -> dict[str, Array]:
        """The witness's `least_gap`, or its `gap`, `ego_speed` and `accel` over time."""
        return self._witness({"ev": ev}, keys)

    def careful(self, ev: Array, noise_seed: Array) -> Results:
        return Results(-self.braking(ev, ["least_gap"])["least_gap"])

    def value(self, prior: Prior) -> Value:
        """The game against the prior's set, solved when it is first needed."""
        assert isinstance(prior, LeadPrior)
        if prior not in self._values:
            self._values[prior] = Value.solve(prior.lead_set, self.config)
        return self._values[prior]

    def starts(self, prior: Prior, shares: Array, band: tuple[float, float]) -> tuple[Array, Array]:
        """The shares place the room in the band and the two speeds, and the gap follows from those."""
        room = band[0] + (band[1] - band[0]) * shares[:, 0]
        states = np.column_stack([np.zeros(len(room)), shares[:, 1:] * self.config.top_speed])
        states[:, 0] = gap = room - self.threshold - self.value(prior).at(states)
        allowed = (gap >= LEAST_START_GAP) & (gap <= self.config.max_gap)
        return states[allowed], gap[allowed]

    def attack(self, prior: Prior, states: Array) -> Array:
        assert isinstance(prior, LeadPrior)
        return prior.hardest_braking(states)

    def band_advice(self) -> str:
        return "Widen the band, lower sampler.closing, or raise system.max_gap."

    def illustrate(self, subject: Subject) -> Illustration:
        from falsify.cases.following import pictures  # Matplotlib is slow to import.

        return pictures.illustrate(subject)

    def tests(self, ev: Array) -> dict[str, Array]:
        """The witness's delay is in its input."""
        witness = self.braking(ev, ["accel", "least_gap"])
        scenario = {"x0": ev[:, :3], "dt": np.array(self.config.dt), "lead_accel": ev[:, 3:]}
        return scenario | {"witness_accel": witness["accel"], "witness_gap": witness["least_gap"]}

    def conclude(
        self, results: Results, context: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> Results:
        best = self.braking(context["ev"], ["least_gap"])["least_gap"]
        details = {
            "least_gap": -outputs["cost"],
            "impact_speed": outputs["impact_speed"],
            "witness_gap": best,
        }
        unavoidable = (outputs["cost"] > self.threshold) & (-best > self.threshold)
        return replace(results, unavoidable=unavoidable, details={**results.details, **details})

    def scene_out_of_range(self, ev: Array) -> Array:
        beyond = (ev[:, :3] > self.space.high[:3] * (1 + 1e-9)).any(axis=1)
        return np.where(beyond, "it starts beyond system.max_gap or system.top_speed", "")

    def performance(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        return {
            "speed": outputs["ego_speed"].mean(axis=1),
            "gap": outputs["gap"].mean(axis=1),
            "acceleration": np.sqrt(np.mean(outputs["accel"] ** 2, axis=1)),
        }

    def trace(self, ev: Array, noise_seed: Array) -> Mapping[str, Array]:
        """States (n, T + 1) and the ego's acceleration (n, T), with the witness's beside them."""
        keys = (*Pair._fields, "accel")
        driven = self.run(self.scenarios({"ev": ev}, noise_seed), keys)
        careful = self.braking(ev, ("gap", "ego_speed", "accel"))
        return {key: driven[key] for key in keys} | {f"witness_{key}": rows for key, rows in careful.items()}
