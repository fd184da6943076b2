"""Our end of the pipe to other tools: it simulates what they ask for. `peer_client` describes the messages."""

import json
import subprocess
from pathlib import Path
from types import ModuleType

import numpy as np
from benchmarks.common import environment

from falsify.core.evaluations import Evaluations
from falsify.core.problem import Problem, noise_seeds


def start(python: str, tools: ModuleType) -> subprocess.Popen[str]:
    """Run a module of tools with an interpreter that has them, and need not have falsify."""
    return subprocess.Popen(
        [python, "-W", "ignore", str(tools.__file__)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment(PYTHONPATH=str(Path(__file__).parents[1])),
    )


def serve(
    process: subprocess.Popen[str], problem: Problem, tool: str, seed: int, budget: int, **more: object
) -> Evaluations:
    """The simulations of one run."""
    assert process.stdin and process.stdout
    rng, parts = np.random.default_rng(seed), []
    arguments = {"tool": tool, "dim": problem.prior.dim, "seed": seed, "budget": budget, **more}
    print(json.dumps(arguments), file=process.stdin, flush=True)
    for line in process.stdout:
        if not (points := json.loads(line)):
            return Evaluations.concatenate(parts)[:budget]
        parts.append(problem.evaluate(np.array(points), noise_seeds(rng, len(points))))
        margin = np.nan_to_num(problem.system.threshold - parts[-1].cost, nan=1e9)
        margin = np.where(parts[-1].failed, margin, np.abs(margin) + 1e-12)
        print(json.dumps(margin.tolist()), file=process.stdin, flush=True)
    raise SystemExit(f"{tool} ended with status {process.wait()} before its run was over.")
