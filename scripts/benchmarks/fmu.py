"""FMUs: agreement with FMPy's own `simulate_fmu`, and the CPU time of a simulation beside it.

Give it FMUs or folders of them, such as a build of modelica/Reference-FMUs. Each runs its default experiment by each
interface that it has, with its real inputs held at seeded random values that jump at each quarter.
"""

import argparse
import contextlib
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import fmpy
import numpy as np
from benchmarks.common import table

from falsify.config.checking import read_settings
from falsify.config.compose import compose
from falsify.simulators.fmu.variables import REAL

POINTS = 4
MOST_STEPS = 1000
TOLERANCE = 1e-7
INTERFACES = {"co_simulation": "CoSimulation", "model_exchange": "ModelExchange"}


def least_time(call: Callable[[], Any], repeats: int) -> float:
    """In milliseconds of CPU time."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    return 1000 * min(times)


def compare(path: Path, interface: str, folder: str, repeats: int) -> list[object]:
    description = fmpy.read_model_description(path, validate=False)
    default = description.defaultExperiment
    start = float(default.startTime or 0)
    internal = description.coSimulation and description.coSimulation.fixedInternalStepSize
    step = float(default.stepSize or internal or 0.01)
    duration = (
        step * POINTS * max(min(round((float(default.stopTime) - start) / step), MOST_STEPS) // POINTS, 1)
    )
    reals = [x for x in description.modelVariables if x.type in REAL and not x.shape]
    driven = [x.name for x in reals if x.causality == "input" and x.variability == "continuous"]
    outputs = [
        x
        for x in description.modelVariables
        if x.causality == "output" and x.type not in ("String", "Binary")
    ]
    read = {x.name + "[0]" * len(x.shape): x for x in outputs if x.type != "Boolean"}
    system = {
        "name": "fmu",
        "path": str(path),
        "interface": interface,
        "isolate": False,
        "tolerance": TOLERANCE,
    }
    system |= {
        "step": step,
        "duration": duration,
        "requirements": f"always ({' + '.join(f'`{x}`' for x in read)} < 0)",
    }
    config: dict[str, Any] = {"system": system}
    if driven:
        config["ev"] = {"name": "signal", "points": POINTS, "signals": {name: [0, 0.1] for name in driven}}
        values = np.random.default_rng(0).uniform(0, 0.1, (len(driven), POINTS))
        signals = np.zeros(2 * POINTS, [(name, float) for name in ["time", *driven]])
        signals["time"] = start + np.linspace(0, duration, POINTS + 1).repeat(2)[1:-1]
        for name, row in zip(driven, values, strict=True):
            signals[name] = row.repeat(2)
    else:
        settable = [
            x for x in description.modelVariables if x.initial == "exact" and x.variability != "constant"
        ]
        first = next(x for x in settable if x.causality != "structuralParameter" and x.start)
        value = float(first.start.split()[0])
        system["inputs"] = {first.name + "[0]" * len(first.shape): {"choices": [value]}}
        values, signals = np.zeros(1), None
    Path(folder, "config.yaml").write_text(json.dumps(config).replace("1e-07", "1.0e-7"))
    settings = read_settings(compose([f"config={folder}/config.yaml"]))
    theirs = partial(
        fmpy.simulate_fmu,
        fmpy.extract(path, f"{folder}/unpacked"),
        model_description=description,
        fmi_type=INTERFACES[interface],
        stop_time=start + duration,
        output_interval=step,
        relative_tolerance=TOLERANCE,
        input=signals,
        logger=lambda *entry: None,
    )
    with contextlib.closing(settings.system.build(settings)) as ours, contextlib.redirect_stdout(None):
        scenario = values.reshape(1, -1), np.zeros(1, np.uint32)
        trace, expected = ours.record(*scenario).details["signals"][0], theirs()
        costs = least_time(partial(ours.simulate, *scenario), repeats), least_time(theirs, repeats)
    # At each regular sample before the last, after any event.
    regular = (
        np.arange(0, min(trace["time"][-1], expected["time"][-1] - start) - step / 2, step) + 1e-6 * step
    )
    rows = [np.searchsorted(times, regular) - 1 for times in (trace["time"], expected["time"] - start)]
    errors = []
    for name, variable in read.items():
        wanted = expected[variable.name].reshape(len(expected), -1)[rows[1], 0].astype(float)
        errors.append(abs(trace[name][rows[0]] - wanted).max() / (abs(wanted).max() or 1))
    return [
        len(trace["time"]),
        f"{max(errors):.0e}",
        *(f"{x:.1f}" for x in costs),
        f"{costs[0] / costs[1]:.2f}",
    ]


def rows(paths: list[Path], repeats: int) -> Iterator[list[object]]:
    for path in paths:
        description = fmpy.read_model_description(path, validate=False)
        for interface, has in zip(
            INTERFACES, (description.coSimulation, description.modelExchange), strict=True
        ):
            if has and fmpy.platform in fmpy.supported_platforms(path):
                with tempfile.TemporaryDirectory() as folder:
                    try:
                        figures = compare(path, interface, folder, repeats)
                    except StopIteration:
                        figures = ["nothing to set", "", "", "", ""]
                yield [path.stem, description.fmiVersion, interface, *figures]


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args(words)
    paths = [x.resolve() for path in arguments.paths for x in (sorted(path.rglob("*.fmu")) or [path])]
    header = [
        "Model",
        "FMI",
        "Interface",
        "Samples",
        "Relative difference",
        "falsify [ms]",
        "FMPy [ms]",
        "Ratio",
    ]
    table(header, list(rows(paths, arguments.repeats)))
