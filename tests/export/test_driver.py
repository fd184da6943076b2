"""The controller drives a car that falsify knows nothing of: a kinematic bicycle with the gym's speed loop."""

import json
import shutil

import exports
import numpy as np
import pytest
import support

from falsify.export.driver import Driver
from falsify.export.scenario import Export


def drive(folder, speed=0.0):
    driver, rows = Driver(folder), []
    x, y, heading = driver.scenario.start
    for time in np.arange(0, driver.scenario.duration + 0.005, 0.01):
        rows.append([time, x, y, heading])
        command = driver.step(time, x, y, heading, speed)
        error = command.speed - speed
        speed += 0.01 * error * (0.951 if speed <= 0 else 4.755 if error > 0 else 19.02)
        x, y = x + 0.01 * speed * np.cos(heading), y + 0.01 * speed * np.sin(heading)
        heading += 0.01 * speed * np.tan(command.steer) / 0.33
    export, driven = (
        Export.read(folder),
        dict(zip(("time", "x", "y", "heading"), np.transpose(rows), strict=True)),
    )
    return exports.score(export.scenario, export.track, driven)


@pytest.mark.parametrize("made", [exports.race, lambda: exports.path("f1tenth")])
def test_failures_recur_and_controls_pass(made):
    failure = min(made().glob("failure_*"))
    assert drive(failure).outcome == "failed"
    assert drive(failure.with_name(failure.name.replace("failure", "control"))).outcome == "passed"


def test_a_car_follower_crashes_as_deep_as_expected():
    folder = exports.deployed(exports.lane_run()) / "failure_0"
    assert drive(folder, speed=20).cost == pytest.approx(
        exports.scenario(folder)["expected"]["cost"], abs=0.2
    )


def test_mppi_is_shown_the_obstacle_that_the_blind_controller_hits(tmp_path):
    folder = shutil.copytree(exports.race() / "failure_0", tmp_path / "failure_0")
    scenario = exports.scenario(folder)
    scenario["settings"]["controller"] = support.settings("system=mppi").controller.model_dump()
    (folder / "scenario.json").write_text(json.dumps(scenario))
    assert drive(folder).outcome == "passed"


def test_a_state_that_is_not_a_number_gives_no_command():
    with pytest.raises(ValueError, match="finite"):
        Driver(exports.path("f1tenth") / "failure_1").step(0, np.nan, 0, 0, 0)
