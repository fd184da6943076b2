"""A tool's end of the pipe, which needs nothing beyond the standard library. `peer_server` is the other end.

For each run the tool reads its arguments, then writes batches of standard normal points and reads their margins, and
ends with `null`. Each of these is a line of JSON. A negative margin is a failure.
"""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from statistics import NormalDist

Rows = list[list[float]]
Margins = Callable[[Rows], list[float]]

EDGE = 1e-9
"""The faces of the unit box lie at infinity, so points on them are moved in by this much."""


def normal(unit: Iterable[float]) -> list[float]:
    """The standard normal point that stands for a point of the unit box."""
    return [NormalDist().inv_cdf(min(max(float(u), EDGE), 1 - EDGE)) for u in unit]


def answer(run: Callable[..., None]) -> None:
    """Call `run(margins, **arguments)` for each run that is asked for, until the pipe closes."""
    pipe = sys.stdout

    def margins(points: Rows) -> list[float]:
        print(json.dumps(points), file=pipe, flush=True)
        return json.loads(sys.stdin.readline())

    with redirect_stdout(sys.stderr):  # Some tools print as they work.
        while line := sys.stdin.readline():
            run(margins, **json.loads(line))
            print("null", file=pipe, flush=True)
