"""What to say of operators that other tools have, and this one lacks or spells otherwise."""

import re

_CHANGE = "Have the simulator return the earlier value, or the change, as a signal."
_INDEXED = f"is not supported: a signal is written x or x[t]. {_CHANGE}"
OF_A_NUMBER = f"takes something true or false, as in (x > 0), and gives no number. {_CHANGE}"
_ADVICE = {
    "diff der": f"is not supported. {_CHANGE}",
    "<--> <==>": "is written <-> here.",
    "av_ev": "is not supported: no operator takes an average.",
    "weak_until": "is written unless here.",
    "release releases R": "is not supported. Write not ((not a) until (not b)).",
    "glob": "is written always here.",
    "evt sometimes": "is written eventually here.",
    "never": "is written always not here.",
    "if then when whenever": "is not an operator. Write always (a -> b).",
    "in between": "is not an operator. Write a range as 0 <= x <= 5.",
    "==> -->": "is written -> here, to imply. At least is >=.",
    "= === is": "is written == here, to compare. To imply, write ->.",
    "=<": "is written <= here.",
    "/= =/= ≠": "is written != here.",
    "<>": "means eventually. Not equal is written !=.",
}
_BY_SPELLING = {spelling: advice for spellings, advice in _ADVICE.items() for spelling in spellings.split()}
_TOKEN = re.compile(
    r"(?P<word>[^\W\d][\w.]*)(\[\s*t\s*\]|(?P<index>[\[(]\s*t\b[^\]),]*[\])]))?|[-<=>~/!]*[<=>]|\S"
)


def explain(text: str, position: int) -> tuple[int, str] | None:
    """The place and cause of a fault, if it is another dialect. The parser may have stopped past the word."""
    tokens = [token for token in _TOKEN.finditer(text) if token.start() <= position]
    for token in tokens[-1:] + [token for token in tokens[-2:-1] if token["word"]]:
        plain = token[0].removesuffix("_")  # as Breach ends its words
        advice = _INDEXED if token["index"] else _BY_SPELLING.get(plain) or _BY_SPELLING.get(plain.lower())
        if advice:
            return token.start(), f"'{token[0]}' {advice}"
    return None
