import numpy as np
import pytest

from falsify.requirements.stl.exact import robustness
from falsify.requirements.stl.parser import parse
from falsify.requirements.stl.semantics import Clock

SIGNALS = {
    "a": np.array([[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 0, 0]]),
    "b": np.array([[0, 0, 1, 0, 0]] * 4),
    "x": np.ones((4, 5)),
}


@pytest.mark.parametrize(
    ("text", "second"),
    [
        ("always ((a -> x > 0) and (b -> x > 0))", [False, False, False, False]),
        ("always (a -> (b -> x > 0))", [True, True, False, True]),
        ("always (a -> always[0,1] (b -> x > 0))", [True, False, False, True]),
        ("always (a -> always[1,2] (b -> x > 0))", [False, False, True, True]),
        ("always (a -> always (b -> x > 0))", [False, False, False, True]),
        ("always (a -> next (b -> x > 0))", [True, False, True, True]),
        ("always (a -> historically (b -> x > 0))", [True, True, False, True]),
        ("always (a -> prev (b -> x > 0))", [True, True, True, True]),
        ("always (a -> (x > 0 iff next next (b -> x > 0)))", [False, True, True, True]),
    ],
)
def test_each_premise_must_hold_where_it_matters(text, second):
    formula = parse(text)
    result = robustness(formula, Clock(np.arange(5)), SIGNALS)
    assert [premise.signals for premise in formula.premises] == [("a",), ("b",)]
    assert result.untested.T.tolist() == [[False, False, False, True], second]
