from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from falsify.api.words import Words
from falsify.cli.compose import compose

TEXT = st.text("ab '\",:=[]{}()\\*é#", max_size=8)
NAMES = st.from_regex(r"[a-c][a-c. -]{0,4}[a-c]", fullmatch=True)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@given(VALUES)
def test_hydra_reads_back_the_very_value(value):
    (word,) = Words().of({"inputs": value})
    override = OverridesParser.create().parse_override(word)
    assert (override.key_or_group, repr(override.value())) == ("system.inputs", repr(value))


def test_the_manuals_three_forms_agree():
    typed = compose(["system=mppi", "controller.margin=0.8", "ev.count=3"])
    nested = {"system": "mppi", "controller": {"margin": 0.8}, "ev": {"count": 3}}
    dotted = {"system": {"name": "mppi"}, "controller.margin": 0.8, "ev.count": 3}
    assert compose(Words().of(nested)) == compose(Words().of(dotted)) == typed
