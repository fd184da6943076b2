"""A signal is compared at its own precision."""

import operator

import numpy as np
import pytest

from falsify.requirements.stl.exact import robustness
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock

RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def holds(text, **signals):
    columns = {name: np.reshape(values, (-1, 1)) for name, values in signals.items()}
    return (robustness(parse(text), Clock([0]), columns).lower > 0).tolist()


def about(value, kind):
    """The value as this type holds it, between its two neighbours."""
    return np.array(
        [np.nextafter(kind(value), kind(-np.inf)), value, np.nextafter(kind(value), kind(np.inf))], kind
    )


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("relation", RELATIONS)
def test_comparisons_agree_with_numpy_at_that_precision(relation, kind):
    for bound in [-1.2, 0.1, 0.7, 0.07, 1.0, -4.0, 999.9]:
        x = about(bound, kind)
        expected = RELATIONS[relation](x, kind(bound)).tolist()
        assert holds(f"x {relation} {bound}", x=x) == expected
        assert holds(f"x {relation} limit", x=x, limit=np.full(3, bound)) == expected
        assert holds(f"x {relation} y", x=x, y=np.full(3, bound, kind)) == expected


@pytest.mark.parametrize("kind", [np.float16, np.float32])
@pytest.mark.parametrize(
    "text", ["abs(x) <= 1.2", "x + 1.2 >= 0", "-10 * x <= 12", "not x < -1.2", "-1.2 <= x <= 0"]
)
def test_a_clipped_signal_passes_and_the_next_number_fails(text, kind):
    assert holds(text, x=about(-1.2, kind)) == [False, True, True]


def test_the_largest_number_hides_nothing():
    assert holds("x <= 65000", x=np.float16([65504])) == [False]
