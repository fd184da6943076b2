"""Whole commands on runs with disturbances. A stored scenario is only numbers, and must never be misread."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import settings, system
from workflows import falsify, project, rows  # noqa: F401

from falsify.analysis.difference.fit import require_same_length
from falsify.analysis.regression import with_fixed
from falsify.commands.source import require_same_columns
from falsify.core.errors import InputError

DELAY, GRIP = "disturbances.action_delay=[0,0.4]", "disturbances.friction=[0.6,1]"
SIGNAL = "disturbances.friction={low:0.6,high:1,points:3}"
PATHS = ("system=lqr", "prior=parametric", "ev.points=30", "system.threshold=0.5")
RACE = ("system=mppi", "controller=follow_the_gap", "ev.count=0", DELAY)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f"{DELAY} {GRIP}", f"{GRIP} {DELAY}", "names and their order"),
        (DELAY, GRIP, "names and their order"),
        (DELAY, "", "today's are none"),
        ("system.opponent=true", "system.opponent=true disturbances.opponent_pace=[0.5,1]", "are none"),
        (f"{DELAY} ev.count=4", f"{DELAY} ev.count=1 system.opponent=true", "ev.count=4"),
        (SIGNAL, SIGNAL.replace("3", "2"), "points=3"),
        (DELAY, "disturbances.action_delay=0.1", "as a number"),
    ],
)
def test_settings_that_give_the_columns_another_meaning_are_refused(old, new, message):
    stored, today = (settings("system=mppi", *words.split()) for words in (old, new))
    require_same_columns(stored.stored(), stored)
    with pytest.raises(InputError, match=message):
        require_same_columns(stored.stored(), today)


def test_a_race_whose_steps_are_spelled_out_is_as_long_as_one_that_leaves_them_open():
    def compare(steps):
        old, new = (*RACE, f"system.steps={steps}"), RACE
        require_same_length(settings(*old).system, settings(*new).system, (system(*old), system(*new)))

    compare(100)
    with pytest.raises(InputError, match="steps is 80"):
        compare(80)


def test_a_fixed_disturbance_cannot_take_the_place_of_a_stored_input():
    today = system(*PATHS, "disturbances.action_delay=0.1")
    assert with_fixed(today, np.ones((1, 30, 2)), ["action_delay"]).tolist() == [[1] * 60 + [0]]
    with pytest.raises(InputError, match="do not fit"):
        with_fixed(today, np.ones((1, 61)), ["action_delay"])


def test_systems_with_equal_disturbances_share_their_compiled_code():
    first, second, other = (
        system(*PATHS, f"disturbances.action_delay={delay}", *more).disturbances
        for delay, more in ((0.1, ()), (0.1, ("seed=1",)), (0.09, ()))
    )
    assert first is not second and len({first, second}) == 1 and first != other


def test_an_undisturbed_run_is_replayed_under_a_fixed_disturbance():
    assert falsify("run", *PATHS, "budget=20", "sampler=random", "report=brief", "out=old") == 0
    for name, delay in (("same", 0), ("late", 0.5)):
        falsify("replay", "source=old", "ids=[0,1,2]", f"disturbances.action_delay={delay}", f"out={name}")
    (stored, same), (_, late) = (
        np.array([(row["stored_cost"], row["cost"]) for row in rows(f"{name}/replay.csv")], float).T
        for name in ("same", "late")
    )
    assert same == pytest.approx(stored, rel=1e-3) and np.all(late > 1.5 * stored)
    assert falsify("explain", "source=old", "disturbances.action_delay=0.5") == 2


@pytest.mark.exhaustive
def test_the_least_delay_of_a_race_is_that_of_a_plain_sweep():
    assert falsify("run", *RACE, "budget=200", "analysis.budget=50", "out=run") == 0
    assert falsify("explain", "source=run", "out=why") == 0
    found = json.loads(Path("why/explain.json").read_text())
    (cause,) = (cause for cause in found["causes"] if cause["requirement"] == "on_track")
    race = system(*RACE)
    stations, delays = np.meshgrid(np.arange(0, race.course.track.length), np.arange(0, 0.4, 0.01))
    swept = race.simulate(np.column_stack([stations.ravel(), delays.ravel()]), np.zeros(delays.size, int))
    least = delays.ravel()[swept.details["cause"] == "off_track"].min()
    assert cause["minimal"]["action_delay"] == pytest.approx(least, rel=0.15)
    assert f"at {cause['place']}, when action_delay is" in cause["sentence"]
    assert 0.7 * least < found["envelope"]["bounds"]["action_delay"][1] <= least
    assert falsify("replay", "source=why", f"ids=[{cause['id']}]", "input.action_delay=0.05", "out=less") == 1
    assert [row["outcome"] for row in rows("less/what_if.csv")] == ["failed", "passed"]
    assert falsify("run", *RACE, "history=run/failures.csv", "budget=9", "report=brief", "gate=true") == 1


@pytest.mark.exhaustive
def test_a_race_with_everything_is_drawn():
    words = (
        "ev.count=1",
        "system.opponent=true",
        "disturbances.patch_friction=[0.1,1]",
        "analysis.budget=50",
    )
    assert falsify("run", *RACE[:2], *words, "budget=60", "analysis.causes=true", "out=run") == 0
    assert {"input.patch_friction", "input.opponent_line[2]"} < rows("run/failures.csv")[0].keys()
    with np.load("run/traces.npz") as traces:
        assert traces["opponent"].shape == (*traces["heading"].shape, 3)
    assert falsify("replay", "source=run/causes", "ids=[0]", "trace=true", "out=again") == 1
    assert "#CC79A7" in Path("again/report.html").read_text("utf-8")  # The opponent's moving body.
