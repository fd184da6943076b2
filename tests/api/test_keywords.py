from hypothesis import given
from hypothesis import strategies as st

from falsify.api.keywords import Keywords
from falsify.config.compose import compose

TEXT = st.text("ab '\",:=[]{}()\\*é#$", max_size=8)
NAMES = st.from_regex(r"[a-c][a-c -]{0,4}[a-c]", fullmatch=True)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, min_size=1, max_size=3),
    max_leaves=6,
)


@given(VALUES)
def test_a_value_reaches_the_config_as_it_was_given(value):
    overrides = Keywords({"system": "function", "cost": "a.py:f", "kwargs": {"x": [value]}}).overrides
    assert repr(compose(overrides)["system"]["kwargs"]["x"]) == repr([value])


def test_the_manuals_three_forms_agree():
    typed = compose(["system=mppi", "controller.margin=0.8", "ev.count=3"])
    nested = {"system": "mppi", "controller": {"margin": 0.8}, "ev": {"count": 3}}
    dotted = {"system": {"name": "mppi"}, "controller.margin": 0.8, "ev.count": 3}
    assert compose(Keywords(nested).overrides) == compose(Keywords(dotted).overrides) == typed
