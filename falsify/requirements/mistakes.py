"""Requirements that parse, but that cannot mean what was intended, given what the simulator returned."""

import math
import re
from collections.abc import Collection, Iterator

import numpy as np

from falsify.requirements.stl import formula as stl
from falsify.requirements.stl.exact import SignalError, check_names
from falsify.requirements.traces import INPUT, Traces

SHORTEST_WORD = 4
"""Shorter texts that differ by a letter are often different words."""


def check_signals(formula: stl.Formula, traces: Traces, all_read: Collection[str]) -> None:
    """`all_read` are the signals that any requirement reads."""
    check_names(formula, traces)
    if varying := [name for name in formula.initial_signals if traces.varies(name)]:
        stepped = any(isinstance(node, stl.Next | stl.StrongNext) for node in formula.walk())
        raise SignalError(
            f"Only {'one' if stepped else 'the first'} instant of '{varying[0]}' would be checked. "
            "Write always (...) or eventually (...) around it, or always[0,0] (...) if that is meant."
        )
    _check_past(formula, 0.0)
    inputs = list(filter(traces.is_input, formula.signals))
    for part in _obligations(formula) if inputs else ():
        if (read := [name for name in part.signals if name != "time"]) and set(read) <= set(inputs):
            whole = "It" if set(part.signals) == set(formula.signals) else "A part of it"
            raise SignalError(
                f"{whole} reads only the input '{read[0]}', and nothing from the simulator, which returns: "
                f"{', '.join(traces.returned)}."
            )
    for name in inputs:
        for other in traces.returned:
            if other not in all_read and _renamed(name, other):
                raise SignalError(
                    f"'{name}' is an input, but the simulator returns '{other}'. Write {other} for that signal, "
                    f"or {INPUT}{name} for the input."
                )


def _check_past(node: stl.Node, latest: float) -> None:
    """Refuse a window that never reaches the trace. The node is needed up to `latest` after the trace's start."""
    if isinstance(node, stl.Temporal) and not node.past:
        latest += node.end
    elif isinstance(node, stl.Temporal) and node.start > latest and not math.isclose(node.start, latest):
        raise SignalError(
            f"The window [{node.start:g}, {node.end:g}] lies before the start of the trace wherever it is needed, "
            "so nothing in it would be checked. Write always (...) around it, or widen the window around it."
        )
    elif isinstance(node, stl.Next | stl.StrongNext):
        latest = math.inf  # Only the trace knows how long a step is.
    for operand in node.operands:
        _check_past(operand, latest)


def _obligations(node: stl.Node, positive: bool = True) -> Iterator[stl.Node]:
    """The parts that must each hold, or each not hold, whatever the others do."""
    each = (stl.And, stl.Always, stl.Historically) if positive else (stl.Or, stl.Eventually, stl.Once)
    if isinstance(node, stl.Not):
        yield from _obligations(node.operands[0], not positive)
    elif isinstance(node, (*each, stl.Step)):
        for operand in node.operands:
            yield from _obligations(operand, positive)
    else:
        yield node


def _renamed(name: str, other: str) -> bool:
    """As `gap` might be to `Gap`, `gap_m` or `ego.gap`."""
    return not name.startswith(INPUT) and _words(name) <= _words(other)


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])", name)} or {name}


def check_text(name: str, text: str, values: np.ndarray, all_texts: Collection[str]) -> None:
    """For a text that is not among a signal's values. `all_texts` are those that any requirement names."""
    for value in np.unique(values).tolist():
        if value not in all_texts and _misspelt(text, value):
            raise SignalError(
                f"'{name}' is compared with {text!r}, but has the value {value!r}. Mend the spelling or, if "
                f"these are different values, name {value!r} in a requirement too."
            )


def _misspelt(text: str, value: str) -> bool:
    """By case or spaces, by two letters swapped, or by one left out. Numbers tell values apart."""
    short, long = sorted((word.strip().casefold() for word in (text, value)), key=len)
    if short == long:
        return True
    if len(long) < SHORTEST_WORD or re.findall(r"\d", short) != re.findall(r"\d", long):
        return False
    return any(
        short in (long[:i] + long[i + 1 :], long[:i] + long[i + 1 : i + 2] + long[i] + long[i + 2 :])
        for i in range(len(long))
    )
