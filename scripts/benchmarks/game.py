"""The differential game: the solvers' speed and error, the learned set's coverage, and the crashes found."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from benchmarks import air3d
from benchmarks.common import OUTSIDE, command, environment, problem_of, table
from benchmarks.lead_table import make_table

from falsify.analysis.distinct import distinct
from falsify.cases.following.game import Value
from falsify.cases.following.lead_set import LeadSet
from falsify.cases.following.learning import holds_braking
from falsify.cases.following.readers.driving import read_driving
from falsify.cases.following.settings import FollowingConfig
from falsify.commands.assemble import build_sampler
from falsify.config.checking import read_settings
from falsify.config.compose import compose
from falsify.core.evaluations import Outcome
from falsify.search.loop import Limits, search
from falsify.solvers.hamilton_jacobi import solve

CREDIT = """\
# The lead's acceleration in m/s^2 at each speed in m/s: the least and the most of ordinary driving, then the least
# in an emergency. `scripts/benchmark game table` fits it to these data:
# - NGSIM (Interstate 80 and Peachtree Street), US Federal Highway Administration, doi:10.21949/1504477, CC BY-SA 3.0
# - OpenACC, European Commission, Joint Research Centre, doi:10.2905/JRC.KMH3D00, CC BY 4.0
# - QUADRIS: Jian Wu, Carol Flannagan, Ulrich Sander and Jonas Bärgman (2024), MIT licence
"""


def speed(options: argparse.Namespace) -> None:
    """The yardstick's game: the ego brakes at 6 m/s^2 and the lead at 4, from up to 30 m/s."""
    rows = []
    for nodes in (21, 161):
        config = FollowingConfig(accel=(-6, 2), delay=0, top_speed=30, nodes=nodes)
        solves = [Value.solve(LeadSet.constant(-4, 2), config) for _ in range(5)]
        ego, lead = np.meshgrid(*[solves[0].grid[1].points] * 2, indexing="ij")
        exact = np.where(ego / 6 <= lead / 4, np.maximum(ego - lead, 0) ** 2 / 4, ego**2 / 12 - lead**2 / 8)
        seconds, error = (
            np.median([each.seconds["solve"] for each in solves]),
            np.abs(solves[0].closing - exact).max(),
        )
        rows.append(
            ["falsify", f"{nodes} x {nodes}", f"{seconds:.3g}", f"{error:.3f}", f"{solves[0].error:.3f}"]
        )
    for grid in ("51 51 51", "5 51 51", "5 101 101") * options.yardstick.is_file():
        arguments = [sys.executable, options.yardstick, "--nodes", *grid.split()]
        printed = subprocess.run(
            arguments, env=environment(), capture_output=True, text=True, check=True
        ).stdout
        seconds, error = re.findall(r"(?:warm solve|max error) +([\d.]+)", printed)
        rows.append(["hj-reachability", grid.replace(" ", " x "), seconds, error, "-"])
    table(["Solver", "Nodes", "Solve, s", "Greatest error, m", "Its own margin, m"], rows)


def aircraft(options: argparse.Namespace) -> None:
    """Air3D against hj-reachability's own model of it, on a grid twice as fine."""
    import hj_reachability as hj
    import jax.numpy as jnp

    axes = air3d.axes(31)
    box = hj.sets.Box(*jnp.array([(axis.low, axis.high) for axis in axes]).T)
    grid = hj.Grid.from_lattice_parameters_and_boundary_conditions(box, (61, 61, 62), periodic_dims=2)
    tube = hj.SolverSettings.with_accuracy(
        "very_high", hamiltonian_postprocessor=hj.solver.backwards_reachable_tube
    )
    margin = jnp.linalg.norm(grid.states[..., :2], axis=-1) - air3d.RADIUS
    fine = hj.step(tube, hj.systems.Air3d(), grid, 0.0, margin, -air3d.HORIZON, progress_bar=False)
    reference, rows = np.asarray(fine)[::2, ::2, ::2], []
    for method in ("level_set", "semi_lagrangian"):
        began = time.perf_counter()
        solution = solve(air3d.GAME, axes, air3d.HORIZON, method)
        seconds, errors = (
            time.perf_counter() - began,
            np.abs(solution.value - reference)[np.abs(reference) < 0.5],
        )
        agree = np.mean(solution.winning_set == (reference <= 0))
        figures = [f"{errors.mean():.3f}", f"{errors.max():.2f}", f"{solution.error:.2f}", f"{agree:.1%}"]
        rows.append([f"`{method}`", f"{seconds:.1f}", *figures])
    table(
        ["Method", "Seconds", "Mean error near V = 0", "Greatest", "Its own estimate", "Same verdict"], rows
    )


def coverage(options: argparse.Namespace) -> None:
    sources = {"Built in": []}
    if options.data.is_dir():
        sources |= {name: [f"prior.data={options.data / name}"] for name in ("ngsim_i80", "openacc")}
    events = read_driving(options.data / "quadris")[1] if options.data.is_dir() else None
    rows = []
    for name, words in sources.items():
        for plain in (False, True):
            prior = problem_of("system=acc", *words, f"prior.plain={plain}").prior
            held = prior.quality.get("event_coverage")
            if held is None:
                held = np.average(holds_braking(prior.lead_set, events), weights=events.weight)
            shares = (prior.quality["coverage"], prior.quality["tail_coverage"], held)
            rows.append([name, "plain" if plain else "default", *(f"{share:.1%}" for share in shares)])
    table(["Data", "Set", "Driving", "Below -2 m/s²", "Braking events"], rows)


def crashes(options: argparse.Namespace) -> None:
    """Means over seeds, at 1,000 simulations each."""
    rows = []
    for controller in ("acc", "idm"):
        words = ("system=acc", f"controller={controller}")
        problem = problem_of(*words)
        for sampler in ("random", "game", "ula2", "auto"):
            found = []
            for seed in range(options.seeds):
                settings = read_settings(compose((*words, f"sampler={sampler}", f"seed={seed}")))
                done = search(problem, build_sampler(settings, problem), Limits(1000))[0]
                apart = distinct(problem.system.space.unit(done.ev[done.failed]))
                found.append([done.count(Outcome.FAILED), len(apart), done.count(Outcome.UNAVOIDABLE)])
            rows.append(
                [f"`{controller}`", f"`{sampler}`", *(f"{mean:.1f}" for mean in np.mean(found, axis=0))]
            )
    table(["Controller", "Sampler", "Avoidable crashes", "Distinct", "Unavoidable"], rows)


def runs(options: argparse.Namespace) -> None:
    """Whole commands, the first with an empty cache. The log has 1,000 trips of 1,000 rows, in ten columns."""
    rng, times = np.random.default_rng(0), np.arange(1000) / 10
    mean, period, phase = (rng.uniform(*span, (1000, 1)) for span in ((6, 30), (3, 10), (0, 6)))
    speeds = mean + 5 * np.sin(times / period + phase) + rng.normal(0, 0.05, (1000, 1000))
    log = [np.repeat(np.arange(1000), 1000), np.tile(times, 1000), speeds.ravel(), *rng.random((7, 10**6))]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        heading = "trip,time,speed [m/s],c1,c2,c3,c4,c5,c6,c7"
        np.savetxt(f"{scratch}/log.csv", np.column_stack(log), "%.6g", ",", header=heading, comments="")
        for name, words in {
            "Default, cold": [],
            "Again": [],
            "A million rows": [f"prior.data={scratch}/log.csv"],
        }.items():
            out = Path(scratch, str(len(rows)))
            seconds, size = command(
                "run", "system=acc", "sampler=game", *words, f"out={out}", FALSIFY_CACHE=f"{scratch}/cache"
            )
            prior = json.loads((out / "summary.json").read_text())["seconds"]["prior"]
            rows.append([name, f"{seconds:.0f}", f"{prior:.1f}", f"{size:.2f}"])
    table(["Run", "Seconds", "Of them reading and fitting", "GB"], rows)


def main(argv: list[str]) -> None:
    parts = {part.__name__: part for part in (speed, aircraft, coverage, crashes, runs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", choices=[*parts, "table"], help="`table` prints lead_bounds.yaml anew"
    )
    parser.add_argument("--data", type=Path, default=OUTSIDE / "data/car_following")
    parser.add_argument("--yardstick", type=Path, default=OUTSIDE / "bench/plain_game.py")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args(argv)
    if options.part == "table":
        fitted = make_table(*read_driving(options.data))
        print(CREDIT + yaml.safe_dump(fitted, default_flow_style=None, sort_keys=False), end="")
        return
    for name in [options.part] if options.part else parts:
        parts[name](options)
