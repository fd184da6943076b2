"""MPPI's verdicts in float32 with polynomial trigonometry, beside float64 with exact trigonometry."""

import argparse
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from benchmarks.common import RECKLESS, SPIELBERG, problem_of, table

from falsify.closed_loop.rollout import roll_out
from falsify.closed_loop.world import Loop
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.execution.compiled import Compiled


def sincos(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jnp.sin(angle), jnp.cos(angle)


def exact_costs(words: list[str], scenarios: dict[str, Array]) -> Array:
    exact = {"arctan": jnp.arctan, "sincos": sincos, "small_sincos": sincos}
    with (
        patch.multiple("falsify.vehicles.single_track", **exact),
        jax.enable_x64(True),
    ):
        system: Any = problem_of(*words, "prior=uniform").system
        # A function of its own, or the float32 trace of `roll_out` would be used again.
        loop = Loop(system.world, system.controller, system.monitor)
        run = Compiled(lambda *inputs: roll_out(*inputs), loop, 1, float64=True)
        return run(scenarios, ["cost"])["cost"]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--track", type=Path, default=SPIELBERG)
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args(argv)
    rows = []
    for track in [None, options.track][: 1 + options.track.is_file()]:
        words = [
            "system=mppi",
            RECKLESS,
            "system.requirements.progress=null",
            f"system.track={track or 'null'}",
        ]
        problem, seeds = problem_of(*words), np.arange(options.count)
        system: Any = problem.system
        ev = problem.prior.decode(problem.prior.sample(np.random.default_rng(0), options.count))
        ours = system.simulate(ev, seeds).cost
        exact = exact_costs(words, system.scenarios(system.context(ev, Variation()), seeds))
        differ = (ours > 0) != (exact > 0)
        errors = [f"{1000 * error:.2g}" for error in np.percentile(np.abs(ours - exact), [50, 90, 99, 100])]
        widest = f"{1000 * np.abs(ours[differ]).max():.2g}" if differ.any() else "-"
        rows.append(
            [track.stem if track else "oval", len(ev), np.sum(exact > 0), differ.sum(), widest, *errors]
        )
    header = ["Track", "Scenarios", "Collide", "Verdicts that differ", "Their largest clearance, mm"]
    table([*header, "Cost error, mm: median", "90%", "99%", "most"], rows)
