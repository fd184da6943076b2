"""Stored runs with planted failures, and their exports, made once for all the tests of a process."""

import atexit
import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import shapely
import support

from falsify.cli.main import main
from falsify.core.evaluations import Evaluations, Outcome
from falsify.export.exporter import exporter_of
from falsify.store.run_folder import RunFolder

BLIND = '''
import jax.numpy as jnp

class Blind:
    """Follows the line. It sees no obstacle, unless `caution` makes it brake for one in its way."""

    def __init__(self, setup, caution=0.0):
        self.caution = caution
        self.line, self.speed = jnp.asarray(setup.course.line), jnp.asarray(setup.course.speed)

    def reset(self, seen):
        return 0

    def step(self, memory, seen):
        row = seen["track_index"].astype(int) % len(self.line)
        x, y = self.line[(row + 7) % len(self.line)] - jnp.stack([seen["x"], seen["y"]])
        left = jnp.cos(seen["heading"]) * y - jnp.sin(seen["heading"]) * x
        blocked = jnp.linalg.norm(seen["obstacles"] - self.line[(row + 7) % len(self.line)], axis=1).min() < 0.55
        accel = 3 * (self.speed[row] - seen["vx"]) - self.caution * blocked
        return (jnp.arctan(0.9 * left / (x * x + y * y)), accel), memory
'''
WIDTH, RADIUS = 2.2, 0.35
_angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
CENTRE = np.column_stack([4 + 9 * np.cos(_angles), -3 + 6 * np.sin(_angles) + 1.2 * np.cos(2 * _angles)])
"""Off the origin and not symmetric in y, so that a flip or a shift shows."""
LANE = shapely.LinearRing(CENTRE).buffer(WIDTH / 2, quad_segs=32)


def beside(row, left):
    along = CENTRE[row + 1] - CENTRE[row - 1]
    return CENTRE[row] + left * np.array([-along[1], along[0]]) / np.linalg.norm(along)


OBSTACLES = {
    "hit": [beside(150, 0.1), beside(200, -0.95)],
    "passed": [beside(300, 0.9), beside(340, 0.9)],
    "hit elsewhere": [beside(500, -0.1), beside(540, 0.95)],
    "no failure at all": [beside(400, -0.95), beside(440, 0.95)],
    "blocked": [beside(620, 0.48), beside(620, -0.48)],
}
"""By id. The run says that all but "passed" failed."""


@cache
def root():
    path = Path(tempfile.mkdtemp(prefix="falsify-exports-"))
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    (path / "blind.py").write_text(BLIND)
    return path


def stored(name, words, evs, costs, threshold=0.0, **details):
    evs, costs = np.array(evs, dtype=float), np.array(costs, dtype=float)
    outcome = np.where(costs > threshold, Outcome.FAILED, Outcome.PASSED).astype(np.int8)
    latent, seeds = evs.reshape(len(evs), -1), np.arange(len(evs), dtype=np.uint32)
    config = support.settings(*words).model_dump(mode="json", exclude={"out"})
    folder = RunFolder.create(root() / name, name, config)
    folder.write_evaluations(Evaluations(latent, evs, seeds, costs, outcome, costs, latent[:, :0], details))
    return folder.path


@cache
def race_words():
    track = support.write_track(root() / "track.csv", CENTRE, WIDTH)
    controller = (
        f"controller={root() / 'blind.py'}:Blind",
        "controller.backend=jax",
        "controller.isolate=false",
    )
    return (track, *controller, "system.speed=3", "system.steps=80")


@cache
def race_run():
    words = (*race_words(), f"ev.radius={RADIUS}")
    return stored("race", words, list(OBSTACLES.values()), [0.3, -0.4, 0.2, 0.9, 0.5])


def bend(radius):
    """Ten seconds at 5 m/s: straight for one, then to the left."""
    turns = np.cumsum(np.where(np.arange(99) < 10, 0, 0.5 / radius))
    steps = 0.5 * np.column_stack([np.cos(turns), np.sin(turns)])
    return np.vstack([[0, 0], np.cumsum(steps, axis=0)])


@cache
def path_run():
    """The road car turns no tighter than 5.6 m."""
    return stored("path", ("system=lqr",), [bend(30), bend(4), bend(20)], [1, 900, 500], threshold=200)


@cache
def lane_run():
    words = (
        "system=acc",
        f"controller={root() / 'lazy.py'}:brake",
        "controller.backend=jax",
        "controller.isolate=false",
        "system.delay=0",
    )
    (root() / "lazy.py").write_text("def brake(gap, ego_speed, lead_speed):\n    return -3.0 + 0 * gap\n")
    accel = np.where((np.arange(120) >= 5) & (np.arange(120) < 20), -4.0, -8.0 * (np.arange(120) >= 20))
    return stored("lane", words, [[10, 20, 20, *accel]], [5])


@cache
def deployed(source, *words):
    out = Path(tempfile.mkdtemp(dir=root())) / "R&D <1>"
    assert main(["deploy", f"source={source}", "trials=10", *words, f"out='{out}'"]) == 0
    return out


def race():
    return deployed(race_run(), "target=f1tenth", "count=5")


def path(target):
    return deployed(path_run(), f"target={target}", "select=worst")


def score(layout, *arguments):
    return exporter_of(layout.system).score(layout, *arguments)


def scenario(folder):
    return json.loads((folder / "scenario.json").read_text())


def table(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def body(x, y, heading, length=0.58, width=0.31):
    box = shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
    return shapely.affinity.rotate(box, heading, use_radians=True)
