"""The syntax tree of a requirement. Nodes compare by identity, so they are cheap dictionary keys."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

FUNCTIONS = {
    "abs": ("abs", 1),
    "sqrt": ("sqrt", 1),
    "exp": ("exp", 1),
    "log": ("log", 1),
    "ln": ("log", 1),
    "sin": ("sin", 1),
    "cos": ("cos", 1),
    "tan": ("tan", 1),
    "atan2": ("arctan2", 2),
    "hypot": ("hypot", 2),
    "pow": ("power", 2),
    "min": ("minimum", 2),
    "max": ("maximum", 2),
}
"""Name in a requirement: name in NumPy and JAX, and number of arguments."""


@dataclass(frozen=True, eq=False)
class Node:
    operands: tuple["Node", ...]

    def walk(self) -> Iterator["Node"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @cached_property
    def leaves(self) -> tuple["Signal | Flag", ...]:
        return tuple(node for node in self.walk() if isinstance(node, Signal | Flag))

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """The names that it reads, in order of appearance."""
        return tuple(dict.fromkeys(leaf.name for leaf in self.leaves))

    @cached_property
    def horizon(self) -> float:
        """How far past an instant the trace must reach to give the value at that instant.

        Each `next` needs one sample more, which only `Clock.decides` can count.
        """
        return max([operand.horizon for operand in self.operands], default=0.0)

    @cached_property
    def premises(self) -> tuple["Node", ...]:
        """One for each implication: outer before inner, and left before right."""
        return tuple(node.operands[0] for node in self.walk() if isinstance(node, Implies))

    @cached_property
    def initial_signals(self) -> tuple[str, ...]:
        """The names that it reads outside every window on the future, and so at the start of the trace alone.

        Premises count: `asked -> eventually done` has nearly always lost its `always`. Whoever means the
        first instant writes `always[0,0]`.
        """
        if isinstance(self, Temporal) and not self.past:
            return ()
        if isinstance(self, Signal | Flag):
            return (self.name,)
        return tuple(dict.fromkeys(name for operand in self.operands for name in operand.initial_signals))

    @cached_property
    def temporal(self) -> bool:
        return any(isinstance(node, Modal) for node in self.walk())


class Term(Node):
    """A number at each instant."""


@dataclass(frozen=True, eq=False)
class Number(Term):
    value: float


@dataclass(frozen=True, eq=False)
class Signal(Term):
    name: str


@dataclass(frozen=True, eq=False)
class Apply(Term):
    function: str
    """Its name in NumPy and JAX."""


class Formula(Node):
    """True or false at each instant."""


@dataclass(frozen=True, eq=False)
class Positive(Formula):
    """Every comparison, as `operand > 0` or `operand >= 0`."""

    strict: bool
    equality: bool = False
    """Whether it is `operand == 0`, as `-abs(operand) >= 0`."""
    premise: bool = False
    """Whether it stands in the premise of an implication."""
    optional: bool = False
    """Whether it stands in a premise or in one of several alternatives."""


@dataclass(frozen=True, eq=False)
class Flag(Formula):
    """A Boolean signal or, with a label, `name == 'label'`."""

    name: str
    label: str | None = None


class Not(Formula):
    pass


class And(Formula):
    pass


class Or(Formula):
    pass


class Implies(Formula):
    pass


class Iff(Formula):
    """It reads each operand both as it is and negated. `p xor q` is `not (p iff q)`."""


class Modal(Formula):
    """An operator that reads its operands at other instants."""

    past: ClassVar[bool] = False
    universal: ClassVar[bool] = False
    """Whether it holds if there is no such instant."""


@dataclass(frozen=True, eq=False)
class Temporal(Modal):
    """One with a window of time, which counts back from the instant if it is about the past."""

    start: float
    end: float
    obligation: bool = False
    """Whether the requirement asks here that something happen: `eventually`, `until` or `not always`."""

    @property
    def bounded(self) -> bool:
        return self.end < math.inf

    @property
    def lookahead(self) -> float:
        """An unbounded window ends with the trace, so the trace need only reach its start."""
        if self.past:
            return 0.0
        return self.end if self.bounded else self.start

    @cached_property
    def horizon(self) -> float:
        return self.lookahead + max(operand.horizon for operand in self.operands)


class Always(Temporal):
    universal = True


class Eventually(Temporal):
    pass


class Until(Temporal):
    pass


class Unless(Temporal):
    universal = True


class Historically(Temporal):
    past = universal = True


class Once(Temporal):
    past = True


class Since(Temporal):
    past = True


@dataclass(frozen=True, eq=False)
class Step(Modal):
    """One that reads the neighbouring sample, however far off it lies."""

    obligation: bool = False
    """As of a `Temporal`: `s_next` or `not next`."""


class Next(Step):
    universal = True


class StrongNext(Step):
    pass


class Previous(Step):
    past = universal = True


class StrongPrevious(Step):
    past = True


class Edge(Modal):
    """A change since the previous sample."""

    past = True


class Rise(Edge):
    """`p and prev not p`, without a second copy of p."""


class Fall(Edge):
    """`not p and prev p`."""
