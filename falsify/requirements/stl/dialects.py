"""What to say of operators that other tools have, such as rtamt, Breach and S-TaLiRo, and this one lacks."""

import re

_PAST = "looks into the past, which is not supported. Say what must follow: always (a -> eventually[0,1] b)."
_CHANGE = "is not supported. Have the simulator return the earlier value, or the change, as a signal."
_INDEXED = "is written without the time here. For an earlier value, have the simulator return it as a signal."
_ADVICE = {
    "once historically hist since O H S": _PAST,
    "next s_next X sX ○": "is not supported. Give the step as a time, as in always[0.1,0.1] p.",
    "prev previous s_prev Y sY rise fall diff der": _CHANGE,
    "iff <-> <=> <--> <==> ↔ ⇔": "is not supported. Write (a -> b) and (b -> a).",
    "unless weak_until W": "is not supported. Write (a until b) or (always a).",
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
_TOKEN = re.compile(r"(?P<word>[^\W\d][\w.]*)(?P<index>[\[(]\s*t\b[^\]),]*[\])])?|[-<=>~/!]*[<=>]|\S")


def explain(text: str, position: int) -> tuple[int, str] | None:
    """The place and cause of a fault, if it is another dialect. The parser may have stopped past the word."""
    tokens = [token for token in _TOKEN.finditer(text) if token.start() <= position]
    for token in tokens[-1:] + [token for token in tokens[-2:-1] if token["word"]]:
        plain = token[0].removesuffix("_")  # as Breach ends its words
        advice = _INDEXED if token["index"] else _BY_SPELLING.get(plain) or _BY_SPELLING.get(plain.lower())
        if advice:
            return token.start(), f"'{token[0]}' {advice}"
    return None
