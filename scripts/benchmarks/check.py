"""`falsify check` on many short logs and on one long one, beside pandas and NumPy.

The yardstick reads each file with pandas and evaluates the three formulas directly. It checks nothing, and writes no
report. Its robustness is also the reference for ours. Times on a busy machine are best compared as CPU times.
"""

import argparse
import csv
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from benchmarks.common import command, table
from numpy.lib.stride_tricks import sliding_window_view

from falsify.core.arrays import Array

STEP, RESPONSE = 0.01, 1.0
REQUIREMENTS = f"""\
system:
  requirements:
    clear: always gap > 2
    comfort: always (abs(accel) < 5.8 and speed < 35.8)
    brakes: always (gap < 2.5 -> eventually[0,{RESPONSE}] brake > 0.5)
"""
HEADER = ("time", "gap", "speed", "accel", "brake")
FORMS = {
    "6 digits": ("%.6g", ","),
    "17 digits": ("%r", ","),
    "semicolons, decimal commas": ("%.6g", ";"),
    "quotes": ('"%.6g"', ","),
}
"""The format of a number, and the separator."""


def drive(random: np.random.Generator, samples: int) -> Array:
    """Noisy waves. About a third of the short drives break each of the first two requirements."""
    seconds = np.arange(samples) * STEP
    waves = np.sin(seconds[:, None] * random.uniform(0.7, 3, 4) + random.uniform(0, 7, 4))
    noisy = waves * random.uniform(0.8, 1, 4) + random.normal(0, 0.005, (samples, 4))
    return np.column_stack([seconds.round(2), [20, 20, 0, 0.5] + [19, 16, 6, 0.5] * noisy])


def write(folder: Path, logs: int, samples: int, form: str) -> None:
    random, (number, separator) = np.random.default_rng(0), FORMS[form]
    rows = (separator.join([number] * len(HEADER)) + "\n") * samples
    folder.mkdir()
    for index in range(logs):
        text = rows % tuple(drive(random, samples).ravel().tolist())
        text = text.replace(".", ",") if separator == ";" else text
        (folder / f"drive_{index}.csv").write_text(f"{separator.join(HEADER)}\n{text}")


def yardstick(folder: Path, separator: str) -> dict[tuple[str, str], float]:
    import pandas

    window, found = round(RESPONSE / STEP) + 1, {}
    for path in folder.iterdir():
        frame = pandas.read_csv(path, sep=separator, decimal="," if separator == ";" else ".")
        _, gap, speed, accel, brake = frame.to_numpy().T
        braked = sliding_window_view(np.ascontiguousarray(brake), window).max(axis=1) - 0.5
        found[path.name, "clear"] = gap.min() - 2
        found[path.name, "comfort"] = min(5.8 - np.abs(accel).max(), 35.8 - speed.max())
        found[path.name, "brakes"] = np.maximum(gap[: len(braked)] - 2.5, braked).min()
    return found


def measure(logs: int, samples: int, form: str, workers: str) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, config, out = (Path(scratch, name) for name in ("logs", "falsify.yaml", "out"))
        write(folder, logs, samples, form)
        config.write_text(REQUIREMENTS)
        began, cpu_began = time.perf_counter(), time.process_time()
        expected = yardstick(folder, FORMS[form][1])
        plain, plain_cpu = time.perf_counter() - began, time.process_time() - cpu_began
        before, status = os.times(), int(min(expected.values()) < 0)
        words = (f"logs={folder}", f"config={config}", f"out={out}", f"workers={workers}")
        seconds, memory = command("check", *words, status=status)
        cpu = sum(os.times()[2:4]) - sum(before[2:4])
        with (out / "check.csv").open(newline="") as file:
            ours = {(row["log"], row["requirement"]): row for row in csv.DictReader(file)}
    agree = sum(
        (ours[key]["result"] == "failed") == (value <= 0)
        and abs(float(ours[key]["robustness"]) - value) < 1e-9
        for key, value in expected.items()
    )
    return [
        f"{logs:,} of {samples:,}",
        form,
        f"{seconds:.1f} ({cpu:.1f})",
        f"{memory:.2f}",
        f"{plain:.1f} ({plain_cpu:.1f})",
        f"{sum(row['result'] == 'failed' for row in ours.values()):,}",
        f"{agree:,} of {len(ours):,}",
    ]


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark check", description=__doc__)
    parser.add_argument("--logs", type=int, default=10_000, help="of 1,000 samples")
    parser.add_argument("--long", type=int, default=1_000_000, help="the samples of the long log, or 0")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--workers", default="null", help="as for the command")
    options = parser.parse_args(words)
    sizes = [size for size in ((options.logs, 1000), (1, options.long)) if all(size)]
    table(
        [
            "Logs",
            "Written with",
            "Seconds (CPU)",
            "GB a process",
            "pandas and NumPy (CPU)",
            "Failures",
            "Verdicts that agree",
        ],
        [measure(logs, samples, form, options.workers) for logs, samples in sizes for form in options.forms],
    )
