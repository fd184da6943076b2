"""A trace that has terminated has no sequel in which to meet an obligation."""

import numpy as np
import pytest

from falsify.requirements.stl.blame import blame
from falsify.requirements.stl.exact import robustness
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock

SIGNALS = {"x": np.array([[1.5, 3.5, 2.5]]), "asked": np.array([[0, 1, 0]])}


def bounds(text, terminated, threshold=0.0):
    result = robustness(parse(text), Clock([0, 1, 2], terminated=terminated), SIGNALS, threshold)
    return result.lower[0], result.upper[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("eventually[0,10] x > 5", -1.5),
        ("not always[0,10] x < 5", -1.5),
        ("x > 0 until[0,10] x > 5", -1.5),
        ("always (asked -> eventually[0,5] x > 4)", -0.5),
        ("always (asked -> eventually[0,5] x > 3)", 0.5),
        ("eventually[5,10] asked", -1),
        ("eventually[5,inf] asked", -1),
        ("not always[5,10] asked", -1),
        ("not (x > 0 unless[0,10] x > 5)", -1.5),
        ("not (x > 0 unless[5,10] x > 5)", -1.5),
        ("always[1,1] (asked iff eventually[0,5] x > 4)", -0.5),
        ("not next next next asked", -1),
    ],
)
def test_an_obligation_is_settled_by_what_was_seen(text, expected):
    assert bounds(text, terminated=True) == (expected, expected)
    assert bounds(text, terminated=False)[1] > 0


@pytest.mark.parametrize(
    "text",
    [
        "always[0,10] x < 5",
        "x > 0 unless[0,10] x > 5",
        "next next next asked",
        "always[1,1] (asked iff always[0,10] x < 5)",
        "not eventually[0,10] x > 5",
        "(always[0,10] x < 5) -> always x > 9",
        "eventually[0,10] always[0,5] x > 2",
    ],
)
def test_what_had_to_last_stays_undecided(text):
    lower, upper = bounds(text, terminated=True)
    assert lower < 0 < upper


def test_no_tolerance_excuses_a_window_that_was_never_reached():
    assert -np.inf < bounds("eventually[5,10] x > 0", terminated=True, threshold=5)[1] < -5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("eventually[1,10] x > 5", [[0, 1, 1]]),
        ("always (asked -> eventually[0,5] x > 4)", [[0, 1, 0], [0, 1, 1]]),
        ("eventually[5,10] x > 5", []),
    ],
)
def test_an_obligation_that_was_left_open_is_blamed(text, expected):
    trace = {"time": np.arange(3)} | {name: rows[0] for name, rows in SIGNALS.items()}
    assert [part.instants.tolist() for part in blame(parse(text), trace)] == expected
