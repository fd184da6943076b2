"""Generated formulas and traces, and what they mean by the textbook."""

import numpy as np
from hypothesis import strategies as st


def formulas(ends):
    atoms = st.tuples(
        st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), st.sampled_from("xy"), st.integers(-2, 2)
    )
    window = st.tuples(st.sampled_from([0, 0, 1, 3]), st.sampled_from(ends)).map(lambda w: (w[0], sum(w)))
    return st.recursive(
        atoms,
        lambda inner: st.one_of(
            st.tuples(st.sampled_from(["always", "eventually"]), window, inner),
            st.tuples(st.just("until"), window, inner, inner),
            st.tuples(st.just("not"), inner),
            st.tuples(st.sampled_from(["and", "or", "->"]), inner, inner),
        ),
        max_leaves=4,
    )


def spell(f):
    match f:
        case ("not", p):
            return f"not ({spell(p)})"
        case ("and" | "or" | "->" as op, p, q):
            return f"({spell(p)}) {op} ({spell(q)})"
        case ("until", (a, b), p, q):
            return f"({spell(p)}) until[{a},{b}] ({spell(q)})"
        case ("always" | "eventually" as op, (a, b), p):
            return f"{op}[{a},{b}] ({spell(p)})"
    return f"{f[1]} {f[0]} {f[2]}"


def define(f, time, signals, i, boolean=False):
    """The textbook definition, on whole-number time stamps. Truth is +1 or -1 if `boolean`."""

    def at(g, j):
        return define(g, time, signals, j, boolean)

    def window(a, b):
        return [j for j in range(i, len(time)) if a <= time[j] - time[i] <= b]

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
    d = signals[f[1]][i] - f[2]
    if boolean:
        return (
            1
            if {"<": d < 0, "<=": d <= 0, ">": d > 0, ">=": d >= 0, "==": d == 0, "!=": d != 0}[f[0]]
            else -1
        )
    return {"<": -d, ">": d, "=": -abs(d), "!": abs(d)}[f[0][0]]


def random_trace(seed, duration):
    """Uneven and repeated stamps, no more than 2 apart, and values that often tie."""
    rng = np.random.default_rng(seed)
    time = np.cumsum(rng.choice([0, 1, 1, 2, 2], size=10 * int(duration) + 20))
    time = time[: np.searchsorted(time, time[0] + duration) + 1]
    return time, {name: rng.integers(-6, 7, len(time)) / 2 for name in "xy"}
