"""The text of a requirement, turned into a formula."""

import re
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from falsify.core.errors import InputError
from falsify.requirements.stl import dialects
from falsify.requirements.stl import formula as stl

MAX_LENGTH = 100_000
MAX_DEPTH = 150
_EXCERPT = 60  # characters shown on each side of a fault
_TEMPORAL = {"always": stl.Always, "eventually": stl.Eventually, "until": stl.Until}
_CONNECTIVES = {"negation": stl.Not, "conjunction": stl.And, "disjunction": stl.Or, "implies": stl.Implies}


def parse(text: str, key: str = "the requirement") -> stl.Formula:
    """`key` says, in an error, where the text came from."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"{key} has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Split it up.")
    reader = _Reader(text, key)
    try:
        tree = _grammar().parse(text)
    except UnexpectedInput as error:
        reader.refuse_syntax(error)
    reader.check_depth(tree)
    formula = reader.formula(tree, _Place())
    reader.check_scope(tree)
    if not formula.signals:
        reader.refuse(0, "it names no signal, so it says the same of every scenario.")
    return formula


@cache
def _grammar() -> Lark:
    return Lark.open_from_package(
        "falsify.requirements.stl", "grammar.lark", parser="lalr", propagate_positions=True
    )


class _Place(NamedTuple):
    """Where a part stands in the whole formula."""

    negated: bool = False
    premise: bool = False
    optional: bool = False

    def inside(self, kind: str, index: int) -> "_Place":
        """The place of an operand of the operator that stands here."""
        premise = kind == "implies" and index == 0
        alternative = kind == ("conjunction" if self.negated else "disjunction")
        # `p until q` is `q or (p and, next, p until q)`.
        alternative |= kind == "until" and (index == 1 or self.negated)
        negated = self.negated != (premise or kind == "negation")
        return _Place(negated, self.premise or premise, self.optional or premise or alternative)


class _Reader:
    def __init__(self, text: str, key: str) -> None:
        self.text = text
        self.key = key

    def refuse(self, place: Tree[Token] | int, problem: str) -> NoReturn:
        position = place if isinstance(place, int) else place.meta.start_pos
        start = max(0, position - _EXCERPT)
        excerpt = "".join(" " if c.isspace() else c for c in self.text[start : position + _EXCERPT])
        caret = " " * (position - start) + "^"
        raise InputError(f"In {self.key}, at character {position + 1}: {problem}\n  {excerpt}\n  {caret}")

    def refuse_syntax(self, error: UnexpectedInput) -> NoReturn:
        expected = error.expected if isinstance(error, UnexpectedToken) else set()
        position = error.pos_in_stream or 0
        if not isinstance(error, UnexpectedToken):
            found = repr(self.text[position])
        elif error.token.type == "$END":
            found, position = "end", len(self.text.rstrip())
        else:
            found = repr(str(error.token))
        if foreign := dialects.explain(self.text, position):
            self.refuse(*foreign)
        if "NAME" in expected:
            hint = (
                "Expected a signal, a number or '('. Put a signal named like an operator in backticks: `F`."
            )
        elif self.text.rfind("[", 0, position) > max(self.text.rfind(end, 0, position) for end in "])"):
            hint = "An interval is two numbers from 0 up, without units, as in [0, 2.5] or [1, inf]."
        elif self.text.count("(") != self.text.count(")"):
            hint = "The parentheses do not balance."
        else:
            last = re.search(r"([\w.]+)\s*$", self.text[max(0, position - _EXCERPT) : position])
            after = f" after '{last[1]}'" if last else ""
            hint = f"Expected an operator such as <, and, or, -> or until{after}."
        self.refuse(position, f"unexpected {found}. {hint}")

    def check_depth(self, tree: Tree[Token]) -> None:
        level = [tree]
        for _ in range(MAX_DEPTH):
            level = [child for node in level for child in node.children if isinstance(child, Tree)]
        if level:
            self.refuse(level[0], f"operators and parentheses nest over {MAX_DEPTH} deep. Split it up.")

    def check_scope(self, tree: Tree[Token]) -> None:
        """Refuse `always a and b`: it would check b at the first instant alone, which is rarely meant."""
        if tree.data not in ("conjunction", "disjunction", "implies", "group"):
            return
        children: list[Any] = tree.children
        for left, right in pairwise(children):
            bare = left.data in ("always", "eventually") and left.children[-1].data != "group"
            if bare and not any(node.data in _TEMPORAL for node in right.iter_subtrees()):
                self.refuse(
                    right,
                    f"'{left.data}' does not reach this far, so only the first instant would be checked. "
                    f"Write {left.data} (a and b), with brackets round all that it covers.",
                )
        for child in children:
            self.check_scope(child)

    def formula(self, tree: Any, place: _Place) -> stl.Formula:
        kind, children = tree.data, tree.children
        if kind == "group":
            return self.formula(children[0], place)
        if kind == "signal":
            return stl.Flag((), children[0].strip("`"))
        if kind == "comparison":
            place = place.inside("conjunction", 0) if len(children) > 3 else place
            triples = zip(children[:-1:2], children[1::2], children[2::2], strict=True)
            links = [self.compare(left, relation, right, place) for left, relation, right in triples]
            return links[0] if len(links) == 1 else stl.And(tuple(links))
        if kind in ("implies", "until") and children[-1].data == kind:
            word = "->" if kind == "implies" else kind
            self.refuse(
                children[-1],
                f"tools disagree on how a chain of '{word}' groups. "
                f"Add brackets: a {word} (b {word} c), or (a {word} b) {word} c.",
            )
        if kind in _CONNECTIVES:
            return _CONNECTIVES[kind](
                tuple(self.formula(child, place.inside(kind, i)) for i, child in enumerate(children))
            )
        if kind not in _TEMPORAL:
            self.term(tree)  # `next(p)` has a fault of its own to report
            self.refuse(tree, "expected something true or false. Compare this with <, <=, >, >=, == or !=.")
        *left, interval, right = children
        start, end = map(float, interval.children) if interval else (0.0, float("inf"))
        if start > end or start == float("inf"):
            self.refuse(interval, "the interval ends before it starts.")
        operands = tuple(self.formula(child, place.inside(kind, i)) for i, child in enumerate([*left, right]))
        obligation = not place.premise and (kind == "always") == place.negated
        return _TEMPORAL[kind](operands, start, end, obligation)

    def compare(self, left: Any, relation: str, right: Any, place: _Place) -> stl.Formula:
        if relation.startswith("!"):
            return stl.Not((self.compare(left, "==", right, place),))
        if relation == "==" and {left.data, right.data} == {"signal", "text"}:
            name, label = (left, right) if left.data == "signal" else (right, left)
            return stl.Flag((), name.children[0].strip("`"), label.children[0][1:-1])
        larger, smaller = (right, left) if relation[0] in "<≤" else (left, right)
        margin = stl.Apply((self.term(larger), self.term(smaller)), "subtract")
        return stl.Positive(
            (margin,), relation in ("<", ">"), relation == "==", place.premise, place.optional
        )

    def term(self, tree: Any) -> stl.Term:
        kind, children = tree.data, tree.children
        if kind == "group":
            return self.term(children[0])
        if kind == "number":
            return stl.Number((), float(children[0]))
        if kind == "signal":
            return stl.Signal((), children[0].strip("`"))
        if kind == "call":
            return self.call(tree)
        if kind == "text":
            self.refuse(tree, "text can only be compared with a signal, by == or !=.")
        if kind not in ("add", "subtract", "multiply", "divide", "negative", "power"):
            self.refuse(tree, "expected a number here, not something true or false.")
        return stl.Apply(tuple(map(self.term, children)), str(kind))

    def call(self, tree: Any) -> stl.Term:
        name, *arguments = tree.children
        if name not in stl.FUNCTIONS:
            unknown = f"there is no function '{name}'. The functions are {', '.join(stl.FUNCTIONS)}."
            position, problem = dialects.explain(self.text, name.start_pos) or (name.start_pos, unknown)
            self.refuse(position, f"{problem} Put a signal whose name has parentheses in backticks.")
        function, count = stl.FUNCTIONS[name]
        terms = tuple(map(self.term, arguments))
        if len(terms) != count and not (name in ("min", "max") and len(terms) > count):
            self.refuse(tree, f"'{name}' takes {count} argument(s), not {len(terms)}.")
        return stl.Apply(terms, function)
