from pathlib import Path
from xml.etree import ElementTree

import exports
import numpy as np
import pytest


def folder():
    return exports.deployed(exports.lane_run()) / "failure_0"


def test_the_profile_and_the_storyboard_both_give_the_leads_speed():
    times = np.arange(121) / 10
    wanted = np.interp(times, [0.5, 2, 3.7, 3.8], [20, 14, 0.4, 0])
    profile = exports.table(folder() / "speed_profile.csv")
    assert np.allclose([profile["time"], profile["lead_speed"]], [times, wanted], atol=1e-5)

    story = ElementTree.parse(folder() / "failure_0.xosc")
    knots = [(0.0, float(story.find(".//Private[@entityRef='Lead']//AbsoluteTargetSpeed").get("value")))]
    for event in story.iter("Event"):
        tags = ("SimulationTimeCondition", "SpeedActionDynamics", "AbsoluteTargetSpeed")
        begins, lasts, speed = (float(event.find(f".//{tag}").get("value")) for tag in tags)
        assert begins == pytest.approx(knots[-1][0])
        knots.append((begins + lasts, speed))
    assert np.allclose(np.interp(times, *np.transpose(knots)), wanted, atol=1e-4)
    ego, lead = (float(position.get("s")) for position in story.iter("LanePosition"))
    assert lead - ego - float(story.find(".//Dimensions").get("length")) == pytest.approx(10)


def test_the_expected_crash_is_as_deep_as_the_stopping_distances_say():
    lead = 20 * 0.5 + 17 * 1.5 + 7.2 * 1.7 + 0.2 * 0.1
    expected = exports.scenario(folder())["expected"]
    assert (expected["outcome"], expected["avoidable"]) == ("failed", "yes")
    assert expected["cost"] == pytest.approx(20**2 / (2 * 3) - 10 - lead, abs=0.01)


def test_the_files_are_valid_against_the_asam_schemas():
    library, xmlschema = pytest.importorskip("scenariogeneration"), pytest.importorskip("xmlschema")
    schemas = Path(library.__file__).parents[1] / "schemas"
    xmlschema.validate(folder() / "failure_0.xosc", schemas / "OpenSCENARIO_1_1.xsd")
    xmlschema.validate(folder() / "road.xodr", schemas / "opendrive_17_core.xsd")
