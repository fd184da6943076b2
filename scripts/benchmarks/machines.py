"""A slow simulator on Dask workers on 127.0.0.1: the speed-up, and the same results when one is killed."""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from benchmarks.common import command, table
from distributed import Client

SECONDS, THREADS = 0.2, 4
MODEL = """
import pathlib, random, time
def cost(x, seconds):
    pathlib.Path(__file__).with_name("started").touch()
    time.sleep(seconds)
    return x[0] + random.random() - 1.8
"""


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=400)
    budget, rows = parser.parse_args(argv).budget, []
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (root / "model.py").write_text(MODEL)

        def dask(*words: str) -> subprocess.Popen:
            local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
            line = [
                Path(sys.executable).with_name("dask"),
                *words,
                *local,
                "--scheduler-file",
                root / "address",
            ]
            process = stack.enter_context(subprocess.Popen(line, cwd=root, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
            return process

        def run(name: str, seconds: float, *words: str) -> tuple[float, np.ndarray]:
            system = (
                "system=function",
                f"system.cost={root}/model.py:cost",
                "system.low=[0]",
                "system.high=[1]",
            )
            search = (
                f"system.kwargs.seconds={seconds}",
                "sampler=random",
                f"budget={budget}",
                "report=brief",
            )
            command("run", *system, *search, *words, f"out={root / name}")
            summary = json.loads((root / name / "summary.json").read_text())
            return summary["seconds"]["search"], np.load(root / name / "evaluations.npz")["cost"]

        def kill_later(worker: subprocess.Popen) -> None:
            while not (root / "started").exists():
                time.sleep(0.1)
            time.sleep(2)
            worker.kill()

        dask("scheduler", "--port", "0")
        client = stack.enter_context(Client(scheduler_file=root / "address"))
        expected, workers = run("local", 0)[1], []
        for count, kill in ((1, False), (3, False), (3, True)):
            while len(workers) < count:
                workers.append(dask("worker", "--nthreads", str(THREADS), "--no-nanny"))
            client.wait_for_workers(count, timeout=120)
            (root / "started").unlink()
            if kill:
                threading.Thread(target=kill_later, args=(workers[0],), daemon=True).start()
            seconds, cost = run(f"{count}-{kill}", SECONDS, f"dask.scheduler={client.scheduler.address}")
            name = f"{count}, one killed after 2 s" if kill else str(count)
            same = np.array_equal(cost, expected)
            rows.append(
                [name, f"{seconds:.1f}", f"{budget * SECONDS / seconds:.1f}", "yes" if same else "NO"]
            )
    table(["Workers", "Search, s", "Times as fast as one thread", "Same results as without Dask"], rows)
