"""Five published policies, falsified from the settings that `falsify init` writes, and what falsify itself costs.

FOLDER is laid out as github.com/DLR-RM/rl-trained-agents is. It needs the extras sb3, onnx and mujoco, and Box2D.

found: each policy is searched with those settings. The run is explained, and its failures are played again in a loop
that does not use falsify.
cost: our CPU time beside that of a bare loop.
rare: all ranges are shrunk towards no disturbance by one factor, the first of 2 * 0.8^k at which fewer than 4 of
2,000 random draws fail. That takes up to half an hour, so the factors and the draws are kept in FOLDER/rare.json.
So few failures say little of the rate: add to them with --draws.

The policies' ONNX exports are searched, which is several times quicker, unless --zips is given.
"""

import argparse
import csv
import inspect
import json
import math
import os
import re
import resource
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from benchmarks.common import command, problem_of, table


class Policy(NamedTuple):
    env: str
    file: str
    dt: float
    steps: int
    explain: int
    """The budget of its explanation."""


POLICIES = {
    "CartPole": Policy("CartPole-v1", "ppo/CartPole-v1_1/CartPole-v1.zip", 0.02, 500, 2000),
    "Pendulum": Policy("Pendulum-v1", "sac/Pendulum-v1_1/Pendulum-v1.zip", 0.05, 200, 800),
    "LunarLander": Policy(
        "LunarLanderContinuous-v3",
        "ppo/LunarLanderContinuous-v2_1/LunarLanderContinuous-v2.zip",
        0.02,
        1000,
        800,
    ),
    "Hopper": Policy("Hopper-v5", "trpo/Hopper-v3_1/Hopper-v3.zip", 0.008, 400, 400),
    "Walker2d": Policy("Walker2d-v5", "trpo/Walker2d-v3_1/Walker2d-v3.zip", 0.008, 400, 400),
}
FAILURES, DRAWS, WIDEST, SHRINK, LEVELS = 4, 2000, 2.0, 0.8, 25
REPEATED = 5
"""Failures of each policy that the plain loop plays."""


def export(zip_file: Path, env_id: str, out: Path) -> Path:
    """As the manual of Stable-Baselines3 says to, with the normalisation inside."""
    import gymnasium
    import torch
    from benchmarks.policies_loop import load_agent

    env = gymnasium.make(env_id)
    model, saved = load_agent(zip_file, env)

    class Actor(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.policy = model.policy

        def forward(self, seen: Any) -> Any:
            if saved and saved.norm_obs:
                mean, spread = saved.obs_rms.mean, np.sqrt(saved.obs_rms.var + saved.epsilon)
                seen = (seen - torch.tensor(mean).float()) / torch.tensor(spread).float()
                seen = seen.clamp(-saved.clip_obs, saved.clip_obs)
            action = self.policy._predict(seen, deterministic=True)
            return action * torch.tensor(env.action_space.high) if self.policy.squash_output else action

    example = torch.zeros(1, *env.observation_space.shape)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Actor(), (example,), out, input_names=["obs"], dynamo=False)
    return out


@cache
def _file(name: str, folder: Path, zips: bool, scratch: Path) -> Path:
    policy = POLICIES[name]
    return (
        folder / policy.file if zips else export(folder / policy.file, policy.env, scratch / f"{name}.onnx")
    )


def _for_each(options: argparse.Namespace, scratch: Path, work: Callable[[str, Path], Any]) -> list[Any]:
    """`work` gets a policy's name and the settings that `init` wrote for it. The slowest begin first."""
    files = {name: _file(name, options.folder, options.zips, scratch) for name in options.policies}

    def one(name: str) -> Any:
        policy, config = POLICIES[name], scratch / name / "falsify.yaml"
        if not config.exists():
            words = f"env={policy.env}", f"policy={files[name]}", f"steps={policy.steps}"
            command("init", *words, f"out={config.parent}")
            # Its path is from the project's folder, and threads have one working folder.
            text = config.read_text(encoding="utf-8")
            config.write_text(
                re.sub("policy: .*", lambda _: f"policy: {files[name]}", text), encoding="utf-8"
            )
        return work(name, config)

    with ThreadPoolExecutor(options.jobs) as pool:
        return list(pool.map(one, reversed(files)))[::-1]


def _run(config: Path, *words: str) -> tuple[Path, dict[str, Any]]:
    out = Path(tempfile.mkdtemp(dir=config.parent))
    command("run", f"config={config}", "report=brief", "workers=1", f"out={out}", *words)
    return out, json.loads((out / "summary.json").read_text(encoding="utf-8"))


def _recurring(policy: Policy, config: Path, run: Path) -> str:
    import gymnasium
    from benchmarks.policies_loop import agent, exported, play

    with (run / "failures.csv").open(encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines))[:REPEATED]
    settings = yaml.safe_load(config.read_text(encoding="utf-8"))
    file, requirements = Path(settings["system"]["policy"]), settings["system"]["requirements"]
    act = (agent if file.suffix == ".zip" else exported)(file, gymnasium.make(policy.env))
    least, noise = (
        float(requirements["performs"].partition(">")[2]),
        settings["disturbances"]["observation_noise"],
    )
    failed, error = 0, 0.0
    for row in rows:
        inputs = {
            name.removeprefix("input."): float(x) for name, x in row.items() if name.startswith("input.")
        }
        env, noisy = gymnasium.make(policy.env), noise["of"] if isinstance(noise, dict) else ()
        episode = play(env, act, int(row["noise_seed"]), inputs, policy.steps, policy.dt, noisy)
        failed += episode.total <= least or (episode.terminated and "survives" in requirements)
        error = max(error, abs(episode.total - least - float(row["robustness.performs"])))
    return f"{failed} of {len(rows)}, returns within {error:.1g}"


def found(options: argparse.Namespace, scratch: Path) -> None:
    def work(name: str, config: Path) -> list[object]:
        run, summary = _run(
            config, f"stop_after={REPEATED}", f"budget={options.budget}", f"seed={options.seed}"
        )
        lines = len(config.read_text(encoding="utf-8").splitlines())
        row = [name, lines, f"{summary['failures']} in {summary['simulations']}"]
        if not summary["failures"]:
            return row
        command(
            "explain", f"source={run}", f"budget={POLICIES[name].explain}", "workers=1", f"out={run / 'why'}"
        )
        causes = json.loads((run / "why/explain.json").read_text(encoding="utf-8"))["causes"]
        least = next((cause["sentence"] for cause in causes if cause["least"]), "-")
        return [*row, _recurring(POLICIES[name], config, run), least]

    header = (
        "Policy",
        "Lines",
        "Failures",
        "Recur in a plain loop",
        "The first cause with a least disturbance",
    )
    table(header, _for_each(options, scratch, work))


def _scaled(config: Path, factor: float) -> Path:
    settings = yaml.safe_load(config.read_text(encoding="utf-8"))
    for name, form in settings["disturbances"].items():
        form = form if isinstance(form, dict) else {"low": form[0], "high": form[1]}
        neutral = 1 if name in ("friction", "mass") else 0
        ends = {end: neutral + factor * (form[end] - neutral) for end in ("low", "high")}
        ends["low"] = max(ends["low"], 0.1) if neutral else ends["low"]
        settings["disturbances"][name] = form | ends
    (scaled := config.with_name("scaled.yaml")).write_text(yaml.safe_dump(settings, sort_keys=False))
    return scaled


def _draw(config: Path, factor: float, *words: str) -> dict[str, Any]:
    summary = _run(_scaled(config, factor), "sampler=random", *words)[1]
    return {"factor": factor, "failures": summary["failures"], "draws": summary["simulations"]}


def _rare_level(config: Path) -> dict[str, Any]:
    """The factor is 0 if the policy fails too often with next to no disturbance."""
    words = f"budget={DRAWS}", f"stop_after={FAILURES}", "seed=1000"
    factors = (WIDEST * SHRINK ** np.arange(LEVELS)).tolist()
    if (weakest := _draw(config, factors[-1], *words))["failures"] >= FAILURES:
        return weakest | {"factor": 0}
    levels = (_draw(config, factor, *words) for factor in factors)
    return next(level for level in levels if level["failures"] < FAILURES)


def rare(options: argparse.Namespace, scratch: Path) -> None:
    kept, gains = options.folder / "rare.json", list[float]()
    levels = json.loads(kept.read_text(encoding="utf-8")) if kept.exists() else {}

    def work(name: str, config: Path) -> list[object]:
        level = levels[name] = levels.get(name) or _rare_level(config)
        if options.draws and level["factor"]:
            more = _draw(config, level["factor"], f"budget={options.draws}", f"seed={level['draws']}")
            level |= {key: level[key] + more[key] for key in ("failures", "draws")}
        kept.write_text(json.dumps(dict(levels), indent=1), encoding="utf-8")
        row: list[object] = [name, f"{level['factor']:.3g}", f"{level['failures']} of {level['draws']}"]
        if not level["factor"] or not options.seeds:
            return row
        config, words = _scaled(config, level["factor"]), (f"budget={options.budget}", "stop_after=1")
        runs = [_run(config, *words, f"seed={options.seed + k}")[1] for k in range(options.seeds)]
        # A search that found nothing counts with all its simulations, and the rate has one failure more than seen.
        hits, spent = sum(run["failures"] > 0 for run in runs), sum(run["simulations"] for run in runs)
        wait, random = spent / max(hits, 1), level["draws"] / (level["failures"] + 1)
        gains.append(random / wait)
        each = ", ".join(f"{'' if run['failures'] else '>'}{run['simulations']}" for run in runs)
        return [*row, f"{random:.0f}", each, f"{wait:.0f}", f"{'' if hits else '<'}{random / wait:.1f}"]

    header = "Policy", "Factor", "Random draws fail", "Random's wait", "Searches", "Mean wait", "Times sooner"
    table(header, _for_each(options, scratch, work))
    if gains:
        print(f"The geometric mean is {statistics.geometric_mean(gains):.1f} times sooner.\n")


def balance(observation: Any) -> int:
    """The cheapest policy that keeps CartPole up."""
    return int(0.1 * observation[0] + 0.3 * observation[1] + 3 * observation[2] + observation[3] > 0)


def _bare(env: Any, act: Callable[[Any], Any], episodes: int, steps: int) -> None:
    for seed in range(episodes):
        observation = env.reset(seed=seed)[0]
        for _ in range(steps):
            observation, _, terminated, truncated, _ = env.step(act(observation))
            if terminated or truncated:
                break


def _whole_run(*words: str) -> float:
    """The CPU seconds of all its processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as out:
        command("run", "config=null", "report=brief", "sampler=random", f"out={out}", *words)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cost(options: argparse.Namespace, scratch: Path) -> None:
    import gymnasium
    from benchmarks.policies_loop import agent, exported

    cart, hopper, rows = POLICIES["CartPole"], POLICIES["Hopper"], list[list[object]]()
    (line := scratch / "line.py").write_text(
        inspect.getsource(balance).replace(": Any", ""), encoding="utf-8"
    )
    onnx = _file("CartPole", options.folder, False, scratch)
    for label, policy, source, load, episodes in (
        ("CartPole, one line of Python", cart, f"{line}:balance", lambda *_: balance, 10),
        ("CartPole, ONNX", cart, onnx, exported, 4),
        ("CartPole, zip", cart, options.folder / cart.file, agent, 1),
        ("Hopper, zip", hopper, options.folder / hopper.file, agent, 1),
    ):
        env = gymnasium.make(policy.env)
        act, signal = load(source, env), "abs(obs[2]) < 0.2" if policy is cart else "body.torso.z > 0.7"
        words = "system=gymnasium", f"system.env={policy.env}", f"system.policy={source}"
        words += f"system.steps={policy.steps}", f"system.requirements='always {signal}'"
        words += ("system.inputs={seed:{low:0,high:1000,integer:true}}",)
        seeds, bare, ours = np.arange(episodes), math.inf, math.inf
        with closing(problem_of(*words, "system.isolate=false").system) as system:
            for _ in range(10):  # in turn, and the least of each, against the noise of a shared machine
                began = time.process_time()
                _bare(env, act, episodes, policy.steps)
                between = time.process_time()
                system.simulate(seeds[:, None].astype(float), seeds)
                bare, ours = min(bare, between - began), min(ours, time.process_time() - between)
        row: list[object] = [label, f"{1e3 * bare / episodes:.2f}", f"{ours / bare - 1:+.0%}", "-"]
        if episodes > 1:  # With a zip, PyTorch's start would be most of the time.
            few, many = (_whole_run(*words, f"budget={count * episodes}") for count in (20, 220))
            row[-1] = f"{(many - few) / 200 / bare - 1:+.0%}"
        rows.append(row)
    table(["Episode", "Bare loop [ms]", "Played and judged", "One more in a whole run"], rows)


PARTS = {"found": found, "cost": cost, "rare": rare}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark policies", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=lambda text: Path(text).absolute(), metavar="FOLDER")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--zips", action="store_true", help="search the zips themselves")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="policies at once")
    parser.add_argument("--draws", type=int, default=0, help="more random ones for each rare failure")
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=list(POLICIES))
    parser.add_argument("--budget", type=int, default=500, help="of each search")
    parser.add_argument("--seeds", type=int, default=5, help="searches for each rare failure")
    parser.add_argument("--seed", type=int, default=0, help="of the first")
    options = parser.parse_args(argv)
    for name in options.policies:
        if not (file := options.folder / POLICIES[name].file).is_file():
            parser.error(f"there is no file {file}")
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            PARTS[part](options, Path(scratch))
