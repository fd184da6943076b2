"""What to say of operators that other tools have, such as rtamt, Breach and S-TaLiRo, and this one lacks."""

import re

_PAST = "looks into the past, which is not supported. Say what must follow: always (a -> eventually[0,1] b)."
_NEXT = "is not supported. Give the step as a time, as in always[0.1,0.1] p."
_CHANGE = "is not supported. Have the simulator return the earlier value, or the change, as a signal."
_IFF = "is not supported. Write (a -> b) and (b -> a)."
_WEAK = "is not supported. Write (a until b) or (always a)."
_ADVICE = {
    "once historically hist since O H S": _PAST,
    "next s_next X sX ○": _NEXT,
    "prev previous s_prev Y sY rise fall diff der": _CHANGE,
    "iff <-> <=> <--> <==> ↔ ⇔": _IFF,
    "unless weak_until W": _WEAK,
    "release releases R": "is not supported. Write not ((not a) until (not b)).",
    "xor": "is not supported. Write (a or b) and not (a and b).",
    "alw glob": "is written always here.",
    "ev evt sometimes": "is written eventually here.",
    "never": "is written always not here.",
    "if then when whenever": "is not an operator. Write always (a -> b).",
    "in between": "is not an operator. Write a range as 0 <= x <= 5.",
    "=> ==> --> ⇒": "is written -> here, to imply. At least is >=.",
    "= === is": "is written == here, to compare. To imply, write ->.",
    "=<": "is written <= here.",
    "~= /= =/= ≠": "is written != here.",
    "<>": "means eventually. Not equal is written !=.",
}
_BY_SPELLING = {spelling: advice for spellings, advice in _ADVICE.items() for spelling in spellings.split()}
_SYMBOLS = re.compile(
    "|".join(re.escape(s) for s in sorted(_BY_SPELLING, key=len, reverse=True) if not s.isidentifier())
)
_NAME = r"[^\W\d][\w.]*"


def advice(word: str) -> str | None:
    """A sentence about an operator of another dialect. Breach ends its words with an underscore."""
    plain = word.removesuffix("_")
    found = _BY_SPELLING.get(plain) or _BY_SPELLING.get(plain.lower())
    return found and f"'{word}' {found}"


def explain(text: str, position: int) -> tuple[int, str] | None:
    """The place and cause of a syntax error, if it is another dialect. The parser may have stopped past it."""
    for symbol in _SYMBOLS.finditer(text):
        alone = symbol[0] != "=" or not re.search(
            r"[<>!=]=", text[max(symbol.start() - 1, 0) : symbol.end() + 1]
        )
        if alone and symbol.start() <= position < symbol.end():
            return symbol.start(), f"'{symbol[0]}' {_BY_SPELLING[symbol[0]]}"
    start = max(0, position - 100)
    before = re.compile(rf"({_NAME})(\[\d+\])?\s*$").search(text, start, position)
    here, rest = re.compile(_NAME).match(text, position), text[position:]
    if before and re.match(r"[\w\[`!~]", rest) and (problem := advice(before[1])):
        return before.start(), problem
    if here and (problem := advice(here[0])):
        return position, problem
    if before and (index := re.match(r"\[\s*t\b[^\]]*\]", rest)):
        return before.start(), indexed(before[1], index[0])
    return None


def indexed(name: str, index: str) -> str:
    """Of `x[t]`, `x(t)` and `x[t-1]`."""
    if index[1:-1].strip() == "t":
        return f"'{name}{index}' is written {name} here: a signal is read at the current instant."
    return f"'{name}{index}' {_CHANGE}"
