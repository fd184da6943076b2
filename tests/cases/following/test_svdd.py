import csv
import runpy
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import yaml
from cars import trips
from sklearn.svm import OneClassSVM
from support import SHARED, needs_shared, problem

from falsify.cases.following import learning
from falsify.cases.following.driving import Driving
from falsify.cases.following.lead_set import SPEEDS
from falsify.cases.following.readers.driving import read_driving
from falsify.core.errors import InputError

DATA = SHARED / "data/car_following"


def prior_of(folder, time, speeds, *words):
    for number, speed in enumerate(speeds):
        table = np.column_stack([time, speed])
        np.savetxt(folder / f"{number}.csv", table, delimiter=",", header="time,speed", comments="")
    return problem("system=acc", f"prior.data={folder}", "prior.units=si", *words).prior


def test_the_bounds_hold_all_that_the_svm_accepts_and_little_more():
    rng = np.random.default_rng(0)
    speed = rng.uniform(0, 30, 5000)
    driving = Driving(speed, rng.normal(0, 1 - speed / 40), np.zeros(5000, dtype=int))
    lead_set = learning.svdd(driving, 0.01, learning.PHYSICAL)
    model = OneClassSVM(nu=0.01, gamma=0.5).fit(np.column_stack([speed, driving.accel]) / learning.SCALES)
    points = rng.uniform([0, -4], [29, 4], (5000, 2))
    accepted, inside = model.predict(points / learning.SCALES) > 0, lead_set.contains(*points.T)
    assert inside[accepted].all() and inside.sum() < 1.15 * accepted.sum()


def test_the_plain_set_follows_the_data_and_is_physical_beyond_them(tmp_path):
    prior = prior_of(tmp_path, *trips(), "prior.plain=true")
    low, high = prior.lead_set.low, prior.lead_set.high
    assert -1.7 < low[15] < -1.4 and 1.4 < high[15] < 1.7 and prior.quality["coverage"] > 0.9
    assert (low[(SPEEDS < 4) | (SPEEDS > 26)] == -9).all() and (low < 0).all() and (high > 0).all()


def test_data_widen_the_default_set_and_never_narrow_it(tmp_path):
    built_in = problem("system=acc").prior.lead_set
    prior = prior_of(tmp_path, *trips(hardest=4))
    assert (prior.lead_set.low <= built_in.low).all() and built_in.low.max() < -7
    assert prior.lead_set.high[15] > 3.5 > built_in.high[15]


def test_coverage_is_measured_on_tracks_that_the_fit_has_not_seen(tmp_path):
    time, calm = trips(hardest=0.5)
    wild = trips(count=1, hardest=6)[1]
    quality = prior_of(tmp_path, time, np.vstack([calm, wild]), "prior.plain=true").quality
    assert quality["tail_coverage"] < 0.3 and quality["coverage"] < 0.95


def test_too_little_data_is_refused(tmp_path):
    with pytest.raises(InputError, match="usable samples"):
        prior_of(tmp_path, *trips(count=1, rows=50))


def test_gradients_pass_through_the_set():
    prior, rng = problem("system=acc").prior, np.random.default_rng(0)
    latent, direction = rng.normal(size=(2, 20, prior.dim))
    weights = rng.normal(size=prior.decode(latent).shape)
    change = (prior.decode(latent + 1e-7 * direction) - prior.decode(latent - 1e-7 * direction)) / 2e-7
    slope = (prior.pull_back(latent, weights) * direction).sum(axis=1)
    np.testing.assert_allclose(slope, (change * weights).sum(axis=1), rtol=1e-4)


@needs_shared
def test_the_built_in_table_is_what_the_data_give():
    stored = yaml.safe_load(
        files("falsify.cases.following").joinpath("lead_bounds.yaml").read_text(encoding="utf-8")
    )
    script = runpy.run_path(str(Path(__file__).parents[3] / "scripts/benchmarks/lead_table.py"))
    fitted = script["make_table"](*read_driving(DATA))
    np.testing.assert_allclose(*(list(table["bounds"].values()) for table in (stored, fitted)), atol=0.05)
    for name, figures in fitted["held_out"].items():
        assert stored["held_out"][name] == pytest.approx(figures, abs=0.01)


@needs_shared
def test_the_default_set_holds_real_driving_and_real_emergencies():
    lead_set = problem("system=acc").prior.lead_set
    pairs = [
        np.loadtxt(file, delimiter=",", skiprows=1, usecols=(5, 6)) for file in (DATA / "ngsim_i80").iterdir()
    ]
    assert lead_set.contains(*(0.3048 * np.vstack(pairs)).T).mean() > 0.99
    with (DATA / "quadris/Combined_incidents.csv").open() as file:
        events = [(min(float(r["a_1"]), float(r["a_2"])), float(r["weight"])) for r in csv.DictReader(file)]
    hardest, weight = np.array(events).T
    for braking in (0, -2, -4):
        rows = hardest < braking
        assert np.average(hardest[rows] >= lead_set.low.max(), weights=weight[rows]) > 0.9
