"""Generated formulas and traces, and what they mean by the textbook."""

import math

import numpy as np
from hypothesis import strategies as st

UNARY = ["not", "next", "s_next", "prev", "s_prev", "rise", "fall"]
BINARY = ["and", "or", "->", "iff", "xor"]
UNARY_WINDOWED = ["always", "eventually", "historically", "once"]
BINARY_WINDOWED = ["until", "unless", "since"]


def formulas(ends):
    atoms = st.tuples(
        st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), st.sampled_from("xy"), st.integers(-2, 2)
    )
    window = st.tuples(st.sampled_from([0, 0, 1, 3]), st.sampled_from(ends)).map(lambda w: (w[0], sum(w)))
    return st.recursive(
        atoms,
        lambda inner: st.one_of(
            st.tuples(st.sampled_from(UNARY_WINDOWED), window, inner),
            st.tuples(st.sampled_from(BINARY_WINDOWED), window, inner, inner),
            st.tuples(st.sampled_from(UNARY), inner),
            st.tuples(st.sampled_from(BINARY), inner, inner),
        ),
        max_leaves=4,
    )


def spell(f):
    match f:
        case (op, p):
            return f"{op} ({spell(p)})"
        case (op, p, q) if op in BINARY:
            return f"({spell(p)}) {op} ({spell(q)})"
        case (op, (a, b), p, q):
            return f"({spell(p)}) {op}[{a},{b}] ({spell(q)})"
        case (op, (a, b), p):
            return f"{op}[{a},{b}] ({spell(p)})"
    return f"{f[1]} {f[0]} {f[2]}"


def define(f, time, signals, i, boolean=False):
    """The textbook definition, on whole-number time stamps. Only the sign counts if `boolean`."""

    def at(g, j):
        return define(g, time, signals, j, boolean)

    def window(a, b):
        return [j for j in range(i, len(time)) if a <= time[j] - time[i] <= b]

    def past(a, b):
        return [j for j in range(i + 1) if a <= time[i] - time[j] <= b]

    match f:
        case ("not", p):
            return -at(p, i)
        case ("and", p, q):
            return min(at(p, i), at(q, i))
        case ("or", p, q):
            return max(at(p, i), at(q, i))
        case ("->", p, q):
            return max(-at(p, i), at(q, i))
        case ("always", w, p):
            return min(at(p, j) for j in window(*w))
        case ("eventually", w, p):
            return max(at(p, j) for j in window(*w))
        case ("until", w, p, q):
            return max(min([at(q, j), *(at(p, k) for k in range(i, j))]) for j in window(*w))
        case ("unless", w, p, q):
            return max(at(("until", w, p, q), i), at(("always", (0, w[1]), p), i))
        case ("historically", w, p):
            return min((at(p, j) for j in past(*w)), default=math.inf)
        case ("once", w, p):
            return max((at(p, j) for j in past(*w)), default=-math.inf)
        case ("since", w, p, q):
            ways = (min([at(q, j), *(at(p, k) for k in range(j + 1, i + 1))]) for j in past(*w))
            return max(ways, default=-math.inf)
        case ("iff", p, q):
            return at(("and", ("->", p, q), ("->", q, p)), i)
        case ("xor", p, q):
            return at(("or", ("and", p, ("not", q)), ("and", q, ("not", p))), i)
        case ("next", p):
            return at(p, i + 1)
        case ("s_next", p):
            return at(p, i + 1) if i + 1 < len(time) else -math.inf
        case ("prev", p):
            return at(p, i - 1) if i else math.inf
        case ("s_prev", p):
            return at(p, i - 1) if i else -math.inf
        case ("rise", p):
            return min(at(p, i), -at(("s_prev", p), i))
        case ("fall", p):
            return min(-at(p, i), at(("prev", p), i))
    d = signals[f[1]][i] - f[2]
    if boolean:
        return (
            1
            if {"<": d < 0, "<=": d <= 0, ">": d > 0, ">=": d >= 0, "==": d == 0, "!=": d != 0}[f[0]]
            else -1
        )
    return {"<": -d, ">": d, "=": -abs(d), "!": abs(d)}[f[0][0]]


def long_enough(f):
    """A duration of `random_trace` that decides a bounded formula."""
    if f[0] not in UNARY + BINARY + UNARY_WINDOWED + BINARY_WINDOWED:
        return 1
    if f[0] in UNARY + BINARY:
        return 2 * f[0].endswith("next") + max(map(long_enough, f[1:]))
    return f[1][1] + max(map(long_enough, f[2:]))


def later(f):
    """Judged after the trace's start, so that it has a past."""
    return ("always", (3, 5), f)


def random_trace(seed, duration):
    """Uneven and repeated stamps, no more than 2 apart, and values that often tie."""
    rng = np.random.default_rng(seed)
    time = np.cumsum(rng.choice([0, 1, 1, 2, 2], size=10 * int(duration) + 20))
    time = time[: np.searchsorted(time, time[0] + duration) + 1]
    return time, {name: rng.integers(-6, 7, len(time)) / 2 for name in "xy"}
