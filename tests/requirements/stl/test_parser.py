import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from falsify.core.errors import InputError
from falsify.requirements.stl.exact import robustness
from falsify.requirements.stl.parser import MAX_DEPTH, MAX_LENGTH, parse
from falsify.requirements.stl.semantics import Clock

NAMES = ["x", "y", "F", "der(h)", "car.v[1]", "Gap", "order"]
SIGNALS = dict(zip(NAMES, np.random.default_rng(0).normal(size=(len(NAMES), 30, 12)), strict=True))


def values(text):
    return robustness(parse(text), Clock(np.arange(12)), SIGNALS).lower


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("G[0,3] F[1,2] x > 0", "always[0,3] (eventually[1,2] (x > 0))"),
        ("[]_[0,3] <>_[1,2] x > 0", "always[0:3] (eventually[1:2] (x > 0))"),
        ("ALWAYS(x>0 AND NOT y>0)", "always ((x > 0) and (not (y > 0)))"),
        ("x>0 || y>0 && !x>1", "(x > 0) or ((y > 0) and (not (x > 1)))"),
        (r"x>0 \/ y>0 /\ ~x>1", "(x > 0) or ((y > 0) and (not (x > 1)))"),
        ("x>0->(y>0 implies x<-1)", "(x > 0) -> ((y > 0) -> (x < (-1)))"),
        ("G[0,2] x <= 1 or F[0,2] y >= 1", "(always[0,2] (x <= 1)) or (eventually[0,2] (y >= 1))"),
        ("x > 0 U[1,4] y > 0 and x < 1", "((x > 0) until[1,4] (y > 0)) and (x < 1)"),
        ("always[2,inf)\n\t-1 < x ≤ 1", "always[2,11] (x > -1 and x <= 1)"),
        ("alw_[0, 3] (x[t] > 0 => ev_[1 2] (y[t] ~= 0))", "G[0,3] (x > 0 -> F[1,2] y != 0)"),
        ("alw ev x[t] > 0 until_[0,2] y[t] > 0", "(G F x > 0) U[0,2] y > 0"),
        ("F (hist_[0,2] x > 0 and once_[1,2] y > 0)", "F (historically[0,2] (x > 0) and once[1,2] (y > 0))"),
        ("F[3,5] (H[0:2] O x > 0 S[1:3] y > 0)", "F[3,5] ((historically[0,2] once x > 0) since[1,3] y > 0)"),
        (
            "G (X x > 0 | sX Y y > 0 & sY !x > 1)",
            "G (next x > 0 or (s_next prev y > 0 and s_prev not x > 1))",
        ),
        ("x > 0 W[1,3] y > 0", "x > 0 until[1,3] y > 0 or always[0,3] x > 0"),
        ("x > 0 -> y > 0 <-> x > 1 or y < 1", "(x > 0 -> y > 0) iff (x > 1 or y < 1)"),
        ("x > 0 xor y > 0 and x<-1", "not (x > 0 <=> (y > 0 and x < -1))"),
        ("ln(abs(x)) > 0", "log(abs(x)) > 0"),
    ],
)
def test_spellings_and_precedence(text, meaning):
    assert np.array_equal(values(text), values(meaning))


def test_arithmetic_and_odd_names():
    x, y, force, rate, speed, gap, order = (SIGNALS[name][:, 0] for name in NAMES)
    assert values("-x^2 - y - 2*x/4/y > 1e-1") == pytest.approx(-(x**2) - y - 2 * x / 4 / y - 0.1)
    assert values("min(x, y, Gap) + abs(order) > 0") == pytest.approx(np.min([x, y, gap], 0) + abs(order))
    assert values("`F` * `der(h)` > car.v[1]") == pytest.approx(force * rate - speed)


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("always (x > @)", "Expected a signal"),
        ("always (x > 0@", "parentheses"),
        ("always x @= 0", "=="),
        ("always@[5,2] x > 0", "ends before it starts"),
        ("always[@-1,2] x > 0", "An interval"),
        ("always[0,2@s] x > 0", "An interval"),
        ("always (@x + 1)", "true or false"),
        ("(@x > 0) + 1 > 0", "expected a number"),
        ("@norm(x) > 0", "no function 'norm'"),
        ("always (@soon(x > 0))", "no function 'soon'"),
        ("soon @x > 0", "after 'soon'"),
        ("always (x > 0 -> @y > 0 -> x > 1)", r"brackets: a -> \(b -> c\)"),
        ("x > 0 U @y > 0 until[0,1] x > 1", r"brackets: a until \(b until c\)"),
        ("x > 0 S @y > 0 U x > 1", r"brackets: a since \(b until c\)"),
        ("x > 0 iff @y > 0 xor x > 1", r"brackets: a iff \(b xor c\)"),
        ("@x > 0 or y > 0 => x > 1", "Breach reads"),
        ("always (x => @0)", "At least is written >="),
        ("always[0.1@.5] x > 0", "expected a comma"),
        ("always (x - @prev(x) < 1)", "'prev' .* gives no number"),
        ("always (@prev(x) - x < 1)", "'prev' .* gives no number"),
        ("always (@X(x) == x)", "'next' .* gives no number"),
        ("always x > 0 -> @once y > 0", "first instant"),
        ("always x > 0 iff @y > 0", "first instant"),
        ("x > 0 @release y > 0", "'release' is not supported"),
        ("x[t] @y[t] > 0", "Expected an operator"),
        ("x > 0 @==> y > 0", "'==>' is written ->"),
        ("x > 0 @--> y > 0", "'-->' is written ->"),
        ("x @<> 0", "Not equal is written !="),
        ("x @=< 0", "'=<' is written <="),
        ("always (@if x > 0 then y > 0)", "'if' is not an operator"),
        ("always x @in [0, 1]", "'in' is not an operator"),
        ("always (@x(t) > 0)", r"'x\(t\)' .* written x or x\[t\]"),
        ("always (x - @x[t-1] > 0)", r"'x\[t-1\]' .* the earlier value"),
        ("always (next > @>= 1)", "unexpected '>='"),
        ("@abs(x, y) > 0", "takes 1 argument"),
        ("always F @> 0", "backticks"),
        ("always x > 0 and @y > 0", "first instant"),
        ("always x > 0 -> @y > 0", "first instant"),
        ("@", "unexpected end"),
    ],
)
def test_errors_point_at_the_place(marked, message):
    with pytest.raises(InputError, match=message) as caught:
        parse(marked.replace("@", ""), "system.requirement")
    assert "system.requirement" in str(caught.value)
    assert str(caught.value).splitlines()[-1] == " " * (2 + marked.index("@")) + "^"


OPERATORS = "once hist since unless next s_next prev rise fall alw ev ev_ iff xor O H S W X Y sX sY t in"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_a_signal_may_be_named_like_another_tools_operator(name):
    for text in [
        "always (@ > 0 -> abs(@) - @ < 1 and not @)",
        "@ -1 > 0 or @ + 1 != 0 or @ != 1 or @ <-1 or @",
        "@ and @ OR @ implies @ U (@ until_[0,1] @) & @",
        "always (@ since @ iff @ W not @) xor once @ and next @ > 0",
    ]:
        assert repr(parse(text.replace("@", name))) == repr(parse(text.replace("@", f"`{name}`")))
    assert parse(f"{name}[2] or {name}.x or {name}[t] > 0").signals == (f"{name}[2]", f"{name}.x", name)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("always (gap > 1) and (speed < 30)", ("speed",)),
        ("speed < 30 and always gap > 1", ("speed",)),
        ("always (gap > 1) or parked", ("parked",)),
        ("always (gap > 1) -> gap + speed > 0", ("gap", "speed")),
        ("not always gap > 1 and speed < 30", ("speed",)),
        ("asked -> eventually[0,5] done", ("asked",)),
        ("always[0,0] (speed > 10) -> always gap > 1", ()),
        ("speed > 1 until gap > 1", ()),
        ("always (asked -> eventually done)", ()),
        ("historically gap > 1", ("gap",)),
        ("gap > 1 since rise asked", ("gap", "asked")),
        ("always (done -> once asked)", ()),
    ],
)
def test_signals_read_at_the_first_instant_alone(text, names):
    assert parse(text).initial_signals == names


def test_limits():
    x = SIGNALS["x"]
    assert values("always " * (MAX_DEPTH - 2) + "x > 0") == pytest.approx(x.min(axis=1))
    assert values(" and ".join(f"x > {-i}" for i in range(2000))) == pytest.approx(x[:, 0])
    for text in ["(" * 3000 + "x > 0" + ")" * 3000, "not " * 3000 + "x", "x" + " + x" * 3000 + " > 0"]:
        with pytest.raises(InputError, match="nest over"):
            parse(text)
    with pytest.raises(InputError, match="the limit is"):
        parse("x" * (MAX_LENGTH + 1))


WORDS = ["x", "1", "'a'", "(", ")", "[0,1]", "G", "U", "not", "and", "->", "<", "==", "-", "abs", ",", "$"]
WORDS += ["X", "S", "once", "iff", "=>", "[t]"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join))
def test_any_text_is_parsed_or_refused(text):
    try:
        assert parse(text).horizon >= 0
    except InputError as error:
        assert str(error).endswith("^")


def test_an_element_of_a_matrix_is_a_name_but_a_misspelt_operator_is_not():
    formula = parse("always A[1,2] > B[2, 1].c and flag[1,1] until[0,2] x[3] < 2", "it")
    assert set(formula.signals) == {"A[1,2]", "B[2, 1].c", "flag[1,1]", "x[3]"}
    with pytest.raises(InputError, match="after 'alwys'"):
        parse("alwys[0,5] x > 1", "it")
