"""What the recall benchmarks share: problems with their reference failures, and the measure itself."""

import argparse
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.common import problem_of
from benchmarks.recall_problems import SYNTHETIC, Synthetic, seeded_noise
from scipy.spatial.distance import cdist

from falsify.config.compose import compose
from falsify.core.arrays import Array
from falsify.core.cache import cache_folder
from falsify.core.evaluations import Evaluations, Results
from falsify.core.options import option
from falsify.core.prior import Prior
from falsify.core.problem import Problem, Sampler, noise_seeds
from falsify.core.section import check
from falsify.core.space import Space
from falsify.core.system import System
from falsify.priors.declared import Uniform
from falsify.search.loop import Limits, search

# Settings, the reference's size and failures, and the budget. Slow systems have a smaller reference.
BUILT_IN = {
    "lqr": (["system=lqr"], 1_000_000, 1000, 2000),
    "lqr-fourier": (["system=lqr", "prior=fourier"], 1_000_000, 1000, 2000),
    "mppi": (["system=mppi", "system.requirements.progress=null"], 50_000, 500, 500),
    "sqp": (["system=sqp"], 50_000, 500, 500),
}


class Formula(System):
    def __init__(self, synthetic: Synthetic) -> None:
        self.synthetic, self.stochastic, self.threshold = synthetic, synthetic.noise > 0, 0.0
        low, high = (-3.0, 3.0) if synthetic.normal else (0.0, 1.0)
        self.space = Space(np.full(synthetic.dim, low), np.full(synthetic.dim, high))

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        return Results(self.synthetic.cost(ev) + self.synthetic.noise * seeded_noise(noise_seed))


class StandardNormal(Prior):
    def __init__(self, dim: int) -> None:
        self.dim = dim

    def decode(self, latent: Array) -> Array:
        return latent

    def pull_back(self, latent: Array, gradient: Array) -> Array:
        return gradient


class FixedNoise(Problem):
    def simulate(self, ev: Array, noise_seed: Array, *wanted: bool) -> Results:
        return super().simulate(ev, np.zeros_like(noise_seed), *wanted)


@dataclass(frozen=True)
class Case:
    name: str
    problem: Problem
    budget: int
    failures: Array
    """Those among many prior samples, in the unit box."""
    radius: float
    """Their median distance to the nearest other."""
    key: str
    """Changes when the problem does."""

    def run(self, sampler: Sampler, limits: Limits | None = None) -> Evaluations:
        self.problem.system.prepare(sampler.uses_gradient)
        evaluations, _ = search(self.problem, sampler, limits or Limits(self.budget))
        assert evaluations is not None
        return evaluations

    def curve(self, evaluations: Evaluations) -> Array:
        """After each simulation, the share of reference failures within `radius` of a failure found."""
        first = np.full(len(self.failures), len(evaluations))
        failed = np.flatnonzero(evaluations.failed)
        for rows in np.array_split(failed, len(failed) // 4096 + 1) if len(failed) else []:
            near = cdist(self.failures, self.problem.system.space.unit(evaluations.ev[rows])) <= self.radius
            first = np.minimum(first, np.where(near, rows, len(evaluations)).min(axis=1))
        return np.cumsum(np.bincount(first, minlength=len(evaluations) + 1))[:-1] / len(first)


def sampler(name: str, problem: Problem, seed: int, *words: str) -> Sampler:
    """One of our samplers, with the settings that the command line would give it."""
    config = _settings(name, *words)
    return check(option("sampler", name), config).build(problem, np.random.default_rng(seed))


def load(name: str) -> Case:
    """The problem, with its threshold set so that the wanted share of the prior fails."""
    if name in BUILT_IN:
        words, samples, wanted, budget = BUILT_IN[name]
        built = problem_of(*words)
        problem: Problem = FixedNoise(built.system, built.prior)
    else:
        synthetic, (samples, wanted, budget) = SYNTHETIC[name], (1_000_000, 1000, 2000)
        system = Formula(synthetic)
        problem = Problem(
            system, StandardNormal(synthetic.dim) if synthetic.normal else Uniform(system.space)
        )
    key = f"{name}-{fingerprint(problem)}"
    path = stored(key, "reference")
    if not path.exists():
        np.savez(path, **_reference(problem, samples, wanted))
    with np.load(path) as reference:
        failures, problem.system.threshold = reference["failures"], float(reference["threshold"])
    radius = np.median(np.sort(cdist(failures, failures), axis=1)[:, 1])
    return Case(name, problem, budget, failures, float(radius), key)


def fingerprint(problem: Problem) -> str:
    """A digest of a few scenarios' costs, which changes when the problem does."""
    probe = _draw(problem, np.random.default_rng(0), 16).cost
    return hashlib.sha256(probe.astype(np.float16).tobytes()).hexdigest()[:12]


def mean_curve(case: Case, name: str, seeds: int, *words: str) -> Array:
    runs = (case.run(sampler(name, case.problem, seed, *words)) for seed in range(seeds))
    return np.mean([case.curve(run) for run in runs], axis=0)


def stored(key: str, what: str) -> Path:
    folder = cache_folder() / "recall"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{key}-{what}.npz"


def arguments(description: str | None, problems: Sequence[str], seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--problems", nargs="+", default=list(problems), metavar="NAME")
    parser.add_argument("--seeds", type=int, default=seeds)
    return parser


@cache
def _settings(name: str, *words: str) -> dict[str, Any]:
    return compose([f"sampler={name}", *words])["sampler"]


def _draw(problem: Problem, rng: np.random.Generator, count: int) -> Evaluations:
    return problem.evaluate(problem.prior.sample(rng, count), noise_seeds(rng, count))


def _reference(problem: Problem, samples: int, wanted: int) -> dict[str, Array]:
    rng, worst = np.random.default_rng(2024), []
    for _ in range(samples // 10_000):
        part = Evaluations.concatenate([*worst, _draw(problem, rng, 10_000)])
        worst = [part[np.argsort(np.where(part.judged, -part.cost, np.inf))[: 2 * wanted]]]
    # A stepped cost has ties: take the threshold that comes nearest to the wanted number of failures.
    levels, above = np.unique(worst[0].cost, return_index=True)
    best = np.abs(above - wanted).argmin()
    return {"threshold": levels[best], "failures": problem.system.space.unit(worst[0].ev[: above[best]])}
