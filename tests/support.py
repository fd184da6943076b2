"""Building systems and problems from command-line words, once for all the tests of a process."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from falsify.cli.main import main
from falsify.commands.assemble import build_problem
from falsify.config.checking import read_settings
from falsify.config.compose import compose

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the outside data beside the checkout")


@cache
def settings(*words):
    return read_settings(compose(words))


@cache
def system(*words):
    return settings(*words).system.build(settings(*words))


@cache
def problem(*words):
    return build_problem(settings(*words), system(*words))


def run(out, *words):
    """The exit status of `falsify run`, its summary and its evaluations."""
    status = main(["run", *words, f"out={out}"])
    with np.load(out / "evaluations.npz") as stored:
        return status, json.loads((out / "summary.json").read_text()), dict(stored)


def write_track(path, points, width):
    np.savetxt(
        path,
        np.column_stack([points, np.full((len(points), 2), width / 2)]),
        delimiter=",",
        header="x_m,y_m,w_tr_right_m,w_tr_left_m",
    )
    return f"system.track={path}"


def ring(radius, count=600):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])
