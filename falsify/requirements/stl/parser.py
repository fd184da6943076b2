"""The text of a requirement, turned into a formula."""

import re
from collections.abc import Callable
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
_TEMPORAL: dict[str, type[stl.Temporal]] = {
    "always": stl.Always,
    "eventually": stl.Eventually,
    "until": stl.Until,
    "unless": stl.Unless,
    "historically": stl.Historically,
    "once": stl.Once,
    "since": stl.Since,
}
_STEPS: dict[str, type[stl.Step]] = {
    "next": stl.Next,
    "s_next": stl.StrongNext,
    "prev": stl.Previous,
    "s_prev": stl.StrongPrevious,
}
_CONNECTIVES: dict[str, Callable[[tuple[stl.Formula, ...]], stl.Formula]] = {
    "negation": stl.Not,
    "conjunction": stl.And,
    "disjunction": stl.Or,
    "implies": stl.Implies,
    "iff": stl.Iff,
    "xor": lambda operands: stl.Not((stl.Iff(operands),)),
    "rise": stl.Rise,
    "fall": stl.Fall,
}
_FUTURE = {kind for kind, operator in _TEMPORAL.items() if not operator.past}
_EDGES = ("rise", "fall")
_EQUIVALENCES = ("iff", "xor")
_UNTILS = ("until", "unless", "since")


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
    both: bool = False
    """Whether it is read both as it is and negated, and so is in effect a premise too."""

    def inside(self, kind: str, index: int) -> "_Place":
        """The place of an operand of the operator that stands here."""
        premise = kind == "implies" and index == 0
        alternative = kind == ("conjunction" if self.negated else "disjunction")
        # `p until q` is `q or (p and, next, p until q)`.
        alternative |= kind in _UNTILS and (index == 1 or self.negated)
        negated = self.negated != (premise or kind == "negation")
        both = self.both or kind in _EQUIVALENCES or kind in _EDGES
        return _Place(negated, self.premise or premise, self.optional or premise or alternative or both, both)

    def obliges(self, operator: type[stl.Modal]) -> bool:
        """Whether such an operator asks here that something happen."""
        return not self.premise and operator.universal == (self.negated and not self.both)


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
        if tree.data not in ("conjunction", "disjunction", "implies", "group", *_EQUIVALENCES):
            return
        children: list[Any] = tree.children
        for left, right in pairwise(children):
            bare = left.data in ("always", "eventually") and left.children[-1].data != "group"
            if bare and not any(node.data in _FUTURE for node in right.iter_subtrees()):
                self.refuse(
                    right,
                    f"'{left.data}' does not reach this far, so only the first instant would be checked. "
                    f"Write {left.data} (a and b), with brackets round all that it covers.",
                )
        for child in children:
            self.check_scope(child)

    def check_grouping(self, tree: Any) -> None:
        """Refuse what this grammar would group in one way, and its author may have meant in another."""
        kind, first, last = tree.data, tree.children[0], tree.children[-1]
        if any(kind in level and last.data in level for level in (("implies",), _EQUIVALENCES, _UNTILS)):
            one, two = ("->" if word == "implies" else word for word in (kind, last.data))
            self.refuse(
                last,
                f"tools disagree on how a chain of '{one}' groups. "
                f"Add brackets: a {one} (b {two} c), or (a {one} b) {two} c.",
            )
        if kind == "implies" and "=>" in self.text[first.meta.end_pos : last.meta.start_pos]:
            if first.data == "disjunction":
                self.refuse(first, "Breach reads a or b => c as a or (b => c). Add brackets.")
            if last.data == "number":
                self.refuse(last, "'=>' means implies. At least is written >=.")
        # `prev(x) < x` would be read as `prev (x < x)`.
        compares = (kind in _STEPS or kind in _EDGES) and last.data == "comparison"
        if compares and self.text[last.meta.start_pos] == "(":
            self.refuse(tree, f"'{kind}' {dialects.OF_A_NUMBER}")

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
        if kind not in _CONNECTIVES | _STEPS | _TEMPORAL:
            self.term(tree)  # `soon(p)` has a fault of its own to report
            self.refuse(tree, "expected something true or false. Compare this with <, <=, >, >=, == or !=.")
        self.check_grouping(tree)
        parts = [child for child in children if child is not None and child.data != "interval"]
        operands = tuple(self.formula(part, place.inside(kind, i)) for i, part in enumerate(parts))
        if kind in _CONNECTIVES:
            return _CONNECTIVES[kind](operands)
        if kind in _STEPS:
            return _STEPS[kind](operands, place.obliges(_STEPS[kind]))
        return _TEMPORAL[kind](operands, *self.window(children[-2]), place.obliges(_TEMPORAL[kind]))

    def window(self, interval: Any) -> tuple[float, float]:
        if interval is None:
            return 0.0, float("inf")
        start, end = interval.children
        if start.end_pos == end.start_pos:
            self.refuse(end.start_pos, "expected a comma between the ends of the interval.")
        if float(start) > float(end) or float(start) == float("inf"):
            self.refuse(interval, "the interval ends before it starts.")
        return float(start), float(end)

    def compare(self, left: Any, relation: str, right: Any, place: _Place) -> stl.Formula:
        if relation[0] in "!~":
            return stl.Not((self.compare(left, "==", right, place),))
        if relation == "==" and {left.data, right.data} == {"signal", "text"}:
            name, label = (left, right) if left.data == "signal" else (right, left)
            return stl.Flag((), name.children[0].strip("`"), label.children[0][1:-1])
        larger, smaller = (right, left) if relation[0] in "<≤" else (left, right)
        margin = stl.Apply((self.term(larger), self.term(smaller)), "subtract")
        return stl.Positive(
            (margin,), relation in ("<", ">"), relation == "==", place.premise or place.both, place.optional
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
        if name in (*_STEPS, *_EDGES, "previous"):
            self.refuse(tree, f"'{name}' {dialects.OF_A_NUMBER}")
        if name not in stl.FUNCTIONS:
            unknown = f"there is no function '{name}'. The functions are {', '.join(stl.FUNCTIONS)}."
            position, problem = dialects.explain(self.text, name.start_pos) or (name.start_pos, unknown)
            self.refuse(position, f"{problem} Put a signal whose name has parentheses in backticks.")
        function, count = stl.FUNCTIONS[name]
        terms = tuple(map(self.term, arguments))
        if len(terms) != count and not (name in ("min", "max") and len(terms) > count):
            self.refuse(tree, f"'{name}' takes {count} argument(s), not {len(terms)}.")
        return stl.Apply(terms, function)
